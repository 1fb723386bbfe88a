//! Takes a state into hand: its lock, and whatever earlier runs left that it does not hold yet.
//!
//! Every command that touches a state comes through [`Claim::take`], with or without a cluster.

mod disk;
mod leftover;
mod marker;
mod redis;
mod unfinished;

use std::time::{Duration, Instant};

use nigari_backend::{LockInfo, StateStore};
use nigari_graph::{Attempt, RunId};
use nigari_scheduler::LateResult;
use nigari_state::State;
use nigari_store::Journal;
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

pub use self::disk::DiskShelf;
pub use self::leftover::{Leftover, Remains};
pub use self::redis::RedisShelf;

const RETRY_EVERY: Duration = Duration::from_millis(100);

/// Whoever waits for a state.
pub trait Bystander {
    fn notice(&self, text: String);

    fn warn(&self, warning: Diagnostic);

    /// Waits for up to `length`, and returns whether to keep trying.
    fn pause(&self, length: Duration) -> bool;
}

/// A place where runs on one state leave their journals.
pub trait Archive: Send + Sync {
    /// What is there, the oldest run first.
    fn inspect(&self) -> Result<Inspection, Diagnostic>;

    /// Forgets what the state now holds.
    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic>;

    /// The results that workers hold of a run of which this has no record.
    fn strays(&self, _run: RunId) -> Result<Vec<LateResult>, Diagnostic> {
        Ok(Vec::new())
    }

    /// Whether the run is known to be alive.
    fn is_running(&self, run: RunId) -> bool;

    fn has_seen_end_of(&self, _run: RunId) -> bool {
        false
    }

    /// In words for a person.
    fn place(&self) -> String;
}

/// An archive that a run in this process writes to.
pub trait Shelf: Archive {
    /// Notes that a run is alive, and the lock that it is about to take.
    fn enrol(&self, run: RunId, claim: &Claim) -> Result<(), Diagnostic>;

    fn open_journal(&self, run: RunId) -> Result<Journal, Diagnostic>;

    fn is_on_this_machine(&self) -> bool;
}

#[derive(Serialize, Deserialize)]
pub enum Inspection {
    /// A live run has the state, whether or not the backend's own lock shows it.
    Busy(Box<LockInfo>),
    Free(Vec<Leftover>),
}

/// Says that a leftover's remains, and these of its late results, are in the state.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub run: RunId,
    pub late: Vec<Attempt>,
}

/// Whether to take a state's lock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Locking {
    /// Waits for this long while somebody else holds it.
    Wait(Duration),
    Skip,
}

/// A command's claim on a state.
pub struct Claim<'a> {
    pub info: &'a LockInfo,
    pub locking: Locking,
    pub archives: &'a [&'a dyn Archive],
    pub bystander: &'a dyn Bystander,
}

type Found<'a> = Vec<(&'a dyn Archive, Leftover)>;

impl<'a> Claim<'a> {
    /// Locks the state, taking over the lock of a dead run; folds in what dead runs and late workers
    /// left, and says so; and returns the state as it is then stored, with a doubt for each create that a run
    /// whose journal is out of reach may have begun. On an error it is not locked.
    pub fn take(&self, store: &mut dyn StateStore) -> Result<State, Diagnostic> {
        let found = self.lock(store)?;
        let mut state = self.restore(store, found).inspect_err(|_| drop(store.unlock()))?;
        if let (Some(run), Locking::Wait(_)) = (state.notes.detached_run(), self.locking) {
            store.unlock().ok();
            return Err(unfinished::detached(run));
        }
        match self.locking {
            Locking::Wait(_) => state.notes.presume_begun(),
            Locking::Skip => self.presume_begun_unless_running(&mut state),
        }
        Ok(state)
    }

    /// Locks and reads a state that was recovered earlier in the same run.
    pub(crate) fn retake(&self, store: &mut dyn StateStore) -> Result<State, Diagnostic> {
        self.lock(store)?;
        read(store)
    }

    /// The state for a command that only reads. It is locked only if there is something to fold in,
    /// and read as it is if somebody else has it.
    pub fn peek(&self, store: &mut dyn StateStore) -> Result<State, Diagnostic> {
        let waiting = self.inspect().inspect_err(|error| {
            self.bystander.warn(Diagnostic::warning("The state may be out of date", error.to_string()));
        });
        let Ok(Ok(waiting)) = waiting else { return read(store) };
        if waiting.is_empty() {
            let state = read(store)?;
            if !self.has_strays_for(&state) {
                return Ok(state);
            }
        }
        if let Ok(found) = self.lock(store) {
            let restored = self.restore(store, found);
            store.unlock().map_err(cannot_unlock)?;
            match restored {
                Ok(state) => return Ok(state),
                Err(error) => self.bystander.warn(Diagnostic::warning(error.summary, error.detail)),
            }
        }
        read(store)
    }

    fn inspect(&self) -> Result<Result<Found<'a>, Box<LockInfo>>, Diagnostic> {
        let mut found = Vec::new();
        for &archive in self.archives {
            match archive.inspect()? {
                Inspection::Busy(holder) if matches!(self.locking, Locking::Wait(_)) => {
                    return Ok(Err(holder));
                }
                Inspection::Busy(_) => {}
                Inspection::Free(leftovers) => {
                    found.extend(leftovers.into_iter().map(|left| (archive, left)))
                }
            }
        }
        Ok(Ok(found))
    }

    fn lock(&self, store: &mut dyn StateStore) -> Result<Found<'a>, Diagnostic> {
        let Locking::Wait(patience) = self.locking else {
            let mut found = self.inspect()?.unwrap_or_default();
            // Once a dead run's journal has been folded in, nothing would show that its lock may be taken over.
            if !found.is_empty() && matches!(self.try_lock(store), Ok(Ok(_))) {
                store.unlock().map_err(cannot_unlock)?;
            } else {
                found.retain(|(_, left)| left.lock.is_some());
            }
            return Ok(found);
        };
        let (began, mut said) = (Instant::now(), false);
        loop {
            let holder = match self.try_lock(store)? {
                Ok(found) => return Ok(found),
                Err(holder) => holder,
            };
            if began.elapsed() >= patience {
                return Err(locked(holder.as_deref()));
            }
            if !std::mem::replace(&mut said, true) {
                let who =
                    holder.as_ref().map(|holder| format!(", which {} holds", holder.who)).unwrap_or_default();
                self.bystander.notice(format!("Waiting for the state's lock{who}."));
            }
            if !self.bystander.pause(RETRY_EVERY.max(began.elapsed() / 10).min(Duration::from_secs(2))) {
                return Err(locked(holder.as_deref()));
            }
        }
    }

    /// The inner error names who holds the lock, if that is known.
    fn try_lock(
        &self,
        store: &mut dyn StateStore,
    ) -> Result<Result<Found<'a>, Option<Box<LockInfo>>>, Diagnostic> {
        let cannot_lock =
            |cause: nigari_backend::Error| Diagnostic::error("The state cannot be locked", cause.to_string());
        let mut attempt = store.try_lock(self.info);
        if let Err(nigari_backend::Error::Locked(Some(holder))) = &attempt
            && self
                .inspect()?
                .is_ok_and(|found| found.iter().any(|(_, left)| left.lock.as_ref() == Some(&holder.id)))
            && store.force_unlock(&holder.id).is_ok()
        {
            self.bystander.notice(format!("Took over the state's lock from a dead run of {}.", holder.who));
            attempt = store.try_lock(self.info);
        }
        match attempt {
            Ok(()) => {}
            Err(nigari_backend::Error::Locked(holder)) => return Ok(Err(holder)),
            Err(cause) => return Err(cannot_lock(cause)),
        }
        let inspection = self.inspect();
        if !matches!(inspection, Ok(Ok(_))) {
            store.unlock().map_err(cannot_lock)?;
        }
        Ok(inspection?.map_err(Some))
    }

    fn restore(&self, store: &mut dyn StateStore, found: Found) -> Result<State, Diagnostic> {
        let mut stored = read(store)?;
        for (archive, Leftover { run, remains, late, .. }) in found {
            if let Remains::Damaged(cause) = &remains {
                return Err(damaged(run, cause));
            }
            let mut notices = Vec::new();
            let mut state = match remains.onto(&stored, run) {
                Ok(Some((state, notice))) => {
                    notices.push(notice);
                    state
                }
                Ok(None) => stored.clone(),
                Err(cause) => return Err(cannot_fold(run, &archive.place(), &cause)),
            };
            let before = state.clone();
            for result in &late {
                result.settle(&mut state);
            }
            if !state.same_content(&before) {
                state.follow(&before);
                notices.push(format!(
                    "Recorded {} that came after run {run} had ended.",
                    count(late.len(), "result")
                ));
            }
            if !notices.is_empty() {
                store.write(&state).map_err(|cause| {
                    let detail = format!("{cause}\n\nThe journal of run {run} stays in {}.", archive.place());
                    Diagnostic::error("The recovered state cannot be saved", detail)
                })?;
                stored = state;
            }
            archive.discard(Receipt { run, late: late.iter().map(|result| result.attempt).collect() })?;
            notices.into_iter().for_each(|notice| self.bystander.notice(notice));
        }
        self.take_in_strays(store, &mut stored)?;
        self.take_back(store, &mut stored)?;
        if let Some(note) = stored.notes.unfinished.as_ref().filter(|note| !note.detached) {
            self.bystander.warn(unfinished::warning(note));
        }
        Ok(stored)
    }
}

fn read(store: &mut dyn StateStore) -> Result<State, Diagnostic> {
    let read = store.read().map_err(|cause| Diagnostic::error("The state cannot be read", cause.to_string()));
    Ok(read?.unwrap_or_default())
}

fn cannot_unlock(cause: nigari_backend::Error) -> Diagnostic {
    Diagnostic::error("The state cannot be unlocked", cause.to_string())
}

pub(crate) fn locked(holder: Option<&LockInfo>) -> Diagnostic {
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
