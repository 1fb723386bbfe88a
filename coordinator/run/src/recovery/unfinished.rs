//! What can be learnt of a run whose journal is out of reach: from the state's note, and from its workers.

use std::collections::BTreeSet;

use nigari_graph::RunId;
use nigari_scheduler::LateResult;
use nigari_state::{State, UnfinishedRun};
use nigari_value::Diagnostic;

use super::{ArchiveAccess, Receipt, Recovery, Request, Standing, StateAccess, Waiting, count};

pub(super) async fn presume_begun_unless_running(archives: &[impl ArchiveAccess], state: &mut State) {
    let run = state.notes.unfinished.as_ref().map(|note| note.run.as_str());
    if !is_known_as(Standing::Running, run, archives).await {
        state.notes.presume_begun();
    }
}

async fn is_known_as(standing: Standing, run: Option<&str>, archives: &[impl ArchiveAccess]) -> bool {
    let Some(run) = run.and_then(|run| run.parse().ok()) else { return false };
    for archive in archives {
        if archive.standing(run).await == standing {
            return true;
        }
    }
    false
}

impl<S: StateAccess, A: ArchiveAccess, W: Waiting> Recovery<'_, S, A, W> {
    pub(super) async fn has_strays_for(&self, stored: &State) -> bool {
        self.strays_for(&presuming(stored)).await.is_ok_and(|found| !found.is_empty())
    }

    pub(super) async fn take_in_strays(&self, stored: &mut State) -> Result<(), Diagnostic> {
        for (archive, run, mut results) in self.strays_for(&presuming(stored)).await? {
            let mut state = presuming(stored);
            let late = results.iter().map(|result| result.attempt).collect();
            results.retain(|result| result.is_awaited_by(&state));
            results.iter().for_each(|result| result.settle(&mut state));
            state.follow(stored);
            self.save(&state).await?;
            *stored = state;
            archive.discard(Receipt { run, late }).await?;
            let results = count(results.len(), "result");
            self.waiting.notice(format!("Recorded {results} that workers had kept of run {run}."));
        }
        Ok(())
    }

    /// Drops the note of a detached run that has ended and left nothing more.
    pub(super) async fn take_back(&self, stored: &mut State) -> Result<(), Diagnostic> {
        // One that ended only just now has not been collected, and a Redis that was just emptied has nothing either.
        let has_ended =
            async || is_known_as(Standing::Ended, stored.notes.detached_run(), self.archives).await;
        if has_ended().await
            && matches!(self.inspect().await, Ok(Ok(found)) if found.is_empty())
            && has_ended().await
        {
            stored.notes.unfinished = None;
            self.save(stored).await?;
        }
        Ok(())
    }

    async fn save(&self, state: &State) -> Result<(), Diagnostic> {
        let written = self.state.request(Request::Write(state.clone())).await;
        written
            .map(drop)
            .map_err(|cause| Diagnostic::error("The recovered state cannot be saved", cause.to_string()))
    }

    /// All that workers hold of each run of which the state awaits anything.
    async fn strays_for(&self, state: &State) -> Result<Vec<(&A, RunId, Vec<LateResult>)>, Diagnostic> {
        let notes = &state.notes;
        let runs =
            notes.doubts.values().map(|doubt| &doubt.run).chain(notes.unfinished.iter().map(|it| &it.run));
        let mut found = Vec::new();
        for run in runs.filter_map(|run| run.parse().ok()).collect::<BTreeSet<RunId>>() {
            for archive in self.archives {
                let results = archive.strays(run).await?;
                if results.iter().any(|result| result.is_awaited_by(state)) {
                    found.push((archive, run, results));
                }
            }
        }
        Ok(found)
    }
}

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
