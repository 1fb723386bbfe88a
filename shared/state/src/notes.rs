//! What nigari notes in the state itself, so that a machine without the journal still learns of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use nigari_value::addr::{ConfigResource, DeposedKey, InstanceAddr, ProviderInstanceAddr};
use nigari_value::{Kind, Value};
use serde::{Deserialize, Serialize};

/// The content of the file's top-level `nigari` key, which is absent when this is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub unfinished: Option<UnfinishedRun>,
    pub doubts: BTreeMap<InstanceAddr, Doubt>,
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.unfinished.is_none() && self.doubts.is_empty()
    }

    /// Whether the note of an unfinished run is that of `run`.
    pub fn is_of_unfinished(&self, run: impl std::fmt::Display) -> bool {
        self.unfinished.as_ref().is_some_and(|note| note.run == run.to_string())
    }

    pub fn detached_run(&self) -> Option<&str> {
        self.unfinished.as_ref().filter(|note| note.detached).map(|note| note.run.as_str())
    }

    /// For when the unfinished run's journal cannot be had: each create that it may have begun is in doubt.
    pub fn presume_begun(&mut self) {
        for doubt in self.unfinished.iter_mut().flat_map(|run| std::mem::take(&mut run.next)) {
            self.doubts.entry(doubt.addr.clone()).or_insert(doubt);
        }
    }
}

/// A run that wrote this snapshot and had not ended yet: its journal may hold newer results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UnfinishedRun {
    pub run: String,
    /// Where the journal is, in words for a person: a host and a path, or a URL without credentials.
    pub journal: String,
    pub started: Timestamp,
    /// The creates that it may send before its next snapshot, and whose results this one lacks.
    #[serde(default)]
    pub next: Vec<Doubt>,
    /// Whether it has no client to write this file, which therefore says nothing of what the run does.
    #[serde(default)]
    pub detached: bool,
}

/// A create that was sent to a provider and never answered: the object may or may not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub addr: InstanceAddr,
    pub provider: ProviderInstanceAddr,
    /// Empty, like `worker`, for a doubt that [is presumed](Self::is_presumed).
    pub attempt: String,
    pub run: String,
    pub worker: String,
    /// When the create was started.
    pub time: Timestamp,
    /// Planned values that help a person find the object; see [`Doubt::identifying_values`].
    pub planned: BTreeMap<String, String>,
    /// Where the current object goes if the new one turns out to exist (`create_before_destroy`).
    pub depose: Option<DeposedKey>,
    pub dependencies: Arc<[ConfigResource]>,
    pub create_before_destroy: bool,
}

impl Doubt {
    /// Whether only its run's note names the create, so that it may never have been sent.
    pub fn is_presumed(&self) -> bool {
        self.attempt.is_empty()
    }

    /// Picks from a planned object what helps a person find it: known, unmarked, short strings and numbers,
    /// names and tags first. `planned` must carry its schema's sensitive marks too.
    pub fn identifying_values(planned: &Value) -> BTreeMap<String, String> {
        const MAX_VALUES: usize = 12;
        const MAX_LENGTH: usize = 200;
        let mut found = Vec::new();
        planned.walk(|path, value| {
            if !value.marks().is_empty() {
                return false;
            }
            let text = match value.kind() {
                Kind::String(text) => text.to_string(),
                Kind::Number(number) => number.to_string(),
                _ => return true,
            };
            if (1..=MAX_LENGTH).contains(&text.len()) {
                let name = path.to_string().trim_start_matches('.').to_owned();
                let telling = name.to_lowercase().contains("name") || name.starts_with("tags[");
                found.push((!telling, path.len(), name, text));
            }
            false
        });
        found.sort();
        found.into_iter().take(MAX_VALUES).map(|(.., name, text)| (name, text)).collect()
    }
}
