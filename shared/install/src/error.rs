//! Why something could not be installed. Each message completes a sentence about what was tried.

use std::io;
use std::path::{Path, PathBuf};

use nigari_http::StatusCode;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Transfer(#[from] nigari_http::Error),
    #[error("{url} answered with status {status}{}", advice(*status))]
    Status { url: String, status: StatusCode },
    #[error("{url} gave an answer that cannot be used: {cause}")]
    Protocol { url: String, cause: String },
    #[error("the archive is refused: {0}")]
    Archive(String),
    #[error("the package cannot be trusted: {0}")]
    Untrusted(String),
    #[error("{0} is not supported")]
    Unsupported(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{program} failed: {output}")]
    Program { program: String, output: String },
    #[error(transparent)]
    Source(#[from] nigari_config::InvalidSource),
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => {
            "; a registry takes a token from TF_TOKEN_* or a credentials block, and an archive a login from .netrc"
        }
        _ => "",
    }
}

/// Names the file in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> AtPath<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::File { path: path.to_owned(), cause: cause.into() })
    }
}
