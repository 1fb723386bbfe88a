//! What a worker is asked to do. One call covers every provider round trip that an instance needs.
//!
//! Values keep their marks: the worker removes them for the provider, and puts the sensitive ones back on
//! what it returns, with those that the schema adds. Its diagnostics carry an attribute path where the
//! provider gave one, and the planner turns that into a source range.

use std::sync::Arc;

use nigari_state::{Edit, Object};
use nigari_value::addr::{ConfigResource, DeposedKey, InstanceAddr, Mode, ProviderSource};
use nigari_value::{Path, Value};
use serde::{Deserialize, Serialize};

use crate::{Change, Proposal, ProviderSetup};

/// A call and the provider instance that serves it. Only provisioners need none.
#[derive(Clone, Debug)]
pub struct Request {
    pub provider: Option<Arc<ProviderSetup>>,
    pub call: Call,
}

/// Each variant names the [`Outcome`](crate::Outcome) of its success.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    /// `Schema`: the provider's own block, `provider_meta` and functions, and the selected types.
    Schema(TypeSelection),
    /// `Done`.
    ValidateProvider { config: Value },
    /// `Done`.
    Validate { mode: Mode, kind: String, config: Value },
    /// `Planned` or `Deferred`.
    Plan(Box<PlanCall>),
    /// `Proposed`.
    FinalPlan(Box<FinalPlanCall>),
    /// `Done`, with edits. A failure has edits too, if the provider returned an object.
    Apply(Box<ApplyCall>),
    /// `Done`, with edits.
    Provision(Box<ProvisionCall>),
    /// Validates and reads a data source: `Read` or `Deferred`. No edits unless the call asks for them.
    ReadData(Box<ReadCall>),
    /// Validates and opens: `Value` or `Deferred`. The worker renews it, and keeps its process, until it
    /// is closed or its provider is.
    OpenEphemeral {
        addr: InstanceAddr,
        config: Value,
        /// Changes have been made with its value, so it is not opened anew: if it is not open, the outcome is `Done`.
        is_in_use: bool,
    },
    /// `Done`. Goes to the worker that opened it; closing what is not open there is no error.
    CloseEphemeral { addr: InstanceAddr },
    /// `Value`. The arguments are known, unmarked and converted. It takes no slot.
    Function { name: String, arguments: Vec<Value> },
    /// `Value`: a digest of what the provider's `plans_depend_on` names, as the worker has it. It needs no process.
    Environment,
}

impl Call {
    pub fn addr(&self) -> Option<&InstanceAddr> {
        match self {
            Self::Plan(call) => Some(&call.addr),
            Self::FinalPlan(call) => Some(&call.reviewed.addr),
            Self::Apply(call) => Some(&call.addr),
            Self::Provision(call) => Some(&call.addr),
            Self::ReadData(call) => Some(&call.addr),
            Self::OpenEphemeral { addr, .. } | Self::CloseEphemeral { addr } => Some(addr),
            Self::Schema(_)
            | Self::ValidateProvider { .. }
            | Self::Validate { .. }
            | Self::Function { .. }
            | Self::Environment => None,
        }
    }

    /// Whether the call must be journaled as started before it is dispatched.
    pub fn changes_the_world(&self) -> bool {
        matches!(self, Self::Apply(_) | Self::Provision(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum TypeSelection {
    All,
    /// A type that the provider lacks is left out of the answer.
    Only(Vec<(Mode, String)>),
    /// Nothing but the functions that the instance lists once it is configured.
    Functions,
}

/// Brings one managed object up to date and plans its change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanCall {
    pub addr: InstanceAddr,
    pub prior: Prior,
    /// Whether to read a stored object from the provider. An imported one is always read.
    pub refresh: bool,
    pub goal: Goal,
    /// `None` is passed on as a typed null.
    pub provider_meta: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Prior {
    Absent,
    /// To be upgraded to the provider's schema.
    Stored(Arc<Object>),
    /// Stored under another type, from which the provider has to convert it.
    Moved {
        object: Arc<Object>,
        provider: ProviderSource,
        kind: String,
    },
    /// To be imported. The sensitive marks of a desired configuration go onto it.
    Import {
        id: String,
    },
    /// The same, by a value of the type's identity schema.
    ImportByIdentity(Value),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Goal {
    /// Plan nothing.
    Keep,
    /// Plan a delete, if the object still exists.
    Delete,
    /// Validate the configuration and plan towards it. A tainted object is replaced.
    Configure { desired: Desired, force_replace: bool },
}

/// An instance's evaluated configuration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Desired {
    pub config: Value,
    pub ignore_changes: IgnoreChanges,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum IgnoreChanges {
    All,
    /// As written: a step may be an attribute where the value has a key, and the reverse.
    Paths(Arc<[Path]>),
}

/// Plans a create or an update again with what is now known, and checks it against the reviewed change.
/// The create of a replacement is planned from nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinalPlanCall {
    pub reviewed: Arc<Change>,
    /// The object that an update changes, whose value is the reviewed `before`.
    pub prior: Option<Arc<Object>>,
    pub desired: Desired,
    pub provider_meta: Option<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApplyCall {
    pub addr: InstanceAddr,
    pub write: Write,
    pub provider_meta: Option<Value>,
}

/// One change to one remote object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Write {
    Create {
        config: Value,
        planned: Proposal,
        record: Record,
        /// The key that the current object moves to if, and only if, a new one comes to exist.
        depose: Option<DeposedKey>,
        /// Record it as tainted even on success, because provisioners follow.
        tainted: bool,
    },
    /// The provider is not called when only the marks differ.
    Update { prior: Arc<Object>, before: Value, config: Value, planned: Proposal, record: Record },
    Delete {
        prior: Arc<Object>,
        before: Value,
        deposed: Option<DeposedKey>,
        #[serde(with = "serde_bytes")]
        private: Vec<u8>,
    },
}

/// What the state keeps about an object beside what the provider returns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub dependencies: Arc<[ConfigResource]>,
    pub create_before_destroy: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_destroy: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProvisionCall {
    pub addr: InstanceAddr,
    /// `local-exec`, `remote-exec` or `file`.
    pub provisioner: String,
    /// An object of the attributes that the planner's schema for this provisioner has.
    pub config: Value,
    /// The resource's `connection` block under the provisioner's own, or null.
    pub connection: Value,
    /// `on_failure = continue`: a failure is reported as a warning and counts as success.
    pub continue_on_failure: bool,
    /// Returned as the response's edits on success. The last provisioner of a create untaints this way.
    pub on_success: Vec<Edit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadCall {
    pub addr: InstanceAddr,
    pub config: Value,
    pub provider_meta: Option<Value>,
    /// Whether to return the object as an edit too, as an apply does.
    pub record: bool,
    /// The provider is known to accept this configuration without a word, so it is not asked again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_validated: bool,
}
