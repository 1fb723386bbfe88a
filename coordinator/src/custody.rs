//! The seam between a run and where its state and journal are kept.

use std::sync::Arc;

use nigari_graph::{Attempt, Plan, WorkerId};
use nigari_state::State;
use nigari_store::Journal;
use nigari_value::{Diagnostic, Diagnostics};
use serde::{Deserialize, Serialize};

use crate::dispatcher::Written;
use crate::recovery::Bystander;
use crate::{Applied, Report};

/// Keeps one run's state, lock and journal. Every method may block.
pub(crate) trait Custody: Send + Sync {
    /// Takes the state's lock, settles what earlier runs left, and returns the stored state.
    fn acquire(&self, bystander: &dyn Bystander) -> Result<State, Diagnostic>;

    fn write(&self, state: &State) -> nigari_backend::Result<()>;

    /// See [`nigari_backend::StateStore::is_outdated`].
    fn is_outdated(&self) -> bool;

    fn open_journal(&self) -> Result<Journal, Diagnostic>;

    /// Where the journal is, in words for a person.
    fn journal_place(&self) -> String;

    /// Whether the state could be read somewhere that the journal cannot.
    fn is_apart_from_journal(&self) -> bool;

    /// Whether snapshots reach the state only for as long as a client is there.
    fn needs_client(&self) -> bool {
        false
    }

    /// Whether only Redis has the latest snapshot, so that workers have to keep their results. It does not block.
    fn is_provisional(&self) -> bool {
        false
    }

    /// Remembers how far the run is, where another process could go on with it.
    fn checkpoint(&self, _checkpoint: &Checkpoint) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// Takes in files that a worker with a disk of its own has changed.
    fn receive_files(&self, _written: &Written) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// Releases the lock, and the journal too if the state holds all that it says. Returns warnings
    /// about what was left.
    fn release(&self, ending: Ending) -> Diagnostics;
}

/// A round's plan, from the moment that anybody may see it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub round: u16,
    pub plan: Arc<Plan>,
    pub warnings: Diagnostics,
    pub approved: bool,
    /// What the earlier rounds did.
    pub applied: Option<Applied>,
}

/// What a run leaves behind.
pub(crate) struct Ending {
    pub report: Report,
    pub storage: Storage,
    /// Creates that were given up on a worker that may yet return.
    pub owed: Vec<(Attempt, WorkerId)>,
}

pub(crate) enum Storage {
    /// The backend holds all that the run did, if it did anything.
    Saved,
    /// The backend refused this last snapshot.
    Refused(Box<State>),
    /// The journal could not be read, so it stays as it is.
    Untouched,
}

pub(crate) fn still_locked(cause: &nigari_backend::Error) -> Diagnostic {
    let detail = format!("{cause}\n\nThe next nigari command on this state will take the lock over.");
    Diagnostic::warning("The state is still locked", detail)
}
