//! What surrounds the execution of a graph: the start of the journal, and the outputs at the end.

use nigari_graph::Plan;
use nigari_scheduler::{Ledger, Record};
use nigari_state::{State, UnfinishedRun};
use nigari_value::{Diagnostic, Diagnostics};

use super::{Checkpoint, Halt, Life, Persistence, internal_error};
use crate::dispatcher::Note;
use crate::evaluation::{Evaluated, Order, Round, Work};
use crate::recovery::cannot_fold;

impl<P: Persistence> Life<'_, P> {
    /// Reads what earlier leaders journaled onto the stored state, and returns it.
    pub(super) fn reopen(&mut self) -> Result<Vec<Record>, Halt> {
        let mut journal = self.run.live.journal.borrow_mut();
        if !journal.is_open() {
            return Ok(Vec::new());
        }
        let records = journal.inherited();
        let read = journal.read_onto(self.stored.clone(), self.unfinished());
        read.map_err(|cause| cannot_fold(self.run.live.id, &self.persistence.journal_place(), &cause))?;
        Ok(records)
    }

    /// Applies one round's plan. `records` is what earlier leaders journaled.
    pub(super) async fn apply(&mut self, checkpoint: &Checkpoint, records: Vec<Record>) -> Result<(), Halt> {
        let (run, Checkpoint { round, plan, .. }) = (self.run, checkpoint);
        let is_new = records.is_empty();
        let applied = self.applied.clone().unwrap_or_default();
        let work = Work::Prepare(Round { number: *round, plan: plan.clone(), records, applied });
        // A run that was taken over goes on even if interrupted, since changes of its may be running.
        let prepared =
            if is_new { run.evaluate_unless_interrupted(work).await? } else { run.evaluate(work).await? };
        let Evaluated::Prepared(forecast) = prepared else { return Err(internal_error().into()) };
        let mut note = Note::new(plan.clone(), forecast);
        self.start_from(plan, *round, &mut note).await?;
        run.cx.dispatcher().set_note(run.live.id, note);
        if self.with_ledger(|ledger| ledger.has_gap()) == Some(true) {
            run.order(Order::Fail(lost_journal()));
        }
        self.applied.get_or_insert_default();
        let executed = run.evaluate(Work::Execute).await;
        self.inherited = false;
        let Evaluated::Executed { succeeded, applied } = executed? else {
            return Err(internal_error().into());
        };
        self.applied = Some(*applied);
        self.with_ledger(Ledger::end_round);
        let concluded = self.conclude(plan).await?;
        run.check()?;
        if succeeded && concluded { Ok(()) } else { Err(Halt::Failed(Diagnostics::new())) }
    }

    /// Puts the outputs and the checks' results into the state, and returns whether they had no error.
    async fn conclude(&mut self, plan: &Plan) -> Result<bool, Halt> {
        let state = self.working_state().unwrap_or_else(|| plan.prior_state.clone());
        let concluded = self.run.evaluate(Work::Conclude(state)).await;
        self.run.order(Order::ClosePhase);
        let Evaluated::Concluded(state, diagnostics) = concluded? else {
            return Err(internal_error().into());
        };
        let succeeded = !diagnostics.has_errors();
        self.run.report(diagnostics);
        self.applied.get_or_insert_default().outputs.clone_from(&state.outputs);
        let state = *state;
        let journaled = self.with_ledger(|ledger| {
            // A late result may have settled a doubt while the outputs were evaluated.
            let working = ledger.state_mut();
            if working.notes == state.notes {
                working.clone_from(&state);
            } else {
                (working.outputs, working.check_results) =
                    (state.outputs.clone(), state.check_results.clone());
            }
        });
        // With another serial, an earlier leader has written this already, and later runs may have followed.
        if journaled.is_none() && self.stored.serial == plan.origin.serial {
            self.write_unjournaled(state).await?;
        }
        Ok(succeeded)
    }

    /// Makes the plan's refreshed state the working state, and the one that the journal builds on.
    async fn start_from(&mut self, plan: &Plan, round: u16, note: &mut Note) -> Result<(), Halt> {
        let is_untouched = self.with_ledger(|ledger| {
            ledger.is_untouched(round).then(|| *ledger.state_mut() = plan.prior_state.clone()).is_some()
        });
        let must_save = match is_untouched {
            Some(is_untouched) => is_untouched,
            None if plan.graph.operations().iter().any(|operation| operation.is_durable()) => {
                self.begin_journal(plan).await?;
                let has_gap = self.with_ledger(|ledger| ledger.has_gap()) == Some(true);
                (!has_gap && note.begin(self.persistence.needs_client(), &self.run.live, self.run.cx.now()))
                    || self.persistence.is_apart_from_journal()
                    || !plan.prior_state.same_content(&self.stored)
            }
            None => false,
        };
        if must_save && let Err(cause) = self.snapshots.save_persistently().await {
            let detail = format!("{cause}\n\nNothing was changed.");
            return Err(Diagnostic::error("The state cannot be saved", detail).into());
        }
        Ok(())
    }

    async fn begin_journal(&self, plan: &Plan) -> Result<(), Diagnostic> {
        let (id, sink) = (self.run.live.id, self.persistence.open_journal().await?);
        let working = plan.prior_state.clone();
        let (ledger, begun) = Ledger::begin(&self.stored, plan.origin.serial, working, id, self.unfinished());
        self.run.live.journal.borrow_mut().begin(ledger, begun);
        self.run.open_journal(sink, P::CAN_BE_TAKEN_OVER);
        Ok(())
    }

    /// An apply that changes no object needs no journal, and leaves an unchanged state its serial.
    async fn write_unjournaled(&mut self, mut state: State) -> Result<(), Halt> {
        state.notes.presume_begun();
        state.notes.unfinished = None;
        let is_outdated =
            |backend: &mut crate::Backend| backend.as_ref().is_some_and(|store| store.is_outdated());
        if state.follow(&self.stored)
            || self.stored.lineage.is_empty()
            || self.run.cx.call_backend(self.run.live.id, is_outdated).await
        {
            state.serial = state.serial.max(self.stored.serial.saturating_add(1));
            if let Err(cause) = self.snapshots.write_persistently(&state).await {
                self.unsaved = Some(state);
                return Err(Diagnostic::error("The state cannot be saved", cause.to_string()).into());
            }
        }
        self.stored = state;
        Ok(())
    }

    fn unfinished(&self) -> UnfinishedRun {
        let (run, journal) = (self.run.live.id.to_string(), self.persistence.journal_place());
        UnfinishedRun { run, journal, started: self.run.cx.now().wall, ..UnfinishedRun::default() }
    }

    pub(super) fn with_ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        self.run.live.journal.borrow_mut().ledger.as_deref_mut().map(work)
    }
}

pub(super) fn lost_journal() -> Diagnostic {
    let detail = "What is left to do cannot be told, so nothing more is started. Check Redis's persistence settings, \
                  settle any doubts, and apply again.";
    Diagnostic::error("Redis lost part of the journal", detail)
}
