//! What a worker answers.

use std::sync::Arc;

use nigari_state::{Edit, Object};
use nigari_value::schema::ProviderSchema;
use nigari_value::{Diagnostic, Diagnostics, Path, Value};
use serde::{Deserialize, Serialize};

use crate::{Action, DeferralReason};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Response {
    pub outcome: Outcome,
    /// What the call did to the world. They are journaled and kept whether or not it succeeded.
    pub edits: Vec<Edit>,
    pub diagnostics: Diagnostics,
}

impl Response {
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome, edits: Vec::new(), diagnostics: Diagnostics::default() }
    }

    pub fn failure(error: Diagnostic) -> Self {
        Self { outcome: Outcome::Failed, edits: Vec::new(), diagnostics: error.into() }
    }

    pub fn succeeded(&self) -> bool {
        !matches!(self.outcome, Outcome::Failed | Outcome::ProviderFailed | Outcome::Lost | Outcome::Declined)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    /// The diagnostics say why.
    Failed,
    /// The provider would not start or take its configuration, so the call was never made. The
    /// diagnostics are about the provider, and the same for each of its calls.
    ProviderFailed,
    /// The call was made and never answered: it may or may not have had its effect.
    Lost,
    Deferred(DeferralReason),
    Schema(Arc<ProviderSchema>),
    Planned(Box<Planned>),
    Proposed(Box<Proposal>),
    Read(Found),
    Value(Value),
    /// The value of an ephemeral resource that an earlier leader had opened, and that is still open.
    StillOpen(Value),
    /// The worker's own disk kept the call from beginning. A coordinator hears of this as a declined attempt.
    Declined,
}

/// An object in the provider's current schema, as the state keeps it and as expressions see it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub object: Arc<Object>,
    /// With the marks of the object's sensitive paths.
    pub value: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Planned {
    /// The prior object once upgraded, converted or imported. It keeps the stored object's status,
    /// dependencies and `create_before_destroy`, and so does the refreshed one.
    pub prior: Option<Found>,
    pub refreshed: Refreshed,
    /// `None` when the goal was to keep the object, or to delete one that is gone.
    pub proposal: Option<Proposal>,
    #[serde(default)]
    pub companions: Vec<Companion>,
}

/// A further object that a provider gave for the id of an `import` command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Companion {
    pub kind: String,
    pub object: Arc<Object>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Refreshed {
    /// Not read, or read and the same in every respect.
    Same,
    Changed(Found),
    Gone,
}

/// A provider's plan for one object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// `NoOp`, `Create`, `Update`, `Delete`, or `DeleteThenCreate` for any replacement: its order is the
    /// planner's to decide.
    pub action: Action,
    /// The prior value with the marks that the change shows.
    pub before: Value,
    pub after: Value,
    pub replace_paths: Vec<Path>,
    #[serde(with = "serde_bytes")]
    pub private: Vec<u8>,
    pub identity: Option<Value>,
    /// The configuration was wholly known and had no ephemeral value, so it will be the same when applying.
    pub settled: bool,
}
