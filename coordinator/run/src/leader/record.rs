//! What the cluster remembers of a run. The record of a live run is also its state's lock.

use std::cell::{Cell, Ref, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use jiff::Timestamp;
use nigari_backend::LockInfo;
use nigari_facts::RunFacts;
use nigari_graph::{Attempt, RunId, WorkerId};
use nigari_scheduler::LateResult;
use nigari_store::StoreError;

use super::Leader;
use crate::feed::Feed;
use crate::life::Checkpoint;
use crate::live::Live;
use crate::task::Turn;
use crate::wire::{Phase, RunSummary};
use crate::{Verdict, stored};

#[derive(Clone)]
pub(crate) struct RunRecord {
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
    /// The names of its [`Secrets`](crate::wire::Secrets).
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
    pub facts: RunFacts,
    pub group: Option<nigari_scheduler::Group>,
    /// Since when its plan has waited for an approval.
    pub asked: Option<Timestamp>,
    pub trial: Option<Trial>,
    /// Whether its state file has yet to say anything of it.
    pub awaits_client: bool,
    /// Whether what the store kept of it may lack results.
    pub is_incomplete: bool,
}

/// What the store still holds of an ended run's work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kept {
    Nothing,
    Journal,
    /// The journal, though the state should hold it all.
    Precaution,
    /// The last snapshot of a state file.
    Result,
}

/// How far a run that was taken over is from showing that it is not what took its leader down.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trial {
    /// It is evaluated again, beside the others.
    Together,
    /// A second leader went down while several were, so it waits to be tried alone.
    Waiting,
    Alone,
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

    pub fn reach(&mut self, checkpoint: &Checkpoint, now: Timestamp) {
        self.asked = self.asked.or(Some(now)).filter(|_| !checkpoint.approved);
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
    pub fn needs_recovery(&self) -> bool {
        self.has_ended() && (self.holds_lock || self.kept != Kept::Nothing || !self.late.is_empty())
    }

    /// Whether a worker may hold a result that no state has. Only the state can tell then.
    pub fn may_have_missed_results(&self) -> bool {
        let has_stopped =
            matches!(&self.phase, Phase::Ended { report, .. } if report.verdict != Verdict::Succeeded);
        self.is_incomplete || (self.takeovers > 0 && has_stopped)
    }

    pub fn is_on(&self, state: &str) -> bool {
        nigari_backend::StateLocation::is_same_name(&self.state, state)
    }
}

pub(super) struct Entry {
    pub id: RunId,
    pub record: RefCell<RunRecord>,
    /// `None` once followers are to read its transcript.
    pub live: RefCell<Option<Rc<Live>>>,
    /// Whether it is still being submitted, so that the store may lack it.
    pub is_arriving: Cell<bool>,
    /// Held while the record is written, so that writes arrive in order.
    saving: Turn,
}

impl Entry {
    pub fn record(&self) -> Ref<'_, RunRecord> {
        self.record.borrow()
    }

    pub fn live(&self) -> Option<Rc<Live>> {
        self.live.borrow().clone()
    }

    pub fn is_live(&self) -> bool {
        self.live.borrow().is_some()
    }

    pub fn summary(&self) -> RunSummary {
        let record = self.record();
        RunSummary {
            id: self.id,
            state: record.state.clone(),
            pool: record.pool.clone(),
            lock: record.lock.clone(),
            phase: record.phase.clone(),
            progress: self.live().and_then(|live| live.feed.borrow().progress.clone()),
            takeovers: record.takeovers,
            uncollected: record.is_uncollected() || (record.has_ended() && record.files > 0),
            facts: record.facts.clone(),
            group: record.group.clone(),
            holds_lock: record.holds_lock,
            is_incomplete: record.is_incomplete,
        }
    }
}

impl Leader {
    pub(super) fn register(&self, id: RunId, record: RunRecord) -> Rc<Entry> {
        let feed = Feed::observed_by(self.term.environment.clone());
        let live = (!record.has_ended()).then(|| Rc::new(Live::new(id, feed))).into();
        let entry =
            Entry { id, record: record.into(), live, is_arriving: false.into(), saving: Turn::default() };
        self.runs.borrow_mut().entry(id).or_insert(entry.into()).clone()
    }

    /// Changes a run's record, and returns once the store has it.
    pub(super) async fn update<T>(
        &self,
        entry: &Entry,
        change: impl FnOnce(&mut RunRecord) -> T,
    ) -> Result<T, StoreError> {
        let _turn = self.cx.take(&entry.saving).await;
        let outcome = change(&mut entry.record.borrow_mut());
        let (id, record) = (entry.id, entry.record().clone());
        // One that has been forgotten must not come back.
        if self.entry(id).is_some() {
            let encode = move || stored::encode::<stored::RunRecord>(&record).map_err(StoreError::Encoding);
            self.insist(move |store| store.put_run(id, &encode()?)).await?;
        }
        Ok(outcome)
    }

    pub(super) async fn forget(&self, entry: &Entry) -> Result<(), StoreError> {
        let (id, _turn) = (entry.id, self.cx.take(&entry.saving).await);
        self.insist(move |store| store.remove_run(id)).await?;
        self.runs.borrow_mut().remove(&id);
        Ok(())
    }
}
