//! Results of runs of which Redis has no record. Their workers keep them, and offer them to each leader.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nigari_graph::{Attempt, RunId};
use nigari_scheduler::LateResult;

use crate::book::lock;

#[derive(Default)]
pub(super) struct Strays(Mutex<BTreeMap<RunId, Offer>>);

struct Offer {
    since: Instant,
    results: BTreeMap<Attempt, LateResult>,
}

impl Strays {
    pub fn add(&self, result: LateResult) {
        let first = || Offer { since: Instant::now(), results: BTreeMap::new() };
        lock(&self.0).entry(result.attempt.run).or_insert_with(first).results.insert(result.attempt, result);
    }

    pub fn of(&self, run: RunId) -> Vec<LateResult> {
        lock(&self.0).get(&run).map(|offer| offer.results.values().cloned().collect()).unwrap_or_default()
    }

    /// Returns the run's others.
    pub fn remove(&self, run: RunId, attempts: &[Attempt]) -> Vec<Attempt> {
        let mut offers = lock(&self.0);
        let Some(offer) = offers.get_mut(&run) else { return Vec::new() };
        attempts.iter().for_each(|attempt| drop(offer.results.remove(attempt)));
        offer.results.keys().copied().collect()
    }

    /// Forgets those that have been on offer for longer than `keep`, and returns their runs.
    pub fn expire(&self, keep: Duration) -> Vec<RunId> {
        lock(&self.0).extract_if(.., |_, offer| offer.since.elapsed() > keep).map(|(run, _)| run).collect()
    }
}
