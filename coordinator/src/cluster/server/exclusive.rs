//! The cluster's own lock on a state, which also holds where the backend has none.

use std::sync::Arc;

use nigari_backend::{Error, LockInfo, StateLocation, StateStore};
use nigari_state::State;

use super::record::Entry;
use super::term::Term;
use crate::book::lock;

/// A state's store behind that lock. It changes nothing once the term is over.
pub(super) struct Exclusive {
    pub term: Arc<Term>,
    pub entry: Arc<Entry>,
    /// Whether an earlier leader took the lock for this run.
    pub adopted: bool,
    pub inner: Box<dyn StateStore>,
}

pub(super) fn deposed() -> Error {
    Error::Conflict("the cluster's leader".into())
}

impl Exclusive {
    fn backend(&mut self) -> nigari_backend::Result<&mut dyn StateStore> {
        if self.term.is_valid() { Ok(&mut *self.inner) } else { Err(deposed()) }
    }

    /// Tests and sets under the lock of the whole registry.
    fn reserve(&self) -> nigari_backend::Result<()> {
        let (runs, state) = (lock(&self.term.runs), self.entry.record().state.clone());
        for other in runs.values().filter(|other| other.id != self.entry.id) {
            let is_live = other.live().is_some();
            let record = other.record();
            if is_live && record.holds_lock && StateLocation::is_same_name(&record.state, &state) {
                return Err(Error::Locked(Some(Box::new(record.lock.clone()))));
            }
        }
        self.entry.record().holds_lock = true;
        Ok(())
    }

    fn persist(&self, holds_lock: bool) -> nigari_backend::Result<()> {
        let update = self.term.update(&self.entry, |record| record.holds_lock = holds_lock);
        let recorded = self.term.runtime.block_on(update);
        recorded.map_err(|cause| Error::Failed {
            action: "record the lock in Redis".into(),
            cause: cause.to_string(),
        })
    }
}

impl StateStore for Exclusive {
    fn read(&mut self) -> nigari_backend::Result<Option<State>> {
        self.inner.read()
    }

    fn write(&mut self, state: &State) -> nigari_backend::Result<()> {
        let term = self.term.clone();
        self.backend()?.write_while(state, &|| term.is_valid())
    }

    fn is_outdated(&self) -> bool {
        self.inner.is_outdated()
    }

    fn delete(&mut self) -> nigari_backend::Result<()> {
        self.backend()?.delete()
    }

    fn try_lock(&mut self, info: &LockInfo) -> nigari_backend::Result<()> {
        self.reserve()?;
        match self.backend()?.try_lock(info) {
            Ok(()) => self.persist(true),
            Err(error) => {
                self.entry.record().holds_lock = self.adopted;
                Err(error)
            }
        }
    }

    fn unlock(&mut self) -> nigari_backend::Result<()> {
        self.backend()?.unlock()?;
        self.persist(false)
    }

    fn force_unlock(&mut self, id: &str) -> nigari_backend::Result<()> {
        self.backend()?.force_unlock(id)
    }
}
