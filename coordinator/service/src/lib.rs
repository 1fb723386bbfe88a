//! What a coordinator shows the network: gRPC, who may call it, its certificate, the HTTP API, the dashboard and
//! the metrics. It reaches runs and workers only through [`Cluster`] and [`Conversations`].

mod cluster;
mod grpc;
mod http;
mod listen;
mod metrics;
pub mod page;
mod plan;
mod reload;
mod tls;
mod tokens;

pub use cluster::{Cluster, Refusal, Run, Standing, Steps, Worker, Workers};
pub use grpc::{Channel, Conversations};
pub use listen::{Listening, Network};
pub use metrics::{METRICS, Metrics};
pub use plan::{PlanText, changes_of};
pub use tls::{Certificate, Identity};
pub use tokens::{Caller, Denied, Grant, Role, RoleTokens, TokenFile, Tokens};
