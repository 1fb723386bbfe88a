//! Starts a run's life: for a run that a client submits, or one that an earlier leader left.

use std::rc::Rc;
use std::sync::Arc;

use nigari_backend::StateLocation;
use nigari_graph::RunId;
use nigari_scheduler::{History, Record};
use nigari_store::{RunStore, StoreError, StoredRun};
use nigari_value::Diagnostic;

use super::persistence::Cluster;
use super::record::{Entry, Kept, RunRecord};
use super::{Leader, parts, store_failure};
use crate::evaluation::Written;
use crate::life::{self, Checkpoint};
use crate::live::Driven;
use crate::task::beside;
use crate::wire::{NewRun, Phase, Role, Secrets, Spec};
use crate::{Command, Event, Goal, Report, Signal, Verdict, policy, stored};

/// Each has two threads, and holds its plan in memory.
const MAX_LIVE_RUNS: usize = 256;

impl Leader {
    /// Stores a new run, and starts it.
    pub(super) async fn submit(
        self: &Rc<Self>,
        run: RunId,
        NewRun { spec, state_key, lock, state, source }: NewRun,
        secrets: Secrets,
        submitter: &str,
        role: Role,
    ) -> Result<Rc<Entry>, Diagnostic> {
        self.vet(&spec)?;
        let (spec, now) = (Arc::new(spec), self.cx.now().wall);
        let record = RunRecord {
            state: state_key,
            pool: spec.rules.pool.clone(),
            applies: !matches!(spec.goal, Goal::Plan(_)),
            submitted: now,
            lock,
            holds_lock: false,
            base: state.as_ref().map(|state| (state.lineage.clone(), state.serial)),
            secrets: secrets.names(),
            bundled: spec.places.bundled.clone(),
            phase: Phase::WaitingForLock,
            interrupts: 0,
            takeovers: 0,
            files: 0,
            kept: Kept::Nothing,
            owed: Vec::new(),
            late: Vec::new(),
            facts: spec.goal.facts(submitter, source, now),
            group: spec.rules.group.clone(),
            asked: None,
            trial: None,
            is_incomplete: false,
            // A client that detaches writes a note of its own.
            awaits_client: state.is_some() && role == Role::Keeper,
        };
        let entry = self.register(run, record);
        entry.is_arriving.set(true);
        entry.live().iter().for_each(|live| drop(live.secrets.replace(Some(secrets.clone()))));
        let stored = async {
            let (environment, digest) = (self.term.environment.clone(), spec.bundle.digest);
            let bundle = self.cx.call(move || environment.read_bundle(digest)).await;
            let bundle = bundle
                .map_err(|cause| Diagnostic::error("The bundle has not been sent", cause.to_string()))?;
            self.put(run, parts::spec(), spec.clone()).await.map_err(store_failure)?;
            self.put(run, parts::bundle(), bundle).await.map_err(store_failure)?;
            if let Some(state) = state {
                self.put(run, parts::state(), state).await.map_err(store_failure)?;
            }
            self.update(&entry, |_| ()).await.map_err(store_failure)
        };
        let started = stored.await.and_then(|()| self.launch(&entry, spec, History::default(), None, 0));
        if started.is_err() {
            self.forget(&entry).await.ok();
            self.runs.borrow_mut().remove(&run);
        }
        entry.is_arriving.set(false);
        started.inspect(|()| tracing::info!(%run, submitter, "a run was submitted")).map(|()| entry)
    }

    fn vet(&self, spec: &Spec) -> Result<(), Diagnostic> {
        policy(spec.rules.clone())?;
        if spec.backend.as_ref().is_some_and(StateLocation::is_local) {
            return Err(Diagnostic::error(
                "The backend is refused",
                "A coordinator keeps no state on its own disk.",
            ));
        }
        if self.runs.borrow().values().filter(|entry| entry.is_live()).count() >= MAX_LIVE_RUNS {
            let detail = format!(
                "It has {MAX_LIVE_RUNS} unfinished runs, which is the limit. `nigari runs list` shows them."
            );
            return Err(Diagnostic::error("The cluster is full", detail));
        }
        Ok(())
    }

    /// Reads every run from the store, and opens the unfinished ones. No worker may join before this returns.
    pub(super) async fn take_over(self: &Rc<Self>) -> Result<(), StoreError> {
        let read = |StoredRun { id, record, .. }| {
            (
                id,
                record.ok_or(StoreError::Secret).and_then(|bytes| parts::decode::<stored::RunRecord>(&bytes)),
            )
        };
        let runs = self
            .insist(move |store| Ok(store.take_over()?.into_iter().map(read).collect::<Vec<_>>()))
            .await?;
        for (run, record) in runs {
            match record {
                Ok(record) => drop(self.register(run, record)),
                Err(error) if error.is_damage() => {
                    tracing::error!(%run, "a run's record in Redis is damaged, so the run is left out");
                }
                Err(error) => return Err(error),
            }
        }
        let unfinished = self.entries(Entry::is_live);
        let culprit = super::trial::culprit(&unfinished);
        for entry in &unfinished {
            tracing::info!(run = %entry.id, "taking over a run");
            let resumed = if culprit == Some(entry.id) {
                Err(super::trial::sentence())
            } else {
                self.resume(entry).await
            };
            // One run must not keep the cluster from the others.
            if let Err(error) = resumed {
                self.abandon(entry, error).await?;
            }
        }
        Ok(())
    }

    /// Ends a run that cannot be driven. Its journal and its backend's lock stay, for the next command's recovery.
    async fn abandon(&self, entry: &Entry, error: Diagnostic) -> Result<(), StoreError> {
        tracing::error!(run = %entry.id, %error, "a run is given up");
        let report = Box::new(Report { verdict: Verdict::Failed, applied: None });
        let last_words = vec![Event::Diagnostics(error.into()), Event::Finished(report.clone())];
        self.term.environment.observe(&Event::Finished(report.clone()));
        self.put(entry.id, parts::transcript(), last_words).await?;
        // No roll call has shown that the journal is whole.
        let id = entry.id;
        let mark = move |store: &dyn RunStore| match store.open_journal(id) {
            Ok((records, mut sink)) if !records.is_empty() => sink.commit(&[Record::GAP]),
            Err(error) if !error.is_damage() => Err(error),
            _ => Ok(()),
        };
        self.insist(mark).await?;
        let phase = Phase::Ended { at: self.cx.now().wall, report };
        self.update(entry, |record| (record.phase, record.kept, record.trial) = (phase, Kept::Journal, None))
            .await?;
        entry.live.take();
        self.remove(entry.id, vec![parts::spec().name, parts::bundle().name, parts::checkpoint().name]).await
    }

    async fn resume(self: &Rc<Self>, entry: &Rc<Entry>) -> Result<(), Diagnostic> {
        let (id, Some(live)) = (entry.id, entry.live()) else { return Ok(()) };
        let read = async {
            self.update(entry, |record| {
                record.takeovers += 1;
                record.trial = Some(super::trial::next(record.trial));
            })
            .await?;
            let (spec, bundle) =
                (self.require(id, parts::spec()).await?, self.require(id, parts::bundle()).await?);
            let checkpoint = self.get(id, parts::checkpoint()).await?;
            // The last leader may have gone between storing a checkpoint and noting it.
            checkpoint
                .iter()
                .for_each(|checkpoint| entry.record.borrow_mut().reach(checkpoint, self.cx.now().wall));
            live.files.replace(self.changed_files(entry).await?);
            live.stored_files.set(entry.record().files);
            let mut steps = 0;
            while let Ok(Some(part)) = self.get(id, parts::steps(steps)).await {
                live.feed.borrow_mut().timeline.ended.extend(part.ended);
                steps += 1;
            }
            Ok((spec, bundle, checkpoint, steps, self.insist(move |store| store.open_journal(id)).await?))
        };
        let (spec, bundle, checkpoint, steps, (records, sink)) = read.await.map_err(store_failure)?;
        let environment = self.term.environment.clone();
        let kept = self.cx.call(move || environment.keep_bundle(&bundle)).await;
        kept.map_err(|cause| Diagnostic::error("The bundle cannot be kept", cause.to_string()))?;
        self.launch(entry, spec, History::of(&records), checkpoint, steps)?;
        if !records.is_empty() {
            live.journal.borrow_mut().inherit(records);
            Driven { cx: self.cx.clone(), live }.open_journal(sink, true);
        }
        (0..entry.record().interrupts).for_each(|_| self.cx.dispatcher().signal(id, Signal::Interrupt));
        Ok(())
    }

    /// The files that a run has changed and that no client has collected, in order.
    pub(super) async fn changed_files(&self, entry: &Entry) -> Result<Vec<Written>, StoreError> {
        let (count, mut files) = (entry.record().files, Vec::new());
        for index in 0..count {
            files.push(self.require(entry.id, parts::files(index)).await?);
        }
        Ok(files)
    }

    /// `steps` is how many parts of its timeline the store has.
    fn launch(
        self: &Rc<Self>,
        entry: &Rc<Entry>,
        spec: Arc<Spec>,
        history: History,
        checkpoint: Option<Checkpoint>,
        steps: usize,
    ) -> Result<(), Diagnostic> {
        let (entry, Some(live)) = (entry.clone(), entry.live()) else { return Ok(()) };
        let policy = policy(spec.rules.clone())?;
        self.cx.command(Command::Open(entry.id, spec.clone(), policy.clone()));
        self.cx.dispatcher().open(live.clone(), policy, history);
        self.spawn(async move |leader| {
            let run = Driven { cx: leader.cx.clone(), live };
            let cluster = Cluster::new(leader, &entry, &run, &spec, steps);
            // Boxed, since it is by far the largest of these.
            let life = Box::pin(life::live(&run, &cluster, &spec.goal, &spec.origin, checkpoint));
            let report = beside(life, cluster.keep_up()).await;
            tracing::info!(run = %entry.id, verdict = ?report.verdict, "a run ended");
            entry.live.take();
            run.announce(Event::Finished(report.into()));
        });
        Ok(())
    }
}
