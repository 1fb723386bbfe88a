//! The directory that a run was started in, as its client looks after it: the state file and changed files.

use std::path::PathBuf;
use std::time::SystemTime;

use nigari_backend::{StateLocation, StateStore};
use nigari_bundle::Packing;
use nigari_coordinator::recovery::Remains;
use nigari_coordinator::{Written, rescue};
use nigari_graph::RunId;
use nigari_state::{State, UnfinishedRun};
use nigari_value::{Diagnostic, Diagnostics};

pub(super) struct Home {
    pub dir: PathBuf,
    pub state: StateLocation,
    /// A state file, locked, and what it holds.
    pub file: Option<(Box<dyn StateStore>, State)>,
    /// Whether the file is known to follow the run, since this client has written it.
    in_step: bool,
    since: SystemTime,
}

impl Home {
    pub fn new(dir: PathBuf, state: StateLocation) -> Self {
        Self { dir, state, file: None, in_step: false, since: SystemTime::now() }
    }

    /// The state file and its companions, which no worker gets or changes.
    pub fn own_files(state: &StateLocation) -> Vec<PathBuf> {
        let Some(file) = state.file() else { return Vec::new() };
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        [format!("{name}.backup"), format!(".{name}.lock.info"), name]
            .map(|name| file.with_file_name(name))
            .into()
    }

    /// Writes one of a run's snapshots, unless something else has written the file meanwhile.
    pub fn save(&mut self, run: RunId, base: (String, u64), state: State) -> Result<(), String> {
        let Some((store, stored)) = &mut self.file else {
            return Err("this client does not hold the file".into());
        };
        let (lineage, serial) = if self.in_step { (stored.lineage.clone(), stored.serial) } else { base };
        if let Some((state, _)) =
            (Remains::Uncollected { lineage, serial, state: state.into() }).onto(stored, run)?
        {
            store.write(&state).map_err(|cause| cause.to_string())?;
            *stored = state;
        }
        self.in_step = true;
        Ok(())
    }

    /// Notes in the file that a run goes on without it. The serial stays, since the run builds on that.
    pub fn detach(&mut self, run: RunId) -> Result<(), nigari_backend::Error> {
        let Some((store, stored)) = &mut self.file else { return Ok(()) };
        stored.notes.unfinished = Some(UnfinishedRun {
            run: run.to_string(),
            journal: "the cluster's Redis".into(),
            started: jiff::Timestamp::now(),
            next: Vec::new(),
            detached: true,
        });
        store.write(stored)
    }

    /// For a run that has ended, and has sent whatever snapshot it had.
    pub fn take_back(&mut self, run: RunId) -> Result<(), nigari_backend::Error> {
        match &mut self.file {
            Some((store, stored)) if stored.notes.detached_run() == Some(&run.to_string()) => {
                stored.notes.unfinished = None;
                store.write(stored)
            }
            _ => Ok(()),
        }
    }

    /// Writes the file again if it took a fallback to read it, since a run that changes nothing sends no snapshot.
    pub fn refresh_encryption(&mut self) -> Result<(), String> {
        let Some((store, stored)) = self.file.as_mut().filter(|(store, _)| store.is_outdated()) else {
            return Ok(());
        };
        stored.serial = stored.serial.saturating_add(1);
        store.write(stored).map_err(|cause| cause.to_string())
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

impl Drop for Home {
    fn drop(&mut self) {
        if let Some((store, _)) = &mut self.file {
            // A file's lock ends with its store in any case.
            store.unlock().ok();
        }
    }
}
