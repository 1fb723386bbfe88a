//! `-all`: the roots below the working directory as one command's subject.
//!
//! `survey` finds them and their links, and `choice` picks among them. A command that makes no run then does its usual
//! work in `each`. For the others `run` carries out what the machine of `nigari_roots` says, with `jobs`, `links`
//! and `locks`.

mod changes;
mod checks;
mod choice;
mod each;
mod findings;
mod jobs;
mod links;
mod locks;
mod outputs;
mod recheck;
mod report;
mod root;
mod run;
pub mod saved;
mod spool;
mod survey;

use self::findings::Findings;
pub use self::locks::OF_MANY_ROOTS;
pub use self::report::show_saved;
pub use self::root::Root;
pub use self::run::{Request, apply, apply_saved, plan, plan_apart};
pub use self::survey::{Estate, Surveyed};
