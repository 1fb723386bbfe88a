//! What can go wrong with a store.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use nigari_scheduler::Record;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the disk that holds the journal {} is full; make room and run the command again", path.display())]
    DiskFull { path: PathBuf },
    #[error("cannot use the journal {}: {cause}", path.display())]
    Disk { path: PathBuf, cause: Arc<io::Error> },
    #[error("the journal {} is damaged at byte {offset}, before records that are intact", path.display())]
    Damaged { path: PathBuf, offset: usize },
    #[error("{} is not a journal of nigari", path.display())]
    NotAJournal { path: PathBuf },
    #[error(
        "the store has data in version {found} of the format, and this nigari reads version {}; use the nigari that \
         wrote it",
        Record::VERSION
    )]
    Version { found: u32 },
    #[error("a stored record cannot be encoded or decoded: {0}")]
    Encoding(String),
    #[error("the journal's writer has stopped")]
    Stopped,
}

impl StoreError {
    pub(crate) fn encoding(error: impl std::fmt::Display) -> Self {
        Self::Encoding(error.to_string())
    }
}
