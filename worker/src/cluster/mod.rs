//! A worker as a process of its own: its data directory, and its link to whichever coordinator leads.

mod blobs;
mod fitness;
mod outbox;

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use actix::{Actor, Addr};
use nigari_proto::cluster::{Closed, Coordinators, DialError, Door, SILENCE, WorkerLink};

pub(crate) use self::blobs::{Blob, Blobs, FetchError};
use self::fitness::Fitness;
pub(crate) use self::outbox::Outbox;
use self::outbox::OutboxError;
use crate::actor::{Connected, Orders, Storage, Worker};
use crate::machine::{Input, Profile};
use crate::plugin::Pool;

const REDIAL_PAUSE: Duration = Duration::from_millis(200);

pub struct ClusterOptions {
    pub coordinators: Coordinators,
    pub data_dir: PathBuf,
    /// What the results of runs with an encrypted state are encrypted with.
    pub outbox_secret: String,
    pub pool: String,
    pub slots: u32,
    pub max_providers: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("cannot use the data directory {path}: {1}", path = .0.display())]
    DataDir(PathBuf, io::Error),
    #[error("cannot open the outbox {path}: {1}", path = .0.display())]
    Outbox(PathBuf, OutboxError),
    #[error("the coordinator refused this worker: {0}")]
    Refused(String),
    #[error("the worker stopped unexpectedly; its results are in its outbox")]
    Crashed,
}

/// Works for the cluster until `drain` resolves, then finishes and delivers what it has.
pub async fn serve_cluster(
    options: ClusterOptions,
    drain: impl Future<Output = ()> + 'static,
) -> Result<(), WorkerError> {
    let ClusterOptions { coordinators, data_dir, outbox_secret, pool, slots, max_providers } = options;
    let unusable = |error| WorkerError::DataDir(data_dir.clone(), error);
    std::fs::create_dir_all(&data_dir).map_err(unusable)?;
    let folder = data_dir.canonicalize().map_err(unusable)?;
    // First, because its lock keeps a second worker out of the directory.
    let path = folder.join("outbox");
    let (outbox, kept) =
        Outbox::open(&path, &outbox_secret).map_err(|error| WorkerError::Outbox(path, error))?;
    let blobs = Blobs::open(coordinators.clone(), &folder).map_err(unusable)?;

    let name = name();
    tracing::info!(worker = %kept.worker, name, pool, slots, undelivered = kept.inheritance.unreleased.len(), "starting");
    let (worker, mut ended) = Worker::new(
        Profile { id: kept.worker, name, pool, slots },
        Pool::new(max_providers, nigari_cache::Cache::shared()),
        Some(Storage { outbox, blobs, inheritance: kept.inheritance }),
    );
    let worker = worker.start();
    let draining = worker.clone();
    actix::spawn(async move {
        drain.await;
        tracing::info!("draining");
        draining.do_send(Input::Drain);
    });
    tokio::select! {
        ended = &mut ended => ended.map_err(|_| WorkerError::Crashed),
        refusal = stay_connected(&coordinators, &worker, folder) => {
            // What is running still finishes, into the outbox.
            worker.do_send(Input::Retire);
            ended.await.ok();
            Err(WorkerError::Refused(refusal))
        }
    }
}

/// What people know this worker by.
pub(crate) fn name() -> String {
    format!("{}:{}", whoami::hostname().unwrap_or_default(), std::process::id())
}

/// Dials again and again, and returns only with the reason why that is of no use.
async fn stay_connected(coordinators: &Coordinators, worker: &Addr<Worker>, data_dir: PathBuf) -> String {
    let fitness = Fitness::new(data_dir);
    let mut said_so = false;
    loop {
        match coordinators.open(Door::Work).await {
            Ok(link) => {
                tracing::info!("connected to the leader");
                said_so = false;
                let mut batches = 0;
                let closed = listen(Fitness::guard(fitness.clone(), link), worker, &mut batches).await;
                worker.do_send(Input::Disconnected);
                // The first batch is the leader's fence. A later refusal is of one run's message, not of this worker.
                if let (Closed::Refused(why), ..=1) = (closed.clone(), batches) {
                    return why;
                }
                tracing::warn!(reason = %closed, "lost the leader");
            }
            Err(DialError::Refused(why)) => return why,
            Err(error) if !std::mem::replace(&mut said_so, true) => tracing::warn!("{error}; trying again"),
            Err(_) => {}
        }
        tokio::time::sleep(REDIAL_PAUSE).await;
    }
}

async fn listen(mut link: WorkerLink, worker: &Addr<Worker>, batches: &mut u64) -> Closed {
    worker.do_send(Connected(link.sender));
    let mut last_awake = Instant::now();
    loop {
        let received = tokio::time::timeout(SILENCE / 6, link.receiver.recv()).await;
        // This process was frozen for so long that the leader has given the link up. What waits on it may have
        // been given up too, so none of it must start.
        if std::mem::replace(&mut last_awake, Instant::now()).elapsed() > SILENCE {
            return Closed::Lost;
        }
        let Ok(received) = received else { continue };
        *batches += u64::from(received.is_ok());
        let obeyed = match received {
            Ok(batch) => worker.send(Orders(batch)).await.unwrap_or(Err(Closed::Lost)),
            Err(closed) => Err(closed),
        };
        if let Err(closed) = obeyed {
            return closed;
        }
    }
}
