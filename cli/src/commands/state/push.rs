//! `nigari state push`: replaces the state with a file, unless that would lose newer work.

use std::io::Read;
use std::path::{Path, PathBuf};

use nigari_state::State;

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::hold_state;
use crate::error::{Error, OrFail, Result};
use crate::flags::{LockArgs, VarArgs};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari state push errored.tfstate")]
pub struct Args {
    /// The state file, or "-" for standard input
    file: PathBuf,
    /// Push even over a newer state, or one of another lineage
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    remote_version: backend::RemoteVersionArgs,
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut pushed = read_file(context, &args.file, &args.variables)?;
    let location = backend::load_and_locate(context, &args.variables, &StateArgs::default())?;
    args.remote_version.check(context, &location)?;
    let mut held = hold_state(context, &location, args.lock, "state-push")?;
    if let Some(reason) = objection(&pushed, &held.state).filter(|_| !args.force) {
        return Err(Error::new(
            "The state was not replaced",
            format!("{reason} Add -force to push it anyway."),
        ));
    }
    // Saved plans and journals name a serial, so one lineage must never use it for two contents.
    if pushed.lineage == held.state.lineage && pushed.serial <= held.state.serial {
        pushed.follow(&held.state);
    }
    pushed.ensure_lineage();
    held.store.write(&pushed).or_fail("Cannot write the state")?;
    held.release()
}

/// Reads a state from a file, or from standard input for `-`.
pub fn read_file(context: &Context, path: &Path, variables: &VarArgs) -> Result<State> {
    let summary = format!("Cannot read {}", path.display());
    let bytes = if path.as_os_str() == "-" {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    let bytes = bytes.or_fail(&summary)?;
    nigari_state::file::read(&crate::encryption::decrypt_state(context, variables, &bytes, &summary)?)
        .or_fail(summary)
}

fn objection(pushed: &State, stored: &State) -> Option<String> {
    if stored.is_empty() || stored.lineage.is_empty() || pushed.lineage.is_empty() {
        None
    } else if pushed.lineage != stored.lineage {
        Some(format!(
            "The file has the lineage {}, and the stored state has {}.",
            pushed.lineage, stored.lineage
        ))
    } else if pushed.serial < stored.serial {
        Some(format!(
            "The file has serial {}, and the stored state is newer, at {}.",
            pushed.serial, stored.serial
        ))
    } else if pushed.serial == stored.serial && !pushed.same_content(stored) {
        Some(format!("The file and the stored state differ, though both have serial {}.", stored.serial))
    } else {
        None
    }
}
