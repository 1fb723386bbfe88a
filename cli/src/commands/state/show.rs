//! `nigari state show`: the attributes of one resource instance.

use std::path::PathBuf;

use nigari_planner::SchemaScope;
use nigari_render::{json, text};
use nigari_state::State;
use nigari_value::addr::InstanceAddr;

use crate::backend::StateArgs;
use crate::configuration::Directory;
use crate::context::Context;
use crate::engine;
use crate::error::{Error, OrFail, Result};
use crate::flags::{JsonArgs, SecretArgs, VarArgs};

#[derive(clap::Args)]
pub struct Args {
    /// A resource instance, such as 'aws_subnet.private["a"]'
    address: InstanceAddr,
    #[command(flatten)]
    format: JsonArgs,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    variables: VarArgs,
    /// Read this state file
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result {
    let directory = Directory::open(context, &args.variables)?;
    let state = engine::read_state(context, &directory.locate(context, &StateArgs::reading(args.state))?)?;
    let Some(instance) = state.instance(&args.address) else {
        let detail = format!("The state has no {}. `nigari state list` shows what it has.", args.address);
        return Err(Error::new("No such instance", detail));
    };
    let schemas = engine::schemas(context, &directory.load(context)?, &state, SchemaScope::InUse)?;
    const FAILED: &str = "Cannot show the instance";
    let mut alone = State::default();
    alone.put_instance(&args.address, instance.clone());
    let ui = &context.ui;
    args.format.show(
        ui,
        || json::state(&alone, &schemas).or_fail(FAILED),
        || {
            let text = text::instance(&args.address, instance, &schemas, ui.style(args.secrets));
            text.map(|text| ui.print(text)).or_fail(FAILED)
        },
    )
}
