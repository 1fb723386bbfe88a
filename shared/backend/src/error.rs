//! What can go wrong with a backend. The variant says what a caller can do about it.

use std::fmt::Display;
use std::io::{self, ErrorKind};

use nigari_http::StatusCode;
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
    #[error("the state in {place} cannot be read: {cause}")]
    Undecryptable { place: String, cause: nigari_encryption::Error },
    /// The disk, the network or the server failed. Only here may trying again help.
    #[error("cannot {action}: {cause}")]
    Failed { action: String, cause: String },
    /// There is no login, or it lacks a permission.
    #[error("cannot {action}: {cause}")]
    Denied { action: String, cause: String },
    /// The bucket, table or other place for states does not exist. A missing state is no error.
    #[error("cannot {action}: {cause}")]
    Missing { action: String, cause: String },
    /// Any other refusal that would be repeated.
    #[error("cannot {action}: {cause}")]
    Rejected { action: String, cause: String },
}

impl Error {
    pub(crate) fn failed(action: impl Into<String>, cause: impl Display) -> Self {
        Self::Failed { action: action.into(), cause: cause.to_string() }
    }

    pub(crate) fn denied(action: impl Into<String>, cause: impl Display) -> Self {
        Self::Denied { action: action.into(), cause: cause.to_string() }
    }

    pub(crate) fn missing(action: impl Into<String>, cause: impl Display) -> Self {
        Self::Missing { action: action.into(), cause: cause.to_string() }
    }

    pub(crate) fn rejected(action: impl Into<String>, cause: impl Display) -> Self {
        Self::Rejected { action: action.into(), cause: cause.to_string() }
    }

    /// For an answer that is not the expected one. `detail` is what the server said of it, or empty.
    pub(crate) fn answered(action: impl Into<String>, status: StatusCode, detail: impl Display) -> Self {
        let cause = format!("the server answered {status}: {detail}");
        let cause = cause.strip_suffix(": ").unwrap_or(&cause);
        match status.as_u16() {
            401 | 403 | 407 => Self::denied(action, cause),
            404 | 410 => Self::missing(action, cause),
            _ if nigari_http::is_transient(status) => Self::failed(action, cause),
            _ => Self::rejected(action, cause),
        }
    }

    /// For a request that got no answer.
    pub(crate) fn unsent(action: impl Into<String>, cause: nigari_http::Error) -> Self {
        if cause.is_transient() { Self::failed(action, cause) } else { Self::rejected(action, cause) }
    }

    pub(crate) fn io(action: impl Into<String>, cause: io::Error) -> Self {
        match cause.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Self::denied(action, cause),
            ErrorKind::NotFound => Self::missing(action, cause),
            _ => Self::failed(action, cause),
        }
    }
}
