//! The execution graph: operations, and the order between them, as plain tables.

use std::collections::{HashMap, HashSet, VecDeque};

use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

use crate::{OpId, Operation};

type Edge = (OpId, OpId);

/// Every operation has a higher id than those that it waits for, so a graph has no cycle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub(crate) operations: Vec<Operation>,
    pub(crate) successors: Adjacency,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.operations.len()
    }

    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// All operations, each after those that it waits for.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = OpId> + ExactSizeIterator + use<> {
        (0..self.operations.len() as u32).map(OpId)
    }

    pub fn get(&self, id: OpId) -> Option<Operation> {
        self.operations.get(id.index()).copied()
    }

    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    /// The operations that wait for this one.
    pub fn successors(&self, id: OpId) -> &[OpId] {
        self.successors.of(id)
    }

    pub fn edge_count(&self) -> usize {
        self.successors.targets.len()
    }

    /// How many operations each one waits for.
    pub fn predecessor_counts(&self) -> Vec<u32> {
        self.successors.in_degrees(self.len())
    }

    /// Whether a graph that was read from outside keeps the order of ids.
    pub(crate) fn is_well_formed(&self) -> bool {
        self.successors.targets.iter().all(|next| next.index() < self.len())
            && self.ids().all(|id| self.successors(id).iter().all(|&next| id < next))
    }
}

/// For each operation, a run of `targets` that ends at its entry in `ends`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Adjacency {
    pub ends: Vec<u32>,
    pub targets: Vec<OpId>,
}

impl Adjacency {
    fn new(size: usize, edges: &mut Vec<Edge>) -> Self {
        edges.sort_unstable();
        edges.dedup();
        let mut ends = vec![0; size];
        edges.iter().for_each(|(from, _)| ends[from.index()] += 1);
        (1..size).for_each(|index| ends[index] += ends[index - 1]);
        Self { ends, targets: edges.iter().map(|&(_, to)| to).collect() }
    }

    fn of(&self, id: OpId) -> &[OpId] {
        let end = |index: usize| self.ends.get(index).map_or(0, |&end| end as usize);
        self.targets.get(id.index().checked_sub(1).map_or(0, end)..end(id.index())).unwrap_or_default()
    }

    fn in_degrees(&self, size: usize) -> Vec<u32> {
        let mut degrees = vec![0; size];
        self.targets.iter().for_each(|to| degrees[to.index()] += 1);
        degrees
    }
}

/// Operations that wait for each other, each for the one before it and the first for the last.
#[derive(Debug)]
pub struct Cycle(pub Vec<Operation>);

/// Collects operations in any order. Its ids mean nothing in the finished graph.
#[derive(Default)]
pub struct GraphBuilder {
    operations: Vec<Operation>,
    edges: Vec<Edge>,
    preferences: Vec<Edge>,
}

impl GraphBuilder {
    pub fn add(&mut self, operation: Operation) -> OpId {
        self.operations.push(operation);
        OpId(self.operations.len() as u32 - 1)
    }

    pub fn order(&mut self, first: OpId, then: OpId) {
        self.edges.push((first, then));
    }

    /// Orders two operations unless that would close a cycle. Earlier preferences win over later ones.
    pub fn prefer_order(&mut self, first: OpId, then: OpId) {
        self.preferences.push((first, then));
    }

    /// One operation that succeeds when all of these have, adding a join only for more than one.
    pub fn join(&mut self, mut all: Vec<OpId>) -> Option<OpId> {
        all.sort_unstable();
        all.dedup();
        if all.len() < 2 {
            return all.pop();
        }
        let join = self.add(Operation::Join);
        self.edges.extend(all.into_iter().map(|first| (first, join)));
        Some(join)
    }

    pub fn finish(mut self) -> Result<Graph, Cycle> {
        if !self.preferences.is_empty() {
            self.settle_preferences();
        }
        let size = self.operations.len();
        let successors = Adjacency::new(size, &mut self.edges);
        let mut waiting = successors.in_degrees(size);
        // Depth first, so that the operations of one change get neighbouring ids.
        let mut ready: Vec<_> =
            (0..size as u32).rev().map(OpId).filter(|id| waiting[id.index()] == 0).collect();
        let mut renumbered = vec![OpId(0); size];
        let mut operations = Vec::with_capacity(size);
        while let Some(id) = ready.pop() {
            renumbered[id.index()] = OpId(operations.len() as u32);
            operations.push(self.operations[id.index()]);
            for &next in successors.of(id).iter().rev() {
                waiting[next.index()] -= 1;
                if waiting[next.index()] == 0 {
                    ready.push(next);
                }
            }
        }
        if operations.len() < size {
            return Err(self.cycle(&waiting));
        }
        self.edges
            .iter_mut()
            .for_each(|edge| *edge = (renumbered[edge.0.index()], renumbered[edge.1.index()]));
        Ok(Graph { operations, successors: Adjacency::new(size, &mut self.edges) })
    }

    /// Keeps at once each preference that lies on no cycle, and tries the others one by one.
    fn settle_preferences(&mut self) {
        let all = self.edges.iter().chain(&self.preferences).map(|(from, to)| (from.0, to.0));
        let mut component = vec![0; self.operations.len()];
        for (number, members) in
            petgraph::algo::kosaraju_scc(&DiGraph::<(), ()>::from_edges(all)).iter().enumerate()
        {
            members.iter().for_each(|member: &NodeIndex| component[member.index()] = number);
        }
        let on_cycle = |edge: &Edge| component[edge.0.index()] == component[edge.1.index()];
        let mut kept: HashMap<OpId, Vec<OpId>> = HashMap::new();
        self.edges
            .iter()
            .filter(|edge| on_cycle(edge))
            .for_each(|&(from, to)| kept.entry(from).or_default().push(to));
        for (first, then) in std::mem::take(&mut self.preferences) {
            if on_cycle(&(first, then)) {
                if reaches(&kept, then, first) {
                    continue;
                }
                kept.entry(first).or_default().push(then);
            }
            self.edges.push((first, then));
        }
    }

    /// Every operation that still waits does so for another such, so walking backwards must come round.
    fn cycle(&self, waiting: &[u32]) -> Cycle {
        let stuck = |id: OpId| waiting[id.index()] > 0;
        let stuck_edges = || self.edges.iter().filter(|&&(from, to)| stuck(from) && stuck(to));
        let waits_for: HashMap<_, _> = stuck_edges().map(|&(from, to)| (to, from)).collect();
        let (mut path, mut seen) = (Vec::new(), HashSet::new());
        let mut next = stuck_edges().next().map(|&(from, _)| from);
        while let Some(id) = next.filter(|&id| seen.insert(id)) {
            path.push(id);
            next = waits_for.get(&id).copied();
        }
        let start = path.iter().position(|&id| Some(id) == next).unwrap_or(0);
        Cycle(path[start..].iter().rev().map(|id| self.operations[id.index()]).collect())
    }
}

fn reaches(successors: &HashMap<OpId, Vec<OpId>>, from: OpId, to: OpId) -> bool {
    let (mut queue, mut seen) = (VecDeque::from([from]), HashSet::from([from]));
    while let Some(id) = queue.pop_front() {
        if id == to {
            return true;
        }
        queue.extend(successors.get(&id).into_iter().flatten().filter(|&&next| seen.insert(next)));
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::ChangeId;

    const SIZE: u32 = 12;

    fn edges(most: usize) -> impl Strategy<Value = Vec<Edge>> {
        prop::collection::vec(((0..SIZE).prop_map(OpId), (0..SIZE).prop_map(OpId)), 0..most)
    }

    /// Each operation is labelled with the id that the builder gave it.
    fn build(required: &[Edge], preferred: &[Edge]) -> Result<Graph, Cycle> {
        let mut builder = GraphBuilder::default();
        for label in 0..SIZE {
            builder.add(Operation::Desired(ChangeId(label)));
        }
        required.iter().for_each(|&(first, then)| builder.order(first, then));
        preferred.iter().for_each(|&(first, then)| builder.prefer_order(first, then));
        builder.finish()
    }

    fn label(operation: Operation) -> OpId {
        OpId(operation.change().unwrap().0)
    }

    fn labelled_edges(graph: &Graph) -> HashSet<Edge> {
        let name = |id| label(graph.get(id).unwrap());
        graph
            .ids()
            .flat_map(|id| graph.successors(id).iter().map(move |&next| (name(id), name(next))))
            .collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn gives_the_same_edges_in_order_or_a_real_cycle(required in edges(16)) {
            match build(&required, &[]) {
                Ok(graph) => {
                    prop_assert!(graph.is_well_formed());
                    prop_assert_eq!(labelled_edges(&graph), required.iter().copied().collect());
                    let reversed: Vec<_> = required.iter().rev().copied().collect();
                    prop_assert_eq!(build(&reversed, &[]).unwrap(), graph);
                }
                Err(Cycle(members)) => {
                    prop_assert!(!members.is_empty());
                    for (&first, &then) in members.iter().zip(members.iter().cycle().skip(1)) {
                        prop_assert!(required.contains(&(label(first), label(then))));
                    }
                }
            }
        }

        #[test]
        fn drops_a_preference_only_if_it_would_close_a_cycle(mut required in edges(12), preferred in edges(12)) {
            required.retain(|(first, then)| first < then);
            let kept = labelled_edges(&build(&required, &preferred).unwrap());
            prop_assert!(required.iter().all(|edge| kept.contains(edge)));
            for dropped in preferred.iter().filter(|edge| !kept.contains(edge)) {
                let with_it: Vec<_> = kept.iter().chain([dropped]).copied().collect();
                prop_assert!(build(&with_it, &[]).is_err());
            }
        }
    }
}
