//! The places where runs on one state leave their journals. Every call blocks.

use std::sync::Arc;

use nigari_backend::LockInfo;
use nigari_graph::{Attempt, RunId};
use nigari_scheduler::{LateResult, Record};
use nigari_store::{Life, RunStore, StoreError, StoredRun};
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

use super::{EndedRun, Results};

pub trait Archive: Send + Sync {
    /// What is there, the oldest run first.
    fn inspect(&self) -> Result<Inspection, Diagnostic>;

    /// Forgets what the state now holds.
    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic>;

    /// The results that workers hold of a run of which this has no record.
    fn strays(&self, _run: RunId) -> Result<Vec<LateResult>, Diagnostic> {
        Ok(Vec::new())
    }

    fn standing(&self, run: RunId) -> Standing;

    /// In words for a person.
    fn place(&self) -> String;
}

/// What an archive knows of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Running,
    /// And it has accounted for all its changes.
    Ended,
    Unknown,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Inspection {
    /// A live run has the state, whether or not the backend's own lock shows it.
    Busy(Box<LockInfo>),
    Free(Vec<EndedRun>),
}

/// Says that an ended run's results, and these of its late ones, are in the state.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub run: RunId,
    pub late: Vec<Attempt>,
}

/// A store for this process to write to. The inner error is a live process that has it.
pub type Enrolment = Result<Result<Arc<dyn RunStore>, Box<LockInfo>>, StoreError>;

/// The archive of the runs on one state that have no cluster. A run's record there is the id of its lock.
pub trait JournalStore: Archive {
    fn hold(&self) -> Enrolment;

    /// Notes that a run is alive, and the id of the lock that it is about to take.
    fn enrol(&self, run: RunId, lock: &str) -> Enrolment {
        let held = self.hold()?;
        held.iter().try_for_each(|store| store.put_run(run, lock.as_bytes()))?;
        Ok(held)
    }

    fn is_on_this_machine(&self) -> bool;

    /// Serves as [`Archive::inspect`]. With `has_state`, a copy of the store comes with a copy of the state.
    fn inspect_store(&self, has_state: bool) -> Result<Inspection, Diagnostic> {
        match self.hold().map_err(unusable)? {
            Ok(store) => ended(&*store, has_state).map(Inspection::Free).map_err(unusable),
            Err(holder) => Ok(Inspection::Busy(holder)),
        }
    }

    /// Serves as [`Archive::discard`].
    fn remove_from_store(&self, run: RunId) -> Result<(), Diagnostic> {
        let store = self.hold().map_err(unusable)?.map_err(|holder| super::locked(Some(&holder)))?;
        store.remove_run(run).map_err(unusable)
    }
}

pub fn unusable(cause: StoreError) -> Diagnostic {
    Diagnostic::error("The journal cannot be used", cause.to_string())
}

fn ended(store: &dyn RunStore, has_state: bool) -> Result<Vec<EndedRun>, StoreError> {
    let mut ended = Vec::new();
    for StoredRun { id, record, life, is_copy } in store.runs()? {
        let is_dead = match life {
            _ if is_copy && has_state => true,
            Life::Over => true,
            Life::Unknown => false,
            Life::Running => continue,
        };
        let results = |mut records: Vec<Record>| match is_copy {
            _ if records.is_empty() => Results::Nothing,
            true => {
                // The run may have gone on after the copy was made, and even have finished.
                records.insert(1, Record::GAP);
                if has_state { Results::Journal(records) } else { Results::Precaution(records) }
            }
            false => Results::Journal(records),
        };
        let results = Results::unless_damaged(store.records(id).map(results))?;
        let lock = record.filter(|_| is_dead).map(|lock| String::from_utf8_lossy(&lock).into_owned());
        ended.push(EndedRun { run: id, lock, results, late: Vec::new() });
    }
    Ok(ended)
}
