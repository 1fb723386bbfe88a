//! The places where runs on one state leave their journals. Every call blocks.

use std::sync::Arc;

use nigari_backend::LockInfo;
use nigari_graph::{Attempt, RunId};
use nigari_scheduler::{LateResult, Record};
use nigari_store::{Life, RunStore, StoreError, StoredRun};
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

use super::{Leftover, Remains};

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
    Ended,
    Unknown,
}

#[derive(Clone, Serialize, Deserialize)]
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

/// The archive of the runs on one state that have no cluster. A run's record there is the id of its lock.
pub trait Shelf: Archive {
    /// Its store, for this process to write to. The inner error is a live process that has it.
    fn hold(&self) -> Result<Result<Arc<dyn RunStore>, Box<LockInfo>>, StoreError>;

    fn is_on_this_machine(&self) -> bool;

    /// Serves as [`Archive::inspect`]. With `has_state`, a copy of the store comes with a copy of the state.
    fn inspect_store(&self, has_state: bool) -> Result<Inspection, Diagnostic> {
        match self.hold().map_err(unusable)? {
            Ok(store) => leftovers(&*store, has_state).map(Inspection::Free).map_err(unusable),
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

fn leftovers(store: &dyn RunStore, has_state: bool) -> Result<Vec<Leftover>, StoreError> {
    let mut leftovers = Vec::new();
    for StoredRun { id, record, life, is_copy } in store.runs()? {
        let is_dead = match life {
            _ if is_copy && has_state => true,
            Life::Over => true,
            Life::Unknown => false,
            Life::Running => continue,
        };
        let remains = |mut records: Vec<Record>| match is_copy {
            _ if records.is_empty() => Remains::Nothing,
            true => {
                // The run may have gone on after the copy was made, and even have finished.
                records.insert(1, Record::Saving { serial: 0, has_gap: true });
                if has_state { Remains::Journal(records) } else { Remains::Precaution(records) }
            }
            false => Remains::Journal(records),
        };
        let remains = Remains::unless_damaged(store.records(id).map(remains))?;
        let lock = record.filter(|_| is_dead).map(|lock| String::from_utf8_lossy(&lock).into_owned());
        leftovers.push(Leftover { run: id, lock, remains, late: Vec::new() });
    }
    Ok(leftovers)
}
