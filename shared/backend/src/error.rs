//! What can go wrong with a backend.

use nigari_state::file::ReadError;

use crate::LockInfo;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The configuration cannot be used; trying again does not help.
    #[error("{0}")]
    Config(String),
    /// Somebody else holds the lock. Not every backend can tell who.
    #[error("the state is locked{}", .0.as_ref().map(|holder| format!(":\n{holder}")).unwrap_or_default())]
    Locked(Option<Box<LockInfo>>),
    /// A write was refused because the state or its lock is no longer what this store last saw.
    #[error("{0} was changed by somebody else meanwhile, so it was not overwritten")]
    Conflict(String),
    #[error("the state in {place} cannot be read: {cause}")]
    Unreadable { place: String, cause: ReadError },
    /// The disk, the network or the server failed; trying again may help.
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
}

impl Error {
    pub(crate) fn failed(action: impl Into<String>, cause: impl std::fmt::Display) -> Self {
        Self::Failed { action: action.into(), cause: cause.to_string() }
    }
}
