//! Makes the operations that evaluate named values, so that their failure holds back what waits for them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use nigari_graph::{GraphBuilder, OpId, Operation, ValueId, ValueInstance};

use crate::checks::has_rules;
use crate::eval::{Frame, FrameId};
use crate::outline::{Kind, NodeId, Outline};
use crate::walk::Progress;

pub(crate) struct Values<'v> {
    outline: &'v Outline<'v>,
    /// By node.
    progress: &'v [Progress],
    /// The named values and repetitions that may turn out differently when they are evaluated again.
    unsettled: &'v HashSet<(FrameId, NodeId)>,
    names: HashMap<NodeId, Arc<str>>,
    pub instances: Vec<ValueInstance>,
    pub operations: Vec<(NodeId, OpId)>,
}

impl<'v> Values<'v> {
    pub fn new(
        outline: &'v Outline<'v>,
        progress: &'v [Progress],
        unsettled: &'v HashSet<(FrameId, NodeId)>,
    ) -> Self {
        let (names, instances, operations) = Default::default();
        Self { outline, progress, unsettled, names, instances, operations }
    }

    pub fn unsettled_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.unsettled.iter().map(|&(_, node)| node)
    }

    pub fn is_unsettled(&self, frame: &Frame, node: NodeId) -> bool {
        self.unsettled.contains(&(frame.id, node))
    }

    /// Whether the plan got through this node, and did not leave it for a later round.
    pub fn is_planned(&self, node: NodeId) -> bool {
        let progress = &self.progress[node.index()];
        progress.finished && !progress.postponed
    }

    /// Whether the state shows if the apply got as far as this node, even where the plan settled it.
    pub fn leaves_a_trace(&self, node: NodeId) -> bool {
        let node = &self.outline[node];
        node.is_root_output() || (has_rules(node) && node.block().is_none())
    }

    /// The operation that stands for a value being final: its own if it needs one, and else `before`. Call it
    /// once for each value.
    pub fn evaluate(
        &mut self,
        graph: &mut GraphBuilder,
        frame: &Frame,
        node: NodeId,
        before: Option<OpId>,
    ) -> Option<OpId> {
        let is_needed = self.is_unsettled(frame, node) || (before.is_some() && self.leaves_a_trace(node));
        if !is_needed || !self.is_planned(node) {
            return before;
        }
        let operation = graph.add(Operation::Evaluate(ValueId(self.instances.len() as u32)));
        let name = self.names.entry(node).or_insert_with(|| self.outline[node].kind.name().into());
        let is_inner_output = matches!(self.outline[node].kind, Kind::Output(_)) && frame.parent.is_some();
        let planned = frame
            .value(node)
            .filter(|value| is_inner_output && value.is_wholly_known() && !value.deep_marks().is_ephemeral());
        self.instances.push(ValueInstance {
            module: frame.addr.clone(),
            name: name.clone(),
            planned: planned.cloned(),
        });
        self.operations.push((node, operation));
        before.into_iter().for_each(|first| graph.order(first, operation));
        Some(operation)
    }
}
