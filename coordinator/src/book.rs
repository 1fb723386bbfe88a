//! An apply's journal together with the working state that its records add up to.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use nigari_graph::{Attempt, WorkerId};
use nigari_scheduler::{Ledger, Record, RecoveryError};
use nigari_state::{State, UnfinishedRun};
use nigari_store::{Journal, Position, Urgency};

/// Shared by the dispatcher, the run's thread and the snapshot writer. One lock covers the journal
/// and the ledger, so that both see the records in the same order.
pub(crate) struct Book {
    pub journal: Journal,
    pages: Mutex<Pages>,
    /// Set with the last snapshot, to the creates that it leaves with workers who may yet return.
    sealed: OnceLock<Vec<(Attempt, WorkerId)>>,
}

enum Pages {
    /// After a takeover, results arrive before the stored state has been read.
    Unread(Vec<Record>),
    Read(Box<Ledger>),
}

impl Book {
    pub fn begin(journal: Journal, ledger: Ledger, begun: &Record) -> Arc<Self> {
        journal.append(begun, Urgency::Soon);
        Arc::new(Self { journal, pages: Mutex::new(Pages::Read(Box::new(ledger))), sealed: OnceLock::new() })
    }

    /// Continues an earlier leader's journal. [`Book::read_onto`] must come before any use of the ledger.
    pub fn resume(journal: Journal, records: Vec<Record>) -> Arc<Self> {
        Arc::new(Self { journal, pages: Mutex::new(Pages::Unread(records)), sealed: OnceLock::new() })
    }

    pub fn read_onto(&self, stored: State, note: UnfinishedRun) -> Result<(), RecoveryError> {
        let mut pages = lock(&self.pages);
        if let Pages::Unread(records) = &*pages {
            *pages = Pages::Read(Box::new(Ledger::recover(stored, note, records)?));
        }
        Ok(())
    }

    pub fn append(&self, record: Record, urgency: Urgency) -> Position {
        let mut pages = lock(&self.pages);
        let position = self.journal.append(&record, urgency);
        match &mut *pages {
            Pages::Unread(records) => records.push(record),
            Pages::Read(ledger) => ledger.apply(&record),
        }
        position
    }

    /// `None` until the stored state has been read.
    pub fn with_ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        match &mut *lock(&self.pages) {
            Pages::Unread(_) => None,
            Pages::Read(ledger) => Some(work(ledger)),
        }
    }

    /// The next snapshot. It may be written once the journal has been flushed.
    pub fn snapshot(&self, last: bool) -> Option<State> {
        self.with_ledger(|ledger| {
            let (state, saving) = ledger.snapshot(last);
            self.journal.append(&saving, Urgency::Now);
            if last {
                self.sealed.get_or_init(|| ledger.owed());
            }
            state
        })
    }

    /// `None` until the last snapshot is taken. A record that is appended after that reaches no state.
    pub fn owed(&self) -> Option<&[(Attempt, WorkerId)]> {
        self.sealed.get().map(Vec::as_slice)
    }
}

/// Locks a mutex even if a thread panicked with it: a run must still save what it has.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
