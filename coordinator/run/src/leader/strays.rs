//! Results that no run's record accounts for. Their workers keep them, and offer them to each leader.

use std::collections::BTreeMap;
use std::time::Duration;

use nigari_graph::{Attempt, RunId};
use nigari_scheduler::LateResult;

#[derive(Default)]
pub(super) struct Strays(BTreeMap<RunId, Offer>);

struct Offer {
    since: Duration,
    results: BTreeMap<Attempt, LateResult>,
}

impl Strays {
    pub fn add(&mut self, result: LateResult, now: Duration) {
        let first = || Offer { since: now, results: BTreeMap::new() };
        self.0.entry(result.attempt.run).or_insert_with(first).results.insert(result.attempt, result);
    }

    pub fn of(&self, run: RunId) -> Vec<LateResult> {
        self.0.get(&run).map(|offer| offer.results.values().cloned().collect()).unwrap_or_default()
    }

    /// Returns the run's others.
    pub fn remove(&mut self, run: RunId, attempts: &[Attempt]) -> Vec<Attempt> {
        let Some(offer) = self.0.get_mut(&run) else { return Vec::new() };
        attempts.iter().for_each(|attempt| drop(offer.results.remove(attempt)));
        offer.results.keys().copied().collect()
    }

    /// Forgets those that have been on offer for longer than `keep`, and returns their runs.
    pub fn expire(&mut self, keep: Duration, now: Duration) -> Vec<RunId> {
        self.0.extract_if(.., |_, offer| now.saturating_sub(offer.since) > keep).map(|(run, _)| run).collect()
    }
}
