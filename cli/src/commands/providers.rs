//! `providers`: which providers each module, and the state, need.

use clap::Subcommand;
use nigari_config::{Config, Module};

use super::{init, show};
use crate::configuration::Directory;
use crate::context::Context;
use crate::error::Result;
use crate::flags::VarArgs;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    variables: VarArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Print the providers' schemas
    Schema(show::SchemaArgs),
}

pub fn run(args: Args, context: &Context) -> Result {
    if let Some(Command::Schema(args)) = args.command {
        return show::provider_schemas(args, context);
    }
    let directory = Directory::open(context, &args.variables)?;
    let config = context.ui.loaded(Config::load(&context.dir, &context.data_dir, &directory.options))?;
    let in_state = init::providers_in_state(context, &directory)?;

    let mut lines = vec!["The configuration needs:".to_owned(), ".".to_owned()];
    add_branches(&config, config.root(), "", &mut lines);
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
