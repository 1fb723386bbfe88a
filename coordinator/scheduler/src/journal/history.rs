//! What a new leader's scheduler has to know of a journal.

use std::collections::BTreeMap;

use nigari_graph::{Attempt, WorkerId};

use super::Record;

/// The default is that of a new run.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub(crate) taken_over: bool,
    pub(crate) open: BTreeMap<Attempt, WorkerId>,
    /// Given up, on a worker that may still answer.
    pub(crate) lost: BTreeMap<Attempt, WorkerId>,
    /// All that are not open.
    pub(crate) ended: Vec<Attempt>,
}

impl History {
    /// For a run that is taken over once it may have begun to apply, even if its journal is empty.
    pub fn of(records: &[Record]) -> Self {
        let mut history = Self { taken_over: true, ..Self::default() };
        for record in records {
            match record {
                Record::Started { attempt, worker, .. } => {
                    history.open.insert(*attempt, *worker);
                }
                Record::Lost { attempt } => {
                    if let Some(worker) = history.open.remove(attempt) {
                        history.lost.insert(*attempt, worker);
                        history.ended.push(*attempt);
                    }
                }
                Record::Completed { attempt, .. }
                | Record::Interrupted { attempt }
                | Record::Withdrawn { attempt } => {
                    history.open.remove(attempt);
                    history.lost.remove(attempt);
                    history.ended.push(*attempt);
                }
                Record::Begun { .. } | Record::Edited { .. } | Record::Impure(_) | Record::Saving { .. } => {}
            }
        }
        history
    }
}
