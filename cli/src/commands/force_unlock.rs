//! `nigari force-unlock`: releases a lock whose holder is gone.

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::unlock_run;
use crate::error::{Error, Result};
use crate::flags::VarArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The ID that the refusal showed
    lock_id: String,
    /// Do not ask for approval
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let location = backend::load_and_locate(context, &args.variables, &StateArgs::default())?;
    let warning = "If its holder is still running, two runs can then change the same objects.";
    if !args.force && !context.ui.confirm("Release the state's lock?", warning)? {
        context.ui.line("The lock was left alone.");
        return Err(Error::REPORTED);
    }
    if !unlock_run(context, &location, &args.lock_id)? {
        location.open().and_then(|mut store| store.force_unlock(&args.lock_id)).map_err(|cause| {
            Error::new("The lock was not released", format!("Failed to unlock state: {cause}"))
        })?;
    }
    context.ui.line("The state is unlocked.");
    Ok(())
}
