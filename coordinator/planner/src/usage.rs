//! What an apply has a use for. As in OpenTofu the rest is not evaluated, so it cannot fail, and no order passes
//! through it.

use foldhash::HashSet;
use nigari_graph::{Action, Change, Plan, PlanMode};
use nigari_value::addr::{InstanceAddr, InstanceKey, Mode, ModuleInstance};

use crate::checks::has_rules;
use crate::eval::Evaluator;
use crate::outline::{Block, Key, Kind, NodeId, Outline, Read};

pub(crate) struct Usage {
    /// By node. For a resource block: whether its readers wait for what it reads, whatever its instances do.
    in_use: Vec<bool>,
    /// By node: whether the apply works on any of its instances.
    worked_on: Vec<bool>,
    /// Those of these instances that a literal index names.
    picked: HashSet<(NodeId, InstanceKey)>,
}

/// Whether a change has operations that evaluate its block.
fn evaluates(change: &Change, block: &Block) -> bool {
    match change.action {
        Action::Delete | Action::Forget => false,
        Action::NoOp => change.deposed.is_none() && block.has_conditions(),
        _ => true,
    }
}

/// The instances that an apply works on, with their actions. An ephemeral one has none.
pub(crate) fn work<'p>(
    eval: &'p Evaluator,
    plan: &'p Plan,
) -> impl Iterator<Item = (NodeId, &'p InstanceAddr, Option<Action>)> {
    let changes = plan.changes.iter().filter(|change| change.action != Action::Delete).filter_map(|change| {
        let (_, node) = eval.site(&change.addr)?;
        evaluates(change, eval.outline()[node].block()?).then_some((node, &change.addr, Some(change.action)))
    });
    changes
        .chain(plan.ephemerals.iter().filter_map(|each| Some((eval.site(&each.addr)?.1, &each.addr, None))))
}

impl Usage {
    pub fn of(eval: &Evaluator, plan: &Plan) -> Self {
        let (outline, destroys) = (eval.outline(), plan.options.mode == PlanMode::Destroy);
        let mut usage = Self {
            in_use: outline.marked(|id| !destroys && is_an_end(outline, id)),
            worked_on: vec![false; outline.len()],
            picked: HashSet::default(),
        };
        usage.note_work(eval, plan);
        usage.note_providers_and_forgets(outline, plan);
        for &id in outline.order.iter().rev() {
            // A destroy takes objects and data sources from the state.
            let is_stored =
                destroys && outline[id].resource().is_some_and(|addr| addr.resource.mode != Mode::Ephemeral);
            if (usage.in_use[id.index()] || usage.worked_on[id.index()]) && !is_stored {
                usage.spread(outline, id);
            }
        }
        usage
    }

    fn note_work(&mut self, eval: &Evaluator, plan: &Plan) {
        let outline = eval.outline();
        let reads = outline.ids().map(|id| &outline[id]);
        let literals: HashSet<_> = reads
            .flat_map(|node| node.reads.iter().chain(&node.argument_reads).chain(&node.sibling_reads))
            .filter_map(|read| match &read.key {
                Key::Literal(key) => Some((read.node, key)),
                _ => None,
            })
            .collect();
        for (node, addr, _) in work(eval, plan) {
            self.worked_on[node.index()] = true;
            self.in_use[node.index()] |= is_unkeyed(&addr.module);
            if literals.contains(&(node, &addr.key)) {
                self.picked.insert((node, addr.key.clone()));
            }
        }
    }

    fn note_providers_and_forgets(&mut self, outline: &Outline, plan: &Plan) {
        let mut providers = HashSet::default();
        for change in plan.changes.iter().filter(|change| change.action != Action::NoOp) {
            providers.insert(change.provider);
            if change.action == Action::Forget
                && let Some(module) = outline.config.module(&change.addr.module.path())
                && let Some(call) = outline.call_of(module.id)
            {
                self.in_use[call.index()] = true;
            }
        }
        for node in providers.into_iter().filter_map(|id| outline.provider(&plan.provider(id)?.config)) {
            self.in_use[node.index()] = true;
        }
    }

    fn spread(&mut self, outline: &Outline, id: NodeId) {
        let node = &outline[id];
        // A root output or a validation takes an object from the state, with no use for the object's block.
        let only_looks = node.is_root_output() || matches!(node.kind, Kind::Variable(_));
        let reads = node.reads.iter().filter(|read| !(only_looks && outline[read.node].block().is_some()));
        for read in reads.chain(&node.argument_reads) {
            match outline[read.node].kind {
                Kind::Complete(callee) => outline
                    .nodes_of(callee.module)
                    .filter(|&inner| matches!(outline[inner].kind, Kind::Output(_)))
                    .for_each(|output| self.in_use[output.index()] = true),
                _ if self.pick(read).is_some() => {}
                _ => self.in_use[read.node.index()] = true,
            }
        }
        if let Some(call) = outline.call_of(node.module) {
            self.in_use[call.index()] = true;
        }
    }

    pub fn has(&self, node: NodeId) -> bool {
        self.in_use[node.index()]
    }

    pub fn works_on(&self, node: NodeId) -> bool {
        self.worked_on[node.index()]
    }

    /// The one instance that a reference waits for in any order of dependencies, if there is one.
    pub fn pick<'r>(&self, read: &'r Read) -> Option<&'r InstanceKey> {
        match &read.key {
            Key::Literal(key) if self.picked.contains(&(read.node, key.clone())) => Some(key),
            _ => None,
        }
    }
}

/// Whether a node is evaluated for its own sake.
fn is_an_end(outline: &Outline, id: NodeId) -> bool {
    let node = &outline[id];
    node.is_root_output() || (matches!(node.kind, Kind::Variable(_) | Kind::Check(_)) && has_rules(node))
}

/// Whether no call that leads to a module instance has `count` or `for_each`.
pub(crate) fn is_unkeyed(module: &ModuleInstance) -> bool {
    module.steps().iter().all(|step| step.key == InstanceKey::None)
}
