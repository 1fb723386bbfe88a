//! `nigari drift`: reads every object, and lists those that have changed outside. It leaves the state alone.

use std::time::Duration;

use nigari_coordinator::Goal;
use nigari_graph::{PlanMode, PlanOptions, Refresh};
use nigari_render::text::Style;
use nigari_render::{Palette, json, text};
use nigari_value::addr::Target;

use crate::backend::StateArgs;
use crate::configuration;
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::{
    AllArgs, ChoiceArgs, ExecutionArgs, InputArgs, JsonArgs, LockArgs, RunArgs, SecretArgs, VarArgs,
};
use crate::follow::{Presentation, follow};
use crate::roots::{self, Request};

const CANNOT_SHOW: &str = "Cannot show the drift";
const EXAMPLES: &str = "Exits with 0 if nothing has drifted, 2 if something has, and 1 on an error.
The next plan with -minimal-refresh reads what was found.

Examples:
  nigari drift -rate=aws=20/s
  nigari drift -json | jq -r '.[].address'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    format: JsonArgs,
    /// Read only this, and what it depends on
    #[arg(long, value_name = "ADDRESS")]
    target: Vec<Target>,
    /// Read all but this, and what depends on it
    #[arg(long, value_name = "ADDRESS", conflicts_with = "target")]
    exclude: Vec<Target>,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    state: StateArgs,
    #[command(flatten)]
    execution: ExecutionArgs,
    #[command(flatten)]
    roots: AllArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let Args { format, target, exclude, secrets, variables, input, state, execution, roots } = args;
    if execution.detach {
        return Err(Error::conflict("`drift` shows what it has found, which -detach does not wait for."));
    }
    let (mode, refresh) = (PlanMode::RefreshOnly, Refresh::Drift);
    let options = PlanOptions { mode, refresh, targets: target, excludes: exclude, ..PlanOptions::default() };
    let lock = LockArgs { lock: false, lock_timeout: Duration::ZERO };
    let presentation = Presentation { may_ask: input.enabled() && !format.json, ..Presentation::silent() };
    let (run, style) = (RunArgs { variables, input, lock, state, execution }, context.ui.style(secrets));
    let has_drifted = if roots.all {
        all(&Request { context, run: &run, options, presentation }, &roots.choice, &format, style)?
    } else {
        configuration::require_files(context)?;
        let run = run.start(context, presentation, Goal::Plan(options))?;
        let plan = follow(context, run, presentation).into_plan()?;
        let document = || serde_json::to_vec(&json::drifted(&plan, None)).or_fail(CANNOT_SHOW);
        format.show(&context.ui, document, || {
            text::drift_report(&plan, style).map(|text| context.ui.print(text)).or_fail(CANNOT_SHOW)
        })?;
        !plan.drift.is_empty()
    };
    context.ui.release_warnings();
    if has_drifted { context.ui.finish().and(Err(Error::Exit(2))) } else { Ok(()) }
}

/// Shows the drift of the roots that could be read, even if others could not.
fn all(request: &Request, choice: &ChoiceArgs, format: &JsonArgs, style: Style) -> Result<bool> {
    let (ui, Palette { bold, reset, .. }) = (&request.context.ui, style.palette);
    let (mut found, mut rows, mut reports) = (Vec::new(), Vec::new(), Vec::new());
    let outcome = roots::plan_apart(request, choice, |root, plan| {
        found.extend(json::drifted(plan, Some(root)));
        let root = text::harmless(root);
        rows.push([root.to_string(), plan.coverage.read.to_string(), plan.drift.len().to_string()]);
        if !plan.drift.is_empty() {
            let report = text::drift_report(plan, style).or_fail(CANNOT_SHOW)?;
            reports.push(format!("{}{bold}Root {root}{reset}\n{report}", text::rule(style.palette)));
        }
        Ok(())
    })?;
    let document = || serde_json::to_vec(&found).or_fail(CANNOT_SHOW);
    format.show(ui, document, || {
        let summary = format!("\n{bold}{} of {} roots have drifted.{reset}\n", reports.len(), rows.len());
        ui.table(["ROOT", "READ", "DRIFTED"], rows.into_iter());
        ui.print(reports.concat() + &summary);
        Ok(())
    })?;
    outcome.map(|()| !found.is_empty())
}
