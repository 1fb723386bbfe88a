//! `nigari state`: looks into the state, and edits it without touching the objects.

mod list;
mod mv;
mod pull;
mod push;
mod replace_provider;
mod rm;
mod show;

use std::path::PathBuf;

use nigari_backend::{Backup, StateLocation, StatePaths};
use nigari_state::State;
use nigari_value::addr::{InstanceAddr, Target};

pub use self::push::read_file;
use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::flags::{LockArgs, Streamed, VarArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the resource instances
    #[command(alias = "ls")]
    List(Streamed<list::Args>),
    /// Give objects another address
    #[command(alias = "move")]
    Mv(Streamed<mv::Args>),
    /// Print the state file
    Pull(pull::Args),
    /// Replace the state with a file
    Push(Streamed<push::Args>),
    /// Hand resources over to another provider
    ReplaceProvider(Streamed<replace_provider::Args>),
    /// Forget objects without destroying them
    #[command(alias = "remove")]
    Rm(Streamed<rm::Args>),
    /// Show one resource instance
    Show(show::Args),
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.command {
        Command::List(args) => args.run(context, list::run),
        Command::Mv(args) => args.run(context, mv::run),
        Command::Pull(args) => pull::run(args, context),
        Command::Push(args) => args.run(context, push::run),
        Command::ReplaceProvider(args) => args.run(context, replace_provider::run),
        Command::Rm(args) => args.run(context, rm::run),
        Command::Show(args) => show::run(args, context),
    }
}

/// The flags of the subcommands that edit.
#[derive(clap::Args)]
struct EditArgs {
    /// Edit this file instead of the backend's state
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// Copy a local state to this file first [default: beside it, with the time in its name]
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    remote_version: backend::RemoteVersionArgs,
    #[command(flatten)]
    variables: VarArgs,
}

impl EditArgs {
    fn locate(&self, context: &Context) -> Result<StateLocation> {
        let location = match &self.state {
            Some(path) => backend::locate_file(context, path.clone())?,
            None => backend::load_and_locate(context, &self.variables, &StateArgs::default())?,
        };
        self.remote_version.check(context, &location)?;
        Ok(with_backup(context, location, self.backup.clone()))
    }
}

/// An edit by hand always leaves a copy of a local state.
fn with_backup(context: &Context, location: StateLocation, path: Option<PathBuf>) -> StateLocation {
    let backup = match path.filter(|path| path.as_os_str() != "-") {
        Some(path) => Backup::At(path),
        None if location.is_local() => Backup::Timestamped,
        None => return location,
    };
    let paths = StatePaths { backup, ..location.backend.paths.clone() };
    StateLocation { backend: backend::with_paths(context, location.backend, paths), ..location }
}

fn require_stored(state: &State) -> Result {
    if state.lineage.is_empty() && state.is_empty() {
        return Err(Error::new("There is no state", "Nothing has been applied in this workspace yet."));
    }
    Ok(())
}

/// The instances that `target` selects, in order.
fn select(state: &State, target: &Target) -> Vec<InstanceAddr> {
    match target {
        Target::Instance(addr) => state.instance(addr).map(|_| addr.clone()).into_iter().collect(),
        Target::Resource(addr) => state.instances_of(addr).map(|(addr, _)| addr).collect(),
        Target::Module(_) => {
            state.instances().map(|(addr, _)| addr).filter(|addr| target.contains(addr)).collect()
        }
    }
}

fn not_found(address: impl std::fmt::Display) -> Error {
    Error::new(
        "No such object in the state",
        format!("Nothing matches {address}. See \"nigari state list\"."),
    )
}
