//! Keeps a run's state, lock and journal on a cluster, so that any coordinator can go on with it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nigari_backend::{BackendKind, StateLocation, StateStore};
use nigari_service::PlanText;
use nigari_state::State;
use nigari_store::{Journal, StoreError};
use nigari_value::{Diagnostic, Diagnostics};

use super::aftermath::LeaderArchive;
use super::exclusive::{Exclusive, deposed};
use super::files::BundleFiles;
use super::record::{Entry, Kept, Live};
use super::relay::RelayStore;
use super::term::{Part, Term};
use crate::book::lock;
use crate::cluster::Phase;
use crate::custody::{Checkpoint, Custody, Ending, Storage, still_locked};
use crate::dispatcher::Written;
use crate::job::unusable;
use crate::recovery::{Bystander, Claim, Locking};
use crate::{Applied, Event, Report};

/// How long a new leader waits for a lock that dies with the old leader's connection, as PostgreSQL's does.
const ADOPTION: Duration = Duration::from_secs(600);

pub(super) struct ClusterCustody {
    pub term: Arc<Term>,
    pub entry: Arc<Entry>,
    pub live: Arc<Live>,
    pub backend: Option<StateLocation>,
    pub locking: Locking,
    pub files: std::sync::OnceLock<BundleFiles>,
    pub store: Mutex<Option<Exclusive>>,
}

pub(super) fn store_failure(cause: StoreError) -> Diagnostic {
    Diagnostic::error("Redis cannot be used", cause.to_string())
}

impl ClusterCustody {
    fn wait<T>(&self, call: impl Future<Output = Result<T, StoreError>>) -> Result<T, Diagnostic> {
        self.term.runtime.block_on(call).map_err(store_failure)
    }

    fn open_store(&self) -> Result<Box<dyn StateStore>, Diagnostic> {
        let Some(mut location) = self.backend.clone() else {
            return Ok(Box::new(RelayStore {
                term: self.term.clone(),
                entry: self.entry.clone(),
                live: self.live.clone(),
            }));
        };
        let secrets = lock(&self.live.secrets).clone().unwrap_or_default();
        (location.backend.encryption, location.backend.env) = (secrets.confined_encryption(), secrets.env);
        location.backend.confine().map_err(unusable)?;
        // For these two the environment chooses the server, and another server would have an empty state.
        if matches!(location.backend.kind, BackendKind::Kubernetes | BackendKind::Consul) {
            let (found, meant) =
                (location.name_in_cluster().map_err(unusable)?, self.entry.record().state.clone());
            if found != meant {
                let detail = format!(
                    "The client's is {meant}, and the coordinator's {found}. Pass the variables that name the \
                     server, such as KUBE_HOST or CONSUL_HTTP_ADDR, with -pass-env."
                );
                return Err(Diagnostic::error("The coordinator finds another state", detail));
            }
        }
        location.open().map_err(unusable)
    }

    /// Writes all that followers will need, and then the record that says the run has ended.
    async fn record_end(&self, Ending { report, storage, owed }: Ending) -> Result<Kept, StoreError> {
        let (term, run) = (&self.term, self.entry.id);
        let kept = match &storage {
            Storage::Untouched => Kept::Journal,
            _ if self.is_provisional() => Kept::Result,
            Storage::Refused(_) => Kept::Journal,
            Storage::Saved if self.backend.is_some() && self.entry.record().takeovers > 0 => Kept::Precaution,
            Storage::Saved => Kept::Nothing,
        };
        if let Storage::Refused(state) = &storage {
            term.put(run, Part::Rescue, state).await?;
        }
        self.live.feed.close_approval();
        let mut transcript = self.live.feed.transcript();
        // A plan that has been applied is large, and of little interest.
        transcript.retain(|event| report.applied.is_none() || !matches!(event, Event::Planned { .. }));
        let (finished, mut timeline) =
            (Event::Finished(Box::new(report.clone())), self.live.feed.timeline(0));
        timeline.record(&finished, jiff::Timestamp::now());
        transcript.push(finished);
        term.put(run, Part::Transcript, &transcript).await?;
        term.put_timeline(run, &timeline).await?;
        let applied = report.applied.as_ref().map(Applied::counts);
        let phase =
            Phase::Ended { at: jiff::Timestamp::now(), report: Box::new(Report { applied, ..report }) };
        term.update(&self.entry, |record| {
            record.late.retain(|late| owed.iter().any(|(attempt, _)| *attempt == late.attempt));
            (record.phase, record.kept, record.owed) = (phase, kept, owed);
        })
        .await?;
        Ok(kept)
    }

    async fn drop_parts(&self, kept: Kept) -> Result<(), StoreError> {
        let (term, run) = (&self.term, self.entry.id);
        if matches!(kept, Kept::Nothing | Kept::Result) {
            term.insist(|| term.lease.remove_journal(run)).await?;
        }
        let state = Some(Part::State).filter(|_| kept != Kept::Result);
        term.remove(run, [Part::Spec, Part::Bundle, Part::Checkpoint].into_iter().chain(state)).await
    }
}

impl Custody for ClusterCustody {
    fn acquire(&self, bystander: &dyn Bystander) -> Result<State, Diagnostic> {
        let (info, adopted, fresh) = {
            let record = self.entry.record();
            (
                record.lock.clone(),
                record.holds_lock,
                matches!(record.phase, Phase::WaitingForLock | Phase::Planning),
            )
        };
        let (term, entry) = (self.term.clone(), self.entry.clone());
        let mut slot = lock(&self.store);
        let store = slot.insert(Exclusive { term, entry, adopted, inner: self.open_store()? });
        let archive = LeaderArchive { term: &self.term, entry: &self.entry };
        let locking = if adopted { Locking::Wait(ADOPTION) } else { self.locking };
        let claim = Claim { info: &info, locking, archives: &[&archive], bystander };
        // The client has recovered a state file already.
        let state = match self.backend.is_some() && fresh {
            true => claim.take(store)?,
            false => Claim { archives: &[], ..claim }.retake(store)?,
        };
        self.wait(self.term.update(&self.entry, |record| {
            if fresh {
                record.phase = Phase::Planning;
            }
        }))?;
        Ok(state)
    }

    fn write(&self, state: &State) -> nigari_backend::Result<()> {
        match lock(&self.store).as_mut() {
            Some(store) => store.write(state),
            None => Err(deposed()),
        }
    }

    fn is_outdated(&self) -> bool {
        lock(&self.store).as_ref().is_some_and(|store| store.is_outdated())
    }

    fn open_journal(&self) -> Result<Journal, Diagnostic> {
        let term = &self.term;
        Ok(self.wait(term.insist(|| term.lease.journal(self.entry.id)))?.1)
    }

    fn journal_place(&self) -> String {
        format!("the cluster that uses {}", self.term.store.place())
    }

    fn is_apart_from_journal(&self) -> bool {
        true
    }

    fn needs_client(&self) -> bool {
        self.backend.is_none()
    }

    fn is_provisional(&self) -> bool {
        self.needs_client() && self.live.relay.is_behind()
    }

    fn checkpoint(&self, checkpoint: &Checkpoint) -> Result<(), Diagnostic> {
        if self.entry.record().facts.round != Some(checkpoint.round) {
            let text = PlanText::to_keep(checkpoint.round, &checkpoint.plan);
            self.wait(self.term.put(self.entry.id, Part::Plan, &text))?;
        }
        self.wait(self.term.put(self.entry.id, Part::Checkpoint, checkpoint))?;
        self.live.feed.close_approval();
        self.wait(self.term.update(&self.entry, |record| record.reach(checkpoint)))
    }

    fn receive_files(&self, written: &Written) -> Result<(), Diagnostic> {
        if let Some(files) = self.files.get() {
            files.apply(&written.changes)?;
        }
        let index = self.entry.record().files;
        self.wait(self.term.put(self.entry.id, Part::Files(index), written))?;
        self.wait(self.term.update(&self.entry, |record| record.files += 1))
    }

    fn release(&self, ending: Ending) -> Diagnostics {
        let mut problems = Diagnostics::new();
        let Ok(kept) = self.wait(self.record_end(ending)).inspect_err(|error| {
            // A run whose end is not on record has not ended: the next term takes it over.
            tracing::error!(%error, "the end of a run cannot be recorded");
            self.term.end();
        }) else {
            return problems;
        };
        if let Some(Err(cause)) = lock(&self.store).take().map(|mut store| store.unlock()) {
            problems.push(still_locked(&cause));
        }
        if let Err(error) = self.wait(self.drop_parts(kept)) {
            tracing::warn!(%error, "an ended run's data stays in Redis until the run is forgotten");
        }
        problems
    }
}
