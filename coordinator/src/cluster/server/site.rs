//! The runs and workers of the term that leads, as the HTTP API reaches them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nigari_graph::RunId;
use nigari_service::{Cluster, PlanText, Refusal, Run, Standing, Steps, Worker, Workers};
use tokio::sync::watch;
use tokio::task::block_in_place;

use super::blobs::Blobs;
use super::questions;
use super::record::Entry;
use super::term::{Part, Term};
use crate::cluster::Phase;
use crate::dispatcher::TakeCensus;
use crate::{Event, page};

pub(super) struct Leader {
    pub term: watch::Receiver<Option<Arc<Term>>>,
    /// Whether Redis answered the latest bid for the lease.
    pub hears_redis: Arc<AtomicBool>,
    pub blobs: Arc<Blobs>,
}

impl Leader {
    pub fn term(&self) -> Result<Arc<Term>, Refusal> {
        self.term.borrow().clone().filter(|term| term.is_valid()).ok_or(Refusal::NotLeading)
    }

    fn entry(&self, run: RunId) -> Result<(Arc<Term>, Arc<Entry>), Refusal> {
        let term = self.term()?;
        let entry = term.entry(run).ok_or(Refusal::NoSuchRun)?;
        Ok((term, entry))
    }
}

fn describe(entry: &Entry) -> Run {
    let (summary, holds_lock) = (entry.summary(), entry.record().holds_lock);
    let has_ended = matches!(summary.phase, Phase::Ended { .. });
    Run { json: summary.to_json(), pool: summary.pool, has_ended, holds_lock }
}

fn failed(cause: impl std::fmt::Display) -> Refusal {
    Refusal::Failed(cause.to_string())
}

/// What takes long leaves the network's threads, which also renew the lease.
#[async_trait::async_trait]
impl Cluster for Leader {
    fn standing(&self) -> Standing {
        match self.term() {
            Ok(_) => Standing::Leading,
            Err(_) if self.hears_redis.load(Ordering::Relaxed) => Standing::StandingBy,
            Err(_) => Standing::WithoutRedis,
        }
    }

    async fn runs(&self) -> Result<Vec<Run>, Refusal> {
        let entries = self.term()?.entries();
        Ok(block_in_place(|| entries.iter().map(|entry| describe(entry)).collect()))
    }

    async fn run(&self, run: RunId) -> Result<Run, Refusal> {
        Ok(describe(&self.entry(run)?.1))
    }

    async fn plan(&self, run: RunId) -> Result<Option<PlanText>, Refusal> {
        let (term, entry) = self.entry(run)?;
        match entry.live().and_then(|live| live.feed.latest_plan()) {
            Some((round, plan)) => Ok(Some(block_in_place(|| PlanText::to_show(round, &plan)))),
            None => term.get(run, Part::Plan).await.map_err(failed),
        }
    }

    async fn timeline(&self, run: RunId, seen: usize) -> Result<Steps, Refusal> {
        let (term, entry) = self.entry(run)?;
        block_in_place(|| {
            page::steps(&term.runtime.block_on(term.timeline(&entry, seen)).map_err(failed)?).map_err(failed)
        })
    }

    async fn workers(&self) -> Result<Workers, Refusal> {
        let census = self.term()?.dispatcher.send(TakeCensus).await.map_err(|_| Refusal::NotLeading)?;
        let workers = census.workers.into_iter().map(|worker| Worker {
            json: worker.to_json(),
            slots: worker.slots,
            busy: worker.busy,
            pool: worker.pool,
        });
        Ok(Workers { connected: workers.collect(), queue_depths: census.queue_depths })
    }

    async fn approve(&self, run: RunId, round: u16, by: &str) -> Result<(), Refusal> {
        let (term, entry) = self.entry(run)?;
        let live =
            entry.live().filter(|_| entry.record().awaits_approval_of(round)).ok_or(Refusal::NotAwaited)?;
        // Its client may be at the question.
        live.feed.publish(vec![Event::Notice(format!("\nApproved in the dashboard by {by}."))]);
        questions::answer_plan(&term, &entry, round, true, by).await.map_err(failed)
    }

    async fn cancel(&self, run: RunId, by: &str) -> Result<(), Refusal> {
        let (term, entry) = self.entry(run)?;
        let interrupts =
            Some(entry.record()).filter(|record| !record.has_ended()).map(|record| record.interrupts);
        questions::interrupt(&term, &entry, interrupts.ok_or(Refusal::Ended)? + 1, by).await.map_err(failed)
    }
}
