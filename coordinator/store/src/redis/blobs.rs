//! A run's plans, bundle and states, in chunks so that no single command holds Redis up.
//!
//! All live in one hash. A blob's head names its chunks and is written last, so a blob is replaced whole or
//! not at all.

use std::sync::LazyLock;

use nigari_graph::RunId;
use redis::Script;
use serde::{Deserialize, Serialize};

use super::lease::{fenced, fenced_within_limit};
use super::{Lease, RedisStore};
use crate::cipher::{digest, random};
use crate::{Limit, StoreError};

const CHUNK: usize = 1 << 20;

/// It lists the run as one that has blobs, since it may never come to have a record.
const PUT: &str = "redis.call('SADD', KEYS[3], ARGV[2]) return redis.call('HSET', KEYS[2], ARGV[3], ARGV[4])";
static PUT_WITHIN_LIMIT: LazyLock<Script> = LazyLock::new(|| fenced_within_limit(PUT));
static PUT_PAST_LIMIT: LazyLock<Script> = LazyLock::new(|| fenced(PUT));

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
        self.sealed_field(key, field)?.map(|sealed| self.0.cipher.open(key, field, sealed)).transpose()
    }

    pub(super) fn sealed_field(&self, key: &str, field: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.link.run(|redis| redis::cmd("HGET").arg(key).arg(field).query(redis))
    }
}

impl Lease {
    /// A full Redis that refuses it keeps none of it.
    pub fn put_blob(&self, run: RunId, name: &str, bytes: &[u8], limit: Limit) -> Result<(), StoreError> {
        let key = self.store.run_key("blobs", run);
        let (holders, name_of_run) = (self.store.key("holders"), run.to_string());
        let script = if limit == Limit::Yields { &PUT_PAST_LIMIT } else { &PUT_WITHIN_LIMIT };
        let put = |field: &str, plain: &[u8]| {
            let sealed = self.store.0.cipher.seal(&key, field, plain)?;
            self.invoke::<()>(script, &[&key, &holders], &[name_of_run.as_bytes(), field.as_bytes(), &sealed])
        };
        let replaced = self.store.head(&key, name)?;
        let head = Head { generation: u64::from_le_bytes(random()?), chunks: bytes.len().div_ceil(CHUNK) };
        let encoded = rmp_serde::to_vec(&head).map_err(StoreError::encoding)?;
        let chunks = head.fields().zip(bytes.chunks(CHUNK)).try_for_each(|(field, chunk)| put(&field, chunk));
        match chunks.and_then(|()| put(&digest(name), &encoded)) {
            Ok(()) => self.remove_chunks(&key, replaced),
            Err(error) if error.is_full() => self.remove_chunks(&key, Some(head)).and(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// Removes the blobs of runs that have no record, since their leader died while it stored them.
    pub(super) fn remove_orphans(&self, has_record: impl Fn(&str) -> bool) -> Result<(), StoreError> {
        let key = self.store.key("holders");
        let holders: Vec<String> =
            self.store.0.link.run(|redis| redis::cmd("SMEMBERS").arg(&key).query(redis))?;
        let orphans = holders.iter().filter(|run| !has_record(run));
        orphans.filter_map(|run| run.parse().ok()).try_for_each(|run| self.remove_run(run))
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
