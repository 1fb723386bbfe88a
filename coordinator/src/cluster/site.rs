//! The runs and workers of the term that leads, as the HTTP API reaches them.

use std::sync::Arc;

use nigari_graph::RunId;
use nigari_run::Caller;
use nigari_service::{Cluster, PlanText, Refusal, Run, Standing, Steps, Worker, Workers};
use tokio::sync::oneshot;
use tokio::task::block_in_place;

use super::Blobs;
use super::wire::{Answer, Phase, PlanView, Question, RunSummary};
use crate::actors::{Arrival, Seat};
use crate::page;

#[derive(Clone)]
pub(super) struct Leader {
    pub seat: Seat,
    pub blobs: Arc<Blobs>,
}

/// A token's name. The API has checked its pools.
struct Checked(String);

impl Caller for Checked {
    fn name(&self) -> &str {
        &self.0
    }

    fn admit(&self, _: &str) -> Result<(), String> {
        Ok(())
    }
}

impl Leader {
    pub fn admit(&self, arrival: Arrival) {
        if let Some(leader) = self.seat.leader() {
            leader.do_send(arrival);
        }
    }

    pub async fn put(
        &self,
        question: Question,
        caller: Arc<dyn Caller>,
    ) -> Result<Answer, nigari_run::Refusal> {
        let (sender, answer) = oneshot::channel();
        self.admit(Arrival::Question(question, caller, sender));
        answer.await.unwrap_or(Err(nigari_run::Refusal::NotLeading))
    }

    async fn put_for(&self, name: &str, question: Question) -> Result<Answer, Refusal> {
        self.put(question, Arc::new(Checked(name.to_owned()))).await.map_err(|refusal| match refusal {
            nigari_run::Refusal::NotLeading => Refusal::NotLeading,
            nigari_run::Refusal::NoSuchRun(_) => Refusal::NoSuchRun,
            nigari_run::Refusal::NotAwaited => Refusal::NotAwaited,
            nigari_run::Refusal::Failed(why) => Refusal::Failed(why),
        })
    }

    async fn list(&self, question: Question) -> Result<Vec<Run>, Refusal> {
        let Answer::Runs(runs) = self.put_for("", question).await? else { return Err(beside_the_point()) };
        Ok(block_in_place(|| runs.into_iter().map(describe).collect()))
    }
}

fn describe(summary: RunSummary) -> Run {
    let has_ended = matches!(summary.phase, Phase::Ended { .. });
    Run { json: summary.to_json(), pool: summary.pool, has_ended, holds_lock: summary.holds_lock }
}

fn failed(cause: impl std::fmt::Display) -> Refusal {
    Refusal::Failed(cause.to_string())
}

fn beside_the_point() -> Refusal {
    failed("the leader answered another question")
}

/// What takes long leaves the network's threads.
#[async_trait::async_trait]
impl Cluster for Leader {
    fn standing(&self) -> Standing {
        match self.seat.leader() {
            Some(_) => Standing::Leading,
            None if self.seat.hears_store() => Standing::StandingBy,
            None => Standing::WithoutRedis,
        }
    }

    async fn runs(&self) -> Result<Vec<Run>, Refusal> {
        self.list(Question::Runs).await
    }

    async fn run(&self, run: RunId) -> Result<Run, Refusal> {
        self.list(Question::Run(run)).await?.pop().ok_or(Refusal::NoSuchRun)
    }

    async fn plan(&self, run: RunId) -> Result<Option<PlanText>, Refusal> {
        let Answer::Plan(view) = self.put_for("", Question::Plan(run)).await? else {
            return Err(beside_the_point());
        };
        let text = view.map(|view| match view {
            PlanView::Whole(round, plan) => Ok(block_in_place(|| PlanText::to_show(round, &plan))),
            PlanView::Described(json) => serde_json::from_slice(&json).map_err(failed),
        });
        text.transpose()
    }

    async fn timeline(&self, run: RunId, seen: usize) -> Result<Steps, Refusal> {
        let answer = self.put_for("", Question::Steps { run, seen }).await?;
        let Answer::Timeline(timeline) = answer else { return Err(beside_the_point()) };
        block_in_place(|| page::steps(&timeline)).map_err(failed)
    }

    async fn workers(&self) -> Result<Workers, Refusal> {
        let Answer::ClusterStatus(status) = self.put_for("", Question::ClusterStatus).await? else {
            return Err(beside_the_point());
        };
        let workers = status.workers.into_iter().map(|worker| Worker {
            json: worker.to_json(),
            slots: worker.slots,
            busy: worker.busy,
            pool: worker.pool,
        });
        Ok(Workers { connected: workers.collect(), queue_depths: status.queue_depths })
    }

    async fn approve(&self, run: RunId, round: u16, by: &str) -> Result<(), Refusal> {
        self.put_for(by, Question::Approve { run, round }).await.map(drop)
    }

    async fn cancel(&self, run: RunId, by: &str) -> Result<(), Refusal> {
        if self.run(run).await?.has_ended {
            return Err(Refusal::Ended);
        }
        self.put_for(by, Question::Cancel(run)).await.map(drop)
    }
}
