//! Where a state is, in a form that two configurations can be compared by.

use std::fmt;
use std::path::PathBuf;

use nigari_backend::{Naming, StateLocation};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StateAddress {
    key: String,
    /// What tells apart states with one key, such as the S3 server, if the configuration says it.
    variant: Option<String>,
    file: Option<PathBuf>,
}

impl StateAddress {
    pub fn of(location: &StateLocation) -> nigari_backend::Result<Self> {
        // `init` selects the only workspace that a `cloud` block has.
        let location = match location.backend.naming() {
            Naming::Only(name) => location.backend.locate(&name),
            _ => location.clone(),
        };
        let (key, name) = (location.key()?, location.name_in_plan()?);
        let variant = name.strip_prefix(&key).filter(|rest| !rest.is_empty()).map(str::to_owned);
        let file = key.strip_prefix("file://").map(PathBuf::from);
        Ok(Self { key, variant, file })
    }

    /// One of them may take from the environment what the other spells out.
    pub fn may_be(&self, other: &Self) -> bool {
        self.key == other.key && self.variant.as_ref().zip(other.variant.as_ref()).is_none_or(|(a, b)| a == b)
    }

    /// Of a local state, without links.
    pub fn file(&self) -> Option<&PathBuf> {
        self.file.as_ref()
    }
}

/// It shows no credentials.
impl fmt::Display for StateAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)
    }
}
