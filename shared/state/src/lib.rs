//! The state: which remote objects exist, what each looked like when last seen, and the file that holds it.

mod check;
mod edit;
pub mod file;
mod notes;
mod object;
mod resource;
mod state;
#[cfg(test)]
mod tests;

pub use check::{CheckKind, CheckObject, CheckResult, CheckStatus};
pub use edit::Edit;
pub use notes::{Doubt, Notes, UnfinishedRun};
pub use object::{Attributes, Identity, Object, ObjectError, Status, UnknownFields};
pub use resource::{Instance, ResourceState};
pub use state::{Output, State};
