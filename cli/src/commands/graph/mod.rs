//! `nigari graph`: a plan's execution graph, or a configuration's references, for Graphviz.

mod references;

use std::path::PathBuf;
use std::sync::Arc;

use clap::ValueEnum;
use nigari_coordinator::Goal;
use nigari_graph::PlanMode;

use crate::configuration::{self, Directory};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::flags::{AllArgs, PlanningArgs, RunArgs};
use crate::follow::{Presentation, follow};
use crate::roots::Estate;
use crate::{engine, plan_file, program};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari graph -type=plan | dot -Tsvg > graph.svg")]
pub struct Args {
    /// Draw this saved plan instead of the directory
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// What to draw [default: apply; or plan, with -draw-cycles or under the name tofu]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<Kind>,
    /// Draw a configuration that has cycles, with their arrows in red
    #[arg(long)]
    draw_cycles: bool,
    /// OpenTofu takes this and the next, and draws the same graph whatever they say
    #[arg(long, value_name = "N", hide = true, allow_negative_numbers = true)]
    module_depth: Option<i32>,
    #[arg(long, hide = true)]
    verbose: bool,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    roots: AllArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// The blocks and named values, with arrows to what each waits for; calls no remote service
    Plan,
    /// The same graph
    PlanRefreshOnly,
    /// The objects in the state, with arrows to those that are deleted first
    PlanDestroy,
    /// A plan's operations, with arrows to those that wait
    Apply,
}

pub fn run(args: Args, context: &Context) -> Result {
    if args.roots.all {
        if args.plan.is_some() || args.kind.is_some() {
            return Err(Error::conflict("-all draws the roots, and takes neither -plan nor -type."));
        }
        context.ui.print(super::roots::dot(&Estate::find(context, &args.roots.choice, &args.run.variables)?));
        return Ok(());
    }
    let as_opentofu = args.draw_cycles || program::stands_in_for().is_some();
    match args.kind.unwrap_or(if as_opentofu && args.plan.is_none() { Kind::Plan } else { Kind::Apply }) {
        Kind::Plan | Kind::PlanRefreshOnly => unplanned(&args, PlanMode::Normal, context),
        Kind::PlanDestroy => unplanned(&args, PlanMode::Destroy, context),
        Kind::Apply => operations(&args, context),
    }
}

fn operations(args: &Args, context: &Context) -> Result {
    let plan = match &args.plan {
        Some(path) => Arc::new(plan_file::read(context, path, &args.run.variables)?.0),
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

fn unplanned(args: &Args, mode: PlanMode, context: &Context) -> Result {
    let (inputs, state) = match &args.plan {
        Some(path) => {
            let (plan, _) = plan_file::read(context, path, &args.run.variables)?;
            (configuration::load_saved(context, &plan, &args.run.variables)?, plan.prior_state)
        }
        None => {
            let directory = Directory::open(context, &args.run.variables)?;
            let state = engine::read_state(context, &directory.locate(context, &args.run.state)?)?;
            (directory.load(context)?, state)
        }
    };
    let (found, diagnostics) =
        engine::with_host(context, |host| nigari_planner::references(&inputs, &state, mode, host))?;
    if let Some(found) = found.filter(|_| args.draw_cycles || !diagnostics.has_errors()) {
        context.ui.print(references::dot(&found));
    }
    context.ui.check(&diagnostics)
}
