//! `nigari coordinator`: serves the cluster while it holds the lease in Redis, and stands by otherwise.

mod aftermath;
mod blobs;
mod custody;
mod drive;
mod election;
mod exclusive;
mod feed;
mod files;
mod follow;
mod http;
mod launch;
mod questions;
mod record;
mod relay;
mod service;
mod strays;
mod term;
mod tokens;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use actix::System;
use nigari_proto::cluster::rpc::cluster_server::ClusterServer;
use nigari_proto::cluster::{PING_EVERY, PING_PATIENCE};
use nigari_store::{RedisKey, RedisStore};
use nigari_value::Diagnostic;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};

use self::blobs::Blobs;
use self::service::Service;
pub use self::tokens::Tokens;

/// Keeps a cluster's keys apart from those of runs that use the same Redis without one.
const NAMESPACE: &str = "cluster";
const NETWORK_THREADS: usize = 2;

pub struct Options {
    pub listen: SocketAddr,
    /// For probes, metrics and the dashboard.
    pub http: Option<SocketAddr>,
    pub identity: Option<Identity>,
    pub tokens: Tokens,
    pub redis: String,
    /// What the journal and the bundles are encrypted with.
    pub redis_key: RedisKey,
    pub data_dir: PathBuf,
    pub lease: Duration,
    pub worker_grace: Duration,
    /// How long an ended run is remembered.
    pub keep_runs: Duration,
    /// In bytes.
    pub max_message: u64,
}

/// A certificate chain and its key, in PEM.
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// Serves until SIGTERM or SIGINT, and then hands the lease on.
pub fn serve(options: Options) -> Result<(), Diagnostic> {
    let exposed =
        options.http.into_iter().chain([options.listen]).find(|address| !address.ip().is_loopback());
    if let (Some(address), None) = (exposed, &options.identity) {
        let detail = format!(
            "{address} can be reached from other machines, and tokens and secrets would cross the network in the \
             clear. Give -tls-cert and -tls-key, or listen on 127.0.0.1."
        );
        return Err(Diagnostic::error("A coordinator needs TLS beyond loopback", detail));
    }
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

    let mut server = Server::builder()
        .http2_keepalive_interval(Some(PING_EVERY))
        .http2_keepalive_timeout(Some(PING_PATIENCE));
    if let Some(Identity { certificate, key }) = &options.identity {
        let tls = ServerTlsConfig::new().identity(tonic::transport::Identity::from_pem(certificate, key));
        server = server
            .tls_config(tls)
            .map_err(|error| cannot("use its certificate and key")(root_cause(&error)))?;
    }
    let incoming =
        TcpIncoming::bind(options.listen).map_err(cannot(&format!("listen on {}", options.listen)))?;
    let address = incoming.local_addr().map_err(cannot("listen"))?;
    tracing::info!(%address, "listening");
    let (current, term) = watch::channel(None);
    let hears_redis = Arc::new(AtomicBool::new(false));
    if let Some(address) = options.http {
        let site = http::Site {
            term: term.clone(),
            tokens: options.tokens.clone(),
            hears_redis: hears_redis.clone(),
        };
        site.open(address, options.identity.as_ref()).await?;
    }
    let service = Service {
        term,
        tokens: options.tokens.clone(),
        blobs: blobs.clone(),
        max_message: options.max_message,
    };
    let network = tokio::spawn(
        server.serve_with_incoming(ClusterServer::new(service), incoming.with_nodelay(Some(true))),
    );

    let stop = async {
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            ended = network => Err(cannot("go on serving")(format!("{ended:?}"))),
        }
    };
    let name = format!("{} ({address})", crate::host_name());
    election::Candidate { name, options: &options, store, blobs, current, hears_redis }.stand(stop).await
}

fn cannot<E: std::fmt::Display>(action: &str) -> impl Fn(E) -> Diagnostic + use<E> {
    let summary = format!("The coordinator cannot {action}");
    move |cause| Diagnostic::error(&summary, cause.to_string())
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}
