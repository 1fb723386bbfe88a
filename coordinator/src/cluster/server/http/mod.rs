//! What a coordinator serves on `-http`: probes and metrics for anyone, and the dashboard's data for viewers.

mod api;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS};
use axum::middleware::map_response;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use nigari_value::Diagnostic;
use tokio::net::TcpListener;
use tokio::sync::watch;

use self::tls::TlsListener;
use super::term::Term;
use super::{Identity, Tokens, cannot};
use crate::dispatcher::TakeCensus;
use crate::metrics::{Load, METRICS};
use crate::page;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Failure = (StatusCode, String);

pub(super) struct Site {
    pub term: watch::Receiver<Option<Arc<Term>>>,
    pub tokens: Tokens,
    /// Whether Redis answered the latest bid for the lease.
    pub hears_redis: Arc<AtomicBool>,
}

impl Site {
    /// Serves in the background, for as long as the process lives.
    pub async fn open(self, address: SocketAddr, identity: Option<&Identity>) -> Result<(), Diagnostic> {
        let listener = TcpListener::bind(address).await.map_err(cannot(&format!("listen on {address}")))?;
        let address = listener.local_addr().map_err(cannot("listen"))?;
        let routes = Router::new()
            .route("/", get(Html(page::dashboard())))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route("/leader", get(leader))
            .route("/metrics", get(metrics))
            .route("/api/cluster", get(api::cluster))
            .route("/api/runs/{id}", get(api::run))
            .layer(map_response(harden))
            .with_state(Arc::new(self));
        match identity {
            Some(identity) => {
                let listener = TlsListener::new(listener, identity);
                let listener = listener.map_err(cannot("use its certificate and key"))?;
                tokio::spawn(axum::serve(listener, routes).into_future())
            }
            None => tokio::spawn(axum::serve(listener, routes).into_future()),
        };
        tracing::info!(%address, "serving the dashboard");
        Ok(())
    }

    fn leading(&self) -> Result<Arc<Term>, Failure> {
        self.term.borrow().clone().filter(|term| term.is_valid()).ok_or_else(standing_by)
    }
}

fn standing_by() -> Failure {
    (StatusCode::SERVICE_UNAVAILABLE, "This coordinator does not lead. Ask the one that does.\n".into())
}

fn internal(cause: impl std::fmt::Display) -> Failure {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{cause}\n"))
}

async fn harden(response: Response) -> impl IntoResponse {
    ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (X_FRAME_OPTIONS, "DENY")], response)
}

/// A standby counts as ready, or a rolling update would wait for it forever.
async fn ready(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    match site.leading() {
        Ok(_) => (StatusCode::OK, "leading\n"),
        Err(_) if site.hears_redis.load(Ordering::Relaxed) => (StatusCode::OK, "standing by\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "Redis does not answer\n"),
    }
}

async fn leader(State(site): State<Arc<Site>>) -> Result<&'static str, Failure> {
    site.leading().map(|_| "leading\n")
}

async fn metrics(State(site): State<Arc<Site>>) -> Result<impl IntoResponse, Failure> {
    let mut load = None;
    if let Ok(term) = site.leading()
        && let Ok(census) = term.dispatcher.send(TakeCensus).await
    {
        let live_runs = term.entries().iter().filter(|entry| entry.live().is_some()).count();
        load = Some(Load { census, live_runs });
    }
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], METRICS.render(load.as_ref()).map_err(internal)?))
}
