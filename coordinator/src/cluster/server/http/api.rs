//! The data that the dashboard asks for.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Failure, Site, internal, standing_by};
use crate::cluster::server::term::Term;
use crate::cluster::server::tokens::Role;
use crate::dispatcher::TakeCensus;
use crate::page;

/// A request with a viewer's token, and the term that answers it.
pub(super) struct Viewing(Arc<Term>);

impl FromRequestParts<Arc<Site>> for Viewing {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, site: &Arc<Site>) -> Result<Self, Failure> {
        let given = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        if site.tokens.authorize(given.unwrap_or_default(), Role::Viewer).is_err() {
            return Err((StatusCode::UNAUTHORIZED, "This needs a viewer's token.\n".into()));
        }
        site.leading().map(Self)
    }
}

pub(super) async fn cluster(Viewing(term): Viewing) -> Result<Json<Value>, Failure> {
    let census = term.dispatcher.send(TakeCensus).await.map_err(|_| standing_by())?;
    let runs = term.entries().into_iter().rev().map(|entry| {
        let mut run = entry.summary().to_json();
        run.insert("holds_lock".into(), entry.record().holds_lock.into());
        run
    });
    let workers: Vec<_> = census.workers.iter().map(|worker| worker.to_json()).collect();
    Ok(Json(
        json!({ "runs": runs.collect::<Vec<_>>(), "workers": workers, "queue_depth": census.queue_depth }),
    ))
}

#[derive(Deserialize)]
pub(super) struct Cursor {
    /// How many ended steps the page has already.
    #[serde(default)]
    seen: usize,
}

pub(super) async fn run(
    Viewing(term): Viewing,
    Path(id): Path<String>,
    Query(cursor): Query<Cursor>,
) -> Result<impl IntoResponse, Failure> {
    let entry = id.parse().ok().and_then(|id| term.entry(id));
    let entry = entry.ok_or_else(|| (StatusCode::NOT_FOUND, "There is no such run.\n".to_owned()))?;
    // Off the network's threads, which also renew the lease.
    let data = tokio::task::spawn_blocking(move || {
        // The summary comes first: if it says that the run has ended, the timeline must be the final one.
        let run = entry.summary();
        let timeline = term.runtime.block_on(term.timeline(&entry, cursor.seen)).map_err(internal)?;
        page::run_data(&run, &timeline).map_err(internal)
    });
    Ok(([(CONTENT_TYPE, "application/json")], data.await.map_err(internal)??))
}
