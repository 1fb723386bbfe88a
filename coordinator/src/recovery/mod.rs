//! The archives of runs without a cluster, and the recovery that reads them.

mod disk;
mod redis;

pub use nigari_run::recovery::{
    Archive, Claim, EndedRun, Inspection, JournalStore, Locking, Notifier, Receipt, Results, Standing,
};

pub use self::disk::DiskJournals;
pub use self::redis::RedisJournals;

/// Short, and the same for the same state.
fn digest(state: &str) -> String {
    format!("{:.16}", nigari_proto::cluster::Digest::of(state.as_bytes()).to_string())
}
