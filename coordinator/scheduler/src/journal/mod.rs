//! What a journal holds, and how it becomes a state again. Recovery needs neither configuration nor provider.

mod history;
mod late;
mod ledger;
mod record;
mod recovery;
#[cfg(test)]
mod tests;

pub use history::History;
pub use late::LateResult;
pub use ledger::Ledger;
pub use record::{OperationResult, Record, doubt_from_plan, doubt_of, results};
pub use recovery::{Folded, RecoveryError, fold};
