//! `nigari coordinator`: serves the cluster while it holds the lease in Redis, and stands by otherwise.

mod aftermath;
mod blobs;
mod conversations;
mod custody;
mod drive;
mod election;
mod exclusive;
mod feed;
mod files;
mod follow;
mod launch;
mod questions;
mod record;
mod relay;
mod site;
mod strays;
mod term;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use actix::System;
use nigari_service::{Listening, Network};
use nigari_store::{RedisKey, RedisStore};
use nigari_value::Diagnostic;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::blobs::Blobs;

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
    let store =
        RedisStore::connect(&options.redis, &options.redis_key, NAMESPACE).map_err(cannot("use Redis"))?;

    let (current, term) = watch::channel(None);
    let hears_redis = Arc::new(AtomicBool::new(false));
    let leader = site::Leader { term, hears_redis: hears_redis.clone(), blobs: blobs.clone() };
    let Listening { address, stopped } = options.network.open(Arc::new(leader)).await?;

    let stop = async {
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            why = stopped => Err(why),
        }
    };
    let name = format!("{} ({address})", crate::host_name());
    election::Candidate { name, options: &options, store, blobs, current, hears_redis }.stand(stop).await
}

fn cannot<E: std::fmt::Display>(action: &str) -> impl Fn(E) -> Diagnostic + use<E> {
    let summary = format!("The coordinator cannot {action}");
    move |cause| Diagnostic::error(&summary, cause.to_string())
}
