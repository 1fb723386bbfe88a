//! What runs that have ended leave for the next command on their state.

use nigari_graph::RunId;
use nigari_scheduler::LateResult;
use nigari_state::State;
use nigari_store::StoreError;
use nigari_value::Diagnostic;

use super::record::{Entry, Kept};
use super::{Leader, parts, store_failure};
use crate::recovery::{ArchiveAccess, EndedRun, Inspection, Receipt, Results, Standing};

impl Leader {
    /// What runs other than `asker` have on a state.
    pub(super) async fn inspect(&self, state: &str, asker: Option<RunId>) -> Result<Inspection, StoreError> {
        let matters = |entry: &Entry| entry.is_live() || entry.record().needs_recovery();
        let entries = || self.entries(|it| Some(it.id) != asker && matters(it) && it.record().is_on(state));
        // One that has ended is only moments from its journal's last commit.
        self.cx.when(|| !entries().iter().any(|entry| entry.is_live() && entry.record().has_ended())).await;
        let mut ended = Vec::new();
        for entry in entries() {
            let (run, record) = (entry.id, entry.record().clone());
            // A state file is its run's from the moment that the client has read it, and so is a lock that it hands over.
            let is_given = record.base.is_some() || (record.group.is_some() && record.applies);
            if entry.is_live() && (record.holds_lock || is_given) {
                return Ok(Inspection::Busy(Box::new(record.lock)));
            } else if !record.needs_recovery() {
                continue;
            }
            let journal = || self.insist(move |store| store.records(run));
            let results = Results::unless_damaged(match record.kept {
                Kept::Nothing => Ok(Results::Nothing),
                Kept::Journal => journal().await.map(Results::Journal),
                Kept::Precaution => match journal().await {
                    Err(error) if error.is_damage() => Ok(Results::Nothing),
                    read => read.map(Results::Precaution),
                },
                Kept::Result => {
                    let (lineage, serial) = record.base.unwrap_or_default();
                    let state = self.last_snapshot(&entry).await;
                    state.map(|state| Results::Uncollected { lineage, serial, state: state.into() })
                }
            })?;
            entry.record.borrow_mut().is_incomplete |=
                matches!(results, Results::Journal(_) | Results::Damaged(_));
            ended.push(EndedRun { run, lock: Some(record.lock.id), results, late: record.late });
        }
        ended.extend(self.holders.borrow().dead_on(state, self.cx.now().elapsed));
        Ok(Inspection::Free(ended))
    }

    /// Of an ended run on a state file. The store may have gone back to an earlier one.
    pub(super) async fn last_snapshot(&self, entry: &Entry) -> Result<State, StoreError> {
        let state = self.require(entry.id, parts::state()).await?;
        let mut record = entry.record.borrow_mut();
        if record.base.as_ref().is_some_and(|(_, serial)| *serial == state.serial) {
            return Err(StoreError::Lost("a run's snapshots"));
        }
        record.is_incomplete |= state.notes.is_of_unfinished(entry.id);
        Ok(state)
    }

    pub(super) async fn discard(&self, Receipt { run, late }: Receipt) -> Result<(), StoreError> {
        let strays = || self.strays.borrow_mut().remove(run, &late);
        let Some(entry) = self.entry(run) else {
            self.holders.borrow_mut().discard(run);
            self.cx.dispatcher().release_withheld(run, &strays());
            return Ok(());
        };
        if !entry.record().has_ended() {
            return Ok(());
        }
        let had_results = entry.record().kept != Kept::Nothing;
        let collected = self.update(&entry, |record| {
            (record.kept, record.holds_lock) = (Kept::Nothing, false);
            record.late.retain(|result| !late.contains(&result.attempt));
        });
        collected.await?;
        let others: Vec<_> =
            entry.record().late.iter().map(|result| result.attempt).chain(strays()).collect();
        if entry.record().is_incomplete && had_results {
            self.cx.dispatcher().release_late(run, &late);
            self.cx.dispatcher().ask_again(run);
        } else {
            self.cx.dispatcher().release_withheld(run, &others);
        }
        self.insist(move |store| store.remove_journal(run)).await?;
        self.remove(run, vec![parts::state().name]).await
    }
}

/// The leader's own records, as a run that it drives consults them.
pub(super) struct LeaderArchive<'a> {
    pub leader: &'a Leader,
    pub entry: &'a Entry,
}

impl ArchiveAccess for LeaderArchive<'_> {
    async fn inspect(&self) -> Result<Inspection, Diagnostic> {
        let state = self.entry.record().state.clone();
        self.leader.inspect(&state, Some(self.entry.id)).await.map_err(store_failure)
    }

    async fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        self.leader.discard(receipt).await.map_err(store_failure)
    }

    async fn strays(&self, run: RunId) -> Result<Vec<LateResult>, Diagnostic> {
        Ok(self.leader.strays.borrow().of(run))
    }

    async fn standing(&self, run: RunId) -> Standing {
        match self.leader.entry(run) {
            Some(entry) if entry.is_live() => Standing::Running,
            Some(entry) => entry.summary().standing(),
            None => Standing::Unknown,
        }
    }

    fn place(&self) -> String {
        self.leader.term.store.place()
    }
}
