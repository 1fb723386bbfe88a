//! Keeps a run on a cluster so that any coordinator can go on with it.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nigari_proto::cluster::{RunContext, Workspace};
use nigari_scheduler::LateResult;
use nigari_state::State;
use nigari_store::{Sink, StoreError};
use nigari_value::{Diagnostic, Diagnostics};

use super::archive::LeaderArchive;
use super::record::{Entry, Kept};
use super::{Leader, parts, store_failure};
use crate::evaluation::Work;
use crate::life::{Checkpoint, Ending, Halt, Persistence, Storage, still_locked};
use crate::live::Driven;
use crate::recovery::{Locking, Recovery, Request, StateAccess, Waiting};
use crate::task::Turn;
use crate::wire::{Phase, Secrets, Spec};
use crate::{Applied, Report};

/// How long a new leader waits for a lock that dies with the old leader's connection, as PostgreSQL's does.
const ADOPTION: Duration = Duration::from_secs(600);
/// Long enough for a client that is merely reconnecting.
pub(super) const RECONNECTION: Duration = Duration::from_secs(5);
const STORE_STEPS_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Cluster<'a> {
    pub leader: &'a Rc<Leader>,
    pub entry: &'a Entry,
    pub run: &'a Driven,
    pub spec: &'a Spec,
    /// Whether an earlier leader took the lock for this run.
    pub adopted: bool,
    /// Whether this one has.
    pub has_locked: Cell<bool>,
    /// Whether it has given up on its backend, and makes no more calls.
    pub has_left_backend: Cell<bool>,
    /// Whether its evaluator has been given anything to do.
    pub is_evaluated: Cell<bool>,
    /// How many parts of its timeline the store has. The turn is held while one is written.
    steps: (Cell<usize>, Turn),
}

impl<'a> Cluster<'a> {
    pub fn new(
        leader: &'a Rc<Leader>,
        entry: &'a Entry,
        run: &'a Driven,
        spec: &'a Spec,
        steps: usize,
    ) -> Self {
        // The record of a run that still waits says only that it has asked for the lock.
        let adopted = entry.record().holds_lock && !matches!(entry.record().phase, Phase::WaitingForLock);
        let steps = (steps.into(), Turn::default());
        Self {
            leader,
            entry,
            run,
            spec,
            adopted,
            has_locked: false.into(),
            has_left_backend: false.into(),
            is_evaluated: false.into(),
            steps,
        }
    }

    /// What goes on beside the run's life. It does not return.
    pub async fn keep_up(&self) {
        futures::join!(self.store_files(), self.store_steps(), self.acquit_in_time());
    }

    async fn store_files(&self) {
        let (Driven { cx, live }, id) = (self.run, self.entry.id);
        loop {
            let written = cx.until(|| live.files.borrow().get(live.stored_files.get()).cloned()).await;
            let stored = async {
                let index = self.entry.record().files;
                self.leader.put(id, parts::files(index), written).await?;
                self.leader.update(self.entry, |record| record.files += 1).await
            };
            if let Err(cause) = stored.await {
                cx.dispatcher().fail(id, store_failure(cause));
            }
            live.stored_files.set(live.stored_files.get() + 1);
        }
    }

    async fn store_steps(&self) {
        let (Driven { cx, live }, (count, turn)) = (self.run, &self.steps);
        let mut seen = live.feed.borrow().timeline.ended.len();
        loop {
            cx.when(|| live.feed.borrow().timeline.ended.len() > seen).await;
            cx.sleep(STORE_STEPS_EVERY).await;
            let (_turn, part) = (cx.take(turn).await, live.feed.borrow().timeline.since(seen));
            seen += part.ended.len();
            if !self.entry.record().has_ended()
                && self.leader.put(live.id, parts::steps(count.get()), part).await.is_ok()
            {
                count.set(count.get() + 1);
            }
        }
    }

    async fn await_secrets(&self) -> Result<Secrets, Halt> {
        let (Driven { cx, live }, names) = (self.run, self.entry.record().secrets.join(", "));
        let are_there = || names.is_empty() || live.secrets.borrow().is_some();
        // Even after an interrupt, a client that is still there gets the time to see the run to its end.
        if !cx.within(RECONNECTION, are_there).await {
            self.run.notice(format!(
                "A new coordinator has taken this run over, and waits for what is never stored: {names}. Give them to \
                 `nigari runs attach`, with -var and -pass-env."
            ));
            // It is not evaluated meanwhile, and must not keep others from their trials.
            self.leader.update(self.entry, |record| record.trial = None).await.map_err(store_failure)?;
            cx.when(|| are_there() || live.is_interrupted()).await;
            if !are_there() {
                self.run.check()?;
            }
        }
        Ok(live.secrets.borrow().clone().unwrap_or_default())
    }

    /// Writes all that followers will need, and then the record that says the run has ended.
    async fn record_end(&self, Ending { report, storage, owed }: Ending) -> Result<(), StoreError> {
        let (leader, Driven { cx, live }) = (self.leader, self.run);
        self.run.await_files().await;
        leader.keep_transcript(self.run, &report).await?;
        let timeline = live.feed.borrow().timeline.clone().ending_with(&report);
        leader.put(live.id, parts::timeline(), timeline).await?;
        let kept = match storage {
            Storage::Untouched => Kept::Journal,
            Storage::Refused(state) => {
                leader.put(live.id, parts::rescue(), *state).await?;
                if live.relay.borrow().is_behind() { Kept::Result } else { Kept::Journal }
            }
            Storage::Saved if live.relay.borrow().is_behind() => Kept::Result,
            Storage::Saved if self.spec.backend.is_some() && self.entry.record().takeovers > 0 => {
                Kept::Precaution
            }
            Storage::Saved => Kept::Nothing,
        };
        let applied = report.applied.as_ref().map(Applied::counts);
        let phase = Phase::Ended { at: cx.now().wall, report: Box::new(Report { applied, ..report }) };
        let end = |record: &mut super::RunRecord| {
            // What has come since the last snapshot is on record already.
            let has_come = |attempt| record.late.iter().any(|late| late.attempt == attempt);
            record.owed = owed.iter().copied().filter(|(attempt, _)| !has_come(*attempt)).collect();
            record.late.retain(|late| owed.iter().any(|(attempt, _)| *attempt == late.attempt));
            let unjournaled = live.journal.borrow().unjournaled().into_iter();
            record
                .late
                .extend(unjournaled.map(|(attempt, it)| LateResult { attempt, edits: it.edits.clone() }));
            (record.phase, record.kept, record.trial) = (phase, kept, None);
        };
        leader.update(self.entry, end).await
    }
}

impl Persistence for Cluster<'_> {
    const CAN_BE_TAKEN_OVER: bool = true;

    fn may_have_applied(&self) -> bool {
        self.entry.record().applies && self.entry.record().takeovers > 0
    }

    async fn prepare(&self) -> Result<(), Halt> {
        let (spec, secrets) = (self.spec, self.await_secrets().await?);
        self.await_trial().await?;
        self.run.cx.dispatcher().introduce(Arc::new(RunContext {
            run: self.entry.id,
            workspace: Workspace::Bundle(spec.bundle.clone()),
            env: secrets.env.clone().into_iter().collect(),
            max_providers: spec.max_providers,
            is_encrypted: spec.is_encrypted,
        }));
        self.run.evaluate(Work::Load(secrets)).await.map(drop)
    }

    async fn acquire(&self) -> Result<State, Diagnostic> {
        self.open_state().await?;
        let (info, fresh) = {
            let record = self.entry.record();
            (record.lock.clone(), matches!(record.phase, Phase::WaitingForLock | Phase::Planning))
        };
        let archives = [LeaderArchive { leader: self.leader, entry: self.entry }];
        let locking = if self.adopted { Locking::Wait(ADOPTION) } else { self.spec.locking };
        let recovery = Recovery { info: &info, locking, state: self, archives: &archives, waiting: self.run };
        // The client has recovered a state file already.
        let state = match self.spec.backend.is_some() && fresh {
            true => recovery.take().await?,
            false => Recovery { archives: &archives[..0], ..recovery }.retake().await?,
        };
        if fresh {
            self.leader
                .update(self.entry, |record| record.phase = Phase::Planning)
                .await
                .map_err(store_failure)?;
        }
        Ok(state)
    }

    async fn open_journal(&self) -> Result<Box<dyn Sink>, Diagnostic> {
        let id = self.entry.id;
        Ok(self.leader.insist(move |store| store.open_journal(id)).await.map_err(store_failure)?.1)
    }

    fn journal_place(&self) -> String {
        format!("the cluster that uses {}", self.leader.term.store.place())
    }

    fn is_apart_from_journal(&self) -> bool {
        true
    }

    fn needs_client(&self) -> bool {
        self.spec.backend.is_none()
    }

    async fn checkpoint(&self, checkpoint: &Checkpoint) -> Result<(), Diagnostic> {
        let (leader, Driven { cx, live }, round) = (self.leader, self.run, checkpoint.round);
        self.run.await_files().await;
        let mut changes = None;
        if !checkpoint.approved || self.entry.record().asked.is_none() {
            let (environment, plan) = (leader.term.environment.clone(), checkpoint.plan.clone());
            let (counts, text) = cx.call(move || environment.describe(round, &plan)).await;
            leader.put(live.id, parts::plan(), text).await.map_err(store_failure)?;
            changes = Some(counts);
        }
        // A run that only plans is about to end, and else can plan again.
        if self.entry.record().applies {
            leader.put(live.id, parts::checkpoint(), checkpoint.clone()).await.map_err(store_failure)?;
        }
        live.feed.borrow_mut().close_approval();
        let reach = |record: &mut super::RunRecord| {
            changes.into_iter().for_each(|changes| record.facts.planned(round, changes));
            record.reach(checkpoint, cx.now().wall);
        };
        leader.update(self.entry, reach).await.map_err(store_failure)
    }

    fn approval_timeout(&self) -> Option<(Duration, Duration)> {
        let (timeout, asked) = (self.leader.term.settings.approval_timeout, self.entry.record().asked?);
        let waited = self.run.cx.now().wall.duration_since(asked).try_into().unwrap_or_default();
        Some((timeout.saturating_sub(waited), timeout))
    }

    async fn release(&self, ending: Ending) -> Diagnostics {
        if let Err(error) = self.record_end(ending).await {
            // A run whose end is not on record has not ended: the next term takes it over.
            tracing::error!(%error, "the end of a run cannot be recorded");
            return self.leader.resign().await;
        }
        if self.needs_client() && self.entry.record().applies {
            self.run.cx.dispatcher().call_to_witness(self.entry.id, u64::MAX);
        }
        self.request(Request::Unlock).await.err().as_ref().map(still_locked).into_iter().collect()
    }

    async fn tidy(&self, _saved: bool) -> Diagnostics {
        let (leader, id, kept) = (self.leader, self.entry.id, self.entry.record().kept);
        let _turn = self.run.cx.take(&self.steps.1).await;
        let mut names = vec![parts::spec().name, parts::bundle().name, parts::checkpoint().name];
        names.extend((kept != Kept::Result).then(|| parts::state().name));
        names.extend((0..self.steps.0.get()).map(|index| parts::steps(index).name));
        let removed = async {
            if matches!(kept, Kept::Nothing | Kept::Result) {
                leader.insist(move |store| store.remove_journal(id)).await?;
            }
            leader.remove(id, names).await
        };
        if let Err(error) = removed.await {
            tracing::warn!(%error, "an ended run's data stays in Redis until the run is forgotten");
        }
        Diagnostics::new()
    }
}
