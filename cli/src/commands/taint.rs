//! `nigari taint` and `nigari untaint`: mark an instance for replacement, and take the mark away.

use nigari_state::{Edit, Status};
use nigari_value::addr::{InstanceAddr, Mode};

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::hold_state;
use crate::error::{Error, Result};
use crate::flags::{LockArgs, VarArgs};

#[derive(clap::Args)]
pub struct Args {
    /// A resource instance, such as 'aws_instance.web[0]'
    address: InstanceAddr,
    /// Succeed even if the state has no such instance
    #[arg(long)]
    allow_missing: bool,
    #[command(flatten)]
    lock: LockArgs,
    #[command(flatten)]
    remote_version: backend::RemoteVersionArgs,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    state: StateArgs,
}

pub fn taint(args: Args, context: &Context) -> Result {
    mark(args, Status::Tainted, context)
}

pub fn untaint(args: Args, context: &Context) -> Result {
    mark(args, Status::Ready, context)
}

fn mark(args: Args, status: Status, context: &Context) -> Result {
    let addr = args.address;
    let (operation, outcome) = match status {
        Status::Tainted => ("taint", "is tainted: the next apply replaces it"),
        Status::Ready => ("untaint", "is no longer tainted"),
    };
    let refuse = |reason: &str| Error::new(format!("Cannot {operation} {addr}"), reason);
    if addr.resource.mode != Mode::Managed {
        return Err(refuse("Only managed resources are ever replaced."));
    }
    let location = backend::load_and_locate(context, &args.variables, &args.state)?;
    args.remote_version.check(context, &location)?;
    let mut held = hold_state(context, &location, args.lock, operation)?;
    match held.state.instance(&addr).map(|instance| instance.current.as_ref().map(|object| object.status)) {
        None if args.allow_missing => {
            context.ui.warn("No such instance", format!("The state has no {addr}."))
        }
        None => return Err(refuse("The state has no such instance. See \"nigari state list\".")),
        Some(None) => return Err(refuse("It has only deposed objects, which the next apply destroys.")),
        Some(Some(Status::Ready)) if status == Status::Ready => return Err(refuse("It is not tainted.")),
        Some(Some(_)) => {
            let mut state = held.state.clone();
            state.apply(&Edit::SetStatus { addr: addr.clone(), status });
            held.save(state)?;
            context.ui.line(format_args!("{addr} {outcome}."));
        }
    }
    held.release()
}
