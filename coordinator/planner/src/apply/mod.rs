//! Applies a plan, one ready operation at a time. The [`Applier`] decides nothing about order and changes no
//! state: it evaluates what an operation needs, and keeps the results that later expressions read.

mod conclusion;
mod records;
mod settled;
mod setup;
mod steps;

use foldhash::{HashMap, HashSet};
use nigari_graph::{ChangeId, Half, OpId, Operation, Outcome, Plan, Proposal, Request, Response};
use nigari_state::Edit;
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, Diagnostics, Value};

use crate::Impure;
use crate::errors::{Failed, unexpected_answer};
use crate::eval::{Evaluator, Instance};
use crate::outline::{Block, NodeId};

pub enum Step {
    /// The operation is finished, well or not. Its diagnostics are final.
    Done(Response),
    /// A worker has to make this call, and [`Applier::finish`] takes the answer.
    Call(Request),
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
    creates_first: records::CreatesFirst,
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
        if let Some(Operation::Apply(id, Half::Put)) = self.plan.graph.get(op) {
            self.written.insert(id);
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
        let is_moot = matches!(operation, Operation::Desired(id) | Operation::FinalPlan(id) if self.written.contains(&id));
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

    /// Takes a worker's answer, before any operation that waits for it starts. Returns its diagnostics with their
    /// source ranges.
    pub fn finish(&mut self, op: OpId, response: Response) -> Diagnostics {
        let Some(operation) = self.plan.graph.get(op) else { return response.diagnostics };
        self.absorb(op, response.succeeded(), &response.edits);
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
                // The worker's success has released the readers. A failed postcondition leaves them nothing to read.
                let _ = self.plan.address_of(operation).map(|addr| self.opened(addr, value));
            }
            (Operation::FinalPlan(_) | Operation::OpenEphemeral(_), Ok(_), _) => {
                self.eval.report(unexpected_answer())
            }
            _ => {}
        }
        self.diagnostics(operation)
    }

    /// Lets expressions read what an operation wrote.
    fn absorb(&mut self, op: OpId, succeeded: bool, edits: &[Edit]) {
        if let Some(slot) = self.succeeded.get_mut(op.index()) {
            *slot = succeeded;
        }
        if matches!(self.plan.graph.get(op), Some(Operation::Apply(_, Half::Put) | Operation::ReadData(_)))
            && succeeded
        {
            for edit in edits {
                if let Edit::Put { addr, deposed: None, object, .. } = edit
                    && let Some((frame, node)) = self.eval.site(addr)
                {
                    frame.set(node, addr.key.clone(), Instance::Stored(object.clone()));
                }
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
