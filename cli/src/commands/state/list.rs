//! `nigari state list`: the addresses of resource instances.

use std::path::PathBuf;

use nigari_state::{Attributes, Object};
use nigari_value::addr::Target;

use super::{not_found, require_stored, select};
use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::read_state;
use crate::error::Result;
use crate::flags::VarArgs;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari state list module.network")]
pub struct Args {
    /// Only what is in these modules, resources or instances
    addresses: Vec<Target>,
    /// Only instances with this "id" attribute
    #[arg(long)]
    id: Option<String>,
    /// Read this file instead of the local backend's
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let location = backend::load_and_locate(context, &args.variables, &StateArgs::reading(args.state))?;
    let state = read_state(context, &location)?;
    require_stored(&state)?;
    let mut addrs = Vec::new();
    if args.addresses.is_empty() {
        addrs.extend(state.instances().map(|(addr, _)| addr));
    }
    for target in &args.addresses {
        let selected = select(&state, target);
        if selected.is_empty() {
            return Err(not_found(target));
        }
        addrs.extend(selected);
    }
    if args.id.is_some() {
        addrs.retain(|addr| state.object(addr, None).and_then(|object| id_of(object)) == args.id);
    }
    context.ui.messages(|stream| {
        addrs.iter().try_for_each(|addr| stream.message("resource_address", &addr.to_string(), ()))
    });
    context.ui.text(addrs.iter().map(|addr| format!("{addr}\n")).collect::<String>());
    Ok(())
}

fn id_of(object: &Object) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct WithId {
        id: String,
    }
    match &object.attributes {
        Attributes::Json(json) => serde_json::from_str(json).ok().map(|WithId { id }| id),
        Attributes::Flat(flat) => flat.get("id").cloned(),
    }
}
