//! Which ephemeral values a new leader cannot do without.

use std::collections::BTreeSet;

use nigari_graph::{Attempt, Graph, OpId, Operation, Task};

use super::Record;

/// The openings of the ephemeral resources of which one user has begun, and another may yet have to. That would get
/// another value if it were opened anew. Any change between the opening and the closing counts as a user.
pub fn half_used_ephemerals(graph: &Graph, records: &[Record], round: u16) -> BTreeSet<OpId> {
    // A start without a result may still be withdrawn, and the change sent again.
    let (mut begun, mut answered) = (BTreeSet::new(), BTreeSet::new());
    for record in records {
        match record {
            Record::Started { attempt, .. } => begun.insert(*attempt),
            Record::Completed { attempt, .. } => begun.insert(*attempt) | answered.insert(*attempt),
            Record::Withdrawn { attempt } => begun.remove(attempt),
            _ => false,
        };
    }
    let in_round = |attempt: Attempt| match attempt.task {
        Task::Change { round: its_round, operation } if its_round == round => Some(operation),
        _ => None,
    };
    let [begun, answered]: [BTreeSet<_>; 2] =
        [begun, answered].map(|attempts| attempts.into_iter().filter_map(in_round).collect());
    let is_half_used = |&opening: &OpId| {
        let users = users(graph, opening);
        users.len() > 1
            && users.iter().any(|id| begun.contains(id))
            && users.iter().any(|id| !answered.contains(id))
    };
    graph.ids().filter(|_| !begun.is_empty()).filter(is_half_used).collect()
}

fn users(graph: &Graph, opening: OpId) -> Vec<OpId> {
    let Some(Operation::OpenEphemeral(ephemeral)) = graph.get(opening) else { return Vec::new() };
    let (mut after, mut before) = (vec![false; graph.len()], vec![false; graph.len()]);
    after[opening.index()] = true;
    for id in graph.ids() {
        if after[id.index()] {
            graph.successors(id).iter().for_each(|next| after[next.index()] = true);
        }
    }
    for id in graph.ids().rev() {
        before[id.index()] = graph.get(id) == Some(Operation::CloseEphemeral(ephemeral))
            || graph.successors(id).iter().any(|next| before[next.index()]);
    }
    let between = graph.ids().filter(|id| after[id.index()] && before[id.index()]);
    between.filter(|&id| graph.get(id).is_some_and(Operation::changes_the_world)).collect()
}
