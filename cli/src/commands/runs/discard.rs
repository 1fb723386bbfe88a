//! `nigari runs discard`: the way out when a dead run's results no longer fit the state.

use nigari_coordinator::recovery::{Inspection, Receipt};
use nigari_graph::RunId;

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::Journals;
use crate::error::{Error, Result};
use crate::flags::VarArgs;

#[derive(clap::Args)]
pub struct Args {
    id: RunId,
    /// Do not ask
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    journals: Journals,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let location = backend::load_and_locate(context, &args.variables, &args.state)?;
    for archive in args.journals.archives(context, &location)? {
        let Inspection::Free(leftovers) = archive.inspect()? else { continue };
        let Some(leftover) = leftovers.into_iter().find(|leftover| leftover.run == args.id) else { continue };
        context.ui.line(format_args!("Run {} knows of these objects:", args.id));
        for (addr, what) in leftover.objects() {
            context.ui.line(format_args!("  {addr}: {what}"));
        }
        if !args.force
            && !context.ui.confirm("Forget that?", "Those that the state lacks will have to be imported.")?
        {
            return Err(Error::new("Nothing was discarded", "The run's results stay where they are."));
        }
        archive.discard(Receipt {
            run: args.id,
            late: leftover.late.iter().map(|late| late.attempt).collect(),
        })?;
        context.ui.line("The run's results are discarded.");
        return Ok(());
    }
    Err(Error::new(
        format!("Run {} has left nothing for this state", args.id),
        "It is still running, or all its results are in the state.",
    ))
}
