//! One [`RunStore`] for the records, journals, leases and blobs of runs: on disk, in Redis, or in memory.

mod cipher;
mod disk;
mod error;
mod format;
mod memory;
mod redis;
mod store;
mod tail;

pub use self::redis::{RedisKey, RedisStore};
pub use disk::DiskStore;
pub use error::StoreError;
pub use memory::{MemoryStore, Server};
pub use store::{Election, Life, Limit, RunStore, Sink, StoredRun};
