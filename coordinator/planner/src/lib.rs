//! Evaluates modules, decides changes and builds the execution graph; then evaluates each operation of an apply.
//!
//! Everything here is synchronous, and reaches providers only through [`Workers`].

mod advice;
mod apply;
mod assertions;
mod checks;
mod console;
mod declared;
mod errors;
mod eval;
mod host;
mod import;
mod import_blocks;
mod memory;
mod moved;
mod ordering;
mod outline;
mod outputs;
mod planning;
mod program;
mod providers;
mod provisioners;
mod references;
mod refresh;
mod relevance;
mod remote_state;
mod removed;
mod sources;
mod targeting;
#[cfg(test)]
mod tests;
mod usage;
mod validate;
mod walk;

pub use apply::{Applier, Ending, Step, check_applicable};
pub use assertions::{Judgement, Tested, judge};
pub use console::Console;
pub use eval::{Impure, deprecated};
pub use host::{Host, Inputs, RemoteStates, Ticket, Workers};
pub use import::import;
pub use planning::plan;
pub use providers::{SchemaScope, schemas};
pub use references::{References, Referent, Wait, references};
pub use validate::validate;

/// The stack that the planner's thread needs: twice what the most deeply nested expression takes.
pub const STACK_SIZE: usize = 64 << 20;
