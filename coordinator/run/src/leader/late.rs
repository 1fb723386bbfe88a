//! Records what workers say of runs that have ended.

use std::sync::Arc;

use nigari_graph::{Attempt, Outcome, Response, WorkerId};
use nigari_scheduler::LateResult;
use nigari_store::StoreError;

use super::Leader;
use super::record::Kept;
use crate::dispatcher::Late;

impl Leader {
    /// It does not return.
    pub(super) async fn record_late_results(&self) {
        loop {
            let recorded = match self.cx.until(|| self.cx.dispatcher().late.as_mut()?.pop_front()).await {
                Late::Result { worker, attempt, response } => {
                    let settled = self.settle(worker, attempt, response).await;
                    settled.map(|is_needed| self.cx.dispatcher().recorded(worker, attempt, is_needed))
                }
                Late::Returned { worker, holds } => self.withdraw(worker, &holds).await,
            };
            if let Err(error) = recorded {
                tracing::error!(%error, "a late result was not recorded; its worker keeps it");
            }
        }
    }

    /// What a worker was given and does not hold, it never began.
    async fn withdraw(&self, worker: WorkerId, holds: &[Attempt]) -> Result<(), StoreError> {
        for entry in self.entries(|entry| !entry.record().owed.is_empty()) {
            let owed = entry.record().owed.clone();
            for (attempt, _) in
                owed.into_iter().filter(|(attempt, by)| *by == worker && !holds.contains(attempt))
            {
                self.settle(worker, attempt, None).await?;
            }
        }
        Ok(())
    }

    /// Returns whether a state may still need what the worker holds.
    async fn settle(
        &self,
        worker: WorkerId,
        attempt: Attempt,
        response: Option<Arc<Response>>,
    ) -> Result<bool, StoreError> {
        let is_lost = response.as_ref().is_some_and(|response| matches!(response.outcome, Outcome::Lost));
        let result = LateResult {
            attempt,
            edits: response.map(|response| response.edits.clone()).unwrap_or_default(),
        };
        let offer = |result| {
            if !is_lost {
                self.strays.borrow_mut().add(result, self.cx.now().elapsed);
            }
            Ok(!is_lost)
        };
        let Some(entry) = self.entry(attempt.run) else { return offer(result) };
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
            let is_owed = record.owed.iter().any(|(owed, _)| *owed == attempt);
            if record.has_ended() && record.kept != Kept::Journal && !is_owed {
                return if record.may_have_missed_results() {
                    offer(result)
                } else {
                    Ok(record.kept == Kept::Result)
                };
            }
        }
        let note = |record: &mut super::RunRecord| {
            record.owed.retain(|(owed, _)| *owed != attempt);
            if !is_lost {
                tracing::info!(%attempt, "a late result settles a doubt");
                record.late.push(result);
            }
        };
        self.update(&entry, note).await.map(|()| !is_lost)
    }
}
