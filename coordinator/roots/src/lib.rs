//! Orders the runs of many roots: their locks, plans, one approval, and applies. It is a pure machine from events to
//! commands, and knows a root only by its number. Each root's own run keeps its journal and its recovery.

mod links;
mod machine;
#[cfg(test)]
mod simulation;
mod stage;

pub use links::{Cycle, Kind, Link, Links, Stored};
pub use machine::{Command, Direction, Event, Goal, Machine, Proposal, Standing, Verdict};

/// A root's position among all.
pub type RootId = usize;
