//! Why something could not be installed. Each message completes a sentence about what was tried.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{url}: {cause}")]
    Transfer { url: String, cause: String },
    #[error("{url} answered with status {status}{}", advice(*status))]
    Status { url: String, status: u16 },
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

fn advice(status: u16) -> &'static str {
    match status {
        401 | 403 => "; set a valid token for the host in TF_TOKEN_* or in a credentials block",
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
