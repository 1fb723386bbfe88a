//! Finds the state of the working directory: its backend, as `init` recorded it, and its workspace.

mod init;
mod migrate;
mod remote_version;
mod selection;
mod settings;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use nigari_backend::{BackendConfig, BackendKind, BackendRecord, Backup, StateLocation, StatePaths};
use nigari_config::{BackendArguments, RootModule};
use nigari_value::Diagnostic;

pub use self::init::{InitArgs, expected, init};
pub use self::remote_version::RemoteVersionArgs;
pub use self::selection::{select, workspace, workspace_override};
pub use self::settings::{check_settings, note_settings};
use crate::configuration::Directory;
use crate::context::{Context, variable};
use crate::error::{Error, OrFail, Result};
use crate::flags::VarArgs;

/// The flags that name other files than the local backend's own.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Local state")]
pub struct StateArgs {
    /// Read the state from this file, and write it there too
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Write the state to this file
    #[arg(long, value_name = "FILE")]
    state_out: Option<PathBuf>,
    /// Copy the old state to this file first; "-" for no copy
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
}

impl StateArgs {
    /// For a command whose only such flag is `-state`.
    pub fn reading(state: Option<PathBuf>) -> Self {
        Self { state, ..Self::default() }
    }

    pub fn is_given(&self) -> bool {
        self.paths() != StatePaths::default()
    }

    fn paths(&self) -> StatePaths {
        let backup = match &self.backup {
            None => Backup::Beside,
            Some(path) if path.as_os_str() == "-" => Backup::None,
            Some(path) => Backup::At(path.clone()),
        };
        StatePaths { state: self.state.clone(), state_out: self.state_out.clone(), backup }
    }
}

/// The state of the selected workspace.
pub fn locate(context: &Context, root: &RootModule, args: &StateArgs) -> Result<StateLocation> {
    let backend = with_paths(context, current(context, root)?, args.paths());
    Ok(backend.locate(&workspace(context)?))
}

/// [`locate`], for a command that needs nothing else of the configuration.
pub fn load_and_locate(context: &Context, variables: &VarArgs, args: &StateArgs) -> Result<StateLocation> {
    Directory::open(context, variables)?.locate(context, args)
}

/// The state as `init` left it, for a saved plan, which must not depend on the directory's configuration.
pub fn initialised(context: &Context, args: &StateArgs) -> Result<StateLocation> {
    let backend = recorded(context)?.map_or_else(|| implied(context), |record| Ok(record.config))?;
    Ok(with_paths(context, backend, args.paths()).locate(&workspace(context)?))
}

/// A state file by its path, whatever the directory's backend is. As in OpenTofu, it is plain text.
pub fn locate_file(context: &Context, path: PathBuf) -> Result<StateLocation> {
    let backend =
        with_paths(context, implied(context)?, StatePaths { state: Some(path), ..StatePaths::default() });
    Ok(backend.locate(nigari_backend::DEFAULT_WORKSPACE))
}

/// Wrappers pass these flags whatever the backend is, and OpenTofu then goes on without them.
pub fn with_paths(context: &Context, mut backend: BackendConfig, paths: StatePaths) -> BackendConfig {
    if backend.kind == BackendKind::Local {
        backend.paths = paths;
    } else if paths.state.is_some() || paths.state_out.is_some() || matches!(paths.backup, Backup::At(_)) {
        let detail = format!("They name local files, and this directory's backend is \"{}\".", backend.kind);
        context.ui.warn("-state, -state-out and -backup have no effect", detail);
    }
    backend
}

/// The directory's backend. It is an error if the `backend` block is not what `init` last saw.
pub fn current(context: &Context, root: &RootModule) -> Result<BackendConfig> {
    Ok(as_initialised(context, root)?.encrypted(crate::encryption::of(context, root)?))
}

fn as_initialised(context: &Context, root: &RootModule) -> Result<BackendConfig> {
    let block = root.backend_arguments()?.map(|block| configure(context, &block)).transpose()?;
    let reason = match (block, recorded(context)?) {
        (None, None) => return implied(context),
        (Some(block), Some(record)) if record.is_for(&block) => return Ok(record.config),
        (Some(block), None) => {
            format!("The backend \"{}\" has not been set up here. Run \"nigari init\".", block.kind)
        }
        (Some(block), Some(_)) if block.kind == BackendKind::Cloud => {
            "The cloud block has changed since the last init. Run \"nigari init\".".to_owned()
        }
        (_, Some(_)) => format!("The backend block has changed since the last init. {CHANGE_ADVICE}"),
    };
    Err(Error::new("Backend initialization required, please run \"nigari init\"", reason))
}

/// The shortest pause between an apply's snapshots, if the user has set one.
pub fn persist_interval() -> Result<Option<Duration>> {
    let Some(text) = variable("TF_STATE_PERSIST_INTERVAL") else { return Ok(None) };
    let seconds: NonZeroU32 = text.trim().parse().map_err(|_| {
        Error::new(
            "Invalid TF_STATE_PERSIST_INTERVAL",
            format!("{text:?} is not a number of seconds, 1 or more."),
        )
    })?;
    Ok(Some(Duration::from_secs(seconds.get().into())))
}

const CHANGE_ADVICE: &str = "Run \"nigari init -migrate-state\" to copy the state to the new place, \
                             or \"nigari init -reconfigure\" to use what is there.";

fn configure(context: &Context, block: &BackendArguments) -> Result<BackendConfig> {
    let config = block.kind.parse().and_then(|kind| BackendConfig::new(kind, &block.arguments, &context.dir));
    config.map_err(|error| Diagnostic::error("Invalid backend", error.to_string()).at(&block.span).into())
}

fn implied(context: &Context) -> Result<BackendConfig> {
    BackendConfig::implied(&context.dir).or_fail("Invalid backend")
}

fn recorded(context: &Context) -> Result<Option<BackendRecord>> {
    BackendRecord::load(&context.data(), &context.dir)
        .or_fail("Cannot use the backend that this directory was initialized with")
}
