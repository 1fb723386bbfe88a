//! `nigari doubts`: lists the creates that were never answered.

use nigari_coordinator::doubt::explain;
use nigari_render::Palette;
use nigari_state::{Doubt, Notes, UnfinishedRun};
use serde_json::json;

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::{self, Journals};
use crate::error::Result;
use crate::flags::VarArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    journals: Journals,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let location = backend::load_and_locate(context, &args.variables, &args.state)?;
    let Notes { doubts, unfinished } = engine::read_notes(context, &location, &args.journals)?;
    if let Some(UnfinishedRun { run, journal, .. }) = unfinished {
        let detail =
            format!("Run {run} is still running, or died. Its journal, in {journal}, may hold more.");
        context.ui.warn("A run is unfinished", detail);
    }
    if args.json {
        let describe = |doubt: &Doubt| {
            json!({
                "address": doubt.addr.to_string(),
                "run": doubt.run,
                "worker": doubt.worker,
                "time": doubt.time,
                "planned": doubt.planned,
            })
        };
        return context.ui.json(&doubts.values().map(describe).collect::<Vec<_>>());
    }
    if doubts.is_empty() {
        context.ui.line("Nothing is in doubt.");
    }
    let Palette { bold, reset, .. } = context.ui.palette();
    for doubt in doubts.values() {
        context.ui.line(format_args!("{bold}{}{reset}\n{}\n", doubt.addr, explain(doubt)));
    }
    Ok(())
}
