//! Answers the scheduler for the operations of one graph, by way of the planner.

use std::collections::BTreeSet;
use std::sync::Arc;

use nigari_graph::{Action, Call, Half, OpId, Operation, Outcome, Plan, Plugin, Response, Task};
use nigari_planner::{Ending, Impure, Step};
use nigari_scheduler::{
    Cause, Forecast, Policy, Record, Summary, Workload, half_used_ephemerals, remote_create, results,
};
use nigari_state::Edit;
use nigari_value::{Diagnostic, Diagnostics};

use super::undone::Endings;
use super::{Evaluated, Inbound, Order, Round};
use crate::{Applied, Event, Limitation, Pace, Progress};

/// The part of [`nigari_planner::Applier`] that an execution uses.
pub trait Applier {
    fn start(&mut self, operation: OpId) -> Step;
    fn finish(&mut self, operation: OpId, response: Response) -> Ending;
    fn restore(&mut self, operation: OpId, succeeded: bool, edits: &[Edit]);
    fn take_impure(&mut self) -> Vec<Impure>;
    fn restore_impure(&mut self, result: Impure);
}

/// Where an evaluator's orders go.
pub trait Outlet {
    fn order(&self, order: Order);
}

pub struct Execution<A, O> {
    pub applier: A,
    outlet: O,
    plan: Arc<Plan>,
    round: u16,
    /// The openings of ephemeral resources that have to give the values that an earlier leader got.
    half_used: BTreeSet<OpId>,
    /// The operations that have ended under earlier leaders.
    restored: BTreeSet<OpId>,
    applied: Applied,
    endings: Endings,
    failed: bool,
}

impl Round {
    /// The creates that the state's note has to name. `plugins` are the run's own.
    pub fn forecast(&self, plugins: &[Arc<Plugin>]) -> Forecast {
        let ended: BTreeSet<_> = results(&self.records, self.number).into_iter().map(|(id, _)| id).collect();
        Forecast::new(&self.plan.graph, |id| {
            remote_create(&self.plan, plugins, id).is_some() && !ended.contains(&id)
        })
    }
}

impl<A: Applier, O: Outlet> Execution<A, O> {
    /// Has the scheduler begin.
    pub fn begin(
        Round { number: round, plan, records, mut applied }: Round,
        applier: A,
        outlet: O,
        plugins: &[Arc<Plugin>],
        policy: &Policy,
    ) -> Self {
        applied.imported += plan.changes.iter().filter(|change| change.importing.is_some()).count() as u64;
        applied.deferred = plan.deferred.len() as u64;
        let (endings, half_used) =
            (Endings::new(&plan.graph), half_used_ephemerals(&plan.graph, &records, round));
        let mut this = Self {
            applier,
            outlet,
            plan,
            round,
            half_used,
            restored: BTreeSet::new(),
            applied,
            endings,
            failed: false,
        };
        if let Err(error) = this.restore(&records) {
            this.outlet.order(Order::Fail(Diagnostic::error("The journal is damaged", error.to_string())));
        }
        let progress = Progress { total: this.plan.graph.len() as u64, ..Progress::default() };
        this.outlet.order(Order::Announce(Event::Progress(progress)));
        this.outlet.order(Order::Execute { round, workload: Workload::of(&this.plan, plugins, policy) });
        this
    }

    /// Tells the applier what was done under earlier leaders, and the user what failed there.
    fn restore(&mut self, records: &[Record]) -> Result<(), nigari_graph::stored::ReadError> {
        for record in records {
            if let Record::Impure(bytes) = record {
                let (round, results) = Impure::decode(bytes)?;
                if round == self.round {
                    results.into_iter().for_each(|result| self.applier.restore_impure(result));
                }
            }
        }
        for (operation, result) in results(records, self.round) {
            self.restored.insert(operation);
            self.endings.note(operation, result.succeeded);
            self.applier.restore(operation, result.succeeded, result.edits);
        }
        for record in records {
            if let Record::Completed { attempt, response } = record
                && let Task::Change { round, operation } = attempt.task
                && round == self.round
                && !response.succeeded()
                && let Some(addr) = self.plan.graph.get(operation).and_then(|kind| self.plan.address_of(kind))
            {
                self.report(
                    response.diagnostics.iter().map(|error| error.clone().with_address(addr)).collect(),
                );
            }
        }
        Ok(())
    }

    /// Returns the outcome once nothing runs any more.
    pub fn handle(&mut self, inbound: Inbound) -> Option<Evaluated> {
        match inbound {
            Inbound::Evaluate(operation) => self.start(operation),
            Inbound::Executing(summary) => {
                self.outlet.order(Order::Announce(Event::Pace(self.pace(&summary))))
            }
            Inbound::Executed(summary) => {
                let (failed, skipped) = self.endings.undone(&self.plan.graph);
                let applied = Applied { pace: self.pace(&summary), failed, skipped, ..self.applied.clone() };
                let succeeded = !self.failed && summary.failed == 0;
                return Some(Evaluated::Executed { succeeded, applied: applied.into() });
            }
            Inbound::Abandoned { cause: Cause::Cancelled, .. } => {}
            inbound => {
                let awaited = matches!(inbound, Inbound::Response(..));
                let (task, mut response) = inbound.into_response()?;
                let operation = task.operation()?;
                if matches!(response.outcome, Outcome::Done) && self.half_used.contains(&operation) {
                    response = Response::failure(lost_ephemeral());
                }
                let succeeded = self.finish(operation, response);
                if awaited {
                    self.end(operation, succeeded);
                }
            }
        }
        None
    }

    fn start(&mut self, operation: OpId) {
        let step = self.applier.start(operation);
        self.journal_impure();
        match step {
            Step::Call(mut request) => {
                if let Call::OpenEphemeral { is_in_use, .. } = &mut request.call {
                    *is_in_use = self.half_used.contains(&operation);
                }
                let task = match request.call.changes_the_world() {
                    true => Task::Change { round: self.round, operation },
                    false => Task::Read(operation),
                };
                self.outlet.order(Order::Needs { task, operation, request: request.into() });
            }
            Step::Done(response) => {
                if let Some(Operation::CloseProvider(provider)) = self.plan.graph.get(operation) {
                    self.outlet.order(Order::CloseProvider(provider));
                }
                self.journal_edits(operation, &response);
                self.endings.note(operation, response.succeeded());
                match (self.plan.graph.get(operation), response.succeeded()) {
                    // An update that turned out to be needless is not counted.
                    (Some(Operation::Apply(_, Half::Put)), succeeded)
                        if !self.restored.contains(&operation) =>
                    {
                        self.outlet.order(Order::Ended { operation, succeeded });
                    }
                    (_, succeeded) => self.end(operation, succeeded),
                }
                self.report(response.diagnostics);
            }
        }
    }

    fn finish(&mut self, operation: OpId, response: Response) -> bool {
        self.journal_edits(operation, &response);
        self.failed |= matches!(response.outcome, Outcome::Lost);
        let Ending { succeeded, diagnostics } = self.applier.finish(operation, response);
        self.endings.note(operation, succeeded);
        self.report(diagnostics);
        succeeded
    }

    fn end(&mut self, operation: OpId, succeeded: bool) {
        self.outlet.order(Order::Ended { operation, succeeded });
        let Some(kind) = self.plan.graph.get(operation).filter(|_| succeeded) else { return };
        let action = kind.change().and_then(|id| self.plan.change(id)).map(|change| change.action);
        match kind {
            Operation::Apply(_, Half::Delete) => self.applied.destroyed += 1,
            Operation::Apply(..) if action == Some(Action::Update) => self.applied.changed += 1,
            Operation::Apply(..) if action.is_some_and(Action::creates) => self.applied.added += 1,
            Operation::Forget(_) => self.applied.forgotten += 1,
            _ => {}
        }
    }

    fn report(&mut self, diagnostics: Diagnostics) {
        self.failed |= diagnostics.has_errors();
        if !diagnostics.is_empty() {
            self.outlet.order(Order::Announce(Event::Diagnostics(diagnostics)));
        }
    }

    /// The edits of a change are journaled by the dispatcher, with its result.
    fn journal_edits(&self, operation: OpId, response: &Response) {
        if !response.edits.is_empty()
            && !self.plan.graph.get(operation).is_some_and(Operation::changes_the_world)
        {
            let record = Record::Edited { by: Some((self.round, operation)), edits: response.edits.clone() };
            self.outlet.order(Order::Journal(record));
        }
    }

    fn journal_impure(&mut self) {
        let results = self.applier.take_impure();
        if !results.is_empty() {
            self.outlet.order(match Impure::encode(self.round, results) {
                Ok(bytes) => Order::Journal(Record::Impure(bytes)),
                Err(error) => {
                    Order::Fail(Diagnostic::error("The journal cannot be written", error.to_string()))
                }
            });
        }
    }

    fn pace(&self, summary: &Summary) -> Pace {
        let steps = summary.critical_path.iter().filter_map(|step| {
            let operation = self.plan.graph.get(step.operation)?;
            Some((self.plan.describe(operation), step.ended.saturating_sub(step.began)))
        });
        let limits = summary.limited_by.iter().map(|(constraint, lasted)| Limitation {
            what: constraint.to_string(),
            lasted: *lasted,
            advice: constraint.advice(),
        });
        Pace { elapsed: summary.elapsed, critical_path: steps.collect(), limits: limits.collect() }
    }
}

fn lost_ephemeral() -> Diagnostic {
    let detail = "Some changes were made with it, and then both the coordinator and the worker that held it went away. \
                  The others are held back, since they would get a different value. If that matters, have the next \
                  apply make the earlier ones again, with -replace or a new write-only version.";
    Diagnostic::error("An ephemeral value was lost", detail)
}

impl Applier for nigari_planner::Applier<'_> {
    fn start(&mut self, operation: OpId) -> Step {
        self.start(operation)
    }

    fn finish(&mut self, operation: OpId, response: Response) -> Ending {
        self.finish(operation, response)
    }

    fn restore(&mut self, operation: OpId, succeeded: bool, edits: &[Edit]) {
        self.restore(operation, succeeded, edits);
    }

    fn take_impure(&mut self) -> Vec<Impure> {
        self.take_impure()
    }

    fn restore_impure(&mut self, result: Impure) {
        self.restore_impure(result);
    }
}
