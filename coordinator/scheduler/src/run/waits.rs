//! Names what a run is waiting for, and adds up for how long.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Context, Run};
use crate::partition::ProviderIndex;
use crate::queue::Gate;
use crate::{Constraint, Status, Summary};

/// A [`Constraint`] without its text, cheap enough to work out after every event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wait {
    #[default]
    Dependencies,
    Parallelism,
    Slots,
    NoWorker,
    Throttle(usize),
    Provider(ProviderIndex),
    Home,
    Room,
    Store,
    RollCall,
}

#[derive(Default)]
pub(super) struct Waits {
    current: Wait,
    since: Duration,
    totals: BTreeMap<Wait, Duration>,
}

impl Waits {
    pub fn starting_at(now: Duration) -> Self {
        Self { since: now, ..Self::default() }
    }

    fn switch(&mut self, wait: Wait, now: Duration) {
        *self.totals.entry(self.current).or_default() += now.saturating_sub(self.since);
        (self.current, self.since) = (wait, now);
    }
}

impl Run {
    pub fn status(&self) -> Status {
        let (ended, total) = self.execution.as_ref().map_or((0, 0), |execution| execution.progress());
        let waiting_for = self.constraint(self.waits.current);
        Status { total, ended, running: self.running as usize, queued: self.queued(), waiting_for }
    }

    pub(super) fn note_wait(&mut self, cx: &Context) {
        let wait = self.wait(cx);
        if wait != self.waits.current {
            self.waits.switch(wait, cx.now);
        }
    }

    /// Of the graph being executed, as far as it has come.
    pub fn summary(&self, now: Duration) -> Option<Box<Summary>> {
        let summary = self.execution.as_ref()?.summary(now);
        Some(Box::new(Summary { cancelled: self.cancelled, limited_by: self.limited_by(now), ..summary }))
    }

    fn limited_by(&self, now: Duration) -> Vec<(Constraint, Duration)> {
        let Waits { current, since, totals: past } = &self.waits;
        let ongoing = now.saturating_sub(*since);
        let mut totals = BTreeMap::<Constraint, Duration>::new();
        for (&wait, &time) in past.iter().chain([(current, &ongoing)]).filter(|(_, time)| !time.is_zero()) {
            *totals.entry(self.constraint(wait)).or_default() += time;
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        totals
    }

    fn wait(&self, cx: &Context) -> Wait {
        if !cx.store_is_up {
            return Wait::Store;
        }
        if self.queued() == 0 {
            return Wait::Dependencies;
        }
        let Some(pool) = cx.fleet.pool(self.pool()) else { return Wait::NoWorker };
        if self.room() == 0 {
            return Wait::Parallelism;
        }
        match self.queue.some_gate().filter(|_| pool.free_slots() > 0) {
            None => Wait::Slots,
            Some((Gate::Throttle(index), _)) => Wait::Throttle(index),
            Some((Gate::Room(_), _)) => Wait::Room,
            Some((Gate::Processes(_), _)) => Wait::Slots,
            Some((Gate::RollCall, _)) => Wait::RollCall,
            Some((_, needs)) => needs.provider.filter(|_| !needs.at_home).map_or(Wait::Home, Wait::Provider),
        }
    }

    fn constraint(&self, wait: Wait) -> Constraint {
        let rules = self.policy.rules();
        match wait {
            Wait::Dependencies => Constraint::Dependencies,
            Wait::Parallelism => Constraint::Parallelism(rules.parallelism.unwrap_or(u32::MAX)),
            Wait::Slots => Constraint::Slots,
            Wait::NoWorker => Constraint::NoWorker { pool: rules.pool.clone() },
            Wait::Throttle(index) => match rules.limits.get(index) {
                Some(limit) => Constraint::Limit { pattern: limit.pattern.to_string() },
                None => {
                    Constraint::Rate { pattern: rules.rates[index - rules.limits.len()].pattern.to_string() }
                }
            },
            Wait::Provider(index) => Constraint::ProviderProcess {
                pattern: self.partition.addr(index).config.source.name.to_string(),
            },
            Wait::Home => Constraint::HomeWorker,
            Wait::Room => Constraint::MaxProviders,
            Wait::Store => Constraint::Store,
            Wait::RollCall => Constraint::Takeover,
        }
    }
}
