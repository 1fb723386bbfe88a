//! What a coordinator serves over HTTP: probes and metrics for anyone, and the dashboard for those with a token.

mod api;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use axum::middleware::map_response;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use tokio::net::TcpListener;

use crate::metrics::Load;
use crate::tls::Protocol;
use crate::{Certificate, Cluster, METRICS, Refusal, Standing, Tokens, page};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
pub(crate) struct Site {
    pub cluster: Arc<dyn Cluster>,
    pub tokens: Tokens,
}

/// Whom an address is for.
pub(crate) enum Audience<'a> {
    /// It has the dashboard too, so tokens travel to it.
    People(Option<&'a Certificate>),
    /// It has only probes and metrics, which hold no secret, and never TLS.
    Monitors,
}

impl Site {
    /// Serves in the background, for as long as the process lives.
    pub fn open(self, (listener, address): (TcpListener, SocketAddr), audience: Audience<'_>) {
        let mut routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route("/leader", get(leader))
            .route("/metrics", get(metrics));
        if let Audience::People(_) = audience {
            tracing::info!(%address, "serving the dashboard");
            routes = routes
                .route("/", get(Html(page::dashboard())))
                .route("/api/cluster", get(api::cluster))
                .route("/api/runs/{id}", get(api::run))
                .route("/api/runs/{id}/plan", get(api::plan))
                .route("/api/runs/{id}/approve", post(api::approve))
                .route("/api/runs/{id}/cancel", post(api::cancel));
        } else {
            tracing::info!(%address, "serving metrics and probes");
        }
        let routes = routes.layer(map_response(harden)).with_state(self);
        match audience {
            Audience::People(Some(certificate)) => {
                tokio::spawn(axum::serve(certificate.listen(listener, Protocol::Http), routes).into_future())
            }
            _ => tokio::spawn(axum::serve(listener, routes).into_future()),
        };
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NotLeading => StatusCode::SERVICE_UNAVAILABLE,
            Self::NoSuchRun => StatusCode::NOT_FOUND,
            Self::NotAwaited | Self::Ended => StatusCode::CONFLICT,
            Self::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, format!("{self}\n")).into_response()
    }
}

fn failed(cause: impl std::fmt::Display) -> Refusal {
    Refusal::Failed(cause.to_string())
}

/// Among other things, no other site may frame the page and so have its buttons pressed unseen.
async fn harden(response: Response) -> impl IntoResponse {
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (X_FRAME_OPTIONS, "DENY"),
        (CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
        (REFERRER_POLICY, "no-referrer"),
    ];
    (headers, response)
}

/// A standby counts as ready, or a rolling update would wait for it forever.
async fn ready(State(site): State<Site>) -> (StatusCode, &'static str) {
    match site.cluster.standing() {
        Standing::Leading => (StatusCode::OK, "leading\n"),
        Standing::StandingBy => (StatusCode::OK, "standing by\n"),
        Standing::WithoutRedis => (StatusCode::SERVICE_UNAVAILABLE, "Redis does not answer\n"),
    }
}

async fn leader(State(site): State<Site>) -> Result<&'static str, Refusal> {
    (site.cluster.standing() == Standing::Leading).then_some("leading\n").ok_or(Refusal::NotLeading)
}

async fn metrics(State(Site { cluster, .. }): State<Site>) -> Result<impl IntoResponse, Refusal> {
    let load = cluster.workers().await.ok().zip(cluster.runs().await.ok());
    let load = load
        .map(|(workers, runs)| Load { workers, live_runs: runs.iter().filter(|run| !run.has_ended).count() });
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], METRICS.render(load.as_ref()).map_err(failed)?))
}
