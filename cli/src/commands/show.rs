//! `nigari show`: a saved plan or a state, as text or JSON.

use std::fs;
use std::path::{Path, PathBuf};

use nigari_config::Inputs;
use nigari_graph::{Plan, Schemas, saved};
use nigari_planner::SchemaScope;
use nigari_render::{json, text};
use nigari_state::State;

use crate::backend::StateArgs;
use crate::configuration::{self, Directory};
use crate::context::Context;
use crate::error::{OrFail, Result};
use crate::flags::{SecretArgs, VarArgs};
use crate::{engine, plan_file};

const EXAMPLES: &str = "Examples:
  nigari show                      the current state
  nigari show change.plan
  nigari show -json change.plan | jq '.resource_changes[].address'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A saved plan or a state file
    #[arg(conflicts_with_all = ["plan", "state"])]
    file: Option<PathBuf>,
    /// Show this saved plan
    #[arg(long, value_name = "FILE", conflicts_with = "state")]
    plan: Option<PathBuf>,
    /// Show the current state, which is the default
    #[arg(long)]
    state: bool,
    /// Print OpenTofu's JSON format, which includes sensitive values
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    variables: VarArgs,
}

enum Stored {
    Plan(Box<Plan>),
    State(State),
}

pub fn run(args: Args, context: &Context) -> Result {
    let stored = match (&args.plan, &args.file) {
        (Some(path), _) => Some(Stored::Plan(Box::new(plan_file::read(path)?))),
        (None, Some(path)) => Some(read(path)?),
        (None, None) => None,
    };
    let style = context.ui.style(args.secrets);
    let rendered = match stored {
        Some(Stored::Plan(plan)) if args.json => {
            json::plan(&plan, &configuration::of_plan(context, &plan, &Inputs::default())?)
        }
        Some(Stored::Plan(plan)) => text::plan(&plan, style).map(String::into_bytes),
        other => {
            let directory = Directory::open(context, &args.variables)?;
            let state = match other {
                Some(Stored::State(state)) => state,
                _ => engine::read_state(context, &directory.locate(context, &StateArgs::default())?)?,
            };
            let schemas = if state.is_empty() {
                Schemas::new()
            } else {
                engine::schemas(context, &directory.load(context)?, &state, SchemaScope::InUse)?
            };
            if args.json {
                json::state(&state, &schemas)
            } else {
                text::state(&state, &schemas, style).map(String::into_bytes)
            }
        }
    };
    context.ui.print(rendered.or_fail("Cannot show this")?);
    context.ui.print(if args.json { "\n" } else { "" });
    Ok(())
}

fn read(path: &Path) -> Result<Stored> {
    let summary = format!("Cannot read {}", path.display());
    let bytes = fs::read(path).or_fail(&summary)?;
    match saved::decode(&bytes) {
        Err(saved::Error::NotAPlan) => nigari_state::file::read(&bytes)
            .map(Stored::State)
            .or_fail(format_args!("{} is neither a plan nor a state", path.display())),
        plan => Ok(Stored::Plan(Box::new(plan.or_fail(&summary)?))),
    }
}
