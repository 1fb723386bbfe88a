//! `nigari force-unlock`: releases a lock whose holder is gone, or with `-all` every lock of one command.

use nigari_backend::{LockInfo, StateLocation};

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::unlock_run;
use crate::error::{Error, OrFail, Result};
use crate::flags::{AllArgs, VarArgs};
use crate::roots::{Estate, OF_MANY_ROOTS, Root};

const NOT_RELEASED: &str = "The lock was not released";

#[derive(clap::Args)]
pub struct Args {
    /// The ID that the refusal showed; with -all, that of any one of the command's locks
    lock_id: String,
    /// Do not ask for approval
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    roots: AllArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    if args.roots.all {
        return all(&args, context);
    }
    let location = backend::load_and_locate(context, &args.variables, &StateArgs::default())?;
    confirm(&args, context, "Release the state's lock?")?;
    release(context, &location, &args.lock_id)?;
    context.ui.line("The state is unlocked.");
    Ok(())
}

fn all(args: &Args, context: &Context) -> Result {
    let (ui, estate) = (&context.ui, Estate::find(context, &args.roots.choice, &args.variables)?);
    let holders = estate.each(ui, holder)?;
    let roots = estate.roots.iter().map(|it| &it.root).zip(&holders);
    let mut locks = Vec::from_iter(roots.filter_map(|(root, found)| Some((root, found.as_ref()?.as_ref()?))));
    let Some(&(_, (_, named))) = locks.iter().find(|(_, (_, lock))| lock.id == args.lock_id) else {
        return Err(Error::new(NOT_RELEASED, format!("No root here has the lock {:?}.", args.lock_id)));
    };
    let is_of_many = named.info.starts_with(OF_MANY_ROOTS);
    locks.retain(|(_, (_, lock))| lock.id == named.id || (is_of_many && lock.info == named.info));
    let paths = Vec::from_iter(locks.iter().map(|(root, _)| root.path.as_str())).join(", ");
    confirm(args, context, &format!("Release the locks of {paths}?"))?;
    let released = estate.each(ui, |root| {
        let own = locks.iter().find(|(locked, _)| locked.path == root.path);
        own.map_or(Ok(()), |(_, (location, lock))| release(&root.context, location, &lock.id))
    })?;
    estate.require_all(&released, "unlocked")?;
    ui.line(format_args!("Unlocked: {paths}."));
    estate.require_all(&holders, "checked for a lock")
}

/// A backend names the holder only to one who tries to lock.
fn holder(root: &Root) -> Result<Option<(StateLocation, LockInfo)>> {
    let location = backend::load_and_locate(&root.context, &root.variables, &StateArgs::default())?;
    let mut store = location.open().or_fail("The backend cannot be used")?;
    match store.try_lock(&LockInfo::new("force-unlock")) {
        Err(nigari_backend::Error::Locked(holder)) => Ok(holder.map(|holder| (location, *holder))),
        taken => taken.and_then(|()| store.unlock()).map(|()| None).or_fail("The backend cannot be used"),
    }
}

fn confirm(args: &Args, context: &Context, question: &str) -> Result {
    let warning = "If its holder is still running, two runs can then change the same objects.";
    if !args.force && !context.ui.confirm(question, warning)? {
        context.ui.line("The lock was left alone.");
        return Err(Error::REPORTED);
    }
    Ok(())
}

fn release(context: &Context, location: &StateLocation, id: &str) -> Result {
    if !unlock_run(context, location, id)? {
        let released = location.open().and_then(|mut store| store.force_unlock(id));
        released.map_err(|cause| Error::new(NOT_RELEASED, format!("Failed to unlock state: {cause}")))?;
    }
    Ok(())
}
