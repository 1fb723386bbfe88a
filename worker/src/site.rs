//! Where a run's plugins and provisioners execute, and with what environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::rc::Rc;

use tokio::process::Command;

use crate::view::View;

/// The working directory and extra environment of one run's child processes.
#[derive(Clone)]
pub(crate) struct Site {
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
    pub user: User,
}

#[derive(Clone)]
pub(crate) enum User {
    /// This process is the user's own command, so its terminal and its input are the run's.
    Present,
    /// On a cluster, with files of which this machine has a copy.
    Client(Rc<View>),
}

impl Site {
    pub(crate) fn view(&self) -> Option<&View> {
        if let User::Client(view) = &self.user { Some(view) } else { None }
    }

    /// Where this process finds a path that the configuration gives.
    pub(crate) fn locate(&self, path: &str) -> PathBuf {
        let Some(found) = self.view().and_then(|view| view.locate(path.as_ref())) else {
            return self.dir.join(path);
        };
        // A last slash asks for a folder's content.
        if path.ends_with('/') { found.join("") } else { found }
    }

    /// The value that a child would see for an environment variable; empty counts as unset.
    pub(crate) fn var(&self, name: &str) -> Option<String> {
        let passed = self.env.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        passed.or_else(|| std::env::var(name).ok()).filter(|value| !value.is_empty())
    }

    /// All that a child sees. It lacks nigari's own settings, which hold its secrets.
    pub(crate) fn environment(&self) -> BTreeMap<OsString, OsString> {
        let passed = self.env.iter().map(|(name, value)| (name.into(), value.into()));
        let all = std::env::vars_os().chain(passed);
        all.filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"NIGARI_")).collect()
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(std::process::Stdio::null()).kill_on_drop(true);
        command.env_clear().envs(self.environment());
        if let Some(Ok(mounts)) = self.view().map(View::mounts) {
            mounts.prepare(command.as_std_mut());
        }
        command
    }
}
