//! Which creates the state's note names, ahead of their being sent.

use std::cmp::Reverse;

use nigari_graph::{Graph, OpId};

use crate::{Set, workload};

/// How many the first note names. Each later one adds as many as have been named, so a graph waits for few snapshots.
const FIRST: usize = 256;

pub struct Forecast {
    /// In the order in which the scheduler is likely to want them.
    order: std::vec::IntoIter<OpId>,
    unnamed: Set<OpId>,
    named: usize,
}

impl Forecast {
    pub fn new(graph: &Graph, needs_note: impl Fn(OpId) -> bool) -> Self {
        let mut order: Vec<_> = graph.ids().filter(|&id| needs_note(id)).collect();
        if order.len() > FIRST {
            let remaining = workload::remaining(graph);
            order.sort_by_key(|id| Reverse(remaining[id.index()]));
        }
        Self { unnamed: order.iter().copied().collect(), order: order.into_iter(), named: 0 }
    }

    /// The next creates to name.
    pub fn extend(&mut self) -> Vec<OpId> {
        let next = self.order.by_ref().filter(|id| self.unnamed.remove(id));
        let next: Vec<_> = next.take(self.named.max(FIRST)).collect();
        self.named += next.len();
        next
    }

    /// The creates that a stored note has to name before this operation is sent: none, or it and the next ones.
    pub fn before(&mut self, operation: OpId) -> Vec<OpId> {
        match self.unnamed.remove(&operation) {
            true => [operation].into_iter().chain(self.extend()).collect(),
            false => Vec::new(),
        }
    }
}
