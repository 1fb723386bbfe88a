//! Applies a plan, one ready operation at a time. The [`Applier`] decides nothing about order and changes no
//! state: it evaluates what an operation needs, and keeps the results that later expressions read.

mod conclusion;
mod prefetch;
mod records;
mod settled;
mod setup;
mod steps;
mod values;

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use nigari_graph::{ChangeId, Half, OpId, Operation, Outcome, Plan, Proposal, Request, Response};
use nigari_state::Edit;
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, Diagnostics, Value};

pub(crate) use self::settled::has_arguments;
pub use self::setup::check_applicable;
use crate::Impure;
use crate::errors::{Failed, unexpected_answer};
use crate::eval::{Evaluator, Frame, Instance};
use crate::outline::{Block, NodeId};
use crate::usage::Usage;

pub enum Step {
    /// The operation is finished, well or not. Its diagnostics are final.
    Done(Response),
    /// A worker has to make this call, and [`Applier::finish`] takes the answer.
    Call(Request),
}

/// How an operation ended that a worker answered. Conditions and `check` blocks can overrule the answer.
pub struct Ending {
    pub succeeded: bool,
    /// With their source ranges.
    pub diagnostics: Diagnostics,
}

pub struct Applier<'a> {
    plan: &'a Plan,
    eval: Evaluator<'a>,
    /// What a change's operations hand on to the next.
    work: HashMap<ChangeId, Work>,
    /// Indexed by operation.
    succeeded: Vec<bool>,
    /// The results that a journal had, by whether they were successes.
    restored: HashMap<OpId, bool>,
    /// The changes whose create or update is among them.
    written: HashSet<ChangeId>,
    usage: Usage,
    /// Where the plan's value instances are declared.
    values: Vec<(Rc<Frame>, NodeId)>,
    /// The instances that are recorded as `create_before_destroy`.
    creates_first: HashSet<InstanceAddr>,
    /// The changes that failed in their preconditions, their arguments or their second plan. OpenTofu has by then
    /// deposed the object that `create_before_destroy` replaces, and leaves it so.
    unplanned: Vec<ChangeId>,
}

enum Work {
    Desired(nigari_graph::Desired),
    Planning(Value),
    Planned(Value, Box<Proposal>),
}

impl<'a> Applier<'a> {
    /// Takes a result from the journal of an earlier coordinator. All come before any [`Self::start`].
    pub fn restore(&mut self, op: OpId, succeeded: bool, edits: &[Edit]) {
        self.restored.insert(op, succeeded);
        match self.plan.graph.get(op) {
            Some(Operation::Apply(id, Half::Put)) => drop(self.written.insert(id)),
            Some(read @ Operation::ReadData(_)) => drop(self.excuse(read, &mut Response::new(Outcome::Done))),
            _ => {}
        }
        self.absorb(op, succeeded, edits);
    }

    pub fn restore_impure(&mut self, result: Impure) {
        self.eval.restore_impure(result);
    }

    /// The results of impure functions since the last call. They must be journaled before anything made from them.
    pub fn take_impure(&mut self) -> Vec<Impure> {
        self.eval.take_impure()
    }

    pub fn start(&mut self, op: OpId) -> Step {
        let Some(operation) = self.plan.graph.get(op) else {
            return Step::Done(Response::failure(out_of_turn()));
        };
        let is_moot = matches!(operation, Operation::Desired(id) | Operation::FinalPlan(id) | Operation::Forget(id) if self.written.contains(&id));
        if let Some(succeeded) = self.restored.get(&op).copied().or(is_moot.then_some(true)) {
            self.absorb(op, succeeded, &[]);
            return Step::Done(Response::new(if succeeded { Outcome::Done } else { Outcome::Failed }));
        }
        let mut response = match self.step(operation) {
            Ok(Step::Call(request)) => return Step::Call(request),
            Ok(Step::Done(response)) => response,
            Err(Failed) => Response::new(Outcome::Failed),
        };
        self.absorb(op, response.succeeded(), &response.edits);
        response.diagnostics = self.diagnostics(operation);
        Step::Done(response)
    }

    /// Takes a worker's answer, before any operation that waits for it starts.
    pub fn finish(&mut self, op: OpId, mut response: Response) -> Ending {
        let Some(operation) = self.plan.graph.get(op) else {
            return Ending { succeeded: response.succeeded(), diagnostics: response.diagnostics };
        };
        let mut succeeded = self.excuse(operation, &mut response) || response.succeeded();
        self.absorb(op, succeeded, &response.edits);
        if let (Operation::FinalPlan(id), Outcome::Failed) = (operation, &response.outcome) {
            self.unplanned.push(id);
        }
        let source = match operation {
            _ if response.diagnostics.is_empty() => None,
            Operation::Provision(id, half, index) => {
                self.provisioner(id, half, index).map(|each| (&each.body, &each.span))
            }
            _ => self
                .plan
                .address_of(operation)
                .and_then(|addr| self.block(addr))
                .map(|(_, block)| block.source()),
        };
        let outcome = self.eval.receive(response, self.plan.provider_of(operation), source);
        let work = operation.change().and_then(|id| self.work.remove(&id));
        match (operation, outcome, work) {
            (Operation::FinalPlan(id), Ok(Outcome::Proposed(proposal)), Some(Work::Planning(config))) => {
                self.work.insert(id, Work::Planned(config, proposal));
            }
            (Operation::OpenEphemeral(_), Ok(Outcome::Value(value)), _) => {
                succeeded =
                    self.plan.address_of(operation).is_some_and(|addr| self.opened(addr, value).is_ok());
                self.absorb(op, succeeded, &[]);
            }
            (Operation::FinalPlan(_) | Operation::OpenEphemeral(_), Ok(_), _) => {
                self.eval.report(unexpected_answer())
            }
            // The object exists, so its postconditions still have their say.
            (Operation::Provision(id, Half::Put, _), Err(Failed), _) => {
                let _ = self.plan.change(id).map(|change| self.check(change));
            }
            _ => {}
        }
        Ending { succeeded, diagnostics: self.diagnostics(operation) }
    }

    /// Whether this is the read of a `check` block's data source, whose errors are then made warnings.
    fn excuse(&self, operation: Operation, response: &mut Response) -> bool {
        let addr = self.plan.address_of(operation).filter(|_| matches!(operation, Operation::ReadData(_)));
        let site = addr.and_then(|addr| self.eval.site(addr));
        site.is_some_and(|(frame, node)| self.eval.excuse_for_check(&frame, node, response))
    }

    /// Notes how an operation ended, and lets expressions read what it wrote.
    fn absorb(&mut self, op: OpId, succeeded: bool, edits: &[Edit]) {
        if let Some(slot) = self.succeeded.get_mut(op.index()) {
            *slot = succeeded;
        }
        if matches!(self.plan.graph.get(op), Some(Operation::Apply(_, Half::Put) | Operation::ReadData(_)))
            && succeeded
        {
            self.publish(edits);
        }
    }

    fn publish(&self, edits: &[Edit]) {
        for edit in edits {
            if let Edit::Put { addr, deposed: None, object, .. } = edit
                && let Some((frame, node)) = self.eval.site(addr)
            {
                frame.set(node, addr.key.clone(), Instance::Stored(object.clone()));
            }
        }
    }

    fn diagnostics(&self, operation: Operation) -> Diagnostics {
        let mut diagnostics = self.eval.take_diagnostics();
        for diagnostic in diagnostics.iter_mut().filter(|diagnostic| diagnostic.address.is_none()) {
            diagnostic.address = self.plan.address_of(operation).map(ToString::to_string);
        }
        diagnostics
    }

    fn block(&self, addr: &InstanceAddr) -> Option<(NodeId, &Block<'a>)> {
        let node = self.eval.outline().block_of(&addr.config())?;
        Some((node, self.eval.outline()[node].block()?))
    }
}

fn out_of_turn() -> Diagnostic {
    Diagnostic::error(
        "Operation does not fit the plan",
        "It names something that the plan lacks, or came before its turn. Make a new plan.",
    )
}
