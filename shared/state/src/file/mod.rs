//! Version 4 of the state file format, which OpenTofu and Terraform share.

mod layout;
mod legacy;
mod notes;
mod paths;
mod read;
mod record;
mod write;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use read::{ReadError, read};
pub use write::{to_vec, write};

use crate::State;

/// The version of the format.
const VERSION: u64 = 4;

/// The OpenTofu release whose files ours match. The format demands one.
pub const TERRAFORM_VERSION: &str = "1.11.5";

// A state travels and is saved as its file: that is one versioned format, and reading it shares dependency lists.
impl Serialize for State {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&to_vec(self).map_err(serde::ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for State {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read(&serde_bytes::ByteBuf::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
