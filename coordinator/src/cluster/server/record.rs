//! What the cluster remembers of a run. The record of a live run is also its state's lock.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use nigari_backend::LockInfo;
use nigari_facts::RunFacts;
use nigari_graph::{Attempt, RunId, WorkerId};
use nigari_scheduler::{Group, LateResult};
use serde::{Deserialize, Serialize};

use super::feed::Feed;
use super::relay::Relay;
use crate::book::lock;
use crate::cluster::{Phase, RunSummary, Secrets};
use crate::custody::Checkpoint;

#[derive(Serialize, Deserialize)]
pub(super) struct RunRecord {
    pub state: String,
    pub pool: String,
    /// False for a run that only plans.
    pub applies: bool,
    /// By the coordinator's clock, unlike the time in `lock`.
    pub submitted: Timestamp,
    pub lock: LockInfo,
    /// Whether it keeps other runs off its state. Once it has ended: whether the backend's lock may remain.
    pub holds_lock: bool,
    /// For a state file: its lineage and serial when the run began.
    pub base: Option<(String, u64)>,
    /// The names of its [`Secrets`].
    pub secrets: Vec<String>,
    pub bundled: Vec<PathBuf>,
    pub phase: Phase,
    pub interrupts: u32,
    pub takeovers: u32,
    /// How many sets of changed files wait for its client.
    pub files: usize,
    pub kept: Kept,
    /// Creates in doubt whose workers may yet return.
    pub owed: Vec<(Attempt, WorkerId)>,
    pub late: Vec<LateResult>,
    #[serde(default)]
    pub facts: RunFacts,
    #[serde(default)]
    pub group: Option<Group>,
}

/// What Redis still holds of an ended run's work.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kept {
    Nothing,
    Journal,
    /// The journal, though the state should hold it all.
    Precaution,
    /// The last snapshot of a state file.
    Result,
}

impl RunRecord {
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended { .. })
    }

    pub fn awaits_approval_of(&self, round: u16) -> bool {
        matches!(self.phase, Phase::AwaitingApproval)
            && self.interrupts == 0
            && self.facts.round.is_none_or(|latest| latest == round)
    }

    pub fn reach(&mut self, checkpoint: &Checkpoint) {
        self.facts.planned(checkpoint.round, nigari_service::changes_of(&checkpoint.plan));
        self.phase = match checkpoint.approved {
            false => Phase::AwaitingApproval,
            true if self.applies => Phase::Applying,
            true => Phase::Planning,
        };
    }

    /// Whether it has results that no state holds yet.
    pub fn is_uncollected(&self) -> bool {
        self.has_ended() && (matches!(self.kept, Kept::Journal | Kept::Result) || !self.late.is_empty())
    }

    /// Whether the next command on its state has something to do for it.
    pub fn has_leftovers(&self) -> bool {
        self.has_ended() && (self.holds_lock || self.kept != Kept::Nothing || !self.late.is_empty())
    }
}

pub(super) struct Entry {
    pub id: RunId,
    record: Mutex<RunRecord>,
    /// Held while the record is written, so that writes arrive in order.
    pub saving: tokio::sync::Mutex<()>,
    live: Mutex<Option<Arc<Live>>>,
}

/// What a run has only while this leader drives it.
#[derive(Default)]
pub(super) struct Live {
    pub feed: Feed,
    pub relay: Relay,
    pub secrets: Mutex<Option<Secrets>>,
}

impl Entry {
    pub fn new(id: RunId, record: RunRecord) -> Arc<Self> {
        let live = Mutex::new((!record.has_ended()).then(Arc::default));
        Arc::new(Self { id, record: Mutex::new(record), saving: tokio::sync::Mutex::default(), live })
    }

    pub fn record(&self) -> MutexGuard<'_, RunRecord> {
        lock(&self.record)
    }

    pub fn live(&self) -> Option<Arc<Live>> {
        lock(&self.live).clone()
    }

    /// From now on, followers read its transcript.
    pub fn retire(&self) {
        *lock(&self.live) = None;
    }

    pub fn summary(&self) -> RunSummary {
        let progress = self.live().and_then(|live| live.feed.progress());
        let record = self.record();
        RunSummary {
            id: self.id,
            state: record.state.clone(),
            pool: record.pool.clone(),
            lock: record.lock.clone(),
            phase: record.phase.clone(),
            progress,
            takeovers: record.takeovers,
            uncollected: record.is_uncollected(),
            facts: record.facts.clone(),
            group: record.group.clone(),
        }
    }
}
