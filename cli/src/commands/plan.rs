//! `nigari plan`: shows what an apply would do, and can save that.

use std::path::PathBuf;

use nigari_coordinator::Goal;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::flags::{AllArgs, PlanningArgs, RunArgs, SecretArgs};
use crate::follow::{Presentation, Purpose, follow};
use crate::{generation, plan_file, program, roots};

const EXAMPLES: &str = "Examples:
  nigari plan -var region=eu-west-1 -out=change.plan
  nigari plan -target=module.network -refresh=false
  nigari plan -detailed-exitcode -coordinator=https://nigari.example.com:7700";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Save the plan, for `nigari apply FILE`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write a resource block into this new file for each import that has none
    #[arg(long, value_name = "FILE", conflicts_with = "all")]
    generate_config_out: Option<PathBuf>,
    /// Exit with 2 if there are changes
    #[arg(long)]
    detailed_exitcode: bool,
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
    let presentation = args.run.present(context, Purpose::Apply, args.secrets);
    if args.roots.all {
        return all(&args, presentation, context);
    }
    if args.run.execution.detach && (args.out.is_some() || args.detailed_exitcode) {
        let detail = "-out and -detailed-exitcode need the plan, which -detach does not wait for.";
        return Err(Error::conflict(detail));
    }
    let options = args.planning.options()?;
    let run = match &args.generate_config_out {
        Some(out) => generation::start(context, &args.run, presentation.may_ask, options, out)?,
        None => args.run.start(context, presentation, Goal::Plan(options))?,
    };
    let ending = follow(context, run, presentation);
    let Some(plan) = ending.plan else { return ending.result };
    // A failed plan is saved too: it cannot be applied, but `show` can tell how far it got.
    args.out.as_ref().map(|path| plan_file::write(context, path, &plan, &args.run.variables)).transpose()?;
    ending.result?;
    let has_work = plan.has_changes() || plan.drops_data_sources() || !plan.deferred.is_empty();
    conclude(&args, has_work, context)
}

fn all(args: &Args, presentation: Presentation, context: &Context) -> Result {
    let request = roots::Request { context, run: &args.run, options: args.planning.options()?, presentation };
    conclude(args, roots::plan(&request, &args.roots.choice, args.out.as_deref())?.has_work, context)
}

fn conclude(args: &Args, has_work: bool, context: &Context) -> Result {
    if let Some(path) = args.out.as_ref().filter(|_| has_work && !context.in_automation()) {
        let path = path.to_string_lossy();
        let word = shlex::try_quote(&path).unwrap_or_else(|_| path.clone());
        let (rule, name) = (nigari_render::text::rule(context.ui.palette()), program::name());
        context.ui.text(format!(
            "{rule}\nSaved the plan to: {path}\n\nTo apply exactly this:\n    {name} apply {word}\n"
        ));
    }
    if args.detailed_exitcode && has_work { context.ui.finish().and(Err(Error::Exit(2))) } else { Ok(()) }
}
