//! What the dashboard asks for, and what its buttons do.
//!
//! A token comes only in a header, never in a cookie, so a browser adds none to a request of another site's page.

use axum::Json;
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response, Result};
use nigari_graph::RunId;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Site, failed};
use crate::{Caller, Denied, Refusal, Role, Run, page};

/// Any caller of the API is at least a viewer.
impl FromRequestParts<Site> for Caller {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, site: &Site) -> Result<Self, Response> {
        let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
        // For a proxy in front that adds the token by itself.
        if !request.method.is_safe() && header("sec-fetch-site").is_some_and(|site| site != "same-origin") {
            return Err((StatusCode::FORBIDDEN, "A page of another site may not do this.\n").into_response());
        }
        let caller = site.tokens.identify(header(AUTHORIZATION.as_str()).unwrap_or_default());
        let viewer = caller.ok().filter(|caller| caller.is(Role::Viewer));
        viewer.ok_or_else(|| (StatusCode::UNAUTHORIZED, "This needs a viewer's token.\n").into_response())
    }
}

impl IntoResponse for Denied {
    fn into_response(self) -> Response {
        (StatusCode::FORBIDDEN, format!("Refused: {self}.\n")).into_response()
    }
}

impl Site {
    /// A run of another team's pool does not exist for the caller.
    async fn find(&self, caller: &Caller, id: &str) -> Result<(RunId, Run), Refusal> {
        let id = id.parse().map_err(|_| Refusal::NoSuchRun)?;
        let run = self.cluster.run(id).await?;
        caller.sees(&run.pool).then_some((id, run)).ok_or(Refusal::NoSuchRun)
    }
}

fn describe(caller: &Caller) -> Value {
    json!({ "name": caller.name(), "may_approve": caller.is(Role::Approver) })
}

pub(super) async fn cluster(State(site): State<Site>, caller: Caller) -> Result<Json<Value>> {
    let (workers, runs) = (site.cluster.workers().await?, site.cluster.runs().await?);
    let runs = runs.into_iter().rev().filter(|run| caller.sees(&run.pool)).map(|mut run| {
        run.json.insert("holds_lock".into(), run.holds_lock.into());
        run.json
    });
    let connected = workers.connected.into_iter().filter(|worker| caller.sees(&worker.pool));
    let queued = workers.queue_depths.into_iter().filter(|(pool, _)| caller.sees(pool));
    Ok(Json(json!({
        "runs": runs.collect::<Value>(),
        "workers": connected.map(|worker| worker.json).collect::<Value>(),
        "queue_depth": queued.map(|(_, depth)| depth).sum::<u64>(),
        "caller": describe(&caller),
    })))
}

#[derive(Deserialize)]
pub(super) struct Cursor {
    /// How many ended steps the page has already.
    #[serde(default)]
    seen: usize,
}

pub(super) async fn run(
    State(site): State<Site>,
    caller: Caller,
    Path(id): Path<String>,
    Query(cursor): Query<Cursor>,
) -> Result<impl IntoResponse> {
    // The run comes first: if it says that it has ended, the timeline must be the final one.
    let (id, run) = site.find(&caller, &id).await?;
    let steps = site.cluster.timeline(id, cursor.seen).await?;
    // Off the network's threads, which also renew the lease.
    let data =
        tokio::task::spawn_blocking(move || page::run_data(&run.json, &steps, Some(describe(&caller))));
    Ok(([(CONTENT_TYPE, "application/json")], data.await.map_err(failed)?.map_err(failed)?))
}

pub(super) async fn plan(
    State(site): State<Site>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Value>> {
    let (id, _) = site.find(&caller, &id).await?;
    let has_values = caller.is(Role::Approver);
    Ok(Json(site.cluster.plan(id).await?.map_or(Value::Null, |plan| {
        let shown = if has_values { plan.values } else { plan.outline };
        json!({ "round": plan.round, "text": shown.text, "is_cut": shown.is_cut, "has_values": has_values })
    })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Approval {
    /// Of the plan that was read, so that no later one is approved unseen.
    round: u16,
}

pub(super) async fn approve(
    State(site): State<Site>,
    caller: Caller,
    Path(id): Path<String>,
    Json(approval): Json<Approval>,
) -> Result<StatusCode> {
    let (id, _) = site.find(&caller, &id).await?;
    caller.require(Role::Approver)?;
    site.cluster.approve(id, approval.round, caller.name()).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn cancel(
    State(site): State<Site>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    let (id, _) = site.find(&caller, &id).await?;
    caller.require(Role::Approver)?;
    site.cluster.cancel(id, caller.name()).await?;
    Ok(StatusCode::NO_CONTENT)
}
