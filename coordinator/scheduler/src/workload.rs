//! A graph made ready for scheduling. This takes time in proportion to the graph, so it is done on the
//! planner's thread.

use std::cmp::Reverse;
use std::sync::Arc;

use nigari_graph::{Graph, OpId, Operation, Plan, Plugin};

use crate::{Map, Policy, Route};

/// A graph with each operation's route, and the length of the longest path that begins at it.
#[derive(Debug)]
pub struct Workload {
    pub(crate) graph: Graph,
    pub(crate) streams: Vec<Stream>,
    /// By operation: its index in `streams`, if it has a route.
    stream_of: Vec<Option<u32>>,
    /// By operation, counting only those that wait for the outside world.
    remaining: Vec<u32>,
}

/// Operations that are held up by the same things.
#[derive(Debug)]
pub(crate) struct Stream {
    pub route: Route,
    pub changes: u64,
}

impl Workload {
    /// `plugins` are the run's own, whose traits may not be those that the plan was made with.
    pub fn of(plan: &Plan, plugins: &[Arc<Plugin>], policy: &Policy) -> Self {
        Self::new(plan.graph.clone(), |operation| {
            let (provider, addr) = match operation {
                Operation::OpenEphemeral(id) | Operation::CloseEphemeral(id) => {
                    plan.ephemerals.get(id.index()).map(|instance| (instance.provider, &instance.addr))?
                }
                _ => plan.change(operation.change()?).map(|change| (change.provider, &change.addr))?,
            };
            let provider = plan.provider(provider).filter(|_| !matches!(operation, Operation::Provision(..)));
            let provider = provider.map(|addr| (addr, Plugin::traits_among(plugins, &addr.config.source)));
            Some(policy.route(provider, Some(addr)))
        })
    }

    /// `route` must answer for every operation that may need a worker.
    pub fn new(graph: Graph, mut route: impl FnMut(Operation) -> Option<Route>) -> Self {
        let mut streams: Vec<Stream> = Vec::new();
        let mut known = Map::default();
        let stream_of = graph.operations().iter().map(|&operation| {
            let index = *known.entry(route(operation)?).or_insert_with_key(|route| {
                streams.push(Stream { route: route.clone(), changes: 0 });
                streams.len() - 1
            });
            streams[index].changes += u64::from(operation.changes_the_world());
            Some(index as u32)
        });
        let stream_of = stream_of.collect();
        Self { remaining: remaining(&graph), graph, streams, stream_of }
    }

    pub(crate) fn stream_of(&self, id: OpId) -> Option<usize> {
        Some((*self.stream_of.get(id.index())?)? as usize)
    }

    pub(crate) fn route(&self, id: OpId) -> Option<&Route> {
        Some(&self.streams[self.stream_of(id)?].route)
    }

    pub(crate) fn rank(&self, id: OpId) -> Rank {
        Rank { remaining: Reverse(self.remaining[id.index()]), order: id.0.into() }
    }

    /// The rank of what remains once the operation has ended.
    pub(crate) fn rank_after(&self, id: OpId) -> Rank {
        let remaining = self.remaining[id.index()] - length(self.graph.operations()[id.index()]);
        Rank { remaining: Reverse(remaining), order: id.0.into() }
    }
}

/// By operation: the length of the longest path that begins at it.
pub(crate) fn remaining(graph: &Graph) -> Vec<u32> {
    let mut remaining = vec![0; graph.len()];
    for id in graph.ids().rev() {
        let after = graph.successors(id).iter().map(|next| remaining[next.index()]).max().unwrap_or(0);
        remaining[id.index()] = after + length(graph.operations()[id.index()]);
    }
    remaining
}

fn length(operation: Operation) -> u32 {
    u32::from(operation.changes_the_world() || matches!(operation, Operation::ReadData(_)))
}

/// The lowest goes first: the longest remaining path, then the graph's order. One instance's operations are
/// neighbours there, so its change goes before the next instance's plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    remaining: Reverse<u32>,
    order: u64,
}

impl Rank {
    /// Calls outside a graph go first, and in turn.
    pub fn of_call(order: u64) -> Self {
        Self { remaining: Reverse(u32::MAX), order }
    }

    pub fn is_longer_than(self, other: Self) -> bool {
        self.remaining < other.remaining
    }

    /// Only for a rank that came from [`Workload::rank`].
    pub fn operation(self) -> OpId {
        OpId(self.order as u32)
    }
}
