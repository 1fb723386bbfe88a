//! The engine across machines: the coordinator's server, and what it and its clients say to each other.

mod server;
pub mod wire;

pub use server::{Options, serve};
pub use wire::{Phase, RunSummary, Secrets, state_key};
