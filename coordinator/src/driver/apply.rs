//! What surrounds the execution of a graph: the journal, the snapshots, and the end of the run.

use std::sync::Arc;

use nigari_graph::Plan;
use nigari_planner::Applier;
use nigari_scheduler::{Ledger, Record};
use nigari_state::{State, UnfinishedRun};
use nigari_value::{Diagnostic, Diagnostics};

use super::execution::Execution;
use super::note::Note;
use super::{Driver, Halt};
use crate::book::Book;
use crate::custody::{Checkpoint, Ending, Storage};
use crate::dispatcher::{Inbound, Order};
use crate::metrics::METRICS;
use crate::recovery::cannot_fold;
use crate::snapshot::{Snapshots, persistently};
use crate::{Goal, Report, Verdict, doubt};

impl Driver<'_> {
    /// Applies one round's plan. `records` is what earlier leaders journaled.
    pub(super) fn apply(&mut self, checkpoint: &Checkpoint, records: &[Record]) -> Result<(), Halt> {
        let Checkpoint { round, ref plan, .. } = *checkpoint;
        // A run that was taken over goes on even if interrupted, since changes of its may be running.
        if records.is_empty() {
            self.session.check()?;
        }
        let mut applier = Applier::new(plan, self.mission.inputs, self.mission.host).map_err(Halt::Failed)?;
        let mut note = Note::new(self.session.run, plan, &self.mission.inputs.plugins, round, records);
        self.start_from(plan, round, &mut note)?;
        if self.with_ledger(|ledger| ledger.has_gap()) == Some(true) {
            let detail = "What is left to do cannot be told, so nothing more is started. Check Redis's persistence \
                          settings, settle any doubts, and apply again.";
            self.session.order(Order::Fail(Diagnostic::error("Redis lost part of the journal", detail)));
        }
        let snapshots = self.snapshots.clone();
        let applied = self.applied.get_or_insert_default();
        let mut execution =
            Execution::new(self.session, plan, round, &mut applier, snapshots.as_ref(), note, applied);
        execution.restore(records)?;
        self.executing = true;
        let mut failed = !execution.run(&self.mission.inputs.plugins)?;
        (self.executing, self.inherited) = (false, false);
        self.with_ledger(Ledger::end_round);

        let mut state =
            self.with_ledger(|ledger| ledger.state().clone()).unwrap_or_else(|| plan.prior_state.clone());
        let diagnostics = applier.conclude(&mut state);
        self.session.order(Order::ClosePhase);
        self.session.flush();
        failed |= diagnostics.has_errors();
        self.session.report(diagnostics);
        if let Some(applied) = &mut self.applied {
            applied.outputs.clone_from(&state.outputs);
        }
        if snapshots.is_some() {
            self.with_ledger(|ledger| {
                // A late result may have settled a doubt while the outputs were evaluated.
                let working = ledger.state_mut();
                match working.notes == state.notes {
                    true => *working = state,
                    false => (working.outputs, working.check_results) = (state.outputs, state.check_results),
                }
            });
        } else {
            self.write_unjournaled(state)?;
        }
        self.session.check()?;
        if failed { Err(Halt::Failed(Diagnostics::new())) } else { Ok(()) }
    }

    /// Makes the plan's refreshed state the working state, and the one that the journal builds on.
    fn start_from(&mut self, plan: &Plan, round: u16, note: &mut Note) -> Result<(), Halt> {
        let custody = &self.mission.custody;
        let must_save = if self.snapshots.is_some() {
            let untouched = self.with_ledger(|ledger| {
                let untouched = ledger.is_untouched(round);
                if untouched {
                    *ledger.state_mut() = plan.prior_state.clone();
                }
                untouched
            });
            untouched == Some(true)
        } else if plan.graph.operations().iter().any(|operation| operation.is_durable()) {
            let (ledger, begun) = Ledger::begin(
                &self.stored,
                plan.origin.serial,
                plan.prior_state.clone(),
                self.session.run,
                self.note(),
            );
            let has_gap = ledger.has_gap();
            let book = Book::begin(custody.open_journal()?, ledger, &begun);
            let names_creates = !has_gap && note.begin(&book, custody.needs_client());
            self.keep(book);
            names_creates
                || self.mission.custody.is_apart_from_journal()
                || !plan.prior_state.same_content(&self.stored)
        } else {
            false
        };
        match &self.snapshots {
            Some(snapshots) if must_save => persistently(|| snapshots.save()).map_err(|cause| {
                Diagnostic::error("The state cannot be saved", format!("{cause}\n\nNothing was changed."))
                    .into()
            }),
            _ => Ok(()),
        }
    }

    /// An apply that changes no object needs no journal, and leaves an unchanged state its serial.
    fn write_unjournaled(&mut self, mut state: State) -> Result<(), Halt> {
        state.notes.presume_begun();
        state.notes.unfinished = None;
        if state.follow(&self.stored) || self.stored.lineage.is_empty() || self.mission.custody.is_outdated()
        {
            state.serial = state.serial.max(self.stored.serial.saturating_add(1));
            if let Err(cause) = persistently(|| self.mission.custody.write(&state)) {
                self.unsaved = Some(state);
                return Err(Diagnostic::error("The state cannot be saved", cause.to_string()).into());
            }
        }
        self.stored = state;
        Ok(())
    }

    pub(super) fn reopen(&mut self, book: Arc<Book>) -> Result<(), Halt> {
        let place = self.mission.custody.journal_place();
        book.read_onto(self.stored.clone(), self.note())
            .map_err(|cause| cannot_fold(self.session.run, &place, &cause))?;
        self.keep(book);
        Ok(())
    }

    fn keep(&mut self, book: Arc<Book>) {
        let snapshots = Snapshots::new(book, self.mission.custody.clone());
        self.session.order(Order::Keep(snapshots.clone()));
        self.snapshots = Some(snapshots);
    }

    fn note(&self) -> UnfinishedRun {
        let (run, journal) = (self.session.run.to_string(), self.mission.custody.journal_place());
        UnfinishedRun { run, journal, started: jiff::Timestamp::now(), ..UnfinishedRun::default() }
    }

    pub(super) fn with_ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        self.snapshots.as_ref()?.book.with_ledger(work)
    }

    /// After a panic, fails every operation that comes up, so that those which run can end and be saved.
    pub(super) fn wind_down(&mut self) -> Result<(), Halt> {
        while self.executing {
            let operation = match self.session.next()? {
                Inbound::Evaluate(operation) => Some(operation),
                Inbound::Response(task, _) => task.operation(),
                other => {
                    self.executing = !matches!(other, Inbound::Executed(_));
                    None
                }
            };
            if let Some(operation) = operation {
                self.session.order(Order::Ended { operation, succeeded: false });
            }
        }
        Err(Halt::Failed(Diagnostics::new()))
    }

    /// The errors for this run's doubts, and for any others if nothing else keeps an apply from succeeding.
    fn doubts(&self, verdict: Verdict) -> Vec<Diagnostic> {
        let doubts = self.with_ledger(|ledger| ledger.state().notes.doubts.clone());
        let doubts = doubts.as_ref().unwrap_or(&self.stored.notes.doubts);
        let run = self.session.run.to_string();
        METRICS.doubts.inc_by(doubts.values().filter(|doubt| doubt.run == run).count() as u64);
        let all_count = verdict == Verdict::Succeeded && !matches!(self.mission.goal, Goal::Plan(_));
        doubts.values().filter(|doubt| all_count || doubt.run == run).map(doubt::error).collect()
    }

    /// Writes the last snapshot, and gives up the lock. `None` if the run was taken from this process.
    pub(super) fn put_away(mut self, verdict: Verdict) -> Option<Report> {
        let mut problems = Diagnostics::new();
        let storage = match (
            self.snapshots.as_ref().filter(|_| !self.inherited).map(Snapshots::save_last),
            self.unsaved.take(),
        ) {
            (Some(Err(unsaved)), _) => {
                let place = self.mission.custody.journal_place();
                let detail = format!(
                    "{}\n\nThe journal stays in {place}, and the next command on this state will try again.",
                    unsaved.cause
                );
                problems.push(Diagnostic::error("The state cannot be saved", detail));
                Storage::Refused(Box::new(unsaved.state))
            }
            (None, Some(state)) => Storage::Refused(Box::new(state)),
            (None, None) if self.inherited => Storage::Untouched,
            _ => Storage::Saved,
        };
        if matches!(self.session.check(), Err(Halt::Deposed)) {
            return None;
        }
        problems.extend(self.doubts(verdict));
        let verdict = if problems.has_errors() { Verdict::Failed } else { verdict };
        let report = Report { verdict, applied: self.applied };
        self.session.report(problems);
        let owed =
            self.snapshots.as_ref().and_then(|snapshots| snapshots.book.owed()).unwrap_or_default().to_vec();
        let saved = matches!(storage, Storage::Saved);
        self.session.report(self.mission.custody.release(Ending { report: report.clone(), storage, owed }));
        self.session.close(saved);
        Some(report)
    }
}
