//! `nigari resolve`: settles a doubt, as a person has found it to be.

use std::sync::Arc;

use nigari_config::ProvisionerWhen;
use nigari_planner::Inputs;
use nigari_scheduler::Pattern;
use nigari_state::{Doubt, Edit, Object, State, Status};
use nigari_value::addr::InstanceAddr;

use crate::backend::StateArgs;
use crate::configuration::Directory;
use crate::context::Context;
use crate::engine::{self, Journals};
use crate::error::{Error, OrFail, Result};
use crate::flags::{InputArgs, LockArgs, VarArgs};

const EXAMPLES: &str = "Examples:
  nigari resolve -import=vpc-0a1b2c3d aws_vpc.main    it exists: adopt it
  nigari resolve -retry aws_vpc.main                  it does not: create it at the next apply
  nigari resolve -retry 'module.app.*'                nor does any of these";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("finding").required(true))]
pub struct Args {
    /// An instance that `nigari doubts` lists, or several: * stands for any text
    address: String,
    /// The object exists, and the provider knows it by this id
    #[arg(long, value_name = "ID", group = "finding")]
    import: Option<String>,
    /// The object does not exist
    #[arg(long, group = "finding")]
    retry: bool,
    #[command(flatten)]
    journals: Journals,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let directory = match args.retry {
        true => Directory::open(context, &args.variables)?,
        false => Directory::open_to_plan(context, &args.variables, args.input.enabled())?,
    };
    let location = directory.locate(context, &args.state)?;
    let mut held = engine::hold_state_in(context, &location, &args.journals, args.lock, "resolve")?;
    let mut state = held.state.clone();
    let addresses = select(&state, &args.address)?;
    let doubts: Vec<_> = addresses.iter().filter_map(|addr| state.notes.doubts.remove(addr)).collect();
    let outcome = match (&args.import, &doubts[..]) {
        (_, []) => {
            let summary = format!("{} is not in doubt", args.address);
            return Err(Error::new(summary, "`nigari doubts` lists the instances that are."));
        }
        (None, _) => "will be created by the next apply",
        (Some(id), [doubt]) => adopt(context, &directory.load(context)?, &mut state, doubt, id)?,
        (Some(_), _) => {
            let summary = format!("{} matches {} doubts", args.address, doubts.len());
            return Err(Error::new(summary, "An id is that of one object, so -import takes one instance."));
        }
    };
    held.save(state)?;
    held.release()?;
    addresses.iter().for_each(|addr| context.ui.line(format_args!("{addr} {outcome}.")));
    Ok(())
}

/// An address is taken as one, even if its key has a `*`.
fn select(state: &State, text: &str) -> Result<Vec<InstanceAddr>> {
    match text.parse::<InstanceAddr>() {
        Err(_) if text.contains('*') => text
            .parse::<Pattern>()
            .and_then(|it| it.select(state.notes.doubts.keys()))
            .or_fail("Invalid pattern"),
        parsed => Ok(vec![parsed.or_fail("Invalid address")?]),
    }
}

/// Leaves the state as the create would have, had it been answered.
fn adopt(
    context: &Context,
    inputs: &Inputs,
    state: &mut State,
    doubt: &Doubt,
    id: &str,
) -> Result<&'static str> {
    let addr = &doubt.addr;
    if let Some(key) = doubt.depose {
        state.apply(&Edit::Depose { addr: addr.clone(), key });
    } else if doubt.is_presumed() {
        // The state may be from before the delete that went ahead of this create.
        state.apply(&Edit::Remove { addr: addr.clone(), deposed: None });
    }
    let (imported, diagnostics) =
        engine::with_host(context, |host| nigari_planner::import(inputs, state.clone(), addr, id, host))?;
    context.ui.check(&diagnostics)?;
    *state = imported.ok_or(Error::REPORTED)?;
    let block =
        inputs.config.module(&addr.config().module).and_then(|module| module.resources.get(&addr.resource));
    let unprovisioned = block.is_some_and(|block| {
        block.provisioners.iter().any(|provisioner| provisioner.when == ProvisionerWhen::Create)
    });
    if let Some((provider, object)) =
        state.instance(addr).and_then(|instance| Some((instance.provider.clone(), instance.current.clone()?)))
    {
        let object = Arc::new(Object {
            status: if unprovisioned { Status::Tainted } else { Status::Ready },
            dependencies: doubt.dependencies.clone(),
            create_before_destroy: doubt.create_before_destroy,
            ..Arc::unwrap_or_clone(object)
        });
        state.apply(&Edit::Put { addr: addr.clone(), deposed: None, provider, object, depose: None });
    }
    Ok(match unprovisioned {
        true => "is in the state, and tainted, because its provisioners never ran",
        false => "is in the state",
    })
}
