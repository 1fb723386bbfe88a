//! A state file that a client keeps for a cluster's run.

use jiff::Timestamp;
use nigari_backend::{Error, StateStore};
use nigari_graph::RunId;
use nigari_state::{State, UnfinishedRun};

use crate::recovery::Results;

/// It is locked until it is dropped.
pub struct StateFile {
    store: Box<dyn StateStore>,
    stored: State,
    /// Whether the file is known to follow the run, since this client has written it.
    in_step: bool,
}

impl StateFile {
    /// `stored` is what the locked `store` holds.
    pub fn new(store: Box<dyn StateStore>, stored: State) -> Self {
        Self { store, stored, in_step: false }
    }

    pub fn state(&self) -> &State {
        &self.stored
    }

    pub fn ensure_lineage(&mut self) {
        self.stored.ensure_lineage();
    }

    /// Writes one of a run's snapshots, unless something else has written the file meanwhile. `base` is the lineage
    /// and serial that the run began with.
    pub fn save(&mut self, run: RunId, base: (String, u64), state: State) -> Result<(), String> {
        let stored = &self.stored;
        if (self.in_step || stored.notes.is_of_unfinished(run))
            && stored.serial >= state.serial
            && stored.notes.detached_run().is_none()
        {
            if state.same_content(stored) {
                self.in_step = true;
                return Ok(());
            }
            return Err(format!("it has serial {} of the run, which Redis has lost", stored.serial));
        }
        let (lineage, serial) = if self.in_step { (stored.lineage.clone(), stored.serial) } else { base };
        if let Some((state, _)) =
            (Results::Uncollected { lineage, serial, state: state.into() }).onto(stored, run)?
        {
            self.store.write(&state).map_err(|cause| cause.to_string())?;
            self.stored = state;
        }
        self.in_step = true;
        Ok(())
    }

    /// Notes in the file that a run goes on without it. The serial stays, since the run builds on that.
    pub fn detach(&mut self, run: RunId, now: Timestamp) -> Result<(), Error> {
        self.stored.notes.unfinished = Some(UnfinishedRun {
            run: run.to_string(),
            journal: "the cluster's Redis".into(),
            started: now,
            next: Vec::new(),
            detached: true,
        });
        self.store.write(&self.stored)
    }

    /// For a run that has ended, and has sent whatever snapshot it had.
    pub fn take_back(&mut self, run: RunId) -> Result<(), Error> {
        if self.stored.notes.detached_run() != Some(&run.to_string()) {
            return Ok(());
        }
        self.stored.notes.unfinished = None;
        self.store.write(&self.stored)
    }

    /// Writes the file again if it took a fallback to read it, since a run that changes nothing sends no snapshot.
    pub fn refresh_encryption(&mut self) -> Result<(), Error> {
        if !self.store.is_outdated() {
            return Ok(());
        }
        self.stored.serial = self.stored.serial.saturating_add(1);
        self.store.write(&self.stored)
    }
}

impl Drop for StateFile {
    fn drop(&mut self) {
        // A file's lock ends with its store in any case.
        self.store.unlock().ok();
    }
}
