//! `nigari import`: puts an existing object into the state, without a plan.

use std::path::PathBuf;

use nigari_render::Palette;
use nigari_value::addr::InstanceAddr;

use crate::backend::StateArgs;
use crate::configuration::Directory;
use crate::context::Context;
use crate::engine;
use crate::error::{Error, Result};
use crate::flags::{InputArgs, LockArgs, VarArgs};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari import 'aws_instance.web[0]' i-0a1b2c3d")]
pub struct Args {
    /// The instance of a resource in the configuration
    address: InstanceAddr,
    /// What the provider knows the object by
    id: String,
    /// Read the configuration in this folder, with the working directory's state and providers
    #[arg(long, value_name = "DIR", default_value = ".")]
    config: PathBuf,
    /// One object is imported, whatever this says
    #[arg(long, value_name = "N", hide = true)]
    parallelism: Option<u32>,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    remote_version: crate::backend::RemoteVersionArgs,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let root = args.config.strip_prefix(&context.dir).unwrap_or(&args.config);
    let root = nigari_config::clean_path(&root.to_string_lossy());
    if !nigari_config::has_configuration(&context.dir.join(&root)) {
        let detail =
            format!("{} has no .tf or .tofu files to import into.", context.dir.join(&root).display());
        return Err(Error::new("No configuration files", detail));
    }
    let directory = Directory::open_to_plan_in(context, &root, &args.variables, args.input.enabled())?;
    let location = directory.locate(context, &args.state)?;
    let inputs = directory.load(context)?;
    args.remote_version.check(context, &location)?;
    let mut held = engine::hold_state(context, &location, args.lock, "import")?;
    let state = held.state.clone();
    let (state, diagnostics) = engine::with_host(context, |host| {
        nigari_planner::import(&inputs, state, &args.address, &args.id, host)
    })?;
    context.ui.check(&diagnostics)?;
    let mut state = state.ok_or(Error::REPORTED)?;
    state.notes.doubts.remove(&args.address);
    held.save(state)?;
    held.release()?;
    let Palette { bold, green, reset, .. } = context.ui.palette();
    context.ui.line(format_args!("{bold}{green}Import successful!{reset} {} is in the state.", args.address));
    Ok(())
}
