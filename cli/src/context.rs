//! Where a command runs: the working directory, its data directory, and the terminal.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nigari_encryption::Encryption;

use crate::error::{OrFail, Result};
use crate::ui::Ui;

/// Under `-all` there is one for each root, so a path that belongs to the root module starts from `dir`.
pub struct Context {
    pub ui: Ui,
    /// The root module's directory, absolute.
    pub dir: PathBuf,
    /// Where the command was started, before `-chdir`: the value of `path.cwd`.
    pub original_dir: PathBuf,
    /// `TF_DATA_DIR` or `.terraform`, as given, so possibly relative.
    pub data_dir: PathBuf,
    /// The one that `nigari.toml` gives this root.
    pub workspace: Option<String>,
    /// See [`crate::encryption::of`].
    pub encryption: OnceLock<Encryption>,
}

impl Context {
    /// Changes into the directory that `-chdir` names, if any.
    pub fn enter(chdir: Option<&Path>, ui: Ui) -> Result<Self> {
        let current = || env::current_dir().or_fail("Cannot read the current directory");
        let original_dir = as_the_shell_names(current()?);
        if let Some(dir) = chdir {
            env::set_current_dir(dir).or_fail(format_args!("Cannot change into {}", dir.display()))?;
        }
        let data_dir = variable("TF_DATA_DIR").unwrap_or_else(|| ".terraform".to_owned()).into();
        Ok(Self { ui, dir: current()?, original_dir, data_dir, workspace: None, encryption: OnceLock::new() })
    }

    /// For one root of many, at `path` from here.
    pub fn of_root(&self, path: &str, dir: PathBuf, workspace: Option<String>) -> Self {
        let (original_dir, data_dir) = (self.original_dir.clone(), self.data_dir.clone());
        Self {
            ui: self.ui.for_root(path),
            dir,
            original_dir,
            data_dir,
            workspace,
            encryption: OnceLock::new(),
        }
    }

    /// The data directory, absolute.
    pub fn data(&self) -> PathBuf {
        self.dir.join(&self.data_dir)
    }

    /// The root module's directory as `abspath()` spells it.
    pub fn named_dir(&self) -> PathBuf {
        as_the_shell_names(self.dir.clone())
    }

    /// Whether a program runs us, so that hints about the next command would be noise.
    pub fn in_automation(&self) -> bool {
        variable("TF_IN_AUTOMATION").is_some()
    }
}

/// `PWD` if it leads to the same directory through links, since OpenTofu stores that spelling in states.
fn as_the_shell_names(dir: PathBuf) -> PathBuf {
    let same = |named: &PathBuf| named.is_absolute() && named.canonicalize().is_ok_and(|real| real == dir);
    env::var_os("PWD").map(PathBuf::from).filter(same).unwrap_or(dir)
}

/// An environment variable, where empty means unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
