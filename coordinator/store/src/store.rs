//! What any place that keeps runs has to offer. Every call blocks.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nigari_graph::{Fence, RunId};
use nigari_scheduler::Record;

use crate::StoreError;

/// The runs' records, journals and blobs, as the holder of one lease may use them. Once another has the lease, every
/// write fails with [`StoreError::Fenced`].
pub trait RunStore: Send + Sync {
    /// In words for a person, without credentials.
    fn place(&self) -> String;

    fn fence(&self) -> Fence;

    /// Succeeds even after the lease has run out, as long as nobody else has taken it.
    fn renew(&self) -> Result<(), StoreError>;

    /// Lets another take over at once.
    fn release(&self) -> Result<(), StoreError>;

    /// The oldest first, if the store can tell.
    fn runs(&self) -> Result<Vec<StoredRun>, StoreError>;

    /// The same, as the first call of a cluster's new leader.
    fn take_over(&self) -> Result<Vec<StoredRun>, StoreError> {
        self.runs()
    }

    fn put_run(&self, run: RunId, record: &[u8]) -> Result<(), StoreError>;

    /// Removes a run's journal and blobs, then its record: one that is cut short can be done again.
    fn remove_run(&self, run: RunId) -> Result<(), StoreError>;

    /// A run's journal as it is now. One that does not exist is empty.
    fn records(&self, run: RunId) -> Result<Vec<Record>, StoreError>;

    /// What a run's journal holds, and where to append to it. A run may have one such sink at a time.
    fn open_journal(&self, run: RunId) -> Result<(Vec<Record>, Box<dyn Sink>), StoreError>;

    fn remove_journal(&self, run: RunId) -> Result<(), StoreError>;

    /// A blob is replaced whole or not at all.
    fn put_blob(&self, run: RunId, name: &str, bytes: &[u8], limit: Limit) -> Result<(), StoreError>;

    fn get_blob(&self, run: RunId, name: &str) -> Result<Option<Vec<u8>>, StoreError>;

    fn remove_blob(&self, run: RunId, name: &str) -> Result<(), StoreError>;
}

/// Where a journal's records go.
pub trait Sink: Send {
    /// Makes the records durable. After an error that [may pass](StoreError::may_pass), the next commit also writes
    /// what this one was given.
    fn commit(&mut self, records: &[Record]) -> Result<(), StoreError>;
}

pub enum Election {
    Won(Arc<dyn RunStore>),
    Held { holder: String },
}

pub struct StoredRun {
    pub id: RunId,
    /// `None` if it is damaged.
    pub record: Option<Vec<u8>>,
    pub life: Life,
    /// Whether it came here with a copy of the store, and so may have gone on elsewhere.
    pub is_copy: bool,
}

/// What the store can prove of the process that wrote a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    Over,
    /// This is a copy, and the original is out of reach.
    Unknown,
}

/// Whether a store that has reached its memory limit refuses a write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Holds,
    Yields,
}

/// The runs that the holder of a store's one lease has written. It knows that the writers of all others are done.
#[derive(Clone, Default)]
pub(crate) struct OwnRuns(Arc<Mutex<BTreeSet<RunId>>>);

impl OwnRuns {
    pub fn ids(&self) -> MutexGuard<'_, BTreeSet<RunId>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn describe(&self, id: RunId, record: Option<Vec<u8>>) -> StoredRun {
        let life = if self.ids().contains(&id) { Life::Running } else { Life::Over };
        StoredRun { id, record, life, is_copy: false }
    }
}
