//! A run's plans, bundle and states, in chunks so that no single command holds Redis up.
//!
//! All live in one hash. A blob's head names its chunks and is written last, so a blob is replaced whole or
//! not at all.

use nigari_graph::RunId;
use serde::{Deserialize, Serialize};

use super::{Lease, RedisStore};
use crate::StoreError;
use crate::cipher::{digest, random};

const CHUNK: usize = 1 << 20;

#[derive(PartialEq, Serialize, Deserialize)]
struct Head {
    generation: u64,
    chunks: usize,
}

impl Head {
    fn fields(&self) -> impl Iterator<Item = String> {
        (0..self.chunks).map(|index| format!("{:x}.{index}", self.generation))
    }
}

impl RedisStore {
    pub fn get_blob(&self, run: RunId, name: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let key = self.run_key("blobs", run);
        let mut head = self.head(&key, name)?;
        while let Some(current) = head {
            let chunks: Option<Vec<_>> =
                current.fields().map(|field| self.field(&key, &field)).collect::<Result<_, _>>()?;
            if let Some(chunks) = chunks {
                return Ok(Some(chunks.concat()));
            }
            // It may have been replaced or removed meanwhile.
            head = self.head(&key, name)?;
            if head == Some(current) {
                return Err(StoreError::Lost("a part of a run's data"));
            }
        }
        Ok(None)
    }

    fn head(&self, key: &str, name: &str) -> Result<Option<Head>, StoreError> {
        let head = self.field(key, &digest(name))?;
        head.map(|head| rmp_serde::from_slice(&head).map_err(StoreError::encoding)).transpose()
    }

    fn field(&self, key: &str, field: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let sealed: Option<Vec<u8>> =
            self.0.link.run(|redis| redis::cmd("HGET").arg(key).arg(field).query(redis))?;
        sealed.map(|sealed| self.0.cipher.open(key, field, sealed)).transpose()
    }
}

impl Lease {
    pub fn put_blob(&self, run: RunId, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        let key = self.store.run_key("blobs", run);
        let put = |field: &str, plain: &[u8]| {
            self.command("HSET", &key, &[field.as_bytes(), &self.store.0.cipher.seal(&key, field, plain)?])
        };
        let replaced = self.store.head(&key, name)?;
        let head = Head { generation: u64::from_le_bytes(random()?), chunks: bytes.len().div_ceil(CHUNK) };
        head.fields().zip(bytes.chunks(CHUNK)).try_for_each(|(field, chunk)| put(&field, chunk))?;
        put(&digest(name), &rmp_serde::to_vec(&head).map_err(StoreError::encoding)?)?;
        self.remove_chunks(&key, replaced)
    }

    pub fn remove_blob(&self, run: RunId, name: &str) -> Result<(), StoreError> {
        let key = self.store.run_key("blobs", run);
        let head = self.store.head(&key, name)?;
        self.command("HDEL", &key, &[digest(name).as_bytes()])?;
        self.remove_chunks(&key, head)
    }

    fn remove_chunks(&self, key: &str, head: Option<Head>) -> Result<(), StoreError> {
        head.iter()
            .flat_map(Head::fields)
            .try_for_each(|field| self.command("HDEL", key, &[field.as_bytes()]))
    }
}
