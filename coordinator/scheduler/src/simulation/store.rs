//! The model of Redis, and of each run's backend.

use std::collections::BTreeMap;

use nigari_graph::{Attempt, Fence, WorkerId};
use nigari_state::State;

use super::case::Case;
use super::world::Millis;
use crate::Record;

pub struct Store {
    pub away_until: Millis,
    pub fence: Fence,
    pub leader: usize,
    pub lease_ends: Millis,
    pub runs: Vec<StoredRun>,
}

pub struct StoredRun {
    pub journal: Vec<Record>,
    pub state: State,
    /// The term that wrote `state`. Writes are conditional, so an earlier term's fails after a later one's.
    pub written_by: Fence,
    pub started: bool,
    pub cancelled: bool,
    /// Set when the run ends.
    pub owed: Option<BTreeMap<Attempt, WorkerId>>,
}

impl Store {
    pub fn new(cases: &[Case]) -> Self {
        let run = |case: &Case| StoredRun {
            journal: Vec::new(),
            state: case.prior_state(),
            written_by: Fence(0),
            started: false,
            cancelled: false,
            owed: None,
        };
        Self {
            away_until: 0,
            fence: Fence(0),
            leader: 0,
            lease_ends: 0,
            runs: cases.iter().map(run).collect(),
        }
    }

    pub fn admits(&self, fence: Fence) -> bool {
        fence >= self.fence
    }
}
