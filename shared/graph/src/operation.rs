//! The operations of an execution graph.

use serde::{Deserialize, Serialize};

use crate::ProviderId;

macro_rules! dense_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

dense_id!(
    /// An index into a graph's operations.
    OpId
);
dense_id!(
    /// An index into a plan's changes.
    ChangeId
);
dense_id!(
    /// An index into a plan's ephemeral instances.
    EphemeralId
);
dense_id!(
    /// An index into a plan's value instances.
    ValueId
);

/// A replacement has both halves; any other change has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Half {
    /// The create or the update.
    Put,
    Delete,
}

/// An operation holds only ids, so no form of a graph can show a sensitive value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operation {
    /// Evaluates a provider instance's configuration. Workers start it when they first need it.
    OpenProvider(ProviderId),
    /// Tells the workers that no more calls will come for it.
    CloseProvider(ProviderId),
    /// Evaluates an instance's preconditions and configuration with what is now known.
    Desired(ChangeId),
    /// Has the provider plan the desired configuration again.
    FinalPlan(ChangeId),
    Apply(ChangeId, Half),
    /// Runs one of the instance's provisioners, counted among those of this half.
    Provision(ChangeId, Half, u32),
    ReadData(ChangeId),
    OpenEphemeral(EphemeralId),
    CloseEphemeral(EphemeralId),
    /// Removes an object from the state alone.
    Forget(ChangeId),
    /// Checks an instance's postconditions, and the preconditions too of one that does not change.
    Conditions(ChangeId),
    /// Succeeds once all its predecessors have: N operations wait for M with N + M edges.
    Join,
    /// Succeeds once all its predecessors have ended, in whatever way.
    Barrier,
    /// Evaluates a variable, a local, an output or a `check` with its rules, or a block's `count` or `for_each`.
    Evaluate(ValueId),
}

impl Operation {
    /// Whether it runs once its predecessors have ended, even if they failed or were held back.
    pub fn runs_after_failure(self) -> bool {
        matches!(self, Self::CloseProvider(_) | Self::CloseEphemeral(_) | Self::Barrier)
    }

    /// Whether it only orders others, so that a scheduler finishes it without asking anyone.
    pub fn only_orders(self) -> bool {
        matches!(self, Self::Join | Self::Barrier)
    }

    pub fn changes_the_world(self) -> bool {
        matches!(self, Self::Apply(..) | Self::Provision(..))
    }

    /// Whether its result is journaled. The others run again after a takeover.
    pub fn is_durable(self) -> bool {
        self.changes_the_world() || matches!(self, Self::ReadData(_) | Self::Forget(_))
    }

    pub fn change(self) -> Option<ChangeId> {
        match self {
            Self::Desired(id)
            | Self::FinalPlan(id)
            | Self::Apply(id, _)
            | Self::Provision(id, ..)
            | Self::ReadData(id)
            | Self::Forget(id)
            | Self::Conditions(id) => Some(id),
            _ => None,
        }
    }
}
