//! Access tokens for Google Cloud and Azure, found where OpenTofu looks for them.
//!
//! The vendors' crates do the logins. Every call blocks.

pub mod azure;
mod error;
mod file;
pub mod google;

pub use self::azure::Azure;
pub use self::error::{Error, Result};
pub use self::google::Google;
