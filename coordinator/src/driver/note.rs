//! Has the stored state name each create of a remote object before it is sent, in case the journal is lost.

use std::collections::BTreeSet;
use std::sync::Arc;

use nigari_graph::{OpId, Plan, Plugin, RunId};
use nigari_scheduler::{Forecast, Record, presumed_doubt, remote_create, results};
use nigari_value::Diagnostic;

use crate::book::Book;
use crate::snapshot::{Snapshots, persistently};

pub(super) struct Note<'a> {
    run: RunId,
    plan: &'a Plan,
    forecast: Forecast,
}

impl<'a> Note<'a> {
    /// `records` is what earlier leaders journaled.
    pub fn new(run: RunId, plan: &'a Plan, plugins: &[Arc<Plugin>], round: u16, records: &[Record]) -> Self {
        let ended: BTreeSet<_> = results(records, round).into_iter().map(|(id, _)| id).collect();
        let needs_note = |id| remote_create(plan, plugins, id).is_some() && !ended.contains(&id);
        Self { run, plan, forecast: Forecast::new(&plan.graph, needs_note) }
    }

    /// Names the first creates, and returns whether there are any. The caller stores the snapshot.
    /// It names `all` where this snapshot may be the last that is stored.
    pub fn begin(&mut self, book: &Book, all: bool) -> bool {
        let batches = std::iter::repeat_with(|| self.forecast.extend()).take_while(|batch| !batch.is_empty());
        let creates: Vec<_> = batches.take(if all { usize::MAX } else { 1 }).flatten().collect();
        self.name(&creates, book)
    }

    /// Returns once the operation may be sent.
    pub fn clear(&mut self, operation: OpId, snapshots: &Snapshots) -> Result<(), Diagnostic> {
        let creates = self.forecast.before(operation);
        if !self.name(&creates, &snapshots.book) {
            return Ok(());
        }
        persistently(|| snapshots.save()).map_err(|cause| {
            Diagnostic::error(
                "The state cannot be saved",
                format!("{cause}\n\nNothing new was started from then on."),
            )
        })
    }

    fn name(&self, creates: &[OpId], book: &Book) -> bool {
        if creates.is_empty() {
            return false;
        }
        let (plan, now) = (self.plan, jiff::Timestamp::now());
        let doubt =
            |&id: &OpId| presumed_doubt(plan, plan.change(plan.graph.get(id)?.change()?)?, self.run, now);
        let doubts: Vec<_> = creates.iter().filter_map(doubt).collect();
        book.with_ledger(|ledger| ledger.name(doubts.into_iter()));
        true
    }
}
