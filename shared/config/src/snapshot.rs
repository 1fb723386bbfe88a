//! A configuration as data that can be stored or sent, and loaded again without a disk.

use std::collections::BTreeMap;
use std::fmt;

use arcstr::ArcStr;
use nigari_value::{Diagnostic, Value};
use serde::{Deserialize, Serialize};

use crate::files::SourceFile;
use crate::{GeneratedBlocks, Locator, ModuleRequest, Registry};

/// It has no version of its own: the saved plan or the message that holds it has one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub workspace: ArcStr,
    pub registry: Registry,
    pub(crate) locations: Locations,
    /// The files of each module folder.
    pub(crate) folders: BTreeMap<String, Vec<SourceFile>>,
    /// What was evaluated while loading, by module and place, since that may have read files.
    /// Nothing ephemeral is among it.
    pub(crate) evaluated: BTreeMap<String, Value>,
    /// Stored by position and left out when empty, so it stays last.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) generated: GeneratedBlocks,
}

impl Snapshot {
    /// Each module folder once, relative to the root module's, which is `.`.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.folders.keys().map(String::as_str)
    }

    /// The text of each of its files.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.folders.values().flatten().map(|file| file.text.as_str())
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("folders", &self.folders.keys()).finish_non_exhaustive()
    }
}

/// The folder of each called module, by its key in the manifest.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Locations(pub BTreeMap<String, String>);

impl Locator for Locations {
    fn locate(&mut self, requests: &[ModuleRequest<'_>], _: Registry) -> Vec<Result<String, Diagnostic>> {
        let find = |request: &ModuleRequest<'_>| {
            self.0.get(&request.key).cloned().ok_or_else(|| lacks(&request.key))
        };
        requests.iter().map(find).collect()
    }
}

pub(crate) fn lacks(module: &str) -> Diagnostic {
    Diagnostic::error(
        "Incomplete saved configuration",
        format!("It lacks the module {module:?}. Plan again."),
    )
}
