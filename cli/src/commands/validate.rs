//! `nigari validate`: checks the configuration for any values of its variables, without a state.

use nigari_render::Palette;

use crate::configuration::Directory;
use crate::context::Context;
use crate::engine;
use crate::error::{Error, OrFail, Result};
use crate::flags::{JsonArgs, VarArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: JsonArgs,
    /// Accepted for OpenTofu's sake: test files are never read
    #[arg(long)]
    no_tests: bool,
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let (diagnostics, sources) = context.ui.holding(|| {
        let inputs = Directory::open(context, &args.variables)?.load(context)?;
        context.ui.check(&engine::with_host(context, |host| nigari_planner::validate(&inputs, host))?)
    });
    let validation = nigari_render::json::validation(&diagnostics, &sources);
    let json = || serde_json::to_vec_pretty(&validation).or_fail("Cannot write JSON");
    args.format.show(&context.ui, json, || {
        context.ui.check(&diagnostics)?;
        let Palette { bold, green, reset, .. } = context.ui.palette();
        let but = if diagnostics.is_empty() { "" } else { ", with the warnings above" };
        context.ui.line(format_args!("{bold}{green}Success!{reset} The configuration is valid{but}."));
        Ok(())
    })?;
    if diagnostics.has_errors() { Err(Error::REPORTED) } else { Ok(()) }
}
