//! Plans, states and diagnostics, as text for people and JSON for programs. Nothing here does I/O.

mod agreement;
mod diagnostics;
pub mod generated;
mod guide;
pub mod json;
mod objects;
mod palette;
mod tally;
pub mod text;

pub use agreement::{Disagreement, disagreements};
pub use diagnostics::{DiagnosticOptions, diagnostics};
pub use palette::Palette;
pub use tally::Tally;

/// Why something could not be rendered.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the provider of {0} has no schema for its type")]
    NoSchema(String),
    #[error(
        "{addr} is stored with schema version {stored}, and its provider has version {current}: \
         run `nigari apply -refresh-only` to upgrade it"
    )]
    SchemaVersion { addr: String, stored: u64, current: u64 },
    #[error("the stored attributes of {addr} do not fit its schema: {cause}")]
    Object { addr: String, cause: nigari_state::ObjectError },
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}
