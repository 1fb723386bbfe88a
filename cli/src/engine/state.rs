//! A state for the commands that make no run. Each first folds in what dead runs have left.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nigari_backend::{LockInfo, StateLocation, StateStore};
use nigari_coordinator::cluster::{Phase, state_key};
use nigari_coordinator::recovery::{Claim, Locking, Notifier};
use nigari_state::{Notes, State};
use nigari_value::Diagnostic;

use super::Journals;
use crate::context::Context;
use crate::error::{OrFail, Result};
use crate::flags::{ClusterFlags, LockArgs};
use crate::ui::Ui;

/// A locked state. Dropping it unlocks it too, but says nothing if that fails.
pub struct Held {
    pub store: Box<dyn StateStore>,
    pub state: State,
}

impl Held {
    /// Stores the next snapshot, unless it is the same.
    pub fn save(&mut self, mut state: State) -> Result {
        if state.follow(&self.state) {
            self.store.write(&state).or_fail("The state cannot be saved")?;
            self.state = state;
        }
        Ok(())
    }

    pub fn release(mut self) -> Result {
        self.store.unlock().or_fail("The state cannot be unlocked")
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.store.unlock().ok();
    }
}

/// For a command that writes the state.
pub fn hold_state(
    context: &Context,
    location: &StateLocation,
    lock: LockArgs,
    operation: &str,
) -> Result<Held> {
    hold_state_in(context, location, &Journals::default(), lock, operation)
}

pub fn hold_state_in(
    context: &Context,
    location: &StateLocation,
    journals: &Journals,
    lock: LockArgs,
    operation: &str,
) -> Result<Held> {
    let mut store = location.open().or_fail("The backend cannot be used")?;
    let state = claim(context, location, journals, lock.into(), operation, |claim| claim.take(&mut *store))?;
    Ok(Held { store, state })
}

/// For a command that only reads it.
pub fn read_state(context: &Context, location: &StateLocation) -> Result<State> {
    read_state_in(context, location, &Journals::default())
}

pub fn read_state_in(context: &Context, location: &StateLocation, journals: &Journals) -> Result<State> {
    let mut store = location.open().or_fail("The backend cannot be used")?;
    claim(context, location, journals, Locking::Wait(Duration::ZERO), "recovery", |claim| {
        claim.peek(&mut *store)
    })
}

/// With the doubts that the next apply would find.
pub fn read_notes(context: &Context, location: &StateLocation, journals: &Journals) -> Result<Notes> {
    let mut store = location.open().or_fail("The backend cannot be used")?;
    let state = claim(context, location, journals, Locking::Wait(Duration::ZERO), "recovery", |claim| {
        let mut state = claim.peek(&mut *store)?;
        claim.presume_begun_unless_running(&mut state);
        Ok(state)
    });
    Ok(state?.notes)
}

fn claim(
    context: &Context,
    location: &StateLocation,
    journals: &Journals,
    locking: Locking,
    operation: &str,
    make: impl FnOnce(&Claim) -> std::result::Result<State, Diagnostic>,
) -> Result<State> {
    let archives = journals.archives(context, location)?;
    let archives: Vec<_> = archives.iter().map(Box::as_ref).collect();
    Ok(make(&Claim { info: &LockInfo::new(operation), locking, archives: &archives, notifier: &context.ui })?)
}

/// Ends the cluster's run that has the lock `id`, if one does. The lock goes only with the run, so
/// that the state never has two writers.
pub fn unlock_run(context: &Context, location: &StateLocation, id: &str) -> Result<bool> {
    const LOOK_EVERY: Duration = Duration::from_millis(200);
    const STOP_TAKES: Duration = Duration::from_secs(5);
    let Some(client) = ClusterFlags::default().client_if_any()? else { return Ok(false) };
    let state = state_key(location)?;
    let holder = || -> Result<_> {
        let mut live = client.runs()?.into_iter().filter(|run| !matches!(run.phase, Phase::Ended { .. }));
        Ok(live
            .find(|run| run.lock.id == id && StateLocation::is_same_name(&run.state, &state))
            .map(|run| run.id))
    };
    let Some(run) = holder()? else { return Ok(false) };
    context
        .ui
        .note(format_args!("The lock is that of run {run}. Stopping it, and waiting for its last results."));
    client.cancel(run)?;
    client.cancel(run)?;
    let mut kill_at = Some(Instant::now() + STOP_TAKES);
    while holder()?.is_some() {
        if kill_at.take_if(|time| *time <= Instant::now()).is_some() {
            context.ui.note("Its providers do not stop, so they are killed. Their creates will be in doubt.");
            client.cancel(run)?;
        }
        sleep(LOOK_EVERY);
    }
    read_state(context, location)?;
    Ok(true)
}

impl From<LockArgs> for Locking {
    fn from(args: LockArgs) -> Self {
        if args.lock { Self::Wait(args.lock_timeout) } else { Self::Skip }
    }
}

impl Notifier for Ui {
    fn notice(&self, text: String) {
        self.note(text);
    }

    fn warn(&self, warning: Diagnostic) {
        self.diagnostics(&warning.into());
    }

    fn pause(&self, length: Duration) -> bool {
        sleep(length);
        true
    }
}
