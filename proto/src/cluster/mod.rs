//! The cluster protocol: what a coordinator and its workers say to each other, and the two
//! transports that carry it.

pub mod blob;
mod credentials;
mod dial;
mod files;
pub mod frame;
mod link;
mod piece;
mod route;
pub mod standby;
mod version;
mod worker;

use std::time::Duration;

pub use blob::Digest;
pub use credentials::speaks_of_credentials;
pub use dial::{Coordinators, DialError, Door, SIZE_LIMIT};
pub use files::{Bundle, FileChange, FileContent, Outline};
pub use link::{Closed, Gauge, Link, Receiver, Sender};
pub use version::{VERSION_HEADER, Version};
pub use worker::{Completion, FromWorker, Hello, RunContext, ToWorker, WorkerLink, Workspace};

/// The generated gRPC client and server.
pub mod rpc {
    tonic::include_proto!("nigari.cluster");
}

/// How often each end of a conversation sends a heartbeat. It is a frame like any other, so a proxy passes it on.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// How long a conversation may go without any frame before it counts as broken.
pub const SILENCE: Duration = Duration::from_secs(3);

/// How often HTTP/2's own pings look for a dead connection, which matters for the transfer of a file.
pub const PING_EVERY: Duration = Duration::from_secs(10);
/// On a slow link a ping waits behind megabytes.
pub const PING_PATIENCE: Duration = Duration::from_secs(60);
