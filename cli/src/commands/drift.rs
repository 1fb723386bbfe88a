//! `nigari drift`: reads every object, and lists those that have changed outside. It leaves the state alone.

use std::sync::Arc;
use std::time::Duration;

use nigari_coordinator::Goal;
use nigari_graph::{Plan, PlanMode, PlanOptions, Refresh};
use nigari_value::addr::Target;

use crate::backend::StateArgs;
use crate::configuration;
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::{ExecutionArgs, InputArgs, JsonArgs, LockArgs, RunArgs, SecretArgs, VarArgs};
use crate::follow::{Presentation, follow};

const EXAMPLES: &str = "Exits with 0 if nothing has drifted, 2 if something has, and 1 on an error.
The next plan with -minimal-refresh reads what was found.

Examples:
  nigari drift -rate=aws=20/s
  nigari drift -json | jq -r '.[].address'";

#[derive(clap::Args, Clone)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub format: JsonArgs,
    /// Read only this, and what it depends on
    #[arg(long, value_name = "ADDRESS")]
    pub target: Vec<Target>,
    /// Read all but this, and what depends on it
    #[arg(long, value_name = "ADDRESS", conflicts_with = "target")]
    pub exclude: Vec<Target>,
    #[command(flatten)]
    pub secrets: SecretArgs,
    #[command(flatten)]
    pub variables: VarArgs,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub state: StateArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let plan = find(context, &args)?;
    let json = || serde_json::to_vec(&nigari_render::json::drifted(&plan)).or_fail("Cannot show the drift");
    args.format.show(&context.ui, json, || {
        let text = nigari_render::text::drift_report(&plan, context.ui.style(args.secrets));
        text.map(|text| context.ui.print(text)).or_fail("Cannot show the drift")
    })?;
    context.ui.release_warnings();
    if plan.drift.is_empty() { Ok(()) } else { context.ui.finish().and(Err(Error::Exit(2))) }
}

/// Reads the objects of the context's root. The plan's `drift` is what was found, and nothing but diagnostics is shown.
pub fn find(context: &Context, args: &Args) -> Result<Arc<Plan>> {
    if args.execution.detach {
        return Err(Error::conflict("`drift` shows what it has found, which -detach does not wait for."));
    }
    configuration::require_files(context)?;
    let Args { format, target, exclude, variables, input, state, execution, .. } = args.clone();
    let options = PlanOptions { targets: target, excludes: exclude, ..options() };
    let lock = LockArgs { lock: false, lock_timeout: Duration::ZERO };
    let presentation = Presentation { may_ask: input.enabled() && !format.json, ..Presentation::silent() };
    let run = RunArgs { variables, input, lock, state, execution }.start(
        context,
        presentation,
        Goal::Plan(options),
    )?;
    follow(context, run, presentation).into_plan()
}

/// Those of a plan that looks for drift.
pub fn options() -> PlanOptions {
    PlanOptions { mode: PlanMode::RefreshOnly, refresh: Refresh::Drift, ..PlanOptions::default() }
}
