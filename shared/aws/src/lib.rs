//! Signed calls to AWS, with the credentials and endpoints that OpenTofu would use.
//!
//! AWS's crates find credentials, call STS and sign. Their clients for S3, DynamoDB and KMS would cost minutes
//! to build for a handful of calls, so callers make those requests themselves. Every call blocks.

mod arguments;
mod client;
mod credentials;
mod endpoint;
mod error;
mod machine;
mod profile;
mod settings;
mod sts;
mod transport;
pub mod xml;

pub use aws_credential_types::Credentials;
pub use client::Aws;
pub use endpoint::{Service, escape, object_request};
pub use error::{Error, Refusal};
pub use settings::{FILE_ARGUMENTS, FILE_VARIABLES, Role, Settings, Token, WebIdentity};
