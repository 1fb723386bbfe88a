//! A journal in a Redis Stream: one numbered, encrypted entry for each commit.

use std::sync::LazyLock;

use nigari_graph::RunId;
use nigari_scheduler::Record;
use redis::Script;

use super::lease::fenced;
use super::{Lease, RedisStore};
use crate::format::decode;
use crate::tail::Tail;
use crate::{Sink, StoreError};

const PAGE: usize = 512;

/// Adds an entry only if it is the next, so a repeat adds nothing, and answers with the stream's length.
static APPEND: LazyLock<Script> = LazyLock::new(|| {
    fenced(
        "local length = redis.call('XLEN', KEYS[2])
         if length + 1 ~= tonumber(ARGV[2]) then return length end
         redis.call('XADD', KEYS[2], '0-' .. ARGV[2], 'records', ARGV[3])
         return length + 1",
    )
});

static REPLACE: LazyLock<Script> = LazyLock::new(|| {
    fenced("if redis.call('EXISTS', KEYS[2]) == 1 then redis.call('RENAME', KEYS[2], KEYS[3]) end return 0")
});

impl RedisStore {
    /// A run's journal as it is now. One that does not exist is empty.
    pub fn records(&self, run: RunId) -> Result<Vec<Record>, StoreError> {
        self.read_stream(&self.run_key("journal", run), |_| {})
    }

    fn read_stream(&self, key: &str, mut each: impl FnMut(Vec<u8>)) -> Result<Vec<Record>, StoreError> {
        let mut records = Vec::new();
        self.for_each_entry(key, |number, sealed| {
            let entry = self.0.cipher.open(key, &number.to_string(), sealed)?;
            decode(&entry, &mut records).map(|()| each(entry))
        })?;
        Ok(records)
    }

    fn for_each_entry(
        &self,
        key: &str,
        mut each: impl FnMut(u64, Vec<u8>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut length = 0_u64;
        loop {
            let mut range = redis::cmd("XRANGE");
            range.arg(key).arg(format!("0-{}", length + 1)).arg("+").arg("COUNT").arg(PAGE);
            let page: Vec<redis::Value> = self.0.link.run(|redis| range.query(redis))?;
            if page.is_empty() {
                return Ok(());
            }
            for entry in page {
                let (_, (_, sealed)): (String, (String, Vec<u8>)) =
                    redis::from_redis_value(entry).map_err(StoreError::encoding)?;
                length += 1;
                each(length, sealed)?;
            }
        }
    }
}

impl Lease {
    pub fn journal(&self, run: RunId) -> Result<(Vec<Record>, Box<dyn Sink>), StoreError> {
        let key = self.store.run_key("journal", run);
        // No earlier leader can append after this, even on a server that has missed the election.
        self.command("XLEN", &key, &[])?;
        let mut tail = Tail::default();
        let records = self.store.read_stream(&key, |entry| tail.push(entry))?;
        let lease = self.clone();
        let append = move |number: u64, entry: &[u8]| {
            let field = number.to_string();
            lease.invoke(
                &APPEND,
                &[&key],
                &[field.as_bytes(), &lease.store.0.cipher.seal(&key, &field, entry)?],
            )
        };
        Ok((records, tail.into_sink(append)))
    }

    /// Encrypts a journal with the current key, while it has no writer. Entries cannot be changed, so a copy takes
    /// its place.
    pub(super) fn reseal_journal(&self, run: RunId) -> Result<(), StoreError> {
        let (key, copy) = (self.store.run_key("journal", run), self.store.key("journal-copy"));
        self.command("UNLINK", &copy, &[])?;
        self.store.for_each_entry(&key, |number, sealed| {
            let field = number.to_string();
            let entry = self.store.0.cipher.reseal(&key, &field, &sealed)?.unwrap_or(sealed);
            let length: u64 = self.invoke(&APPEND, &[&copy], &[field.as_bytes(), &entry])?;
            if length == number { Ok(()) } else { Err(StoreError::Lost("the copy of a journal")) }
        })?;
        self.invoke(&REPLACE, &[&copy, &key], &[])
    }

    pub fn remove_journal(&self, run: RunId) -> Result<(), StoreError> {
        self.command("UNLINK", &self.store.run_key("journal", run), &[])
    }
}
