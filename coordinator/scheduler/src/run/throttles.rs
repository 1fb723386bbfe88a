//! A run's `-limit` and `-rate` flags at work.

use std::time::Duration;

use crate::Rules;
use crate::queue::{Gate, Queue};

enum Throttle {
    Limit {
        most: u32,
        running: u32,
    },
    /// `next` is `None` between a call's start and its dispatch: the interval counts from the dispatch, or a
    /// slow journal would let calls bunch up.
    Rate {
        interval: Duration,
        next: Option<Duration>,
    },
}

/// Its methods take a set of throttles as the bits of a route.
pub(super) struct Throttles(Vec<Throttle>);

impl Throttles {
    pub fn new(rules: &Rules) -> Self {
        let limits = rules.limits.iter().map(|limit| Throttle::Limit { most: limit.most.get(), running: 0 });
        let rates = rules
            .rates
            .iter()
            .map(|rate| Throttle::Rate { interval: rate.interval, next: Some(Duration::ZERO) });
        Self(limits.chain(rates).collect())
    }

    pub fn closed(&mut self, bits: u64, now: Duration) -> Option<Gate> {
        self.select(bits).find(|(_, throttle)| !throttle.is_open(now)).map(|(index, _)| Gate::Throttle(index))
    }

    pub fn started(&mut self, bits: u64) {
        for (_, throttle) in self.select(bits) {
            match throttle {
                Throttle::Limit { running, .. } => *running += 1,
                Throttle::Rate { next, .. } => *next = None,
            }
        }
    }

    /// Follows every `started`, also for a call that is withdrawn instead.
    pub fn dispatched(&mut self, bits: u64, now: Duration) {
        for (_, throttle) in self.select(bits) {
            if let Throttle::Rate { interval, next } = throttle {
                *next = Some(now.saturating_add(*interval));
            }
        }
    }

    pub fn stopped(&mut self, bits: u64) {
        for (_, throttle) in self.select(bits) {
            if let Throttle::Limit { running, .. } = throttle {
                *running -= 1;
            }
        }
    }

    pub fn wake(&self, queue: &mut Queue, now: Duration) {
        for (index, _) in self.0.iter().enumerate().filter(|(_, throttle)| throttle.is_open(now)) {
            queue.wake(Gate::Throttle(index));
        }
    }

    /// When the first rate opens that a call waits for.
    pub fn deadline(&self, queue: &Queue, now: Duration) -> Option<Duration> {
        let opening = |(index, throttle): (usize, &Throttle)| match throttle {
            Throttle::Rate { next, .. } if queue.is_waiting_at(Gate::Throttle(index)) => *next,
            _ => None,
        };
        self.0.iter().enumerate().filter_map(opening).filter(|&next| next > now).min()
    }

    fn select(&mut self, bits: u64) -> impl Iterator<Item = (usize, &mut Throttle)> {
        self.0.iter_mut().enumerate().filter(move |(index, _)| bits >> index & 1 == 1)
    }
}

impl Throttle {
    fn is_open(&self, now: Duration) -> bool {
        match self {
            Self::Limit { most, running } => running < most,
            Self::Rate { next, .. } => next.is_some_and(|next| next <= now),
        }
    }
}
