//! The directory that a run was started in, as its client looks after it: the state file and changed files.

use std::path::PathBuf;
use std::time::SystemTime;

use nigari_backend::StateLocation;
use nigari_bundle::Packing;
use nigari_coordinator::{StateFile, Written, rescue};
use nigari_state::State;
use nigari_value::{Diagnostic, Diagnostics};

pub(super) struct Home {
    pub dir: PathBuf,
    pub state: StateLocation,
    pub file: Option<StateFile>,
    since: SystemTime,
}

impl Home {
    pub fn new(dir: PathBuf, state: StateLocation) -> Self {
        Self { dir, state, file: None, since: SystemTime::now() }
    }

    /// The state file and its companions, which no worker gets or changes.
    pub fn own_files(state: &StateLocation) -> Vec<PathBuf> {
        let Some(file) = state.file() else { return Vec::new() };
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        [format!("{name}.backup"), format!(".{name}.lock.info"), name]
            .map(|name| file.with_file_name(name))
            .into()
    }

    pub fn receive(&self, files: &[Written], bundled: &[PathBuf], unsaved: Option<&State>) -> Diagnostics {
        let mut problems: Diagnostics =
            unsaved.map(|state| rescue(state, &self.state, &self.dir)).into_iter().collect();
        let packing = Packing {
            dir: &self.dir,
            bundled,
            omitted: &Self::own_files(&self.state),
            needed: &[],
            is_secret: &|_| false,
        };
        // A worker may share this disk.
        let is_here = |path: &PathBuf| {
            path.metadata().and_then(|found| found.modified()).is_ok_and(|written| written > self.since)
        };
        let mut strays = std::collections::BTreeSet::new();
        for written in files {
            match packing.bring_back(&written.changes) {
                Ok(left) => strays.extend(
                    left.iter().filter(|path| !is_here(path)).map(|path| format!("\n  {}", path.display())),
                ),
                Err(cause) => problems
                    .push(Diagnostic::error("A file of the run cannot be written here", cause.to_string())),
            }
        }
        if !strays.is_empty() {
            let detail = format!(
                "They are outside its bundle. Name their folder with -include to get them:{}",
                String::from_iter(strays)
            );
            problems.push(Diagnostic::warning("The run wrote files that did not come back", detail));
        }
        problems
    }
}
