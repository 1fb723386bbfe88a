//! A state's backend, and the disk of a checkout.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use nigari_backend::{Error, LockInfo, StateLocation, StateStore};
use nigari_facts::Changes;
use nigari_graph::{Plan, RunId};
use nigari_proto::cluster::Digest;
use nigari_run::recovery::{Archive, Inspection, JournalStore, Receipt, Standing};
use nigari_run::{Directory, Environment, Report, Timeline};
use nigari_state::State;
use nigari_store::{Election, MemoryStore, RunStore, StoreError};
use nigari_value::Diagnostic;

#[derive(Clone, Default)]
pub struct Backend(Arc<Mutex<Bucket>>);

#[derive(Default)]
pub struct Bucket {
    pub state: Option<State>,
    version: u64,
    pub lock: Option<LockInfo>,
    /// A file's lock cannot be forced, and ends with its process.
    pub is_file: bool,
    /// While it fails writes: whether they take effect all the same.
    pub failing: Option<bool>,
    /// For the checker: each write with what it replaced, and each lock that was taken from its holder.
    pub writes: Vec<(Option<State>, State)>,
    pub forced: Vec<String>,
}

/// Its writes are conditional, as those of most backends are.
struct Store {
    backend: Backend,
    seen: u64,
    lock: Option<String>,
}

impl Backend {
    pub fn bucket(&self) -> MutexGuard<'_, Bucket> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn open(&self) -> Box<dyn StateStore> {
        Box::new(Store { backend: self.clone(), seen: 0, lock: None })
    }
}

impl StateStore for Store {
    fn read(&mut self) -> Result<Option<State>, Error> {
        let bucket = self.backend.bucket();
        self.seen = bucket.version;
        Ok(bucket.state.clone())
    }

    fn write(&mut self, state: &State) -> Result<(), Error> {
        let mut bucket = self.backend.bucket();
        if bucket.version != self.seen {
            return Err(Error::Conflict("the state".into()));
        }
        if bucket.failing != Some(false) {
            bucket.version += 1;
            self.seen = bucket.version;
            let replaced = bucket.state.replace(state.clone());
            bucket.writes.push((replaced, state.clone()));
        }
        bucket
            .failing
            .map_or(Ok(()), |_| Err(Error::Failed { action: "write".into(), cause: "a fault".into() }))
    }

    fn delete(&mut self) -> Result<(), Error> {
        panic!("nothing here deletes a state")
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<(), Error> {
        let mut bucket = self.backend.bucket();
        let holder = bucket.lock.get_or_insert_with(|| info.clone());
        if holder.id != info.id {
            return Err(Error::Locked(Some(holder.clone().into())));
        }
        self.lock = Some(info.id.clone());
        Ok(())
    }

    fn unlock(&mut self) -> Result<(), Error> {
        let own = self.lock.take();
        self.backend.bucket().lock.take_if(|holder| Some(&holder.id) == own.as_ref());
        Ok(())
    }

    fn force_unlock(&mut self, id: &str) -> Result<(), Error> {
        let mut bucket = self.backend.bucket();
        let is_file = bucket.is_file;
        bucket
            .lock
            .take_if(|holder| holder.id == id && !is_file)
            .ok_or_else(|| Error::Conflict("the lock".into()))?;
        bucket.forced.push(id.to_owned());
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.backend.bucket().is_file {
            self.unlock().ok();
        }
    }
}

/// By the estate's number, which is its state's name.
pub struct Backends(pub Vec<Backend>);

impl Environment for Backends {
    fn open_state(&self, _: StateLocation, name: &str) -> Result<Box<dyn StateStore>, Diagnostic> {
        Ok(self.0[name.parse::<usize>().unwrap()].open())
    }

    fn read_bundle(&self, _: Digest) -> std::io::Result<Bytes> {
        Ok(Bytes::new())
    }

    fn keep_bundle(&self, _: &[u8]) -> std::io::Result<()> {
        Ok(())
    }

    fn describe(&self, _: u16, _: &Plan) -> (Changes, Bytes) {
        Default::default()
    }
}

/// A checkout's journals, as one process has them.
pub struct Checkout {
    pub disk: MemoryStore,
    pub process: String,
    pub held: Mutex<Option<Arc<dyn RunStore>>>,
}

impl JournalStore for Checkout {
    fn hold(&self) -> Result<Result<Arc<dyn RunStore>, Box<LockInfo>>, StoreError> {
        let mut held = self.held.lock().unwrap();
        if held.is_none()
            && let Election::Won(store) = self.disk.acquire(&self.process, Duration::MAX)?
        {
            *held = Some(store);
        }
        Ok(held.clone().ok_or_else(Box::default))
    }

    fn is_on_this_machine(&self) -> bool {
        true
    }
}

impl Archive for Checkout {
    fn inspect(&self) -> Result<Inspection, Diagnostic> {
        self.inspect_store(false)
    }

    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        self.remove_from_store(receipt.run)
    }

    fn standing(&self, _: RunId) -> Standing {
        Standing::Unknown
    }

    fn place(&self) -> String {
        "a checkout".into()
    }
}

impl Directory for Checkout {
    fn rescue(&self, _: &State) -> Diagnostic {
        Diagnostic::error("The state was written to errored.tfstate instead", "")
    }

    fn remember(&self, _: Report, _: Timeline) {}
}

impl Drop for Checkout {
    fn drop(&mut self) {
        self.disk.server().drop_lease_of(&self.process);
    }
}
