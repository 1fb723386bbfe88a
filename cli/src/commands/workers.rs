//! `nigari workers`: lists a cluster's live workers.

use std::time::Duration;

use nigari_coordinator::WorkerSummary;

use crate::context::Context;
use crate::error::Result;
use crate::flags::ClusterFlags;

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(args: Args, context: &Context) -> Result {
    let workers = args.cluster.client()?.status()?.workers;
    if args.json {
        let objects = workers.iter().map(WorkerSummary::to_json);
        return context.ui.json(&objects.collect::<Vec<_>>());
    }
    if workers.is_empty() {
        context.ui.line("No worker is connected.");
        return Ok(());
    }
    let rows = workers.into_iter().map(|worker| {
        let connected = humantime::format_duration(Duration::from_secs(worker.connected_for.as_secs()));
        let status = match &worker.unfit {
            Some(reason) => format!("takes no work: {reason}"),
            None if worker.draining => "draining".to_owned(),
            None => format!("connected for {connected}"),
        };
        [worker.id.to_string(), worker.name, worker.pool, format!("{}/{}", worker.busy, worker.slots), status]
    });
    context.ui.table(["ID", "NAME", "POOL", "BUSY", "STATUS"], rows);
    Ok(())
}
