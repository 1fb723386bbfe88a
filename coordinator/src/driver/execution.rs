//! Answers the scheduler for the operations of one graph, by way of the planner's `Applier`.

use std::collections::BTreeSet;
use std::sync::Arc;

use nigari_graph::{Action, Half, OpId, Operation, Outcome, Plan, Plugin, Response, Task};
use nigari_planner::{Applier, Ending, Step};
use nigari_scheduler::{Cause, Record, Summary, Workload, doubt_from_plan, half_used_ephemerals};
use nigari_state::Edit;
use nigari_store::Urgency;
use nigari_value::{Diagnostic, Diagnostics};

use super::note::Note;
use super::undone::Endings;
use super::{Halt, Session};
use crate::book::Book;
use crate::dispatcher::{Inbound, Order};
use crate::snapshot::Snapshots;
use crate::{Applied, Event, Limitation, Pace, Progress};

pub(super) struct Execution<'a, 'p> {
    session: &'a Session,
    plan: &'a Plan,
    round: u16,
    applier: &'a mut Applier<'p>,
    /// Absent when the graph has nothing to journal.
    snapshots: Option<&'a Snapshots>,
    note: Note<'a>,
    /// The openings of ephemeral resources that have to give the values that an earlier leader got.
    half_used: BTreeSet<OpId>,
    applied: &'a mut Applied,
    endings: Endings,
    failed: bool,
}

impl<'a, 'p> Execution<'a, 'p> {
    pub fn new(
        session: &'a Session,
        plan: &'a Plan,
        round: u16,
        applier: &'a mut Applier<'p>,
        snapshots: Option<&'a Snapshots>,
        note: Note<'a>,
        applied: &'a mut Applied,
    ) -> Self {
        applied.imported += plan.changes.iter().filter(|change| change.importing.is_some()).count() as u64;
        applied.deferred = plan.deferred.len() as u64;
        Self {
            session,
            plan,
            round,
            applier,
            snapshots,
            note,
            half_used: BTreeSet::new(),
            applied,
            endings: Endings::new(&plan.graph),
            failed: false,
        }
    }

    /// Tells the applier what was done under earlier leaders, and the user what failed there.
    pub fn restore(&mut self, records: &[Record]) -> Result<(), Diagnostic> {
        for record in records {
            if let Record::Impure(bytes) = record {
                let (round, results) = nigari_planner::Impure::decode(bytes)
                    .map_err(|error| Diagnostic::error("The journal is damaged", error.to_string()))?;
                if round == self.round {
                    results.into_iter().for_each(|result| self.applier.restore_impure(result));
                }
            }
        }
        self.half_used = half_used_ephemerals(&self.plan.graph, records, self.round);
        for (operation, result) in nigari_scheduler::results(records, self.round) {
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

    /// Returns, once nothing runs any more, whether every operation that was tried succeeded.
    pub fn run(mut self, plugins: &[Arc<Plugin>]) -> Result<bool, Halt> {
        let workload = Workload::of(self.plan, plugins, &self.session.policy);
        self.session.announce(Event::Progress(Progress {
            total: self.plan.graph.len() as u64,
            ..Progress::default()
        }));
        self.session.order(Order::Execute { round: self.round, workload });
        loop {
            match self.session.next()? {
                Inbound::Evaluate(operation) if self.applier.calls_providers(operation) => {
                    let ready = [vec![operation], self.session.take_evaluations()].concat();
                    self.applier.prefetch(&ready);
                    ready.into_iter().for_each(|operation| self.start(operation));
                }
                Inbound::Evaluate(operation) => self.start(operation),
                Inbound::Executing(summary) => self.session.announce(Event::Pace(self.pace(&summary))),
                Inbound::Executed(summary) => {
                    self.doubt_unrecorded(&summary);
                    self.applied.pace = self.pace(&summary);
                    (self.applied.failed, self.applied.skipped) = self.endings.undone(&self.plan.graph);
                    return Ok(!self.failed && summary.failed == 0);
                }
                Inbound::Abandoned { cause: Cause::Cancelled, .. } => {}
                inbound => {
                    let awaited = matches!(inbound, Inbound::Response(..));
                    let is_new_value = matches!(&inbound, Inbound::Response(_, it) if matches!(it.outcome, Outcome::Value(_)));
                    if let Some((task, mut response)) = inbound.into_response()
                        && let Some(operation) = task.operation()
                    {
                        if is_new_value && self.half_used.contains(&operation) {
                            response = Response::failure(lost_ephemeral());
                        }
                        let succeeded = self.finish(operation, response);
                        if awaited {
                            self.end(operation, succeeded);
                        }
                    }
                }
            }
        }
    }

    fn start(&mut self, operation: OpId) {
        let step = self.applier.start(operation);
        self.journal_impure();
        match step {
            Step::Call(request) => {
                // A run that has failed sends no more changes.
                if let Some(Err(error)) =
                    self.snapshots.map(|snapshots| self.note.clear(operation, snapshots))
                {
                    self.session.order(Order::Fail(error));
                }
                let task = match request.call.changes_the_world() {
                    true => Task::Change { round: self.round, operation },
                    false => Task::Read(operation),
                };
                self.session.order(Order::Needs { task, operation, work: self.session.work(request) });
            }
            Step::Done(response) => {
                if let Some(Operation::CloseProvider(provider)) = self.plan.graph.get(operation) {
                    self.session.order(Order::CloseProvider(provider));
                }
                self.journal_edits(operation, &response);
                self.endings.note(operation, response.succeeded());
                match (self.plan.graph.get(operation), response.succeeded()) {
                    // An update that turned out to be needless is not counted.
                    (Some(Operation::Apply(_, Half::Put)), succeeded) => {
                        self.session.order(Order::Ended { operation, succeeded });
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
        self.session.order(Order::Ended { operation, succeeded });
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
        self.session.report(diagnostics);
    }

    fn book(&self) -> Option<&'a Book> {
        self.snapshots.map(|snapshots| &*snapshots.book)
    }

    /// The edits of a change are journaled by the dispatcher, with its result.
    fn journal_edits(&self, operation: OpId, response: &Response) {
        if let Some(book) = self.book()
            && !response.edits.is_empty()
            && !self.plan.graph.get(operation).is_some_and(Operation::changes_the_world)
        {
            let record = Record::Edited { by: Some((self.round, operation)), edits: response.edits.clone() };
            book.append(record, Urgency::Soon);
        }
    }

    fn journal_impure(&mut self) {
        let results = self.applier.take_impure();
        let Some(book) = self.book().filter(|_| !results.is_empty()) else { return };
        match nigari_planner::Impure::encode(self.round, results) {
            Ok(bytes) => drop(book.append(Record::Impure(bytes), Urgency::Soon)),
            Err(error) => {
                self.session.order(Order::Fail(Diagnostic::error(
                    "The journal cannot be written",
                    error.to_string(),
                )));
            }
        }
    }

    /// The journal has lost the start of these changes, so their doubts come from the plan.
    fn doubt_unrecorded(&self, summary: &Summary) {
        let now = jiff::Timestamp::now();
        let doubts = summary
            .unrecorded
            .iter()
            .filter_map(|&(attempt, worker)| doubt_from_plan(self.plan, attempt, worker, now));
        let edits: Vec<_> = doubts.map(Edit::AddDoubt).collect();
        if let Some(book) = self.book().filter(|_| !edits.is_empty()) {
            book.append(Record::Edited { by: None, edits }, Urgency::Now);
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
