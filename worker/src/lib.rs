//! Executes the calls that a coordinator dispatches: provider plugins, the built-in provider and provisioners.
//!
//! A worker lives on the thread of one actix `System`: [`serve_local`] inside a command's own process, and
//! [`serve_cluster`] as a process of its own.

mod actor;
mod builtin;
mod change;
mod child;
mod cluster;
mod distance;
mod eviction;
mod lifecycle;
mod local;
pub mod machine;
mod mock;
mod output;
mod platform;
mod plugin;
mod provider;
mod provision;
mod redact;
mod run;
mod site;
mod view;
mod workspace;

pub use child::is_in_foreground;
pub use cluster::{ClusterOptions, WorkerError, serve_cluster};
pub use local::{Roots, serve_local};
pub use view::Mounts;
