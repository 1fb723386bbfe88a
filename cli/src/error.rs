//! The one error type of commands, and the ways into it.

use std::fmt::Display;

use nigari_value::{Diagnostic, Diagnostics};

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a command does not exit with 0.
#[derive(Debug)]
pub enum Error {
    /// Still to be shown. The exit code is 1.
    Diagnostics(Diagnostics),
    /// All has been said, and only the exit code remains.
    Exit(u8),
}

impl Error {
    /// A failure that has been shown already.
    pub const REPORTED: Self = Self::Exit(1);

    pub fn new(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Diagnostic::error(summary.into(), detail.into()).into()
    }

    pub fn conflict(detail: impl Into<String>) -> Self {
        Self::new("Flags that do not go together", detail)
    }
}

impl From<Diagnostics> for Error {
    fn from(diagnostics: Diagnostics) -> Self {
        Self::Diagnostics(diagnostics)
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Diagnostics(diagnostic.into())
    }
}

/// Turns any library's error into ours.
pub trait OrFail<T> {
    /// Fails under this summary, with the error's own text as the detail.
    fn or_fail(self, summary: impl Display) -> Result<T>;
}

impl<T, E: Display> OrFail<T> for std::result::Result<T, E> {
    fn or_fail(self, summary: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(summary.to_string(), format!("{error:#}")))
    }
}
