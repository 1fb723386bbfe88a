//! The directory that a run was started in, as its client looks after it: the state file and changed files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nigari_backend::StateLocation;
use nigari_bundle::{Arrival, Packing, Remark};
use nigari_coordinator::StateFile;
use nigari_coordinator::cluster::wire::RunFiles;
use nigari_value::{Diagnostic, Diagnostics};

use super::contents::assigned_in;
use super::hints::{self, Sent};

pub(super) struct Home {
    pub dir: PathBuf,
    pub state: StateLocation,
    pub file: Option<StateFile>,
    /// The ephemeral variables that its configuration declares, if this command has read that.
    pub ephemeral: Vec<String>,
}

impl Home {
    pub fn new(dir: PathBuf, state: StateLocation) -> Self {
        Self { dir, state, file: None, ephemeral: Vec::new() }
    }

    /// The state file and its companions, which no worker gets or changes.
    pub fn own_files(state: &StateLocation) -> Vec<PathBuf> {
        let Some(file) = state.file() else { return Vec::new() };
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        [format!("{name}.backup"), format!(".{name}.lock.info"), name]
            .map(|name| file.with_file_name(name))
            .into()
    }

    /// `sent` is known if this command has sent the run's bundle.
    pub fn receive(&self, files: &RunFiles, sent: Option<&Sent>) -> Diagnostics {
        let ephemeral: Vec<_> = self.ephemeral.iter().chain(&files.ephemeral).collect();
        let is_secret = |path: &Path| {
            !ephemeral.is_empty() && assigned_in(path).iter().any(|name| ephemeral.contains(&name))
        };
        let packing = Packing {
            dir: &self.dir,
            bundled: &files.bundled,
            omitted: &Self::own_files(&self.state),
            needed: &[],
            is_secret: &is_secret,
        };
        let since = SystemTime::UNIX_EPOCH + files.packed.as_duration().unsigned_abs();
        let arrival = Arrival { packing, since, sent: sent.map(|sent| &sent.paths) };
        let changes = files.written.iter().flat_map(|written| written.changes.iter());
        self.report(arrival.bring_back(changes), since)
    }

    fn report(&self, remarks: Vec<Remark>, since: SystemTime) -> Diagnostics {
        // A worker may share this disk.
        let is_here =
            |path: &Path| path.metadata().and_then(|found| found.modified()).is_ok_and(|at| at > since);
        let name = |path: &Path| path.strip_prefix(&self.dir).unwrap_or(path).display().to_string();
        let [mut strays, mut kept, mut replaced, mut folders] = [const { BTreeSet::new() }; 4];
        let mut problems = Diagnostics::new();
        for remark in remarks {
            match remark {
                Remark::Stray(path) => strays.extend((!is_here(&path)).then(|| path.display().to_string())),
                Remark::Kept { path, copy } => kept.extend([match copy {
                    Some(copy) => format!("{}: the run's is {}", name(&path), name(&copy)),
                    None => format!("{}: the run removed it", name(&path)),
                }]),
                Remark::Replaced { path, backup } => {
                    replaced.extend([format!("{}: the earlier one is {}", name(&path), name(&backup))])
                }
                Remark::NotEmpty(path) => folders.extend([name(&path)]),
                Remark::Failed(cause) => problems
                    .push(Diagnostic::error("A file of the run cannot be written here", cause.to_string())),
            }
        }
        for (lines, summary, why) in [
            (
                strays,
                "The run wrote files that did not come back",
                "They are outside its bundle. Name their folder with -include to get them",
            ),
            (
                kept,
                "Files that the run changed stay as they were",
                "Each has changed here since the run began, or was not sent because it is Git's or sets an \
                 ephemeral variable",
            ),
            (
                replaced,
                "The run replaced files that it had not been sent",
                "A run does not see what is ignored, so it wrote them from nothing",
            ),
            (
                folders,
                "Folders that the run moved or removed are still here",
                "They hold files that it had not been sent, or that have changed since",
            ),
        ] {
            if !lines.is_empty() {
                problems.push(Diagnostic::warning(summary, format!("{why}:{}", hints::listed(lines))));
            }
        }
        problems
    }
}
