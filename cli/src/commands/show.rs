//! `nigari show`: a saved plan, a state or the configuration.

use std::fs;
use std::path::{Path, PathBuf};

use nigari_config::{Config, Inputs, LoadOptions, Locator, ModuleRequest, Registry, Unset};
use nigari_graph::{Plan, Schemas, saved};
use nigari_planner::SchemaScope;
use nigari_render::{json, text};
use nigari_state::State;
use nigari_value::Diagnostic;

use crate::backend::StateArgs;
use crate::configuration::{self, Directory};
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::{JsonArgs, SecretArgs, VarArgs};
use crate::{encryption, engine, plan_file, roots};

const EXAMPLES: &str = "Examples:
  nigari show                      the current state
  nigari show change.plan
  nigari show -json -module=modules/network
  nigari show -json change.plan | jq '.resource_changes[].address'";

const FAILED: &str = "Cannot show this";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A saved plan or a state file
    #[arg(group = "subject")]
    file: Option<PathBuf>,
    /// Show this saved plan
    #[arg(long, value_name = "FILE", group = "subject")]
    plan: Option<PathBuf>,
    /// Show the current state, which is the default
    #[arg(long, group = "subject")]
    state: bool,
    /// Show the configuration; needs -json
    #[arg(long, group = "subject", requires = "json")]
    config: bool,
    /// Show what the module in this folder declares, which takes no `init`; needs -json
    #[arg(long, value_name = "DIR", group = "subject", requires = "json")]
    module: Option<PathBuf>,
    #[command(flatten)]
    format: JsonArgs,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    variables: VarArgs,
}

enum Stored {
    Plan(Box<Plan>),
    State(Box<State>),
}

pub fn run(args: Args, context: &Context) -> Result {
    if args.config || args.module.is_some() {
        return args.format.show(&context.ui, || declared(&args, context), || Ok(()));
    }
    if let Some(path) =
        args.plan.as_ref().or(args.file.as_ref()).filter(|path| roots::saved::is_for_many(path))
    {
        let saved = roots::saved::SavedPlan::open(path)?;
        return roots::show_saved(context, &saved, &args.format, args.secrets, &args.variables);
    }
    let stored = match (&args.plan, &args.file) {
        (Some(path), _) => Some(Stored::Plan(Box::new(plan_file::read(context, path, &args.variables)?.0))),
        (None, Some(path)) => Some(read(context, path, &args.variables)?),
        (None, None) => None,
    };
    match stored {
        Some(Stored::Plan(plan)) => show_plan(&plan, &args, context),
        Some(Stored::State(state)) => show_state(Some(*state), &args, context),
        None => show_state(None, &args, context),
    }
}

fn show_plan(plan: &Plan, args: &Args, context: &Context) -> Result {
    let ui = &context.ui;
    args.format.show(
        ui,
        || json::plan(plan, &configuration::of_plan(context, plan, &Inputs::default())?).or_fail(FAILED),
        || text::plan(plan, ui.style(args.secrets)).map(|text| ui.print(text)).or_fail(FAILED),
    )
}

fn show_state(given: Option<State>, args: &Args, context: &Context) -> Result {
    let directory = Directory::open(context, &args.variables)?;
    let state = match given {
        Some(state) => state,
        None => engine::read_state(context, &directory.locate(context, &StateArgs::default())?)?,
    };
    let schemas = if state.is_empty() {
        Schemas::new()
    } else {
        engine::schemas(context, &directory.load(context)?, &state, SchemaScope::InUse)?
    };
    let ui = &context.ui;
    args.format.show(
        ui,
        || json::state(&state, &schemas).or_fail(FAILED),
        || text::state(&state, &schemas, ui.style(args.secrets)).map(|text| ui.print(text)).or_fail(FAILED),
    )
}

fn declared(args: &Args, context: &Context) -> Result<Vec<u8>> {
    let Some(dir) = &args.module else {
        configuration::require_files(context)?;
        let inputs = Directory::open(context, &args.variables)?.load(context)?;
        let schemas = engine::schemas(context, &inputs, &State::default(), SchemaScope::InUse)?;
        return json::configuration(&inputs.config, Some(&schemas)).or_fail(FAILED);
    };
    let inputs = configuration::collect(context, &args.variables)?;
    let options = LoadOptions { inputs, unset: Unset::Unknown, ..LoadOptions::default() };
    let config = context.ui.loaded(Config::install(&context.dir.join(dir), &mut Nowhere, &options))?;
    json::configuration(&config, None).or_fail(FAILED)
}

/// Leaves the called modules out.
struct Nowhere;

impl Locator for Nowhere {
    fn locate(&mut self, _: &[ModuleRequest], _: Registry) -> Vec<std::result::Result<String, Diagnostic>> {
        Vec::new()
    }
}

fn read(context: &Context, path: &Path, variables: &VarArgs) -> Result<Stored> {
    const SUMMARY: &str = "Failed to read the given file as a state or plan file";
    let refuse = |cause: String| Error::new(SUMMARY, format!("{}: {cause}", path.display()));
    let bytes = fs::read(path).map_err(|cause| refuse(cause.to_string()))?;
    if nigari_encryption::label(&bytes).map_or(saved::is_plan(&bytes), |label| label.lineage.is_none()) {
        return Ok(Stored::Plan(Box::new(plan_file::decode(context, &bytes, variables, SUMMARY)?.0)));
    }
    nigari_state::file::read(&encryption::decrypt_state(context, variables, &bytes, SUMMARY)?)
        .map(|state| Stored::State(Box::new(state)))
        .map_err(|cause| refuse(format!("it is no plan, and as a state: {cause}")))
}
