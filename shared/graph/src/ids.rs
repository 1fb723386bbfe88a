//! The names that coordinators, workers and journals share for runs, workers and attempts.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::OpId;

macro_rules! random_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u64);

        impl $name {
            pub fn random() -> Self {
                // The first 48 bits of a version 4 UUID are all random.
                Self(uuid::Uuid::new_v4().as_u64_pair().0 >> 16)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:012x}", self.0)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                u64::from_str_radix(text, 16).map(Self)
            }
        }
    };
}

random_id! {
    /// One plan or apply, from its submission to its end.
    RunId
}

random_id! {
    /// One process of a worker. Nothing on a disk can show that it was not copied or restored, so no two share an id.
    WorkerId
}

/// The token of one term of leadership. Each term's is higher than the last's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fence(pub u64);

/// What an attempt is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Task {
    /// A call outside any execution graph, as in planning.
    Call(u64),
    /// An operation's call that changes nothing.
    Read(OpId),
    /// An operation's change: the only kind of task whose attempts are journaled, and whose result a worker
    /// keeps. `round` counts the run's graphs, since `-converge` executes several.
    Change { round: u16, operation: OpId },
}

impl Task {
    pub fn operation(self) -> Option<OpId> {
        match self {
            Self::Call(_) => None,
            Self::Read(operation) | Self::Change { operation, .. } => Some(operation),
        }
    }

    pub fn is_change(self) -> bool {
        matches!(self, Self::Change { .. })
    }
}

/// One dispatch of a task to a worker. No two are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attempt {
    pub run: RunId,
    /// The term of the leader that made it.
    pub fence: Fence,
    pub serial: u64,
    pub task: Task,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.run, self.fence.0, self.serial)
    }
}
