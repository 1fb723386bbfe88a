//! Which of the objects that an apply writes are recorded as `create_before_destroy`.
//!
//! A plan spreads the setting to whole blocks. What OpenTofu then stores is narrower: it spreads only from
//! instances that the apply works on, and through a literal index only to that instance. The next plan widens it
//! again, so this matters only to an object whose block is removed before then.

use foldhash::HashSet;
use nigari_graph::{Action, Change, Plan};
use nigari_value::addr::InstanceKey;

use crate::outline::{NodeId, Outline};

pub(super) struct CreatesFirst {
    /// By node.
    blocks: Vec<bool>,
    instances: HashSet<(NodeId, InstanceKey)>,
}

impl CreatesFirst {
    pub fn of(plan: &Plan, outline: &Outline) -> Self {
        let (mut blocks, mut instances) = (vec![false; outline.len()], HashSet::default());
        if !outline.ids().any(|id| outline[id].block().is_some_and(|block| block.creates_before_destroy())) {
            return Self { blocks, instances };
        }
        let (mut spreads, mut worked_on) = (blocks.clone(), HashSet::default());
        for change in &plan.changes {
            let Some(node) = outline.block_of(&change.addr.config()) else { continue };
            let Some(block) = outline[node].block() else { continue };
            if change.action.creates()
                || change.action == Action::Update
                || (change.action == Action::NoOp && block.has_conditions())
            {
                worked_on.insert((node, change.addr.key.clone()));
                spreads[node.index()] |=
                    block.creates_before_destroy() || change.action == Action::CreateThenDelete;
                blocks[node.index()] |= block.creates_before_destroy();
            }
        }
        outline.spread_to_dependencies(&mut spreads);
        for id in outline.ids().filter(|id| spreads[id.index()]) {
            for read in outline[id].reads.iter().chain(&outline[id].argument_reads) {
                let literal = read
                    .traversal
                    .as_ref()
                    .and_then(|traversal| InstanceKey::from_value(traversal.steps.get(1)?.literal_key()?));
                match literal.map(|key| (read.node, key)).filter(|instance| worked_on.contains(instance)) {
                    Some(instance) => instances.extend([instance]),
                    None => blocks[read.node.index()] = true,
                }
            }
            if outline[id].callee().is_some() {
                outline[id]
                    .waits
                    .iter()
                    .filter(|&&first| outline[first].module != outline[id].module)
                    .for_each(|first| blocks[first.index()] = true);
            }
        }
        Self { blocks, instances }
    }

    pub fn includes(&self, node: NodeId, change: &Change) -> bool {
        change.action == Action::CreateThenDelete
            || self.blocks[node.index()]
            || self.instances.contains(&(node, change.addr.key.clone()))
    }
}
