//! Where journals are kept: in a file on this machine, or in Redis beside the leases, locks and runs of a cluster.

mod cipher;
pub mod disk;
mod error;
pub mod format;
mod journal;
mod redis;

pub use self::redis::{Election, Lease, Records, RedisKey, RedisStore};
pub use error::StoreError;
pub use journal::{Health, Journal, Position, Progress, Urgency};
