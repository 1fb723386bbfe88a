//! `nigari state mv`: gives a module, a resource or an instance another address, or moves it to another file.

use std::path::PathBuf;
use std::sync::Arc;

use nigari_state::State;
use nigari_value::addr::{AbsResource, ConfigResource, InstanceAddr, InstanceKey, ModuleInstance, Target};

use super::{EditArgs, not_found, require_stored, with_backup};
use crate::backend;
use crate::context::Context;
use crate::engine::hold_state;
use crate::error::{Error, OrFail, Result};

const OPERATION: &str = "state-mv";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nigari state mv aws_instance.web module.app.aws_instance.web")]
pub struct Args {
    source: Target,
    destination: Target,
    /// Only list what would be moved
    #[arg(long)]
    dry_run: bool,
    /// Move it into this state file
    #[arg(long, value_name = "FILE")]
    state_out: Option<PathBuf>,
    /// Copy the -state-out file to this one first
    #[arg(long, value_name = "FILE", requires = "state_out")]
    backup_out: Option<PathBuf>,
    #[command(flatten)]
    edit: EditArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let location = args.edit.locate(context)?;
    let mut held = hold_state(context, &location, args.edit.lock, OPERATION)?;
    require_stored(&held.state)?;
    let mut other = None;
    if let Some(path) = args.state_out {
        let out = with_backup(context, backend::locate_file(context, path)?, args.backup_out);
        if out.key().or_fail("Invalid -state-out")? != location.key().or_fail("Invalid backend")? {
            other = Some(hold_state(context, &out, args.edit.lock, OPERATION)?);
        }
    }

    let mut remaining = held.state.clone();
    let moves = moves(&remaining, &args.source, &args.destination)?;
    let mut receiving = other.as_ref().map(|other| other.state.clone());
    transfer(&moves, &mut remaining, receiving.as_mut())?;
    if !args.dry_run {
        // The destination first: a failure in between then leaves the objects in both states, not in neither.
        if let (Some(other), Some(receiving)) = (&mut other, receiving) {
            other.save(receiving)?;
        }
        held.save(remaining)?;
    }
    let verb = if args.dry_run { "Would move" } else { "Moved" };
    moves.iter().for_each(|(from, to)| context.ui.line(format_args!("{verb} {from} to {to}")));
    other.map_or(Ok(()), |other| other.release()).and(held.release())
}

fn refuse(detail: String) -> Error {
    Error::new("Cannot make this move", detail)
}

/// Splits a move into pairs of one kind: module instances without their descendants, resources, or instances.
fn moves(state: &State, source: &Target, destination: &Target) -> Result<Vec<(Target, Target)>> {
    let unkeyed = |addr: &AbsResource| addr.instance(InstanceKey::None);
    let (from, to) = match (source, destination) {
        (Target::Module(from), Target::Module(to)) => {
            let inside = state.modules().filter(|module| module.starts_with(from));
            let pairs = Vec::from_iter(inside.map(|module| {
                let rest: ModuleInstance = module.steps().iter().skip(from.steps().len()).cloned().collect();
                (Target::Module(module.clone()), Target::Module(to.join(&rest)))
            }));
            return if pairs.is_empty() { Err(not_found(source)) } else { Ok(pairs) };
        }
        (Target::Module(_), _) | (_, Target::Module(_)) => {
            return Err(refuse(format!(
                "Of {source} and {destination}, one is a module and the other is not."
            )));
        }
        (Target::Resource(from), Target::Resource(to)) => (unkeyed(from), unkeyed(to)),
        (Target::Resource(from), Target::Instance(to)) => (unkeyed(from), to.clone()),
        (Target::Instance(from), Target::Resource(to)) => (from.clone(), unkeyed(to)),
        (Target::Instance(from), Target::Instance(to)) => (from.clone(), to.clone()),
    };
    if (from.resource.mode, &from.resource.kind) != (to.resource.mode, &to.resource.kind) {
        return Err(refuse(format!("{source} and {destination} differ in type or mode.")));
    }
    if state.instance(&from).is_some() {
        return Ok(vec![(Target::Instance(from), Target::Instance(to))]);
    }
    match (source, destination) {
        (Target::Resource(whole), Target::Resource(_)) if state.resource(whole).is_some() => {
            Ok(vec![(source.clone(), destination.clone())])
        }
        (Target::Resource(whole), _) if state.resource(whole).is_some() => {
            Err(refuse(format!("{source} is a whole resource with keys, and {destination} is one instance.")))
        }
        _ => Err(not_found(source)),
    }
}

/// Makes the moves within `source`, or from it into `other`.
fn transfer(moves: &[(Target, Target)], source: &mut State, other: Option<&mut State>) -> Result {
    let before = source.clone();
    let mut arrivals = Vec::new();
    for (from, to) in moves {
        let addrs: Vec<InstanceAddr> = match from {
            Target::Module(module) => before
                .resources_in(module)
                .flat_map(|(addr, _)| before.instances_of(addr))
                .map(|(a, _)| a)
                .collect(),
            _ => super::select(&before, from),
        };
        for addr in addrs {
            let new = match to {
                Target::Module(module) => InstanceAddr { module: module.clone(), ..addr.clone() },
                Target::Resource(resource) => resource.instance(addr.key.clone()),
                Target::Instance(instance) => instance.clone(),
            };
            arrivals.extend(source.take_instance(&addr).map(|instance| (addr.config(), new, instance)));
        }
    }

    let destination = other.unwrap_or(source);
    let is_taken = |to: &Target| match to {
        Target::Module(module) => destination.resources_in(module).next().is_some(),
        Target::Resource(resource) => destination.resource(resource).is_some(),
        Target::Instance(instance) => destination.instance(instance).is_some(),
    };
    if let Some((from, to)) = moves.iter().find(|(_, to)| is_taken(to)) {
        return Err(refuse(format!("{from} cannot move to {to}, where the state has something already.")));
    }
    let mut left = Vec::new();
    for (block, addr, mut instance) in arrivals {
        if let Some(resource) = destination.resource(&addr.abs_resource()) {
            instance.provider.config = resource.provider.clone();
        }
        destination.put_instance(&addr, instance);
        left.push(block);
    }
    left.sort();
    left.dedup();
    clear_dependencies_on(&left, destination);
    Ok(())
}

/// A list that names a block which objects have left may no longer be true. The next apply writes it anew.
fn clear_dependencies_on(sorted_blocks: &[ConfigResource], state: &mut State) {
    for (addr, instance) in state.clone().instances() {
        if let Some(object) = &instance.current
            && object.dependencies.iter().any(|block| sorted_blocks.binary_search(block).is_ok())
        {
            let mut instance = instance.clone();
            instance
                .current
                .iter_mut()
                .for_each(|object| Arc::make_mut(object).dependencies = Arc::default());
            state.put_instance(&addr, instance);
        }
    }
}
