//! Provider plugins: their processes, their schemas, and the calls to them.

mod answers;
mod binary;
mod catalog;
mod client;
mod connection;
mod environment;
mod ephemeral;
mod instance;
mod launch;
mod logs;
mod method;
mod pool;
mod process;
mod providers;
mod reserve;
mod schema_cache;
mod tls;
mod wire;

pub(crate) use binary::Binary;
pub(crate) use instance::Instance;
pub(crate) use pool::Pool;
pub(crate) use providers::Providers;
