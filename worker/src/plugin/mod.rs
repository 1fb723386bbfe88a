//! Provider plugins: their processes, their schemas, and the calls to them.

mod answers;
mod catalog;
mod client;
mod ephemeral;
mod method;
mod pool;
mod process;
mod providers;
mod schema_cache;
mod wire;

pub(crate) use pool::Pool;
pub(crate) use providers::{Instance, Providers};
