//! Takes a state into hand: its lock, and whatever earlier runs left that it does not hold yet.
//!
//! Every command that touches a state comes through here, with or without a cluster: a run from within its machine,
//! and any other command through a [`Claim`].

mod access;
mod archive;
mod claim;
mod ended;
mod unfinished;

use std::sync::Arc;
use std::time::Duration;

use nigari_backend::{Error, LockInfo};
use nigari_graph::RunId;
use nigari_state::State;
use nigari_store::RunStore;
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

pub(crate) use self::access::{ArchiveAccess, Blocking, Request, StateAccess, Waiting};
pub use self::archive::{Archive, Enrolment, Inspection, JournalStore, Receipt, Standing, unusable};
pub use self::claim::{Claim, Notifier};
pub use self::ended::{EndedRun, Results};

const RETRY_EVERY: Duration = Duration::from_millis(100);
/// A shorter wait, as for a client that hands its lock over, is not worth a word.
const HANDOVER: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Whether to take a state's lock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Locking {
    /// Waits for this long while somebody else holds it.
    Wait(Duration),
    Skip,
}

pub(crate) struct Recovery<'a, S, A, W> {
    pub info: &'a LockInfo,
    pub locking: Locking,
    pub state: &'a S,
    pub archives: &'a [A],
    pub waiting: &'a W,
}

type Found<'a, A> = Vec<(&'a A, EndedRun)>;

impl<'a, S: StateAccess, A: ArchiveAccess, W: Waiting> Recovery<'a, S, A, W> {
    /// See [`Claim::take`].
    pub async fn take(&self) -> Result<State, Diagnostic> {
        let found = self.lock().await?;
        let restored =
            self.restore(found).await.and_then(|state| match (state.notes.detached_run(), self.locking) {
                (Some(run), Locking::Wait(_)) => Err(unfinished::detached(run)),
                _ => Ok(state),
            });
        if restored.is_err() {
            self.unlock().await.ok();
        }
        let mut state = restored?;
        match self.locking {
            Locking::Wait(_) => state.notes.presume_begun(),
            Locking::Skip => unfinished::presume_begun_unless_running(self.archives, &mut state).await,
        }
        Ok(state)
    }

    /// Locks and reads a state that was recovered earlier in the same run.
    pub async fn retake(&self) -> Result<State, Diagnostic> {
        self.lock().await?;
        self.read().await
    }

    /// See [`Claim::peek`].
    pub async fn peek(&self) -> Result<State, Diagnostic> {
        let waiting = self.inspect().await.inspect_err(|error| {
            self.waiting.warn(Diagnostic::warning("The state may be out of date", error.to_string()));
        });
        let Ok(Ok(waiting)) = waiting else { return self.read().await };
        if waiting.is_empty() {
            let state = self.read().await?;
            if !self.has_strays_for(&state).await {
                return Ok(state);
            }
        }
        if let Ok(found) = self.lock().await {
            let restored = self.restore(found).await;
            self.unlock().await?;
            match restored {
                Ok(state) => return Ok(state),
                Err(error) => self.waiting.warn(Diagnostic::warning(error.summary, error.detail)),
            }
        }
        self.read().await
    }

    async fn inspect(&self) -> Result<Result<Found<'a, A>, Box<LockInfo>>, Diagnostic> {
        let mut found = Vec::new();
        for archive in self.archives {
            match archive.inspect().await? {
                Inspection::Busy(holder) if matches!(self.locking, Locking::Wait(_)) => {
                    return Ok(Err(holder));
                }
                Inspection::Busy(_) => {}
                Inspection::Free(ended) => found.extend(ended.into_iter().map(|left| (archive, left))),
            }
        }
        Ok(Ok(found))
    }

    async fn lock(&self) -> Result<Found<'a, A>, Diagnostic> {
        let Locking::Wait(patience) = self.locking else {
            let mut found = self.inspect().await?.unwrap_or_default();
            // Once a dead run's journal has been folded in, nothing would show that its lock may be taken over.
            if !found.is_empty() && matches!(self.try_lock().await, Ok(Ok(_))) {
                self.unlock().await?;
            } else {
                found.retain(|(_, left)| left.lock.is_some());
            }
            return Ok(found);
        };
        let (began, mut said) = (self.waiting.now(), false);
        loop {
            let holder = match self.try_lock().await? {
                Ok(found) => return Ok(found),
                Err(holder) => holder,
            };
            let waited = self.waiting.now().saturating_sub(began);
            if waited >= patience {
                return Err(locked(holder.as_deref()));
            }
            if waited >= HANDOVER.min(patience / 2) && !std::mem::replace(&mut said, true) {
                let who =
                    holder.as_ref().map(|holder| format!(", which {} holds", holder.who)).unwrap_or_default();
                self.waiting.notice(format!("Waiting for the state's lock{who}."));
            }
            if !self.waiting.pause((waited / 10).clamp(RETRY_EVERY, LONGEST_PAUSE)).await {
                return Err(locked(holder.as_deref()));
            }
        }
    }

    /// The inner error names who holds the lock, if that is known.
    async fn try_lock(&self) -> Result<Result<Found<'a, A>, Option<Box<LockInfo>>>, Diagnostic> {
        let lock = || self.state.request(Request::Lock(self.info.clone()));
        let mut attempt = lock().await;
        if let Err(Error::Locked(Some(holder))) = &attempt
            && self.is_of_dead_run(holder).await?
            && self.state.request(Request::ForceUnlock(holder.id.clone())).await.is_ok()
        {
            self.waiting.notice(format!("Took over the state's lock from a dead run of {}.", holder.who));
            attempt = lock().await;
        }
        match attempt {
            Ok(_) => {}
            Err(Error::Locked(holder)) => return Ok(Err(holder)),
            Err(cause) => return Err(Diagnostic::error("The state cannot be locked", cause.to_string())),
        }
        let inspection = self.inspect().await;
        if !matches!(inspection, Ok(Ok(_))) {
            self.unlock().await?;
        }
        Ok(inspection?.map_err(Some))
    }

    async fn is_of_dead_run(&self, holder: &LockInfo) -> Result<bool, Diagnostic> {
        let found = self.inspect().await?.unwrap_or_default();
        Ok(found.iter().any(|(_, left)| left.lock.as_ref() == Some(&holder.id)))
    }

    async fn restore(&self, found: Found<'a, A>) -> Result<State, Diagnostic> {
        let mut stored = self.read().await?;
        for (archive, EndedRun { run, results, late, .. }) in found {
            if let Results::Damaged(cause) = &results {
                return Err(damaged(run, cause));
            }
            let folded =
                results.onto(&stored, run).map_err(|cause| cannot_fold(run, &archive.place(), &cause))?;
            let (mut state, mut notices) = match folded {
                Some((state, notice)) => (state, vec![notice]),
                None => (stored.clone(), Vec::new()),
            };
            let before = state.clone();
            // Without the run's journal, its note still names the creates that these results are of.
            if !late.is_empty() && state.notes.is_of_unfinished(run) {
                state.notes.presume_begun();
            }
            late.iter().for_each(|result| result.settle(&mut state));
            if !state.same_content(&before) {
                state.follow(&before);
                notices.push(format!(
                    "Recorded {} that came after run {run} had ended.",
                    count(late.len(), "result")
                ));
            }
            if !notices.is_empty() {
                self.state.request(Request::Write(state.clone())).await.map_err(|cause| {
                    let detail = format!("{cause}\n\nThe journal of run {run} stays in {}.", archive.place());
                    Diagnostic::error("The recovered state cannot be saved", detail)
                })?;
                stored = state;
            }
            archive
                .discard(Receipt { run, late: late.iter().map(|result| result.attempt).collect() })
                .await?;
            notices.into_iter().for_each(|notice| self.waiting.notice(notice));
        }
        self.take_in_strays(&mut stored).await?;
        self.take_back(&mut stored).await?;
        if let Some(note) = stored.notes.unfinished.as_ref().filter(|note| !note.detached) {
            self.waiting.warn(unfinished::warning(note));
        }
        Ok(stored)
    }

    async fn read(&self) -> Result<State, Diagnostic> {
        let read = self.state.request(Request::Read).await;
        Ok(read
            .map_err(|cause| Diagnostic::error("The state cannot be read", cause.to_string()))?
            .unwrap_or_default())
    }

    async fn unlock(&self) -> Result<(), Diagnostic> {
        let unlocked = self.state.request(Request::Unlock).await;
        unlocked
            .map(drop)
            .map_err(|cause| Diagnostic::error("The state cannot be unlocked", cause.to_string()))
    }
}

/// Has a run put on record with `attempt`, which is [`JournalStore::enrol`], waiting for the store as for the lock.
pub(crate) async fn enrol(
    attempt: impl AsyncFn() -> Enrolment,
    locking: Locking,
    waiting: &impl Waiting,
) -> Result<Arc<dyn RunStore>, Diagnostic> {
    let began = waiting.now();
    loop {
        match (attempt().await.map_err(unusable)?, locking) {
            (Ok(store), _) => return Ok(store),
            (Err(_), Locking::Wait(patience))
                if waiting.now().saturating_sub(began) < patience && waiting.pause(RETRY_EVERY).await => {}
            (Err(holder), _) => return Err(locked(Some(&holder))),
        }
    }
}

pub fn locked(holder: Option<&LockInfo>) -> Diagnostic {
    let who = holder.map_or_else(
        || "The state is locked by another command.".to_owned(),
        |holder| format!("The state is locked.\nLock Info:\n{holder}"),
    );
    let advice = "Wait for it with -lock-timeout=DURATION. If its holder is gone for good, use `nigari force-unlock ID`.";
    Diagnostic::error("Error acquiring the state lock", format!("{who}\n\n{advice}"))
}

pub(crate) fn cannot_fold(run: RunId, place: &str, cause: &dyn std::fmt::Display) -> Diagnostic {
    let detail = format!(
        "The results of run {run} cannot go into the state: {cause}. Both are kept as they are, the results in \
         {place}.\n\n`nigari runs discard {run}` lists the objects that the run changed and then drops its results, so that \
         you can import what the state lacks."
    );
    Diagnostic::error("The state has moved on since an unfinished run", detail)
}

fn damaged(run: RunId, cause: &str) -> Diagnostic {
    let detail = format!(
        "The results of run {run} cannot be read: {cause}.\n\n`nigari runs discard {run}` drops them. The creates that \
         the run may have made since its last snapshot are then in doubt."
    );
    Diagnostic::error("The journal of an unfinished run is damaged", detail)
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
