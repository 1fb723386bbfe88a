//! The engine across machines: the coordinator's server, and the client that commands reach it with.

mod client;
mod server;
mod wire;

pub use client::{Attachment, Client, Submission};
pub use server::{Identity, Options, Tokens, serve};
pub use wire::{Phase, RunSummary, Secrets, state_key};
