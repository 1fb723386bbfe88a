//! `nigari runs`: a cluster's runs, and what runs have left behind.

mod attach;
mod describe;
mod discard;

use nigari_backend::StateLocation;
use nigari_client::Client;
use nigari_coordinator::cluster::{Phase, RunSummary, state_key};
use nigari_graph::RunId;

use crate::backend::{self, StateArgs};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::flags::{ClusterFlags, Streamed, VarArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the cluster's runs, the newest first
    List(describe::ListArgs),
    /// Show where a run stands, or write its timeline as a page
    Show(describe::ShowArgs),
    /// Follow a run, answer it, and collect its result
    Attach(Streamed<attach::Args>),
    /// Interrupt a run, as Ctrl-C would; a second time stops its providers, and a third kills them
    Cancel(Selection),
    /// Drop the results of a dead run that the state has moved on without
    Discard(discard::Args),
}

pub fn run(args: Args, context: &Context) -> Result {
    match args.command {
        Command::List(args) => describe::list(args, context),
        Command::Show(args) => describe::show(args, context),
        Command::Attach(args) => args.run(context, attach::run),
        Command::Cancel(selection) => cancel(&selection, context),
        Command::Discard(args) => discard::run(args, context),
    }
}

/// Names one run.
#[derive(clap::Args)]
struct Selection {
    /// [default: the latest run of this directory's state]
    id: Option<RunId>,
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    variables: VarArgs,
    #[command(flatten)]
    state: StateArgs,
}

impl Selection {
    fn locate(&self, context: &Context) -> Result<StateLocation> {
        backend::load_and_locate(context, &self.variables, &self.state)
    }

    fn find(&self, context: &Context) -> Result<(Client, RunSummary)> {
        let client = self.cluster.client()?;
        let mut runs = client.runs()?;
        let missing = |what: String| {
            Error::new(
                format!("The cluster has no run {what}"),
                "`nigari runs list` shows those that it has.",
            )
        };
        let found = match self.id {
            Some(id) => runs.into_iter().find(|run| run.id == id).ok_or_else(|| missing(id.to_string()))?,
            None => {
                let state = state_key(&self.locate(context)?)?;
                runs.retain(|run| StateLocation::is_same_name(&run.state, &state));
                // A later run that was refused the lock must not hide the one that has it.
                let holder = runs
                    .iter()
                    .rposition(|run| !matches!(run.phase, Phase::WaitingForLock | Phase::Ended { .. }));
                holder
                    .map(|index| runs.swap_remove(index))
                    .or(runs.pop())
                    .ok_or_else(|| missing(format!("on {state}")))?
            }
        };
        Ok((client, found))
    }
}

fn cancel(selection: &Selection, context: &Context) -> Result {
    let (client, run) = selection.find(context)?;
    if matches!(run.phase, Phase::Ended { .. }) {
        context.ui.line(format_args!("Run {} has ended already.", run.id));
    } else {
        client.cancel(run.id)?;
        context.ui.line(format_args!(
            "Run {0} is interrupted. `nigari runs attach {0}` follows it to its end.",
            run.id
        ));
    }
    Ok(())
}
