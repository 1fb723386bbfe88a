//! A store in memory that behaves as Redis does, and can be made to fail as Redis can.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nigari_graph::{Fence, RunId};
use nigari_scheduler::Record;

use crate::store::OwnRuns;
use crate::tail::Tail;
use crate::{Election, Limit, RunStore, Sink, StoreError, StoredRun, format};

const PLACE: &str = "memory";

#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Server>>);

/// It has no clock of its own.
#[derive(Default)]
pub struct Server {
    pub now: Duration,
    pub is_away: bool,
    /// Every record that a journal has taken since this was last emptied, with its writer's fence.
    pub committed: Vec<(RunId, Fence, Record)>,
    fence: Fence,
    /// Its holder, and when it runs out.
    lease: Option<(String, Duration)>,
    data: BTreeMap<Address, Vec<u8>>,
    /// What each write has replaced.
    history: Vec<(Address, Option<Vec<u8>>)>,
}

type Address = (RunId, Key);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Record,
    Entry(u64),
    Blob(String),
}

#[derive(Clone)]
struct Lease {
    store: MemoryStore,
    own: OwnRuns,
    fence: Fence,
    holder: String,
    length: Duration,
}

impl MemoryStore {
    pub fn server(&self) -> MutexGuard<'_, Server> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reach(&self) -> Result<MutexGuard<'_, Server>, StoreError> {
        let away = || StoreError::Away { place: PLACE.into(), cause: "it is away".into() };
        Some(self.server()).filter(|server| !server.is_away).ok_or_else(away)
    }

    /// Begins a new term, unless another holder has a lease.
    pub fn acquire(&self, holder: &str, length: Duration) -> Result<Election, StoreError> {
        let mut server = self.reach()?;
        if let Some((other, _)) =
            server.lease.as_ref().filter(|(other, until)| other != holder && *until > server.now)
        {
            return Ok(Election::Held { holder: other.clone() });
        }
        // Tokens follow the clock too, so they keep rising even if all data is lost.
        server.fence = Fence((server.fence.0 + 1).max(server.now.as_micros() as u64));
        server.lease = Some((holder.to_owned(), server.now.saturating_add(length)));
        let lease = Lease {
            store: self.clone(),
            own: OwnRuns::default(),
            fence: server.fence,
            holder: holder.to_owned(),
            length,
        };
        Ok(Election::Won(Arc::new(lease)))
    }
}

impl Server {
    /// As a failover to a replica that lags does.
    pub fn lose_writes(&mut self, count: usize) {
        for (key, replaced) in
            self.history.split_off(self.history.len().saturating_sub(count)).into_iter().rev()
        {
            self.replace(key, replaced);
        }
    }

    /// As a restart without persistence does.
    pub fn lose_everything(&mut self) {
        *self = Self { now: self.now, committed: std::mem::take(&mut self.committed), ..Self::default() };
    }

    /// Overwrites one of the values, counting round.
    pub fn damage(&mut self, index: usize) {
        if let Some(value) =
            index.checked_rem(self.data.len()).and_then(|index| self.data.values_mut().nth(index))
        {
            *value = vec![0; 3];
        }
    }

    /// As the death of a process does to its lock on a file.
    pub fn drop_lease_of(&mut self, holder: &str) {
        self.lease.take_if(|(other, _)| other == holder);
    }

    /// The runs that have a journal.
    pub fn journals(&self) -> impl Iterator<Item = RunId> {
        self.data.keys().filter(|(_, key)| *key == Key::Entry(1)).map(|(run, _)| *run)
    }

    fn replace(&mut self, key: Address, value: Option<Vec<u8>>) -> Option<Vec<u8>> {
        match value {
            Some(value) => self.data.insert(key, value),
            None => self.data.remove(&key),
        }
    }

    fn write(&mut self, key: Address, value: Option<&[u8]>) {
        let replaced = self.replace(key.clone(), value.map(<[u8]>::to_vec));
        self.history.push((key, replaced));
    }

    fn entries(&self, run: RunId) -> impl DoubleEndedIterator<Item = &Vec<u8>> {
        self.data.range((run, Key::Entry(0))..=(run, Key::Entry(u64::MAX))).map(|(_, entry)| entry)
    }

    /// The last first, so that what a lost write brings back is a journal's beginning.
    fn remove(&mut self, run: RunId, is_doomed: impl Fn(&Key) -> bool) {
        let keys = self.data.keys().filter(|(id, key)| *id == run && is_doomed(key)).rev();
        keys.cloned().collect::<Vec<_>>().into_iter().for_each(|key| self.write(key, None));
    }
}

impl Lease {
    fn write<T>(&self, work: impl FnOnce(&mut Server) -> T) -> Result<T, StoreError> {
        let mut server = self.store.reach()?;
        if server.fence > self.fence {
            return Err(StoreError::Fenced);
        }
        server.fence = self.fence;
        Ok(work(&mut server))
    }

    fn append(&self, run: RunId, number: u64, entry: &[u8]) -> Result<u64, StoreError> {
        let mut records = Vec::new();
        format::decode(entry, &mut records)?;
        self.write(|server| {
            let length = server.entries(run).count() as u64;
            if length + 1 != number {
                return length;
            }
            server.write((run, Key::Entry(number)), Some(entry));
            server.committed.extend(records.into_iter().map(|record| (run, self.fence, record)));
            number
        })
    }
}

impl RunStore for Lease {
    fn place(&self) -> String {
        PLACE.into()
    }

    fn fence(&self) -> Fence {
        self.fence
    }

    fn renew(&self) -> Result<(), StoreError> {
        self.write(|server| {
            server.lease = Some((self.holder.clone(), server.now.saturating_add(self.length)))
        })
    }

    fn release(&self) -> Result<(), StoreError> {
        self.write(|server| server.lease = None)
    }

    fn runs(&self) -> Result<Vec<StoredRun>, StoreError> {
        let server = self.store.reach()?;
        let records = server.data.iter().filter(|((_, key), _)| *key == Key::Record);
        Ok(records.map(|((run, _), record)| self.own.describe(*run, Some(record.clone()))).collect())
    }

    fn put_run(&self, run: RunId, record: &[u8]) -> Result<(), StoreError> {
        self.own.ids().insert(run);
        self.write(|server| server.write((run, Key::Record), Some(record)))
    }

    fn remove_run(&self, run: RunId) -> Result<(), StoreError> {
        self.write(|server| server.remove(run, |_| true))
    }

    fn records(&self, run: RunId) -> Result<Vec<Record>, StoreError> {
        let mut records = Vec::new();
        self.store.reach()?.entries(run).try_for_each(|entry| format::decode(entry, &mut records))?;
        Ok(records)
    }

    fn open_journal(&self, run: RunId) -> Result<(Vec<Record>, Box<dyn Sink>), StoreError> {
        let (mut tail, lease) = (Tail::default(), self.clone());
        self.write(|server| server.entries(run).for_each(|entry| tail.push(entry.clone())))?;
        Ok((self.records(run)?, tail.into_sink(move |number, entry| lease.append(run, number, entry))))
    }

    fn remove_journal(&self, run: RunId) -> Result<(), StoreError> {
        self.write(|server| server.remove(run, |key| matches!(key, Key::Entry(_))))
    }

    fn put_blob(&self, run: RunId, name: &str, bytes: &[u8], _: Limit) -> Result<(), StoreError> {
        self.write(|server| server.write((run, Key::Blob(name.into())), Some(bytes)))
    }

    fn get_blob(&self, run: RunId, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.store.reach()?.data.get(&(run, Key::Blob(name.into()))).cloned())
    }

    fn remove_blob(&self, run: RunId, name: &str) -> Result<(), StoreError> {
        self.write(|server| server.write((run, Key::Blob(name.into())), None))
    }
}
