//! OpenTofu's JSON formats, which other programs read.

mod checks;
mod configuration;
mod diagnostic;
mod drifted;
mod expression;
mod plan;
mod provider_keys;
mod schemas;
mod state;
pub mod stream;
mod value;

pub use configuration::configuration;
pub use diagnostic::validation;
pub use drifted::{Drifted, drifted};
pub use plan::plan;
pub(crate) use plan::{is_listed, is_sensitive};
pub use schemas::{functions, schemas};
pub use state::{outputs, state};
pub use value::Known;
