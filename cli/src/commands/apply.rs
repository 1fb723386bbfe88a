//! `nigari apply`, and its special cases `destroy` and `refresh`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use nigari_coordinator::{Approval, Goal, Rounds};
use nigari_graph::{Plan, PlanMode, PlanOptions};
use nigari_render::Tally;

use crate::context::Context;
use crate::engine::{self, Job};
use crate::error::{Error, Result};
use crate::flags::{AllArgs, PlanningArgs, RunArgs, SecretArgs};
use crate::follow::{Presentation, Purpose, follow, follow_saved};
use crate::{backend, configuration, plan_file, roots};

const EXAMPLES: &str = "Examples:
  nigari apply                                  plan, ask, and apply
  nigari apply change.plan                      apply a saved plan, without asking
  nigari apply -auto-approve -parallelism=100 -rate='aws_route53_*=5/s'
  nigari apply -converge                        repeat until nothing is deferred";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A plan that `nigari plan -out` saved
    #[arg(conflicts_with = "converge")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    shared: FreshArgs,
}

/// For an apply that makes its own plan.
#[derive(clap::Args)]
pub struct FreshArgs {
    /// Apply without asking
    #[arg(long)]
    auto_approve: bool,
    /// Plan and apply again while a round defers something; implies -allow-deferral
    #[arg(long)]
    converge: bool,
    /// Let a destroy succeed although it leaves objects behind, as `destroy = false` asks
    #[arg(long)]
    suppress_forget_errors: bool,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    roots: AllArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.plan {
        Some(path) => saved(&path, args.shared, context),
        None if args.shared.planning.destroy => destroy(args.shared, context),
        None => fresh(args.shared, Purpose::Apply, context),
    }
}

pub fn destroy(mut args: FreshArgs, context: &Context) -> Result {
    args.planning.destroy = true;
    fresh(args, Purpose::Destroy, context)
}

pub fn refresh(mut args: FreshArgs, context: &Context) -> Result {
    if args.roots.all {
        return Err(Error::conflict("For many roots, use `nigari apply -all -refresh-only`."));
    }
    (args.planning.refresh_only, args.auto_approve) = (true, true);
    fresh(args, Purpose::Refresh, context)
}

fn fresh(mut args: FreshArgs, purpose: Purpose, context: &Context) -> Result {
    let presentation = args.run.present(context, purpose, args.secrets);
    if !context.ui.shows_text() && !args.auto_approve {
        return Err(Error::new(
            "The plan needs approval",
            "-json cannot ask. Give -auto-approve or a saved plan.",
        ));
    }
    args.planning.allow_deferral |= args.converge;
    if args.roots.all {
        let request =
            roots::Request { context, run: &args.run, options: args.planning.options()?, presentation };
        let outcome = roots::apply(&request, &args.roots.choice, !args.auto_approve, args.converge)?;
        return check_left_behind(outcome.left_behind, &args);
    }
    let goal = Goal::Apply {
        options: PlanOptions { through_plan: purpose == Purpose::Refresh, ..args.planning.options()? },
        approval: if args.auto_approve { Approval::Given } else { Approval::Ask },
        rounds: if args.converge { Rounds::Converge } else { Rounds::One },
    };
    let ending = follow(context, args.run.start(context, presentation, goal)?, presentation);
    ending.result?;
    ending.plan.map_or(Ok(()), |plan| check_left_behind(left_behind(&plan), &args))
}

fn left_behind(plan: &Plan) -> u64 {
    if plan.options.mode == PlanMode::Destroy { Tally::of(plan).forget } else { 0 }
}

/// A script takes a destroy's success to mean that nothing remains.
fn check_left_behind(forgotten: u64, args: &FreshArgs) -> Result {
    if forgotten == 0 || args.suppress_forget_errors || args.run.execution.detach {
        return Ok(());
    }
    let detail = format!(
        "{forgotten} object(s) left the state and still exist, as their configuration asks. \
         With -suppress-forget-errors this is no error."
    );
    Err(Error::new("The destroy left objects behind", detail))
}

fn saved(path: &Path, args: FreshArgs, context: &Context) -> Result {
    let presentation = args.run.present(context, Purpose::Apply, args.secrets);
    if roots::saved::is_for_many(path) {
        let request =
            roots::Request { context, run: &args.run, options: args.planning.options()?, presentation };
        return check_left_behind(
            roots::apply_saved(&request, &args.planning, &args.roots.choice, path)?.left_behind,
            &args,
        );
    }
    let (plan, encryption) = plan_file::read(context, path, &args.run.variables)?;
    if args.roots.all {
        return Err(Error::conflict(format!(
            "{} is the plan of one root. Apply it without -all.",
            path.display()
        )));
    }
    let plan = Arc::new(plan);
    if plan.errored {
        let detail =
            format!("Planning failed, so {} is incomplete. Mend the errors and plan again.", path.display());
        return Err(Error::new("The plan cannot be applied", detail));
    }
    args.planning.check_against(&plan.options)?;
    let purpose = if plan.options.mode == PlanMode::Destroy { Purpose::Destroy } else { Purpose::Apply };
    let inputs = configuration::load_saved(context, &plan, &args.run.variables)?;
    crate::encryption::require_if_planned(&inputs.config, &encryption)?;
    let mut state = backend::initialised(context, &args.run.state)?;
    state.backend.encryption = encryption;
    let job = Job { inputs, state, goal: Goal::ApplySaved(plan.clone()), lock: args.run.lock };
    let run = engine::start(context, job, &args.run.execution)?;
    follow_saved(context, run, Presentation { purpose, ..presentation }, &plan).result?;
    check_left_behind(left_behind(&plan), &args)
}
