//! `nigari worker`: executes a cluster's operations on this machine.

use std::path::PathBuf;

use nigari_worker::{ClusterOptions, serve_cluster};
use tokio::signal::unix::{SignalKind, signal};

use crate::context::{Context, variable};
use crate::error::{OrFail, Result};
use crate::flags::{ClusterFlags, DEFAULT_POOL};

const EXAMPLES: &str = "Example:
  NIGARI_TOKEN=... nigari worker -coordinator=https://one:7700,https://two:7700 -data-dir=/var/lib/nigari

On SIGTERM or Ctrl-C the worker finishes what it runs, delivers the results, and exits.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Where results wait for delivery, and providers are cached; keep it across restarts
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// How many operations run at once
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    slots: u32,
    /// Serve the runs that ask for this pool
    #[arg(long, value_name = "NAME", default_value = DEFAULT_POOL)]
    pool: String,
    /// Stop idle provider processes above this number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_providers: Option<u32>,
}

pub fn run(args: Args, _: &Context) -> Result {
    let Args { cluster, data_dir, slots, pool, max_providers } = args;
    // The connections get a thread of their own, so that no work on the actor's delays a heartbeat.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.or_fail("Cannot start the worker")?;
    actix::System::with_tokio_rt(move || runtime).block_on(async {
        let mut terminate = signal(SignalKind::terminate()).or_fail("Cannot listen for signals")?;
        let mut interrupt = signal(SignalKind::interrupt()).or_fail("Cannot listen for signals")?;
        let drain = async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let outbox_secret =
            variable("NIGARI_OUTBOX_KEY").or_else(|| variable("NIGARI_TOKEN")).unwrap_or_default();
        let options = ClusterOptions {
            coordinators: cluster.coordinators()?,
            data_dir,
            outbox_secret,
            pool,
            slots,
            max_providers,
        };
        serve_cluster(options, drain).await.or_fail("The worker has stopped")
    })
}
