//! Where a run's plugins and provisioners execute, and with what environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use tokio::process::Command;

/// The working directory and extra environment of one run's child processes.
#[derive(Clone)]
pub struct Site {
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
    pub user: User,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum User {
    /// This process is the user's own command, so its terminal and its input are the run's.
    Present,
    Elsewhere,
}

impl Site {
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
        command
    }
}
