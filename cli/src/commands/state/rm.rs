//! `nigari state rm`: forgets resource instances; their objects stay as they are.

use nigari_value::addr::Target;

use super::{EditArgs, not_found, require_stored, select};
use crate::context::Context;
use crate::engine::hold_state;
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari state rm 'aws_instance.web[0]' module.legacy")]
pub struct Args {
    /// Modules, resources or instances
    #[arg(required = true)]
    addresses: Vec<Target>,
    /// Only list what would be forgotten
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    edit: EditArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let mut held = hold_state(context, &args.edit.locate(context)?, args.edit.lock, "state-rm")?;
    require_stored(&held.state)?;
    let mut state = held.state.clone();
    let mut removed = Vec::new();
    for target in &args.addresses {
        for addr in select(&state, target) {
            state.take_instance(&addr);
            removed.push(addr);
        }
    }
    let list = |verb: &str| removed.iter().for_each(|addr| context.ui.line(format_args!("{verb} {addr}")));
    match (args.dry_run, removed.len()) {
        (true, 0) => context.ui.line("Nothing would be removed."),
        (true, _) => list("Would remove"),
        (false, 0) => {
            return Err(not_found(
                args.addresses.iter().map(Target::to_string).collect::<Vec<_>>().join(" or "),
            ));
        }
        (false, count) => {
            held.save(state)?;
            list("Removed");
            context.ui.line(format_args!("{count} resource instance(s) are no longer in the state."));
        }
    }
    held.release()
}
