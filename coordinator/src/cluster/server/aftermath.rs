//! What becomes of runs that have ended: late results, what the next command must fold in, and forgetting.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nigari_graph::{Attempt, Outcome, Response, RunId, WorkerId};
use nigari_scheduler::LateResult;
use nigari_store::StoreError;
use nigari_value::Diagnostic;
use tokio::sync::mpsc::UnboundedReceiver;

use super::custody::store_failure;
use super::record::{Entry, Kept};
use super::term::{Part, Term};
use crate::book::lock;
use crate::cluster::Phase;
use crate::dispatcher::{Aftermath, Collected, Recorded};
use crate::recovery::{Archive, Inspection, Leftover, Receipt, Remains};

/// More ended runs than this are forgotten, however young.
const MAX_ENDED: usize = 1000;
const TIDY_EVERY: Duration = Duration::from_secs(60);

/// Records what workers say of ended runs, until the dispatcher has gone.
pub(super) async fn record(term: &Term, mut news: UnboundedReceiver<Aftermath>) {
    while let Some(item) = news.recv().await {
        let recorded = match item {
            Aftermath::Late { worker, attempt, response } => settle(term, worker, attempt, response)
                .await
                .map(|is_needed| term.dispatcher.do_send(Recorded { worker, attempt, is_needed })),
            Aftermath::Returned { worker, holds } => withdraw(term, worker, &holds).await,
        };
        if let Err(error) = recorded {
            tracing::error!(%error, "a late result was not recorded; its worker keeps it");
        }
    }
}

/// What a worker was given and does not hold, it never began.
async fn withdraw(term: &Term, worker: WorkerId, holds: &[Attempt]) -> Result<(), StoreError> {
    for entry in term.entries() {
        let owed = entry.record().owed.clone();
        for (attempt, _) in owed.into_iter().filter(|(attempt, by)| *by == worker && !holds.contains(attempt))
        {
            settle(term, worker, attempt, None).await?;
        }
    }
    Ok(())
}

/// Returns whether a state may still need what the worker holds.
async fn settle(
    term: &Term,
    worker: WorkerId,
    attempt: Attempt,
    response: Option<Arc<Response>>,
) -> Result<bool, StoreError> {
    let is_lost = response.as_ref().is_some_and(|response| matches!(response.outcome, Outcome::Lost));
    let result =
        LateResult { attempt, edits: response.map(|response| response.edits.clone()).unwrap_or_default() };
    let Some(entry) = term.entry(attempt.run) else {
        if !is_lost {
            term.strays.add(result);
        }
        return Ok(!is_lost);
    };
    {
        let record = entry.record();
        // Only the process that was sent an attempt can say that no result will come.
        if is_lost && !record.owed.contains(&(attempt, worker)) {
            return Ok(false);
        }
        if record.late.iter().any(|late| late.attempt == attempt) {
            return Ok(true);
        }
        // A run that is only just ending has not said yet what it is owed, and one that left its journal cannot.
        if record.has_ended()
            && record.kept != Kept::Journal
            && !record.owed.iter().any(|(owed, _)| *owed == attempt)
        {
            return Ok(record.kept == Kept::Result);
        }
    }
    term.update(&entry, |record| {
        record.owed.retain(|(owed, _)| *owed != attempt);
        if !is_lost {
            tracing::info!(%attempt, "a late result settles a doubt");
            record.late.push(result);
        }
        !is_lost
    })
    .await
}

/// What runs other than `asker` have on a state.
pub(super) async fn inspect(
    term: &Term,
    state: &str,
    asker: Option<&Entry>,
) -> Result<Inspection, StoreError> {
    let mut leftovers = Vec::new();
    for entry in term.entries().iter().filter(|entry| asker.is_none_or(|asker| asker.id != entry.id)) {
        let (run, is_live) = (entry.id, entry.live().is_some());
        let (lock, kept, base, late) = {
            let record = entry.record();
            // A state file is its run's from the moment that the client has read it.
            let holds = record.holds_lock || (record.base.is_some() && !record.has_ended());
            let is_ours = nigari_backend::StateLocation::is_same_name(&record.state, state);
            if is_ours && is_live && holds {
                return Ok(Inspection::Busy(Box::new(record.lock.clone())));
            } else if !is_ours || !record.has_leftovers() {
                continue;
            }
            (
                record.lock.id.clone(),
                record.kept,
                record.base.clone().unwrap_or_default(),
                record.late.clone(),
            )
        };
        let journal = || term.insist(|| term.store.records(run));
        let remains = Remains::unless_damaged(match kept {
            Kept::Nothing => Ok(Remains::Nothing),
            Kept::Journal => journal().await.map(Remains::Journal),
            Kept::Precaution => match journal().await {
                Err(error) if error.is_damage() => Ok(Remains::Nothing),
                read => read.map(Remains::Precaution),
            },
            Kept::Result => {
                let (lineage, serial) = base;
                term.require(run, Part::State).await.map(|state| Remains::Uncollected {
                    lineage,
                    serial,
                    state,
                })
            }
        })?;
        leftovers.push(Leftover { run, lock: Some(lock), remains, late });
    }
    Ok(Inspection::Free(leftovers))
}

pub(super) async fn discard(term: &Term, Receipt { run, late }: Receipt) -> Result<(), StoreError> {
    let Some(entry) = term.entry(run) else {
        term.dispatcher.do_send(Collected { run, except: term.strays.remove(run, &late) });
        return Ok(());
    };
    if !entry.record().has_ended() {
        return Ok(());
    }
    let collected = term.update(&entry, |record| {
        (record.kept, record.holds_lock) = (Kept::Nothing, false);
        record.late.retain(|result| !late.contains(&result.attempt));
        Collected { run, except: record.late.iter().map(|result| result.attempt).collect() }
    });
    term.dispatcher.do_send(collected.await?);
    term.insist(|| term.lease.remove_journal(run)).await?;
    term.remove(run, [Part::State]).await
}

/// Forgets old runs, but never one with results that no state holds. It does not return.
pub(super) async fn tidy(term: &Term, keep: Duration) {
    loop {
        let (mut ended, mut forgotten) = (0, term.strays.expire(keep));
        for entry in term.entries().iter().rev().filter(|entry| entry.live().is_none()) {
            let forget = {
                let record = entry.record();
                let Phase::Ended { at, .. } = record.phase else { continue };
                ended += 1;
                let is_old = Timestamp::now().duration_since(at).unsigned_abs() > keep;
                let is_needed = record.is_uncollected() || record.holds_lock;
                !is_needed && (is_old || (ended > MAX_ENDED && record.owed.is_empty()))
            };
            if forget && term.insist(|| term.lease.remove_run(entry.id)).await.is_ok() {
                lock(&term.runs).remove(&entry.id);
                forgotten.push(entry.id);
            }
        }
        forgotten.into_iter().for_each(|run| term.dispatcher.do_send(Collected { run, except: Vec::new() }));
        tokio::time::sleep(TIDY_EVERY.min(keep).max(Duration::from_secs(1))).await;
    }
}

/// The leader's own records, as a run that it drives consults them.
pub(super) struct LeaderArchive<'a> {
    pub term: &'a Term,
    pub entry: &'a Entry,
}

impl Archive for LeaderArchive<'_> {
    fn inspect(&self) -> Result<Inspection, Diagnostic> {
        let state = self.entry.record().state.clone();
        self.term.runtime.block_on(inspect(self.term, &state, Some(self.entry))).map_err(store_failure)
    }

    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        self.term.runtime.block_on(discard(self.term, receipt)).map_err(store_failure)
    }

    fn strays(&self, run: RunId) -> Result<Vec<LateResult>, Diagnostic> {
        Ok(self.term.strays.of(run))
    }

    fn is_running(&self, run: RunId) -> bool {
        self.term.entry(run).is_some_and(|entry| entry.live().is_some())
    }

    fn place(&self) -> String {
        self.term.store.place().to_owned()
    }
}
