//! The cluster protocol: what a coordinator and its workers say to each other, and the two
//! transports that carry it.

pub mod blob;
mod dial;
mod files;
pub mod frame;
mod link;
mod worker;

pub use blob::Digest;
pub use dial::{Coordinators, DialError, Door};
pub use files::{Bundle, FileChange, FileContent};
pub use link::{Closed, Link, Receiver, Sender};
pub use worker::{Completion, FromWorker, Hello, RunContext, ToWorker, WorkerLink, Workspace};

/// The generated gRPC client and server.
pub mod rpc {
    tonic::include_proto!("nigari.cluster");
}

/// Raised by any change to a message, since MessagePack encodes fields by position.
pub const VERSION: &str = "2";
/// The header that carries [`VERSION`].
pub const VERSION_HEADER: &str = "nigari-protocol";

/// What a coordinator that does not lead says to every call.
pub const STANDBY: &str = "it is a standby";

/// How often each end pings the other. These HTTP/2 pings are the cluster's heartbeats.
pub const HEARTBEAT: std::time::Duration = std::time::Duration::from_secs(1);
/// How long a ping may go unanswered before the link counts as broken.
pub const SILENCE: std::time::Duration = std::time::Duration::from_secs(3);
