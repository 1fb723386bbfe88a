//! The archives of runs without a cluster, and the recovery that reads them.

mod disk;
mod redis;

pub use nigari_run::recovery::{
    Archive, Bystander, Claim, Inspection, Leftover, Locking, Receipt, Remains, Shelf, Standing,
};

pub use self::disk::DiskShelf;
pub use self::redis::RedisShelf;

/// Short, and the same for the same state.
fn digest(state: &str) -> String {
    format!("{:.16}", nigari_proto::cluster::Digest::of(state.as_bytes()).to_string())
}
