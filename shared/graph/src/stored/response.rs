//! The stored forms of attempts and of what workers answer to them.

use std::sync::Arc;

use arcstr::ArcStr;
use nigari_value::schema::ProviderSchema;
use nigari_value::{self as value, Value};

use super::{Edit, Path, Serde};

crate::stored! {
    pub struct RunId(u64) for crate::RunId;
    pub struct WorkerId(u64) for crate::WorkerId;
    pub struct Fence(u64) for crate::Fence;
    pub struct OpId(u32) for crate::OpId;
    pub struct Attempt for crate::Attempt { run: RunId, fence: Fence, serial: u64, task: Task }
    enum Task for crate::Task { Call(number: u64), Read(operation: OpId), Change { round: u16, operation: OpId } }

    pub struct Response for crate::Response { outcome: Outcome, edits: Vec<Edit>, diagnostics: Diagnostics }
    /// Only changes' outcomes are ever stored, and those are the first four.
    enum Outcome for crate::Outcome {
        Done,
        Failed,
        ProviderFailed,
        Lost,
        Deferred(reason: DeferralReason),
        Schema(schema: Serde<Arc<ProviderSchema>>),
        Planned(planned: Serde<Box<crate::Planned>>),
        Proposed(proposal: Serde<Box<crate::Proposal>>),
        Read(found: Serde<crate::Found>),
        Value(value: Value),
        StillOpen(value: Value),
        Declined,
    }
    pub enum DeferralReason for crate::DeferralReason {
        InstanceCountUnknown,
        ResourceConfigUnknown,
        ProviderConfigUnknown,
        AbsentPrerequisite,
        DeferredPrerequisite,
    }

    pub struct Diagnostics(Vec<Diagnostic>) for value::Diagnostics;
    struct Diagnostic for value::Diagnostic without(checkable) {
        severity: Severity,
        summary: String,
        detail: String,
        span: Option<Span>,
        path: Option<Path>,
        address: Option<String>,
        #[serde(default)]
        values: Vec<Mention>,
    }
    enum Severity for value::Severity { Warning, Error }
    struct Span for value::Span { file: ArcStr, start: u32, end: u32 }
    struct Mention for value::Mention { traversal: String, statement: String }
}
