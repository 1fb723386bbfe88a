//! `nigari runs discard`: the way out when a dead run's results no longer fit the state.

use nigari_backend::{LockInfo, StateLocation};
use nigari_client::Client;
use nigari_coordinator::cluster::state_key;
use nigari_coordinator::recovery::{Inspection, Receipt, Results, Standing};
use nigari_graph::RunId;

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::engine::{self, Journals};
use crate::error::{Error, OrFail, Result};
use crate::flags::VarArgs;

#[derive(clap::Args)]
pub struct Args {
    id: RunId,
    /// Do not ask
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    journals: Journals,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    state: StateArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let location = backend::load_and_locate(context, &args.variables, &args.state)?;
    let archives = args.journals.archives(context, &location)?;
    // Asked first, so that the run has ended by the time that the archives are inspected.
    let cluster = cluster_with_remains(&args, &location)?;
    let mut is_busy = false;
    for archive in &archives {
        let Inspection::Free(ended) = archive.inspect()? else {
            is_busy = true;
            continue;
        };
        let Some(ended) = ended.into_iter().find(|ended| ended.run == args.id) else { continue };
        match &ended.results {
            Results::Damaged(cause) => {
                context.ui.line(format_args!("The results of run {} cannot be read: {cause}.", args.id))
            }
            _ => context.ui.line(format_args!("Run {} knows of these objects:", args.id)),
        }
        for (addr, what) in ended.objects() {
            context.ui.line(format_args!("  {addr}: {what}"));
        }
        if cluster.is_some() {
            context.ui.line("Any files that it changed and that nobody has fetched go too.");
        }
        if !args.force
            && !context.ui.confirm("Forget that?", "Those that the state lacks will have to be imported.")?
        {
            return Err(Error::new("Nothing was discarded", "The run's results stay where they are."));
        }
        ended.lock.iter().try_for_each(|lock| release(&location, lock))?;
        // What workers have delivered is intact, and goes into the state.
        let is_damaged = matches!(ended.results, Results::Damaged(_));
        let late = ended.late.iter().filter(|_| !is_damaged).map(|late| late.attempt).collect();
        cluster.iter().try_for_each(|client| client.drop_files(args.id))?;
        archive.discard(Receipt { run: args.id, late })?;
        context.ui.line("The run's results are discarded.");
        return Ok(());
    }
    let cluster = cluster.filter(|_| !is_busy);
    if let Some(client) = &cluster {
        let warning = "`nigari runs attach` would fetch them.";
        if !args.force && !context.ui.confirm("Drop the files that the run changed?", warning)? {
            return Err(Error::new("Nothing was discarded", "The run's files stay where they are."));
        }
        client.drop_files(args.id)?;
        context.ui.line("The run's files are discarded.");
    }
    if !archives.iter().any(|archive| archive.standing(args.id) == Standing::Running)
        && free_file(&args, context, &location)?
    {
        context.ui.line("The state file no longer waits for the run.");
        return Ok(());
    }
    if cluster.is_some() {
        return Ok(());
    }
    Err(Error::new(
        format!("Run {} has left nothing for this state", args.id),
        "It is still running, or all its results are in the state.",
    ))
}

/// The cluster, if the run has ended there on this state and left results or files.
fn cluster_with_remains(args: &Args, location: &StateLocation) -> Result<Option<Client>> {
    let Some(client) = args.journals.cluster.client_if_any()? else { return Ok(None) };
    let (state, runs) = (state_key(location)?, client.runs()?);
    let has_remains = runs
        .iter()
        .any(|run| run.id == args.id && run.uncollected && StateLocation::is_same_name(&run.state, &state));
    Ok(has_remains.then_some(client))
}

/// Ends a dead run's lock, since nothing will show that it is dead once its results are gone.
fn release(location: &StateLocation, lock: &str) -> Result {
    let mut store = location.open().or_fail("The backend cannot be used")?;
    let released = match store.try_lock(&LockInfo::new("discard")) {
        Ok(()) => store.unlock(),
        Err(nigari_backend::Error::Locked(Some(holder))) if holder.id == lock => store.force_unlock(lock),
        Err(_) => Ok(()),
    };
    released.or_fail("The state cannot be unlocked")
}

/// Drops the note that a detached run has in a state file, and returns whether there was one.
fn free_file(args: &Args, context: &Context, location: &StateLocation) -> Result<bool> {
    let run = args.id.to_string();
    // This also takes in what workers have kept of it.
    if engine::read_state_in(context, location, &args.journals)?.notes.detached_run() != Some(&run) {
        return Ok(false);
    }
    let warning = "What it created and the state lacks will have to be imported.";
    if !args.force && !context.ui.confirm("Stop waiting for the run?", warning)? {
        return Err(Error::new("Nothing was discarded", "The state file still waits for the run."));
    }
    let mut store = location.open().or_fail("The backend cannot be used")?;
    store.try_lock(&LockInfo::new("discard")).or_fail("The state cannot be locked")?;
    let mut state = store.read().or_fail("The state cannot be read")?.unwrap_or_default();
    if state.notes.unfinished.take_if(|note| note.run == run).is_some() {
        store.write(&state).or_fail("The state cannot be saved")?;
    }
    store.unlock().or_fail("The state cannot be unlocked")?;
    Ok(true)
}
