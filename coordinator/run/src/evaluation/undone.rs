//! Counts what an apply has left undone, in changes rather than operations.

use std::collections::BTreeSet;

use nigari_graph::{Graph, OpId, Operation};

/// By operation: whether it succeeded, once it has ended.
pub(super) struct Endings(Vec<Option<bool>>);

impl Endings {
    pub fn new(graph: &Graph) -> Self {
        Self(vec![None; graph.len()])
    }

    pub fn note(&mut self, operation: OpId, succeeded: bool) {
        if let Some(ending) = self.0.get_mut(operation.index()) {
            *ending = Some(succeeded);
        }
    }

    /// How many failed, and how many were skipped.
    pub fn undone(&self, graph: &Graph) -> (u64, u64) {
        let (mut failed, mut unfinished, mut others) = (BTreeSet::new(), BTreeSet::new(), 0);
        for (&operation, ending) in graph.operations().iter().zip(&self.0) {
            match (ending, operation.change()) {
                (Some(false), Some(change)) => drop(failed.insert(change)),
                (Some(false), None) => others += 1,
                (None, Some(change)) if matches!(operation, Operation::Apply(..) | Operation::Forget(_)) => {
                    unfinished.insert(change);
                }
                _ => {}
            }
        }
        (failed.len() as u64 + others, unfinished.difference(&failed).count() as u64)
    }
}
