//! Which stored objects a plan reads, and what it says of the others.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Refresh {
    /// Every object, as OpenTofu does.
    #[default]
    Full,
    /// Those that would change, what they read, and any that was last read this long ago.
    Minimal { older_than: Option<Duration> },
    /// With `RefreshOnly`: every object, and the plan's drift is only what bears on the configuration.
    Drift,
}

impl Refresh {
    pub fn is_minimal(self) -> bool {
        matches!(self, Self::Minimal { .. })
    }
}

/// How much of the state a plan has seen for itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    pub read: u64,
    /// The objects that were planned from their stored form.
    pub unread: u64,
    /// Those of the unread of which no reading is on record.
    pub undated: u64,
    /// The age of the oldest reading of the others.
    pub oldest: Option<Duration>,
    /// Under [`Refresh::Drift`], the objects that differ only in what the configuration neither sets nor reads.
    pub incidental: u64,
}
