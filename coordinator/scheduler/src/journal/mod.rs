//! What a journal holds, and how it becomes a state again. Recovery needs neither configuration nor provider.

mod ephemerals;
mod forecast;
mod history;
mod late;
mod ledger;
mod record;
mod recovery;
#[cfg(test)]
mod tests;

pub use ephemerals::half_used_ephemerals;
pub use forecast::Forecast;
pub use history::History;
pub use late::LateResult;
pub use ledger::Ledger;
pub use record::{
    OperationResult, Record, doubt_from_plan, doubt_of, presumed_doubt, remote_create, results,
};
pub use recovery::{Folded, RecoveryError, fold};
