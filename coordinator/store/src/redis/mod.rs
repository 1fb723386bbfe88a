//! The store of a cluster, in Redis or Valkey. Every call blocks. Reads go through a [`RedisStore`]; writes go
//! through a [`Lease`], whose fencing token Redis checks in the same script that writes.

mod address;
mod blobs;
mod certificates;
mod lease;
mod link;
mod replication;
mod rotation;
mod run_store;
mod settings;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nigari_graph::RunId;

use self::lease::Lease;
use self::link::Link;
use crate::StoreError;
use crate::cipher::{self, Cipher};

#[derive(Clone)]
pub struct RedisStore(Arc<Shared>);

struct Shared {
    link: Link,
    cipher: Cipher,
    prefix: String,
    /// Tells this process's lease from another's.
    identity: String,
}

/// The secrets that what goes into Redis is encrypted with.
#[derive(Clone)]
pub struct RedisKey {
    pub current: String,
    /// Only decrypts, while the key is being changed.
    pub fallback: Option<String>,
}

impl RedisStore {
    /// Stores with different namespaces share nothing. All that is written is encrypted.
    pub fn connect(url: &str, key: &RedisKey, namespace: &str) -> Result<Self, StoreError> {
        let cipher = Cipher::new(&key.current)?.with_fallback(key.fallback.as_deref());
        // The prefix must not depend on the secret, or a coordinator with the wrong one would lead as well.
        let name = cipher::digest(namespace);
        // The braces keep all its keys in one slot of a cluster.
        let tagged = format!("nigari:{{{name}}}");
        let link = Link::new(url.parse()?, format!("{tagged}:fence"));
        let prefix = if link.has_slots()? { tagged } else { format!("nigari:{name}") };
        let identity = hex::encode(cipher::random::<16>()?);
        Ok(Self(Arc::new(Shared { link, cipher, prefix, identity })))
    }

    /// Its URL without credentials.
    pub fn place(&self) -> &str {
        self.0.link.place()
    }

    /// The ways in which this server could lose or evict data, each in a sentence with its remedy.
    pub fn warnings(&self) -> Result<Vec<String>, StoreError> {
        self.0.link.run(settings::warnings)
    }

    /// Every run's record, in no particular order.
    pub fn runs(&self) -> Result<Vec<(RunId, Vec<u8>)>, StoreError> {
        self.sealed_runs()?.into_iter().map(|(run, sealed)| self.open_run(&run, sealed)).collect()
    }

    fn sealed_runs(&self) -> Result<HashMap<String, Vec<u8>>, StoreError> {
        self.0.link.run(|redis| redis::cmd("HGETALL").arg(self.key("runs")).query(redis))
    }

    fn open_runs(&self, all: HashMap<String, Vec<u8>>) -> Result<Records, StoreError> {
        let mut records = Records::default();
        for (run, sealed) in all {
            match self.open_run(&run, sealed) {
                Ok(record) => records.intact.push(record),
                Err(error) if error.is_damage() => records.damaged.push(run),
                Err(error) => return Err(error),
            }
        }
        Ok(records)
    }

    fn open_run(&self, run: &str, sealed: Vec<u8>) -> Result<(RunId, Vec<u8>), StoreError> {
        Ok((run.parse().map_err(StoreError::encoding)?, self.0.cipher.open(&self.key("runs"), run, sealed)?))
    }

    fn key(&self, name: &str) -> String {
        format!("{}:{name}", self.0.prefix)
    }

    fn run_key(&self, name: &str, run: RunId) -> String {
        format!("{}:{name}:{run}", self.0.prefix)
    }
}

/// The runs' records, in no particular order.
#[derive(Default)]
struct Records {
    pub intact: Vec<(RunId, Vec<u8>)>,
    /// The names of the others.
    pub damaged: Vec<String>,
}

impl Lease {
    /// Begins a leader's work, and comes before its other writes. It also finishes a change of the key, and removes
    /// what an earlier leader stored of a run that it never recorded.
    ///
    /// A record that cannot be decrypted is damaged only if something else can be; otherwise the secret is wrong.
    fn sort_runs(&self) -> Result<Records, StoreError> {
        let all = self.store.sealed_runs()?;
        self.remove_orphans(|run| all.contains_key(run))?;
        let records = self.store.open_runs(all)?;
        if records.intact.is_empty() && !records.damaged.is_empty() {
            let witness = self.witness()?.ok_or(StoreError::Secret)?;
            self.store.0.cipher.open(&self.store.key("witness"), "witness", witness)?;
        }
        self.settle_key(&records.intact)?;
        Ok(records)
    }

    pub fn put_run(&self, run: RunId, record: &[u8]) -> Result<(), StoreError> {
        let (key, field) = (self.store.key("runs"), run.to_string());
        let sealed = self.store.0.cipher.seal(&key, &field, record)?;
        self.command("HSET", &key, &[field.as_bytes(), &sealed])
    }

    /// Removes a run's journal and blobs, then its record: one that is cut short can be done again.
    pub fn remove_run(&self, run: RunId) -> Result<(), StoreError> {
        self.remove_journal(run)?;
        self.command("UNLINK", &self.store.run_key("blobs", run), &[])?;
        self.command("SREM", &self.store.key("holders"), &[run.to_string().as_bytes()])?;
        self.command("HDEL", &self.store.key("runs"), &[run.to_string().as_bytes()])
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
