//! Where a state is kept and locked, with the same files, objects and locks as OpenTofu uses.
//!
//! Every call blocks. From async code, give a store a thread of its own.

mod arguments;
mod azurerm;
mod bytes;
mod cloud;
mod codec;
mod config;
mod consul;
mod error;
mod gcs;
mod http;
mod identity;
mod kubernetes;
mod local;
mod lock;
mod pg;
mod record;
mod s3;
mod service;
mod store;
mod versioned;

pub use codec::Codec;
pub use config::{BackendConfig, BackendKind, DEFAULT_WORKSPACE, Naming, StateLocation, locate_remote_state};
pub use error::{Error, Result};
pub use local::{Backup, StatePaths};
pub use lock::LockInfo;
pub use record::BackendRecord;
pub use store::StateStore;
