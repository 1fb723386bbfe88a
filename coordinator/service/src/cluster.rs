//! All that the HTTP API knows of a coordinator.

use std::collections::BTreeMap;

use nigari_graph::RunId;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::PlanText;

/// The caller's rights have been checked before any of these is called. `by` is the name of its token.
#[async_trait::async_trait]
pub trait Cluster: Send + Sync {
    fn standing(&self) -> Standing;
    /// The oldest first.
    async fn runs(&self) -> Result<Vec<Run>, Refusal>;
    async fn run(&self, run: RunId) -> Result<Run, Refusal>;
    /// Its latest plan, if it has made one.
    async fn plan(&self, run: RunId) -> Result<Option<PlanText>, Refusal>;
    /// Without the first `seen` steps that ended.
    async fn timeline(&self, run: RunId, seen: usize) -> Result<Steps, Refusal>;
    async fn workers(&self) -> Result<Workers, Refusal>;
    async fn approve(&self, run: RunId, round: u16, by: &str) -> Result<(), Refusal>;
    /// Interrupts it once more.
    async fn cancel(&self, run: RunId, by: &str) -> Result<(), Refusal>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Leading,
    StandingBy,
    WithoutRedis,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("This coordinator does not lead. Ask the one that does.")]
    NotLeading,
    #[error("There is no such run.")]
    NoSuchRun,
    #[error("The run does not wait for an approval of that plan.")]
    NotAwaited,
    #[error("The run has ended.")]
    Ended,
    #[error("{0}")]
    Failed(String),
}

pub struct Run {
    pub pool: String,
    pub has_ended: bool,
    pub holds_lock: bool,
    /// As in `runs list -json`.
    pub json: Map<String, Value>,
}

pub struct Workers {
    pub connected: Vec<Worker>,
    /// Calls that wait for a worker, by pool.
    pub queue_depths: BTreeMap<String, u64>,
}

pub struct Worker {
    pub pool: String,
    pub slots: u32,
    pub busy: u32,
    /// As in `workers -json`.
    pub json: Value,
}

/// Address, activity, worker, beginning, end and success. An array, since there are many.
type Row = (String, String, String, i64, Option<i64>, Option<bool>);

/// A run's timeline as the page draws it. Times are in microseconds.
#[derive(Serialize)]
pub struct Steps {
    pub ended: Vec<Row>,
    pub running: Vec<Row>,
    /// Each has an `error` or a `doubt`.
    pub problems: Value,
    /// Each operation in words, with how long it took.
    pub critical_path: Vec<(String, u128)>,
    /// What limited the run, for how long, and what would help.
    pub limits: Vec<(String, u128, Option<String>)>,
}
