//! `nigari providers`: which providers each module, and the state, need; and their schemas.

use clap::Subcommand;
use nigari_config::testing::Rigour;
use nigari_config::{Config, Module};
use nigari_planner::SchemaScope;
use nigari_render::json;

use super::{init, provider_packages};
use crate::backend::StateArgs;
use crate::configuration::Directory;
use crate::context::Context;
use crate::engine;
use crate::error::{OrFail, Result};
use crate::flags::{Streamed, TestArgs, VarArgs};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    tests: TestArgs,
    #[command(flatten)]
    variables: VarArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Record the providers' checksums in the lock file, for any platforms
    Lock(Streamed<provider_packages::LockArgs>),
    /// Copy the providers' packages into a mirror
    Mirror(Streamed<provider_packages::MirrorArgs>),
    /// Print the providers' schemas
    Schema(SchemaArgs),
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.command {
        Some(Command::Lock(args)) => return args.run(context, provider_packages::lock),
        Some(Command::Mirror(args)) => return args.run(context, provider_packages::mirror),
        Some(Command::Schema(args)) => return schema(args, context),
        None => {}
    }
    let directory = Directory::open(context, &args.variables)?;
    let suite = directory.suite(context, &args.tests, Rigour::Test)?;
    let in_state = init::providers_in_state(context, &directory)?;

    let mut lines = vec!["The configuration needs:".to_owned(), ".".to_owned()];
    add_branches(&suite.config, suite.config.root(), "", &mut lines);
    for file in &suite.files {
        let own = suite.providers_of(file).into_keys().map(|source| format!("    provider[{source}]"));
        let mut needs: Vec<_> = own.collect();
        for (run, helper) in
            file.runs.iter().filter(|run| run.helper.is_some()).map(|run| (run, suite.config_of(run)))
        {
            needs.push(format!("    run.{}", run.name));
            add_branches(helper, helper.root(), "    ", &mut needs);
        }
        if !needs.is_empty() {
            lines.push(format!("\nThe test file {} needs:\n{}", file.name, needs.join("\n")));
        }
    }
    if !in_state.is_empty() {
        lines.push("\nThe state needs:".to_owned());
        lines.extend(in_state.iter().map(|source| format!("    provider[{source}]")));
    }
    context.ui.line(lines.join("\n"));
    Ok(())
}

fn add_branches(config: &Config, module: &Module, indent: &str, lines: &mut Vec<String>) {
    let providers = module.needed_providers().into_iter();
    let providers = providers.map(|(source, allowed)| (format!("provider[{source}] {allowed}"), None));
    let children = module.children.iter().map(|(name, id)| (format!("module.{name}"), Some(&config[*id])));
    let mut branches = providers.chain(children).peekable();
    while let Some((label, child)) = branches.next() {
        let (fork, stem) =
            if branches.peek().is_some() { ("├── ", "│   ") } else { ("└── ", "    ") };
        lines.push(format!("{indent}{fork}{}", label.trim_end()));
        if let Some(child) = child {
            add_branches(config, child, &format!("{indent}{stem}"), lines);
        }
    }
}

#[derive(clap::Args)]
struct SchemaArgs {
    /// Print JSON, which is the only format
    #[arg(long, required = true)]
    json: bool,
    #[command(flatten)]
    variables: VarArgs,
}

fn schema(args: SchemaArgs, context: &Context) -> Result {
    let directory = Directory::open(context, &args.variables)?;
    let state = engine::read_state(context, &directory.locate(context, &StateArgs::default())?)?;
    let schemas = engine::schemas(context, &directory.load(context)?, &state, SchemaScope::All)?;
    context.ui.print(json::schemas(&schemas).or_fail("Cannot show the schemas")?);
    context.ui.print("\n");
    Ok(())
}
