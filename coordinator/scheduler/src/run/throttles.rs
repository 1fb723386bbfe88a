//! A run's `-parallelism`, `-limit` and `-rate` flags at work.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::RunId;

use super::Context;
use super::budgets::BudgetName;
use crate::Rules;
use crate::queue::{Gate, Queue};

enum Throttle {
    Limit {
        most: u32,
        running: Count,
    },
    /// `next` is `None` between a call's start and its dispatch: the interval counts from the dispatch, or a
    /// slow journal would let calls bunch up.
    Rate {
        interval: Duration,
        next: Option<Duration>,
        budget: BudgetName,
    },
}

/// Of calls in flight. The runs of a group hold the same one.
type Count = Rc<Cell<u32>>;

/// By group, and by the position of a `-limit`; without one, for `-parallelism`.
#[derive(Default)]
pub(crate) struct Groups(BTreeMap<(RunId, Option<usize>), Weak<Cell<u32>>>);

impl Groups {
    fn count(&mut self, rules: &Rules, limit: Option<usize>) -> Count {
        let Some(group) = &rules.group else { return Count::default() };
        self.0.retain(|_, count| count.strong_count() > 0);
        let known = self.0.entry((group.id, limit)).or_default();
        let count = known.upgrade().unwrap_or_default();
        *known = Rc::downgrade(&count);
        count
    }
}

/// Its methods take a set of throttles as the bits of a route.
pub(super) struct Throttles {
    run: RunId,
    all: Vec<Throttle>,
    slots: Count,
}

impl Throttles {
    pub fn new(run: RunId, rules: &Rules, cx: &mut Context) -> Self {
        let limits = rules.limits.iter().enumerate().map(|(index, limit)| Throttle::Limit {
            most: limit.most.get(),
            running: cx.groups.count(rules, Some(index)),
        });
        let rates = rules.rates.iter().map(|rate| {
            let budget = Arc::new((rules.pool.clone(), rate.pattern.clone()));
            cx.budgets.join(&budget, run, rate.interval);
            Throttle::Rate { interval: rate.interval, next: Some(Duration::ZERO), budget }
        });
        Self { run, all: limits.chain(rates).collect(), slots: cx.groups.count(rules, None) }
    }

    /// How many calls count against `-parallelism`.
    pub fn slots(&self) -> u32 {
        self.slots.get()
    }

    pub fn add_slots(&self, change: i32) {
        self.slots.update(|slots| slots.saturating_add_signed(change));
    }

    pub fn closed(&mut self, bits: u64, cx: &Context) -> Option<Gate> {
        select(&mut self.all, bits)
            .find(|(_, throttle)| !throttle.is_open(cx))
            .map(|(index, _)| Gate::Throttle(index))
    }

    pub fn started(&mut self, bits: u64, cx: &mut Context) {
        for (_, throttle) in select(&mut self.all, bits) {
            match throttle {
                Throttle::Limit { running, .. } => running.update(|calls| calls + 1),
                Throttle::Rate { next, budget, .. } => {
                    *next = None;
                    cx.budgets.hold(budget, self.run);
                }
            }
        }
    }

    /// Follows every `started`, also for a call that is withdrawn instead.
    pub fn dispatched(&mut self, bits: u64, cx: &mut Context) {
        for (_, throttle) in select(&mut self.all, bits) {
            if let Throttle::Rate { interval, next, budget } = throttle {
                *next = Some(cx.now.saturating_add(*interval));
                cx.budgets.spend(budget, self.run, cx.now);
            }
        }
    }

    pub fn stopped(&mut self, bits: u64) {
        for (_, throttle) in select(&mut self.all, bits) {
            if let Throttle::Limit { running, .. } = throttle {
                running.update(|calls| calls - 1);
            }
        }
    }

    pub fn wake(&self, queue: &mut Queue, cx: &Context) {
        for (index, _) in self.all.iter().enumerate().filter(|(_, throttle)| throttle.is_open(cx)) {
            queue.wake(Gate::Throttle(index));
        }
    }

    /// When the first rate opens that a call waits for.
    pub fn deadline(&self, queue: &Queue, cx: &Context) -> Option<Duration> {
        let awaited =
            self.all.iter().enumerate().filter(|(index, _)| queue.is_waiting_at(Gate::Throttle(*index)));
        awaited.filter_map(|(_, throttle)| throttle.opening(cx)).filter(|&next| next > cx.now).min()
    }
}

fn select(all: &mut [Throttle], bits: u64) -> impl Iterator<Item = (usize, &mut Throttle)> {
    all.iter_mut().enumerate().filter(move |(index, _)| bits >> index & 1 == 1)
}

impl Throttle {
    fn opening(&self, cx: &Context) -> Option<Duration> {
        let Self::Rate { next, budget, .. } = self else { return None };
        Some((*next)?.max(cx.budgets.opening(budget)?))
    }

    fn is_open(&self, cx: &Context) -> bool {
        match self {
            Self::Limit { most, running } => running.get() < *most,
            Self::Rate { .. } => self.opening(cx).is_some_and(|next| next <= cx.now),
        }
    }
}
