//! `nigari coordinator`: serves the cluster while it holds the lease in Redis, and stands by otherwise.

mod blobs;
mod conversations;
mod environment;
mod previous;
mod site;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::{Actor, Arbiter, System};
use nigari_backend::StateLocation;
pub use nigari_run::wire::{self, Phase, RunSummary, Secrets};
use nigari_run::{Settings, unusable};
use nigari_scheduler::Timing;
use nigari_service::{Listening, Network};
use nigari_store::{Election, RedisKey, RedisStore, StoreError};
use nigari_value::Diagnostic;
use tokio::signal::unix::{SignalKind, signal};

pub(crate) use self::blobs::Blobs;
use crate::actors::{Candidate, LeaseActor, Seat, Withdraw};
use crate::evaluator::Budget;

/// Keeps a cluster's keys apart from those of runs that use the same Redis without one.
const NAMESPACE: &str = "cluster";
const NETWORK_THREADS: usize = 2;

pub struct Options {
    pub network: Network,
    pub redis: String,
    /// What the journal and the bundles are encrypted with.
    pub redis_key: RedisKey,
    pub data_dir: PathBuf,
    pub lease: Duration,
    pub worker_grace: Duration,
    /// How long an ended run is remembered.
    pub keep_runs: Duration,
    pub approval_timeout: Duration,
    /// In bytes, for the evaluation of one run.
    pub run_memory: Option<u64>,
}

/// Names a state across the cluster.
pub fn state_key(state: &StateLocation) -> Result<String, Diagnostic> {
    match state.file() {
        Some(file) => Ok(format!("{}:{}", crate::host_name(), file.display())),
        None => state.name_in_cluster().map_err(unusable),
    }
}

/// Serves until SIGTERM or SIGINT, and then hands the lease on.
pub fn serve(options: Options) -> Result<(), Diagnostic> {
    options.network.check()?;
    let runtime = crate::runtime(NETWORK_THREADS).map_err(cannot("start"))?;
    let actors = std::thread::Builder::new().name("actors".into()).stack_size(crate::ACTOR_STACK);
    let serving = actors.spawn(|| System::with_tokio_rt(|| runtime).block_on(listen_and_lead(options)));
    serving.map_err(cannot("start"))?.join().map_err(|_| cannot("go on")("it panicked"))?
}

async fn listen_and_lead(options: Options) -> Result<(), Diagnostic> {
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot("catch signals"))?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot("catch signals"))?;
    let blobs = Arc::new(Blobs::open(&options.data_dir).map_err(cannot("use its data directory"))?);
    let (seat, (failures, mut failed)) = (Seat::default(), tokio::sync::mpsc::unbounded_channel());
    let leader = site::Leader { seat: seat.clone(), blobs: blobs.clone() };
    let Listening { address, stopped } = options.network.open(Arc::new(leader)).await?;

    let Options { redis, redis_key, lease, keep_runs, approval_timeout, .. } = options;
    let timing = Timing { grace: options.worker_grace, ..Timing::default() };
    let candidate = Candidate {
        acquire: Arc::new(bidder(redis, redis_key, format!("{} ({address})", crate::host_name()), lease)),
        lease,
        settings: Settings { timing, keep_runs, approval_timeout },
        environment: blobs.clone(),
        blobs,
        budget: Budget::new(options.run_memory),
        actors: Arbiter::current(),
        seat,
        failures,
    };
    let lease = LeaseActor::start_in_arbiter(&Arbiter::new().handle(), |_| LeaseActor::new(candidate));
    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        why = stopped => Err(why),
        why = failed.recv() => Err(why.unwrap_or_else(nigari_run::internal_error)),
    };
    lease.send(Withdraw).await.ok();
    outcome
}

/// It connects with its first bid, so that a coordinator may start before Redis does.
fn bidder(
    url: String,
    key: RedisKey,
    name: String,
    lease: Duration,
) -> impl Fn() -> Result<Election, StoreError> {
    let connected = OnceLock::new();
    move || {
        let store = match connected.get() {
            Some(store) => store,
            None => {
                let store = RedisStore::connect(&url, &key, NAMESPACE)?;
                store.warnings()?.iter().for_each(|warning| tracing::warn!("{warning}"));
                connected.get_or_init(|| store)
            }
        };
        store.acquire(&name, lease)
    }
}

pub(crate) fn cannot<E: std::fmt::Display>(action: &str) -> impl Fn(E) -> Diagnostic + use<E> {
    let summary = format!("The coordinator cannot {action}");
    move |cause| Diagnostic::error(&summary, cause.to_string())
}
