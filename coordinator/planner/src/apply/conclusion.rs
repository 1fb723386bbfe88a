//! The end of an apply: stores the outputs and the results of rules, and evaluates those that had no operation.

use foldhash::{HashMap, HashSet};
use nigari_graph::{Action, ChangeId, Half, Operation, PlanMode};
use nigari_state::{Edit, State};
use nigari_value::Diagnostics;
use nigari_value::addr::{InstanceAddr, Mode};

use super::{Applier, Step};
use crate::checks::has_rules;
use crate::errors::distinct;
use crate::eval::{FrameId, Instance};
use crate::memory::Memory;
use crate::outline::{Kind, NodeId};
use crate::outputs;
use crate::targeting::Selection;

impl Applier<'_> {
    /// Call it once nothing runs any more, also after failures or an interrupt. `state` is the prior state with
    /// every edit made.
    pub fn conclude(self, state: &mut State) -> Diagnostics {
        let (plan, outline) = (self.plan, self.eval.outline());
        if plan.options.through_plan {
            state.check_results = Default::default();
            return Diagnostics::new();
        }
        let selection = Selection::new(outline, &plan.options, &plan.prior_state);
        for output in plan.outputs.iter().filter(|output| output.action == Action::Delete) {
            state.outputs.remove(&output.name);
        }
        if plan.options.mode == PlanMode::Destroy {
            forget_data(state, &selection);
            state.check_results = self.eval.checks.borrow().results(outline).into();
            return Diagnostics::new();
        }
        self.remember_results(state);
        for change in self.unplanned.iter().filter_map(|&id| plan.change(id)) {
            if let Some(key) = change.depose_as {
                state.apply(&Edit::Depose { addr: change.addr.clone(), key });
            }
        }

        let (evaluated, held_back) = (self.evaluated(), self.held_back());
        let is_due = |node: NodeId| self.usage.has(node) && !held_back[node.index()];
        self.read_for_older_plan(state, is_due);
        for &node in &outline.order {
            if is_due(node)
                && selection.has_node(node)
                && has_rules(&outline[node])
                && outline[node].block().is_none()
            {
                for frame in self.eval.frames_of(outline[node].module) {
                    if !evaluated.contains_key(&(frame.id, node)) {
                        let _ = self.evaluate(&frame, node);
                    }
                }
            }
        }
        let root = self.eval.root();
        for (node, output) in outputs::declared(outline) {
            let evaluate = || self.eval.named(&root, node).ok();
            let value = match (self.shown_output(node), self.planned_output(node)) {
                _ if !evaluated.get(&(root.id, node)).copied().unwrap_or_else(|| is_due(node)) => None,
                (Some(shown), _) => Some(shown.clone()),
                (_, Some(_)) => evaluate(),
                _ if selection.covers_changes_behind(outline, node, &self.usage) => {
                    self.eval.quietly(evaluate)
                }
                _ => None,
            };
            if let Some(value) = value {
                outputs::store(state, output, &value);
            }
        }
        state.check_results = match plan.options.mode {
            PlanMode::RefreshOnly => plan.checks.clone().into(),
            _ => self.eval.checks.borrow().results(outline).into(),
        };
        distinct(self.eval.take_diagnostics())
    }

    /// What a provider has just made or changed is as good as read.
    fn remember_results(&self, state: &State) {
        let mut memory = Memory::open(self.eval.program.host, state);
        memory.ask_for_environments(&self.eval.program);
        for change in self.plan.changes.iter().filter(|change| change.action != Action::NoOp) {
            let addr = &change.addr;
            let is_new = |object: &_| Some(*object) != self.plan.prior_state.object(addr, None);
            if addr.resource.mode == Mode::Managed
                && self.eval.has_setup(change.provider)
                && let Some(object) = state.object(addr, None).filter(is_new)
            {
                memory.note_reading(&self.eval, change.provider, addr, [Some(object), None], None);
            }
        }
        memory.save();
    }

    fn outcomes(&self) -> impl Iterator<Item = (Operation, bool)> {
        self.plan.graph.operations().iter().copied().zip(self.succeeded.iter().copied())
    }

    /// The values that have an operation, by whether it succeeded.
    fn evaluated(&self) -> HashMap<(FrameId, NodeId), bool> {
        let outcomes = self.outcomes().filter_map(|(operation, succeeded)| {
            let Operation::Evaluate(id) = operation else { return None };
            self.values.get(id.index()).map(|(frame, node)| ((frame.id, *node), succeeded))
        });
        outcomes.collect()
    }

    /// The blocks and values with an operation that has not succeeded, other than for a delete.
    fn unfinished(&self) -> impl Iterator<Item = NodeId> {
        self.outcomes().filter(|(_, succeeded)| !succeeded).filter_map(|(operation, _)| match operation {
            Operation::Evaluate(id) => self.values.get(id.index()).map(|(_, node)| *node),
            Operation::Apply(_, Half::Delete) | Operation::Provision(_, Half::Delete, _) => None,
            _ if operation.runs_after_failure() => None,
            _ => self.block(self.plan.address_of(operation)?).map(|(node, _)| node),
        })
    }

    /// By node: whether it waits for something deferred or not done.
    fn held_back(&self) -> Vec<bool> {
        let outline = self.eval.outline();
        let postponed: HashSet<_> = self.plan.postponed.iter().collect();
        let mut held_back =
            outline.marked(|id| !postponed.is_empty() && postponed.contains(&outline.name(id)));
        self.unfinished().for_each(|node| held_back[node.index()] = true);
        for &id in &outline.order {
            if self.usage.has(id) || matches!(outline[id].kind, Kind::Complete(_)) {
                held_back[id.index()] |= outline[id].waits.iter().any(|first| held_back[first.index()]);
            }
        }
        held_back
    }

    /// A plan of format version 1 has no operations for the data sources of `check` blocks.
    fn read_for_older_plan(&self, state: &mut State, is_due: impl Fn(NodeId) -> bool) {
        let reads =
            (0..).map(ChangeId).zip(&self.plan.changes).filter(|(_, change)| change.action == Action::Read);
        let mut reads: HashMap<_, _> = reads.collect();
        self.outcomes().filter_map(|(operation, _)| operation.change()).for_each(|id| _ = reads.remove(&id));
        for change in reads.into_values() {
            let Some((frame, node)) = self.eval.site(&change.addr) else { continue };
            let unknown = self.eval.outline()[node].block().map(|block| Instance::Value(block.unknown()));
            unknown.into_iter().for_each(|unknown| frame.set(node, change.addr.key.clone(), unknown));
            let mut response = match is_due(node).then(|| self.read(&change.addr, change.provider)) {
                Some(Ok(Step::Call(request))) => self.eval.program.host.workers.call(request),
                Some(Ok(Step::Done(response))) => response,
                _ => continue,
            };
            self.eval.excuse_for_check(&frame, node, &mut response);
            self.publish(&response.edits);
            response.edits.iter().for_each(|edit| state.apply(edit));
            self.eval.report(response.diagnostics);
        }
    }
}

/// A destroy drops a data source once nothing that it should delete depends on it any more.
fn forget_data(state: &mut State, selection: &Selection) {
    let doomed = || state.instances().filter(|(addr, _)| selection.has_instance(addr));
    let objects = doomed().filter(|(addr, _)| addr.resource.mode == Mode::Managed);
    let mut needed = HashSet::default();
    for (addr, instance) in objects {
        for block in instance.current.iter().flat_map(|object| object.dependencies.iter()) {
            // Instances of one module do not wait for each other.
            let module = addr.module.is_instance_of(&block.module).then(|| addr.module.clone());
            needed.insert((module, block.clone()));
        }
    }
    let is_needed = |addr: &InstanceAddr| {
        [None, Some(addr.module.clone())].into_iter().any(|module| needed.contains(&(module, addr.config())))
    };
    let data = doomed().map(|(addr, _)| addr).filter(|addr| addr.resource.mode == Mode::Data);
    let unneeded: Vec<_> = data.filter(|addr| !is_needed(addr)).collect();
    unneeded.into_iter().for_each(|addr| state.apply(&Edit::Forget { addr }));
}
