//! Where a state is kept and locked, with the same files, objects and locks as OpenTofu uses.
//!
//! Every call blocks. From async code, give a store a thread of its own.

mod arguments;
mod bytes;
mod codec;
mod config;
mod error;
mod http;
mod identity;
mod local;
mod lock;
mod pg;
mod record;
mod s3;
mod store;

pub use codec::Codec;
pub use config::{BackendConfig, BackendKind, DEFAULT_WORKSPACE, StateLocation, locate_remote_state};
pub use error::{Error, Result};
pub use local::{Backup, StatePaths};
pub use lock::LockInfo;
pub use record::BackendRecord;
pub use store::StateStore;
