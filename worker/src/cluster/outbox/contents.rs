//! What an outbox's entries add up to, which is all that a compacted one holds.

use std::collections::BTreeMap;

use nigari_graph::{Attempt, Fence, WorkerId};

use super::format::Entry;

/// How many processes are remembered.
const PROCESSES: usize = 4;

#[derive(Default)]
pub struct Contents {
    /// The last first.
    pub processes: Vec<WorkerId>,
    pub fence: Fence,
    /// Each with its completion as it is stored, once it has one.
    pub unreleased: BTreeMap<Attempt, Option<Vec<u8>>>,
}

impl Contents {
    /// Says whether that dropped a result. To add an entry again changes nothing.
    pub fn add(&mut self, entry: Entry) -> bool {
        match entry {
            Entry::Processes(mut later) => {
                self.processes.retain(|process| !later.contains(process));
                later.append(&mut self.processes);
                later.truncate(PROCESSES);
                self.processes = later;
            }
            Entry::Fence(fence) => self.fence = self.fence.max(fence),
            Entry::Accepted(attempt) => _ = self.unreleased.entry(attempt).or_default(),
            Entry::Finished(attempt, completion) => _ = self.unreleased.insert(attempt, Some(completion)),
            Entry::Released(attempts) => {
                return attempts.iter().filter_map(|attempt| self.unreleased.remove(attempt)?).count() > 0;
            }
        }
        false
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let attempts = self.unreleased.iter().map(|(&attempt, completion)| match completion {
            Some(completion) => Entry::Finished(attempt, completion.clone()),
            None => Entry::Accepted(attempt),
        });
        [Entry::Processes(self.processes.clone()), Entry::Fence(self.fence)].into_iter().chain(attempts)
    }
}
