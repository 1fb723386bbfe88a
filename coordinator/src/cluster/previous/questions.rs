//! The questions of the previous release's clients, and their answers.

use std::collections::BTreeSet;

use nigari_backend::StateLocation;
use nigari_graph::RunId;
use nigari_proto::cluster::Digest;
use nigari_run::recovery::{self, EndedRun, Receipt, Results};
use nigari_run::wire::{self, ClusterStatus, RunSummary, WorkerSummary};
use nigari_run::{Refusal, Timeline};
use nigari_scheduler::{LateResult, Record};
use serde::{Deserialize, Serialize};

use super::{needs_upgrade, with_doubts};

/// What opens the part of a state's name that such a client does not know.
const VARIANT: &str = " (variant ";

#[derive(Deserialize)]
pub enum Question {
    Census,
    Runs,
    Timeline(RunId),
    Missing(Vec<Digest>),
    Cancel(RunId),
    Inspect { state_key: String },
    Discard(Receipt),
}

#[derive(Serialize)]
pub enum Answer {
    Census { workers: Vec<WorkerSummary>, queue_depth: u64 },
    Runs(Vec<RunSummary>),
    Timeline(Box<Timeline>),
    Missing(Vec<Digest>),
    Inspection(Inspection),
    Done,
}

#[derive(Serialize)]
pub enum Inspection {
    Busy(Box<nigari_backend::LockInfo>),
    Free(Vec<Leftover>),
}

#[derive(Serialize)]
pub struct Leftover {
    run: RunId,
    lock: String,
    remains: Results,
    late: Vec<LateResult>,
}

/// `ask` answers today's questions.
pub async fn answer<F: Future<Output = Result<wire::Answer, Refusal>>>(
    question: Question,
    ask: impl Fn(wire::Question) -> F,
) -> Result<Answer, Refusal> {
    let question = match question {
        Question::Census => wire::Question::ClusterStatus,
        Question::Runs => wire::Question::Runs,
        Question::Timeline(run) => wire::Question::Timeline(run),
        Question::Missing(digests) => wire::Question::Missing(digests),
        Question::Cancel(run) => wire::Question::Cancel(run),
        Question::Discard(receipt) => wire::Question::Discard(receipt),
        Question::Inspect { state_key } => return inspect(state_key, ask).await.map(Answer::Inspection),
    };
    Ok(match ask(question).await? {
        wire::Answer::ClusterStatus(ClusterStatus { mut workers, queue_depths }) => {
            workers.iter_mut().for_each(|worker| worker.draining |= worker.unfit.is_some());
            Answer::Census { workers, queue_depth: queue_depths.values().sum() }
        }
        wire::Answer::Runs(mut runs) => {
            for RunSummary { state, .. } in &mut runs {
                state.truncate(state.rfind(VARIANT).unwrap_or(state.len()));
            }
            Answer::Runs(runs)
        }
        wire::Answer::Timeline(timeline) => Answer::Timeline(timeline),
        wire::Answer::Missing(digests) => Answer::Missing(digests),
        wire::Answer::Done => Answer::Done,
        _ => return Err(beside_the_point()),
    })
}

/// The key may stand for any of a state's variants. So a run on one of them keeps the client out, and what it has left
/// is not handed over.
async fn inspect<F: Future<Output = Result<wire::Answer, Refusal>>>(
    key: String,
    ask: impl Fn(wire::Question) -> F,
) -> Result<Inspection, Refusal> {
    let wire::Answer::Runs(runs) = ask(wire::Question::Runs).await? else { return Err(beside_the_point()) };
    let variants =
        runs.into_iter().map(|run| run.state).filter(|name| StateLocation::is_same_name(&key, name));
    let mut names: BTreeSet<_> = variants.collect();
    names.insert(key.clone());
    let mut leftovers: Vec<Leftover> = Vec::new();
    // The key itself comes first, and its runs come again with each variant.
    for name in names {
        let is_variant = name != key;
        let ended = match ask(wire::Question::Inspect { state_key: name }).await? {
            wire::Answer::Inspection(recovery::Inspection::Free(ended)) => ended,
            wire::Answer::Inspection(recovery::Inspection::Busy(holder)) => {
                return Ok(Inspection::Busy(holder));
            }
            _ => return Err(beside_the_point()),
        };
        for ended in ended {
            let leftover = Leftover::of(ended)?;
            if !is_variant {
                leftovers.push(leftover);
            } else if !leftover.late.is_empty() && leftovers.iter().all(|known| known.run != leftover.run) {
                return Err(cannot_recover(leftover.run));
            }
        }
    }
    Ok(Inspection::Free(leftovers))
}

impl Leftover {
    /// Such a client cannot put into doubt what a journal lacks, so it gets none that may lack anything.
    fn of(EndedRun { run, lock, results, late }: EndedRun) -> Result<Self, Refusal> {
        let is_gap = |record: &Record| matches!(record, Record::Saving { has_gap: true, .. });
        let remains = match results {
            Results::Nothing => Results::Nothing,
            Results::Journal(records) if records.is_empty() => Results::Nothing,
            Results::Precaution(records) if !records.iter().any(is_gap) => Results::Precaution(records),
            Results::Uncollected { lineage, serial, state } => {
                Results::Uncollected { lineage, serial, state: with_doubts(*state).into() }
            }
            Results::Journal(_) | Results::Precaution(_) | Results::Damaged(_) => {
                return Err(cannot_recover(run));
            }
        };
        Ok(Self { run, lock: lock.unwrap_or_default(), remains, late })
    }
}

fn cannot_recover(run: RunId) -> Refusal {
    Refusal::Failed(needs_upgrade(&format!("Run {run} has left results that must be recovered first")))
}

fn beside_the_point() -> Refusal {
    Refusal::Failed("the leader answered another question".into())
}
