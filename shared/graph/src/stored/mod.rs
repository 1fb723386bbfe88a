//! Stored forms: types that say how something is written to a disk or to Redis, apart from how memory holds it.
//! These are the ones that journals, outboxes, saved plans and timelines share.
//!
//! A form is MessagePack with named fields. The first release wrote most of them by position, which is still read.
//! So a form's fields keep their names and their order, and a new one comes last, with `#[serde(default)]`,
//! and goes into the samples in `tests/golden/samples/current` too.

mod address;
mod declare;
mod form;
mod response;
mod state;

pub use address::{
    ConfigResource, DeposedKey, InstanceAddr, ModuleInstance, Path, ProviderInstanceAddr, ProviderSource,
    Target,
};
pub use form::{Bytes, Form, ReadError, Reading, Serde, WriteError, Writing, read, write};
pub use response::{Attempt, DeferralReason, Diagnostics, Fence, OpId, Response, RunId, WorkerId};
pub use state::{CheckResult, Doubt, Edit, Output};
