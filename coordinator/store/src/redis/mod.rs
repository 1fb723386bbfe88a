//! The store of a cluster, in Redis or Valkey. Every call blocks. Reads go through a [`RedisStore`]; writes go
//! through a [`Lease`], whose fencing token Redis checks in the same script that writes.

mod address;
mod blobs;
mod lease;
mod link;
mod settings;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use nigari_graph::RunId;

pub use self::lease::{Election, Lease};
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

impl RedisStore {
    /// Stores with different namespaces share nothing. All that is written is encrypted with a key from `secret`.
    pub fn connect(url: &str, secret: &str, namespace: &str) -> Result<Self, StoreError> {
        let link = Link::new(url.parse()?);
        link.run(|_| Ok(()))?;
        // The prefix must not depend on the secret, or a coordinator with the wrong one would lead as well.
        let prefix = format!("nigari:{}", cipher::digest(namespace));
        let identity = hex::encode(cipher::random::<16>()?);
        Ok(Self(Arc::new(Shared { link, cipher: Cipher::new(secret)?, prefix, identity })))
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
pub struct Records {
    pub intact: Vec<(RunId, Vec<u8>)>,
    /// The names of the others.
    pub damaged: Vec<String>,
}

impl Lease {
    /// A record that cannot be decrypted is damaged only if something else can be; otherwise the secret is wrong.
    /// So this leaves a witness that was encrypted with it.
    pub fn sort_runs(&self) -> Result<Records, StoreError> {
        let (shared, key) = (&self.store.0, self.store.key("witness"));
        let mut records = Records::default();
        for (run, sealed) in self.store.sealed_runs()? {
            match self.store.open_run(&run, sealed) {
                Ok(record) => records.intact.push(record),
                Err(error) if error.is_damage() => records.damaged.push(run),
                Err(error) => return Err(error),
            }
        }
        if records.intact.is_empty() && !records.damaged.is_empty() {
            let witness: Option<Vec<u8>> =
                shared.link.run(|redis| redis::cmd("GET").arg(&key).query(redis))?;
            shared.cipher.open(&key, "witness", witness.ok_or(StoreError::Secret)?)?;
        }
        self.command("SET", &key, &[&shared.cipher.seal(&key, "witness", b"nigari")?])?;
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
        self.command("HDEL", &self.store.key("runs"), &[run.to_string().as_bytes()])
    }
}
