//! What can go wrong with a store.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::format::VERSION;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the disk that holds the journal {} is full; make room and run the command again", path.display())]
    DiskFull { path: PathBuf },
    #[error("cannot use the journal {}: {cause}", path.display())]
    Disk { path: PathBuf, cause: Arc<io::Error> },
    #[error("the journal {} is damaged at byte {offset}, before records that are intact", path.display())]
    Damaged { path: PathBuf, offset: usize },
    #[error("the key of the journal {} cannot be {verb}: {cause}", path.display())]
    Key { path: PathBuf, verb: &'static str, cause: String },
    #[error("{} is not a journal of nigari", path.display())]
    NotAJournal { path: PathBuf },
    #[error("{}", unknown_version(*found))]
    Version { found: u32 },
    #[error("a stored record cannot be encoded or decoded: {0}")]
    Encoding(String),
    #[error(
        "the Redis URL is not valid: {0}; expected redis://HOST:PORT, rediss://HOST:PORT, \
         redis+cluster://HOST:PORT,HOST:PORT or redis+sentinel://HOST:PORT,HOST:PORT/SERVICE"
    )]
    Url(String),
    #[error("Redis at {place} is not available: {cause}")]
    Away { place: String, cause: String },
    #[error(
        "Redis at {place} is full: it has no memory left under its `maxmemory`. Raise that, or keep ended runs for \
         less long with the coordinator's -keep-runs"
    )]
    Full { place: String },
    #[error("Redis at {place} refuses: {cause}")]
    Refused { place: String, cause: String },
    #[error("another process has taken over the lease in Redis")]
    Fenced,
    #[error(
        "what Redis holds cannot be decrypted: it was written with another secret, or has been altered. After a \
         change of the key, put the earlier one in NIGARI_REDIS_FALLBACK_KEY"
    )]
    Secret,
    #[error("what goes into Redis is encrypted, and the secret for that is empty")]
    NoSecret,
    #[error("Redis has lost {0}; check its persistence and eviction settings")]
    Lost(&'static str),
}

/// No release has such a version.
fn is_stray(version: u32) -> bool {
    !(1..=255).contains(&version)
}

fn unknown_version(found: u32) -> String {
    if is_stray(found) {
        return "the store has data that is damaged".to_owned();
    }
    format!(
        "the store has data in version {found} of the format, and this nigari reads version {VERSION}; use the nigari \
         that wrote it"
    )
}

impl StoreError {
    /// Whether the same call may succeed later.
    pub fn is_away(&self) -> bool {
        matches!(self, Self::Away { .. })
    }

    /// Whether to wait rather than fail, where nothing can go on without the call.
    pub fn may_pass(&self) -> bool {
        self.is_away() || self.is_full()
    }

    /// Whether Redis has reached its memory limit.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Full { .. })
    }

    /// Whether what was read is damaged, given that the secret is known to be the right one.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Version { found } => is_stray(*found),
            Self::Damaged { .. }
            | Self::NotAJournal { .. }
            | Self::Encoding(_)
            | Self::Secret
            | Self::Lost(_) => true,
            _ => false,
        }
    }

    /// Whether this process is no longer the leader.
    pub fn is_fenced(&self) -> bool {
        matches!(self, Self::Fenced)
    }

    pub(crate) fn encoding(error: impl std::fmt::Display) -> Self {
        Self::Encoding(error.to_string())
    }
}
