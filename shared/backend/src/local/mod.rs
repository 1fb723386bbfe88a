//! The `local` backend: a state file for each workspace.

mod file;
mod store;
#[cfg(test)]
mod tests;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use nigari_value::Type;
use serde::{Deserialize, Serialize};

pub(crate) use file::replace_file;

use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore};
use crate::{BackendConfig, DEFAULT_WORKSPACE, Error, Result};

const STATE_FILE: &str = "terraform.tfstate";

pub(crate) fn schema() -> Type {
    object_type(&[(Type::String, "path workspace_dir")])
}

/// The files that `-state`, `-state-out` and `-backup` name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatePaths {
    pub state: Option<PathBuf>,
    pub state_out: Option<PathBuf>,
    pub backup: Backup,
}

/// Where the state file is copied before a store first replaces it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Backup {
    /// `NAME.backup`, beside it.
    #[default]
    Beside,
    /// `NAME.SECONDS.backup`, so that a series of edits by hand keeps every step.
    Timestamped,
    At(PathBuf),
    None,
}

pub(crate) struct Local {
    dir: PathBuf,
    default_file: PathBuf,
    workspace_dir: PathBuf,
    overrides: StatePaths,
}

impl Local {
    pub fn new(config: &BackendConfig, arguments: &Arguments) -> Self {
        let path =
            |name, default: &str| config.dir.join(arguments.text(name, &[]).as_deref().unwrap_or(default));
        Self {
            dir: config.dir.clone(),
            default_file: path("path", STATE_FILE),
            workspace_dir: path("workspace_dir", "terraform.tfstate.d"),
            overrides: config.paths.clone(),
        }
    }

    pub fn source(&self, workspace: &str) -> PathBuf {
        match &self.overrides.state {
            Some(path) => self.dir.join(path),
            None if workspace == DEFAULT_WORKSPACE => self.default_file.clone(),
            None => self.workspace_dir.join(workspace).join(STATE_FILE),
        }
    }

    fn target(&self, workspace: &str) -> PathBuf {
        self.overrides.state_out.as_ref().map_or_else(|| self.source(workspace), |path| self.dir.join(path))
    }
}

/// Follows links, so that a write replaces the file that a link points to and not the link.
fn resolve(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path.pop();
        path.push(target);
    }
    let existing =
        path.ancestors().find_map(|base| Some((base.canonicalize().ok()?, path.strip_prefix(base).ok()?)));
    existing.map_or_else(|| path.clone(), |(base, rest)| base.components().chain(rest.components()).collect())
}

impl Backend for Local {
    fn workspaces(self: Box<Self>) -> Result<Vec<String>> {
        let failed = |error| Error::io(format!("list {}", self.workspace_dir.display()), error);
        let entries = match self.workspace_dir.read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(failed)?.collect::<Result<Vec<_>, _>>().map_err(failed)?,
        };
        let folders = entries.iter().filter(|entry| entry.path().is_dir());
        Ok(folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect())
    }

    fn key(&self, workspace: &str) -> String {
        format!("file://{}", resolve(&self.target(workspace)).display())
    }

    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        let target = self.target(workspace);
        let backup = match &self.overrides.backup {
            Backup::Beside => Some(target.with_added_extension("backup")),
            Backup::Timestamped => {
                Some(target.with_added_extension(format!("{}.backup", jiff::Timestamp::now().as_second())))
            }
            Backup::At(path) => Some(self.dir.join(path)),
            Backup::None => None,
        };
        Ok(Box::new(store::FileStore::new(store::Files {
            source: resolve(&self.source(workspace)),
            lock_info: lock_info_path(&target),
            target: resolve(&target),
            backup,
            folder: (workspace != DEFAULT_WORKSPACE).then(|| self.workspace_dir.join(workspace)),
        })))
    }
}

fn lock_info_path(state: &Path) -> PathBuf {
    let name = state.file_name().unwrap_or_default().to_string_lossy();
    state.with_file_name(format!(".{}.lock.info", name.strip_prefix('.').unwrap_or(&name)))
}
