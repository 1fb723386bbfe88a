//! What can be learnt of a run whose journal is out of reach: from the state's note, and from its workers.

use std::collections::BTreeSet;

use nigari_backend::StateStore;
use nigari_graph::RunId;
use nigari_scheduler::LateResult;
use nigari_state::{State, UnfinishedRun};
use nigari_value::Diagnostic;

use super::{Archive, Claim, Receipt, count};

impl Claim<'_> {
    /// Adds a doubt for each create that the state's unfinished run may have begun. It is not stored, so the
    /// run's journal still fits if it turns up.
    pub fn presume_begun_unless_running(&self, state: &mut State) {
        let run = state.notes.unfinished.as_ref().and_then(|note| note.run.parse().ok());
        if !run.is_some_and(|run| self.archives.iter().any(|archive| archive.is_running(run))) {
            state.notes.presume_begun();
        }
    }

    pub(super) fn has_strays_for(&self, stored: &State) -> bool {
        self.strays_for(&presuming(stored)).is_ok_and(|found| !found.is_empty())
    }

    pub(super) fn take_in_strays(
        &self,
        store: &mut dyn StateStore,
        stored: &mut State,
    ) -> Result<(), Diagnostic> {
        for (archive, run, mut results) in self.strays_for(&presuming(stored))? {
            let mut state = presuming(stored);
            let late = results.iter().map(|result| result.attempt).collect();
            results.retain(|result| result.is_awaited_by(&state));
            results.iter().for_each(|result| result.settle(&mut state));
            state.follow(stored);
            store.write(&state).map_err(|cause| {
                Diagnostic::error("The recovered state cannot be saved", cause.to_string())
            })?;
            *stored = state;
            archive.discard(Receipt { run, late })?;
            let results = count(results.len(), "result");
            self.bystander.notice(format!("Recorded {results} that workers had kept of run {run}."));
        }
        Ok(())
    }

    /// Drops the note of a detached run that has ended and left nothing more.
    pub(super) fn take_back(&self, store: &mut dyn StateStore, stored: &mut State) -> Result<(), Diagnostic> {
        let run = stored.notes.detached_run().and_then(|run| run.parse().ok());
        // One that ended only just now has not been collected.
        let is_over = |run: RunId| {
            self.archives.iter().any(|archive| archive.has_seen_end_of(run))
                && matches!(self.inspect(), Ok(Ok(found)) if found.is_empty())
        };
        if !run.is_some_and(is_over) {
            return Ok(());
        }
        stored.notes.unfinished = None;
        store.write(stored).map_err(|cause| Diagnostic::error("The state cannot be saved", cause.to_string()))
    }

    /// All that workers hold of each run of which the state awaits anything.
    fn strays_for(&self, state: &State) -> Result<Vec<Strays<'_>>, Diagnostic> {
        let notes = &state.notes;
        let runs =
            notes.doubts.values().map(|doubt| &doubt.run).chain(notes.unfinished.iter().map(|it| &it.run));
        let mut found = Vec::new();
        for run in runs.filter_map(|run| run.parse().ok()).collect::<BTreeSet<RunId>>() {
            for &archive in self.archives {
                let results = archive.strays(run)?;
                if results.iter().any(|result| result.is_awaited_by(state)) {
                    found.push((archive, run, results));
                }
            }
        }
        Ok(found)
    }
}

type Strays<'a> = (&'a dyn Archive, RunId, Vec<LateResult>);

fn presuming(stored: &State) -> State {
    let mut state = stored.clone();
    state.notes.presume_begun();
    state
}

pub(super) fn detached(run: &str) -> Diagnostic {
    let detail = format!(
        "Run {run} was detached, and this file may lack what it did. Repeat the command with the run's cluster in \
         NIGARI_COORDINATOR. If that has lost the run, `nigari runs discard {run}` frees the file; then import what \
         the run created and the state lacks."
    );
    Diagnostic::error("The state file waits for a detached run", detail)
}

pub(super) fn warning(note: &UnfinishedRun) -> Diagnostic {
    let detail = format!(
        "Run {}, begun at {}, wrote this state and did not finish. Its journal, in {}, may hold newer results, and is \
         out of this command's reach. If you can, run any nigari command with that journal first. Without it, each \
         create that the run may have begun is in doubt: see `nigari doubts`.",
        note.run,
        note.started.strftime("%F %T UTC"),
        note.journal
    );
    Diagnostic::warning("An earlier run is unfinished", detail)
}
