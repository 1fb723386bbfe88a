//! The changes that a plan proposes.

use nigari_value::addr::{DeposedKey, InstanceAddr};
use nigari_value::{Path, Value};
use serde::{Deserialize, Serialize};

use crate::ProviderId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    NoOp,
    Create,
    /// A data source that can be read only while applying.
    Read,
    Update,
    DeleteThenCreate,
    CreateThenDelete,
    Delete,
    /// Removed from the state and left in the world.
    Forget,
    /// A replacement under `destroy = false`.
    ForgetThenCreate,
}

impl Action {
    pub fn is_replace(self) -> bool {
        matches!(self, Self::DeleteThenCreate | Self::CreateThenDelete | Self::ForgetThenCreate)
    }

    pub fn creates(self) -> bool {
        self == Self::Create || self.is_replace()
    }

    pub fn deletes(self) -> bool {
        matches!(self, Self::Delete | Self::DeleteThenCreate | Self::CreateThenDelete)
    }

    pub fn forgets(self) -> bool {
        matches!(self, Self::Forget | Self::ForgetThenCreate)
    }
}

/// Why an action was chosen, where the values alone do not show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    ReplaceBecauseTainted,
    ReplaceBecauseCannotUpdate,
    ReplaceByRequest,
    ReplaceByTriggers,
    DeleteBecauseNoResourceConfig,
    DeleteBecauseWrongRepetition,
    DeleteBecauseCountIndex,
    DeleteBecauseEachKey,
    DeleteBecauseEnabledFalse,
    DeleteBecauseNoModule,
    DeleteBecauseNoMoveTarget,
    ReadBecauseConfigUnknown,
    ReadBecauseDependencyPending,
    ReadBecauseCheckNested,
    ForgetBecauseOfConfig,
    ForgetBecauseOfState,
}

/// What happens to one object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub addr: InstanceAddr,
    /// Where the state had it, if it moved.
    pub previous_addr: Option<InstanceAddr>,
    /// Set when the change is about an object that an earlier run deposed.
    pub deposed: Option<DeposedKey>,
    /// An index into the plan's providers.
    pub provider: ProviderId,
    pub action: Action,
    pub reason: Option<Reason>,
    /// Both sides carry their sensitive marks, and are typed nulls where there is no object.
    pub before: Value,
    pub after: Value,
    pub replace_paths: Vec<Path>,
    #[serde(with = "serde_bytes")]
    pub private: Vec<u8>,
    /// See [`Proposal::settled`](crate::Proposal::settled).
    pub settled: bool,
    /// The id that the object is imported by, which is empty if that is `import_identity`.
    pub importing: Option<String>,
    /// The key that a `CreateThenDelete` deposes the old object under.
    pub depose_as: Option<DeposedKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import_identity: Option<Value>,
}

/// What happens to an output of the root module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputChange {
    pub name: String,
    /// `NoOp`, `Create`, `Update` or `Delete`.
    pub action: Action,
    /// Unmarked, and null where there is no output.
    pub before: Value,
    pub after: Value,
    pub before_sensitive: bool,
    pub after_sensitive: bool,
}

/// Something that only a later round can plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deferred {
    /// An instance, or a block or module call with `[*]` for the keys that are not known.
    pub address: String,
    pub reason: DeferralReason,
    /// What is expected to happen, where the instance is known and could be planned.
    pub change: Option<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeferralReason {
    InstanceCountUnknown,
    ResourceConfigUnknown,
    ProviderConfigUnknown,
    /// The provider needs something that does not exist yet.
    AbsentPrerequisite,
    /// It depends on something that is deferred.
    DeferredPrerequisite,
}
