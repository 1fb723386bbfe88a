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
        listed.push(addr.to_string());
    }
    for doubt in state.notes.doubts.values_mut().filter(|doubt| doubt.provider.config.source == from) {
        doubt.provider.config.source = to.clone();
        listed.push(format!("{} (in doubt)", doubt.addr));
    }
    if listed.is_empty() {
        context.ui.line(format_args!("No resource uses {from}."));
        return held.release();
    }
    let intent = format!("These resources will use {to} instead of {from}");
    let fields = serde_json::json!({ "resources": listed, "from": from.to_string(), "to": to.to_string() });
    context.ui.messages(|stream| stream.message("replace_provider", &intent, fields));
    context.ui.text(format!("{intent}:\n\n  {}\n\n", listed.join("\n  ")));
    if auto_approve || context.ui.confirm("Replace their provider?", "Only the state changes.")? {
        held.save(state)?;
        context.ui.line(format_args!("Replaced the provider of {} resource(s).", listed.len()));
    } else {
        context.ui.line("Nothing was changed.");
    }
    held.release()
}
