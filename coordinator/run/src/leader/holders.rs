//! The locks that commands of many roots hold for runs that they have not submitted yet.
//!
//! A command that falls silent counts as dead, and its locks may be taken over. That is safe even if it lives: it
//! writes no such state itself, and a run that it submits later takes the lock and checks the state's serial.

use std::collections::BTreeMap;
use std::time::Duration;

use nigari_backend::StateLocation;
use nigari_graph::RunId;

use crate::recovery::{EndedRun, Results};
use crate::wire::HeldLock;

const SILENCE: Duration = Duration::from_secs(15);

/// By group. Only this leader's memory has them.
#[derive(Default)]
pub(super) struct Holders(BTreeMap<RunId, Holder>);

#[derive(Default)]
struct Holder {
    locks: Vec<HeldLock>,
    heard: Duration,
}

impl Holders {
    pub fn hear(&mut self, group: RunId, locks: Vec<HeldLock>, is_all: bool, now: Duration) {
        let holder = self.0.entry(group).or_default();
        holder.locks.retain(|_| !is_all);
        holder.locks.extend(locks);
        holder.heard = now;
    }

    pub fn dead_on(&self, state: &str, now: Duration) -> Vec<EndedRun> {
        let dead = self.0.values().filter(|holder| now.saturating_sub(holder.heard) > SILENCE);
        let locks = dead.flat_map(|holder| &holder.locks);
        let ended = |lock: &HeldLock| EndedRun {
            run: lock.marker,
            lock: Some(lock.id.clone()),
            results: Results::Nothing,
            late: Vec::new(),
        };
        locks.filter(|lock| StateLocation::is_same_name(&lock.state_key, state)).map(ended).collect()
    }

    pub fn discard(&mut self, marker: RunId) {
        self.0.values_mut().for_each(|holder| holder.locks.retain(|lock| lock.marker != marker));
    }

    pub fn expire(&mut self, keep: Duration, now: Duration) {
        self.0.retain(|_, holder| {
            !holder.locks.is_empty() && now.saturating_sub(holder.heard) <= keep + SILENCE
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_locks_that_a_silent_command_last_named_are_dead() {
        let lock = |state: &str, marker| HeldLock {
            state_key: state.into(),
            id: "id".into(),
            marker: RunId(marker),
        };
        let (mut holders, at) = (Holders::default(), Duration::from_secs);
        holders.hear(RunId(1), vec![lock("released", 2)], false, at(0));
        holders.hear(RunId(1), vec![lock("a", 3)], true, at(10));
        holders.hear(RunId(1), vec![lock("b", 4)], false, at(10));
        assert!(holders.dead_on("a", at(20)).is_empty());
        assert_eq!(["released", "a", "b"].map(|state| holders.dead_on(state, at(30)).len()), [0, 1, 1]);
        holders.discard(RunId(3));
        assert_eq!(["a", "b"].map(|state| holders.dead_on(state, at(30)).len()), [0, 1]);
    }
}
