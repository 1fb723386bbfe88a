//! Why a login gave no token.

use std::error::Error as StdError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The settings cannot be used.
    #[error("{0}")]
    Config(String),
    /// There is no login, or the service refused it.
    #[error("{0}")]
    Denied(String),
    /// The network or the service failed; trying again may help.
    #[error("{0}")]
    Failed(String),
}

/// An error, and then each of its causes.
pub(crate) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The vendors' errors keep what helps most in their causes, and some repeat it.
pub(crate) fn explain(error: &(dyn StdError + 'static)) -> String {
    causes(error).skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}
