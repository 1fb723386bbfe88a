//! Decides what runs where and when, and what a journal means. Nothing here has a clock, a thread or a socket:
//! a [`Scheduler`] turns events into commands, and a [`Ledger`] turns journal records into a state.

mod command;
mod demand;
mod event;
mod execution;
#[cfg(test)]
mod fairness;
mod fleet;
mod journal;
mod partition;
mod policy;
mod queue;
mod report;
mod run;
mod scheduler;
#[cfg(test)]
mod tests;
mod workload;

pub use command::{Cause, Command, Entry, Mark};
pub use demand::{Affinity, Demand, Effect};
pub use event::{Evaluation, Event};
pub use fleet::{Presence, WorkerStatus, spare_slots};
pub use journal::{
    Folded, Forecast, History, LateResult, Ledger, OperationResult, Record, RecoveryError, doubt_from_plan,
    doubt_of, fold, half_used_ephemerals, presumed_doubt, remote_create, results,
};
pub use policy::{Group, Limit, Pattern, Policy, PolicyError, Rate, Route, Rules};
pub use report::{Constraint, PathStep, Status, Summary};
pub use scheduler::{Scheduler, Timing};
pub use workload::Workload;

/// Seeded alike in every process, so that the same events always give the same commands.
type Map<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
type Set<T> = std::collections::HashSet<T, foldhash::fast::FixedState>;
