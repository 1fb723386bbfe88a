//! The outcome of conditions, validations and `check` blocks in the latest run.

use serde::{Deserialize, Serialize};

/// The results for one block of the configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub kind: CheckKind,
    /// The block's address without instance keys, such as `module.a.output.b`.
    pub config_addr: String,
    pub status: CheckStatus,
    pub objects: Vec<CheckObject>,
}

/// The result for one instance of a block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckObject {
    pub addr: String,
    pub status: CheckStatus,
    pub failure_messages: Vec<String>,
}

/// The kind of block that holds the conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CheckKind {
    Resource,
    Output,
    Check,
    Variable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Pass,
    Fail,
    Error,
    #[serde(other)]
    Unknown,
}

impl CheckStatus {
    /// The word for this status in state files and JSON plans.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Error => "error",
            Self::Unknown => "unknown",
        }
    }
}
