//! `nigari state replace-provider`: hands every resource of one provider over to another.

use nigari_value::addr::ProviderSource;

use super::{EditArgs, require_stored};
use crate::context::Context;
use crate::engine::hold_state;
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari state replace-provider registry.terraform.io/acme/db acme/db")]
pub struct Args {
    from: ProviderSource,
    to: ProviderSource,
    /// Do not ask for approval
    #[arg(long)]
    auto_approve: bool,
    #[command(flatten)]
    edit: EditArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let Args { from, to, auto_approve, edit } = args;
    let mut held = hold_state(context, &edit.locate(context)?, edit.lock, "state-replace-provider")?;
    require_stored(&held.state)?;
    let mut state = held.state.clone();
    let mut listed = Vec::new();
    for (addr, resource) in held.state.resources().filter(|(_, resource)| resource.provider.source == from) {
        let mut resource = resource.clone();
        resource.provider.source = to.clone();
        resource.instances.values_mut().for_each(|instance| instance.provider.config.source = to.clone());
        state.put_resource(addr.clone(), resource);
        listed.push(format!("  {addr}\n"));
    }
    for doubt in state.notes.doubts.values_mut().filter(|doubt| doubt.provider.config.source == from) {
        doubt.provider.config.source = to.clone();
        listed.push(format!("  {} (in doubt)\n", doubt.addr));
    }
    if listed.is_empty() {
        context.ui.line(format_args!("No resource uses {from}."));
        return held.release();
    }
    context.ui.line(format_args!("These resources will use {to} instead of {from}:\n\n{}", listed.concat()));
    if auto_approve || context.ui.confirm("Replace their provider?", "Only the state changes.")? {
        held.save(state)?;
        context.ui.line(format_args!("Replaced the provider of {} resource(s).", listed.len()));
    } else {
        context.ui.line("Nothing was changed.");
    }
    held.release()
}
