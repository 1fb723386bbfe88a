//! The end of an apply: outputs, `check` blocks, and whatever rules no operation had to evaluate.

use foldhash::HashSet;
use nigari_config::ModuleId;
use nigari_graph::{Action, Change, Half, Operation, PlanMode, Response};
use nigari_state::{Edit, State};
use nigari_value::Diagnostics;
use nigari_value::addr::{InstanceAddr, Mode};

use super::{Applier, Step};
use crate::checks::has_rules;
use crate::errors::{Attempt, Failed, distinct};
use crate::eval::Instance;
use crate::outline::{Kind, NodeId};
use crate::outputs;
use crate::targeting::Selection;

impl Applier<'_> {
    /// Call it once nothing runs any more, also after failures or an interrupt. `state` is the prior state with
    /// every edit made.
    pub fn conclude(self, state: &mut State) -> Diagnostics {
        let (plan, outline) = (self.plan, self.eval.outline());
        let selection = Selection::new(outline, &plan.options, &plan.prior_state);
        for output in plan.outputs.iter().filter(|output| output.action == Action::Delete) {
            state.outputs.remove(&output.name);
        }
        if plan.options.mode == PlanMode::Destroy {
            let data = plan
                .prior_state
                .instances()
                .map(|(addr, _)| addr)
                .filter(|addr| addr.resource.mode == Mode::Data);
            data.filter(|addr| selection.has_instance(addr))
                .for_each(|addr| state.apply(&Edit::Forget { addr }));
            state.check_results = Default::default();
            return Diagnostics::new();
        }

        let is_complete = self.unfinished().next().is_none();
        let (unsettled, in_use) = (self.unsettled(), self.in_use());
        let is_settled = |node: NodeId| in_use[node.index()] && !unsettled[node.index()];
        let reads = plan.changes.iter().filter(|change| change.action == Action::Read && is_complete);
        for change in reads
            .filter(|change| self.block(&change.addr).is_some_and(|(_, block)| block.config.check.is_some()))
        {
            let _ = self.eval.about(&change.addr, || self.read_for_check(change, state));
        }
        for &node in outline
            .order
            .iter()
            .filter(|&&node| is_settled(node) && selection.has_node(node) && has_rules(&outline[node]))
        {
            for frame in self.eval.frames_of(outline[node].module) {
                let _ = match outline[node].kind {
                    Kind::Variable(_) | Kind::Output(_) => self.eval.named(&frame, node).map(drop),
                    Kind::Check(check) if is_complete || check.data.is_none() => {
                        self.eval.assert(&frame, node, check)
                    }
                    _ => Ok(()),
                };
            }
        }
        for (node, output) in outputs::declared(outline).filter(|(node, _)| is_settled(*node)) {
            let evaluate = || self.eval.named(&self.eval.root(), node).ok();
            let planned =
                plan.outputs.binary_search_by(|planned| planned.name.as_str().cmp(&output.name)).ok();
            let value = match planned.and_then(|index| plan.outputs.get(index)) {
                // An output that the plan showed in full stays as it was shown.
                Some(planned) if planned.after.is_wholly_known() => Some(planned.after.clone()),
                Some(_) => evaluate(),
                None if selection.covers_changes_behind(outline, node, &in_use) => {
                    self.eval.quietly(evaluate)
                }
                None => None,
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

    /// The instances with an operation that has not succeeded.
    fn unfinished(&self) -> impl Iterator<Item = &InstanceAddr> {
        let operations = self.plan.graph.operations().iter().zip(&self.succeeded);
        let matters = |operation: &Operation| {
            !operation.runs_after_failure()
                && !matches!(
                    operation,
                    Operation::Apply(_, Half::Delete) | Operation::Provision(_, Half::Delete, _)
                )
        };
        operations
            .filter(move |(operation, succeeded)| !**succeeded && matters(operation))
            .filter_map(|(&operation, _)| self.plan.address_of(operation))
    }

    /// By node: whether it waits for something deferred or not done.
    fn unsettled(&self) -> Vec<bool> {
        let outline = self.eval.outline();
        let postponed: HashSet<_> = self.plan.postponed.iter().collect();
        let mut unsettled =
            outline.marked(|id| !postponed.is_empty() && postponed.contains(&outline.name(id)));
        self.unfinished()
            .filter_map(|addr| self.block(addr))
            .for_each(|(node, _)| unsettled[node.index()] = true);
        outline.spread_to_dependents(&mut unsettled);
        unsettled
    }

    /// By node: whether this apply has a use for it. A root output alone is no use for a resource, which it reads
    /// from the state.
    fn in_use(&self) -> Vec<bool> {
        let outline = self.eval.outline();
        let is_root_output =
            |id: NodeId| matches!(outline[id].kind, Kind::Output(_)) && outline[id].module == ModuleId::ROOT;
        let mut in_use = outline.marked(|id| {
            is_root_output(id)
                || (matches!(outline[id].kind, Kind::Variable(_) | Kind::Check(_)) && has_rules(&outline[id]))
        });
        let starts = self.plan.graph.operations().iter().filter(|operation| {
            matches!(
                operation,
                Operation::Desired(_)
                    | Operation::ReadData(_)
                    | Operation::Conditions(_)
                    | Operation::OpenEphemeral(_)
            )
        });
        starts
            .filter_map(|&operation| self.block(self.plan.address_of(operation)?))
            .for_each(|(node, _)| in_use[node.index()] = true);
        for &id in outline.order.iter().rev() {
            if in_use[id.index()] {
                let needed = outline[id]
                    .waits
                    .iter()
                    .filter(|&&first| !is_root_output(id) || outline[first].block().is_none());
                needed.for_each(|first| in_use[first.index()] = true);
            }
        }
        in_use
    }

    fn read_for_check(&self, change: &Change, state: &mut State) -> Attempt<()> {
        let (frame, node) = self.eval.site(&change.addr).ok_or(Failed)?;
        let mut response: Response = match self.read(&change.addr, change.provider)? {
            Step::Call(request) => self.eval.program.host.workers.call(request),
            Step::Done(response) => response,
        };
        self.eval.excuse_for_check(&frame, node, &mut response);
        for edit in &response.edits {
            state.apply(edit);
            if let Edit::Put { object, .. } = edit {
                frame.set(node, change.addr.key.clone(), Instance::Stored(object.clone()));
            }
        }
        self.eval.receive(
            response,
            Some(change.provider),
            self.block(&change.addr).map(|(_, block)| block.source()),
        )?;
        self.check(change)
    }
}
