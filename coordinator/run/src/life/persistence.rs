//! The seam between a run and where its state and its journal are kept.

use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Attempt, Plan, WorkerId};
use nigari_state::State;
use nigari_store::Sink;
use nigari_value::{Diagnostic, Diagnostics};

use super::Halt;
use crate::recovery::StateAccess;
use crate::{Applied, Report};

pub(crate) trait Persistence: StateAccess {
    /// Whether another process goes on with the run if this one loses its lease.
    const CAN_BE_TAKEN_OVER: bool;

    /// Whether an earlier leader may have sent changes, even if the store shows none.
    fn may_have_applied(&self) -> bool {
        false
    }

    /// Makes the evaluator ready for work.
    async fn prepare(&self) -> Result<(), Halt> {
        Ok(())
    }

    /// Takes the state's lock, settles what earlier runs left, and returns the stored state.
    async fn acquire(&self) -> Result<State, Diagnostic>;

    async fn open_journal(&self) -> Result<Box<dyn Sink>, Diagnostic>;

    /// Where the journal is, in words for a person.
    fn journal_place(&self) -> String;

    /// Whether the state could be read somewhere that the journal cannot.
    fn is_apart_from_journal(&self) -> bool;

    /// Whether snapshots reach the state only for as long as a client is there.
    fn needs_client(&self) -> bool {
        false
    }

    /// Remembers how far the run is, where another process could go on with it.
    async fn checkpoint(&self, _checkpoint: &Checkpoint) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// How much longer the latest plan may wait for its approval, and how long it could at first.
    fn approval_timeout(&self) -> Option<(Duration, Duration)> {
        None
    }

    /// Releases the lock, and returns warnings about what was left.
    async fn release(&self, ending: Ending) -> Diagnostics;

    /// The journal has had its last commit. It goes, if the state holds all that it says.
    async fn tidy(&self, saved: bool) -> Diagnostics;
}

/// A round's plan, from the moment that anybody may see it.
#[derive(Clone)]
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
