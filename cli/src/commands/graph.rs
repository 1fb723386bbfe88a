//! `nigari graph`: a plan's execution graph, for Graphviz.

use std::path::PathBuf;
use std::sync::Arc;

use nigari_coordinator::Goal;

use crate::context::Context;
use crate::error::Result;
use crate::flags::{PlanningArgs, RunArgs};
use crate::follow::{Presentation, follow};
use crate::plan_file;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari graph -refresh=false | dot -Tsvg > graph.svg")]
pub struct Args {
    /// Draw this saved plan instead of planning
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let plan = match &args.plan {
        Some(path) => Arc::new(plan_file::read(path)?),
        None => {
            let run =
                args.run.start(context, Presentation::silent(), Goal::Plan(args.planning.options()?))?;
            follow(context, run, Presentation::silent()).into_plan()?
        }
    };
    args.planning.check_against(&plan.options)?;
    context.ui.print(nigari_render::text::dot(&plan));
    Ok(())
}
