//! Holds back each create of a remote object until the stored state names it, in case the journal is lost.

use std::collections::BTreeSet;
use std::sync::Arc;

use nigari_graph::{OpId, Plan, RunId};
use nigari_scheduler::{
    Demand, Evaluation, Event as Input, Forecast, Record, Summary, doubt_from_plan, presumed_doubt,
};
use nigari_state::Edit;

use super::Dispatcher;
use crate::Time;
use crate::journal::Urgency;
use crate::live::Live;

pub(crate) struct Note {
    plan: Arc<Plan>,
    forecast: Forecast,
    /// The creates that are named, but in no stored snapshot yet.
    unstored: BTreeSet<OpId>,
    held_back: Vec<(OpId, Demand)>,
}

impl Note {
    pub fn new(plan: Arc<Plan>, forecast: Forecast) -> Self {
        Self { plan, forecast, unstored: BTreeSet::new(), held_back: Vec::new() }
    }

    /// Names the first creates, and returns whether there are any. The caller stores the snapshot.
    /// It names `all` where this snapshot may be the last that is stored.
    pub fn begin(&mut self, all: bool, live: &Live, now: Time) -> bool {
        let batches = std::iter::repeat_with(|| self.forecast.extend()).take_while(|batch| !batch.is_empty());
        let creates: Vec<_> = batches.take(if all { usize::MAX } else { 1 }).flatten().collect();
        self.name(&creates, live, now);
        !creates.is_empty()
    }

    /// Whether the operation may go to the scheduler now. If not, it does after the next snapshot.
    pub(super) fn clears(&mut self, operation: OpId, demand: Demand, live: &Live, now: Time) -> bool {
        let creates = self.forecast.before(operation);
        self.name(&creates, live, now);
        self.unstored.extend(creates);
        let is_held_back = self.unstored.contains(&operation);
        self.held_back.extend(is_held_back.then_some((operation, demand)));
        !is_held_back
    }

    fn name(&self, creates: &[OpId], live: &Live, now: Time) {
        let plan = &self.plan;
        let doubt =
            |&id: &OpId| presumed_doubt(plan, plan.change(plan.graph.get(id)?.change()?)?, live.id, now.wall);
        if let Some(ledger) = &mut live.journal.borrow_mut().ledger {
            ledger.name(creates.iter().filter_map(doubt));
        }
    }

    /// The journal has lost the start of these changes, so their doubts come from the plan.
    pub(super) fn doubt_unrecorded(&self, summary: &Summary, live: &Live, now: Time) {
        let doubt = |&(attempt, worker): &(_, _)| doubt_from_plan(&self.plan, attempt, worker, now.wall);
        let edits: Vec<_> = summary.unrecorded.iter().filter_map(doubt).map(Edit::AddDoubt).collect();
        if !edits.is_empty() {
            live.journal.borrow_mut().append(Record::Edited { by: None, edits }, Urgency::Now);
        }
    }
}

impl Dispatcher {
    /// For the graph that is about to be executed.
    pub fn set_note(&mut self, id: RunId, note: Note) {
        if let Some(run) = self.runs.get_mut(&id) {
            run.note = Some(note);
        }
    }

    pub fn has_unstored_creates(&self, id: RunId) -> bool {
        self.note(id).is_some_and(|note| !note.unstored.is_empty())
    }

    /// The creates that wait for the next snapshot to name them.
    pub fn unstored_creates(&self, id: RunId) -> BTreeSet<OpId> {
        self.note(id).map(|note| note.unstored.clone()).unwrap_or_default()
    }

    fn note(&self, id: RunId) -> Option<&Note> {
        self.runs.get(&id)?.note.as_ref()
    }

    /// A stored snapshot names these, or else the run has failed and sends no more changes.
    pub fn let_through(&mut self, id: RunId, creates: &BTreeSet<OpId>) {
        let Some(note) = self.runs.get_mut(&id).and_then(|run| run.note.as_mut()) else { return };
        note.unstored.retain(|create| !creates.contains(create));
        let cleared: Vec<_> = note.held_back.extract_if(.., |(create, _)| creates.contains(create)).collect();
        for (operation, demand) in cleared {
            self.feed(Input::Stepped { run: id, operation, step: Evaluation::Call(demand) });
        }
    }
}
