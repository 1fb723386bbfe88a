//! A run's working state. It changes by the same records, through the same code, whether they are being
//! appended or read back after a crash.

use std::collections::BTreeMap;

use nigari_graph::{Attempt, OpId, RunId, Task, WorkerId};
use nigari_state::{Doubt, Edit, State, UnfinishedRun};

use super::{Record, late};
use crate::Set;

pub struct Ledger {
    state: State,
    /// The latest snapshot, which may or may not have reached the backend.
    last_snapshot: State,
    /// No serial is used for two different snapshots, even if the first was never written.
    highest_serial: u64,
    note: UnfinishedRun,
    open: BTreeMap<Attempt, (WorkerId, Option<Box<Doubt>>)>,
    lost: BTreeMap<Attempt, Loss>,
    edited: Set<(u16, OpId)>,
    /// The latest round in which an operation has touched the state or the world.
    touched: Option<u16>,
    /// Filled only by a recovery.
    pub(super) history: History,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Loss {
    /// A create, or an attempt of which the journal knows nothing: its object must not replace another.
    Doubtful,
    Other,
}

/// What a new leader's scheduler has to know of a journal. The default is that of a new run.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub(crate) taken_over: bool,
    pub(crate) journal_is_behind: bool,
    pub(crate) open: Vec<(Attempt, WorkerId)>,
    pub(crate) lost: Vec<Attempt>,
    /// Completed or withdrawn.
    pub(crate) closed: Vec<Attempt>,
}

impl History {
    /// The store has lost records that the backend's snapshot holds. Nothing is forgotten, but the graph cannot
    /// tell what is done: the run collects the workers' results, and ends as if cancelled.
    pub fn journal_is_behind(&self) -> bool {
        self.journal_is_behind
    }
}

impl Ledger {
    /// `working` is the plan's prior state. If it differs from the `stored` one, a snapshot has to be written
    /// before the first change, because a recovery builds on what the backend has.
    pub fn begin(stored: &State, working: State, run: RunId, note: UnfinishedRun) -> (Self, Record) {
        let begun = Record::Begun { run, lineage: stored.lineage.clone(), serial: stored.serial };
        (Self::on(stored.clone(), working, note), begun)
    }

    pub(super) fn on(stored: State, mut state: State, note: UnfinishedRun) -> Self {
        state.notes.unfinished = None;
        Self {
            state,
            highest_serial: stored.serial,
            last_snapshot: stored,
            note,
            open: BTreeMap::new(),
            lost: BTreeMap::new(),
            edited: Set::default(),
            touched: None,
            history: History::default(),
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// For changes that only a snapshot keeps: the outputs at the end, and the prior state of another round.
    pub fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    pub fn apply(&mut self, record: &Record) {
        self.take_in(record, true);
    }

    /// Follows a record, but leaves the state alone unless `is_news`.
    pub(super) fn take_in(&mut self, record: &Record, is_news: bool) {
        let mut state = Some(&mut self.state).filter(|_| is_news);
        let mut edit = |edits: &[Edit]| {
            if let Some(state) = &mut state {
                edits.iter().for_each(|edit| state.apply(edit));
            }
        };
        let round = |attempt: &Attempt| match attempt.task {
            Task::Change { round, .. } => Some(round),
            Task::Call(_) | Task::Read(_) => None,
        };
        match record {
            Record::Begun { .. } | Record::Impure(_) => {}
            Record::Started { attempt, worker, doubt } => {
                self.touched = self.touched.max(round(attempt));
                self.lost.remove(attempt);
                self.open.insert(*attempt, (*worker, doubt.clone()));
            }
            Record::Completed { attempt, response } => {
                self.touched = self.touched.max(round(attempt));
                self.open.remove(attempt);
                if self.lost.remove(attempt) != Some(Loss::Doubtful) {
                    edit(&response.edits);
                } else if is_news {
                    late::settle(*attempt, &response.edits, &mut self.state);
                }
            }
            Record::Lost { attempt } => {
                let loss = match self.open.remove(attempt) {
                    Some((_, None)) => Loss::Other,
                    Some((_, Some(doubt))) => {
                        edit(&[Edit::AddDoubt(doubt)]);
                        Loss::Doubtful
                    }
                    None => Loss::Doubtful,
                };
                self.lost.entry(*attempt).or_insert(loss);
            }
            Record::Withdrawn { attempt } => {
                self.open.remove(attempt);
                self.lost.remove(attempt);
            }
            Record::Edited { by, edits } => {
                self.touched = self.touched.max(by.map(|(round, _)| round));
                if by.is_none_or(|by| self.edited.insert(by)) {
                    edit(edits);
                }
            }
            Record::Saving { serial } => self.highest_serial = self.highest_serial.max(*serial),
        }
    }

    /// The state to write, and the record that has to be durable before it is written. All but the `last`
    /// snapshot say that the run is unfinished.
    pub fn snapshot(&mut self, last: bool) -> (State, Record) {
        let mut snapshot = self.state.clone();
        snapshot.notes.unfinished = (!last).then(|| self.note.clone());
        if snapshot.follow(&self.last_snapshot) {
            self.highest_serial = self.highest_serial.saturating_add(1);
            snapshot.serial = self.highest_serial;
        }
        self.last_snapshot = snapshot.clone();
        let saving = Record::Saving { serial: snapshot.serial };
        (snapshot, saving)
    }

    /// The creates that were given up and are still unanswered. Their results may come after the run.
    pub fn owed(&self) -> Vec<Attempt> {
        self.lost.iter().filter(|(_, loss)| **loss == Loss::Doubtful).map(|(attempt, _)| *attempt).collect()
    }

    /// Whether the round has done nothing yet, so that the backend may still lack its plan's prior state.
    pub fn is_untouched(&self, round: u16) -> bool {
        self.touched < Some(round) && !self.history.journal_is_behind
    }

    /// For [`Event::Open`](crate::Event::Open), after [`Self::recover`].
    pub fn history(&self) -> History {
        History {
            open: self.open.iter().map(|(attempt, (worker, _))| (*attempt, *worker)).collect(),
            lost: self.lost.keys().copied().collect(),
            ..self.history.clone()
        }
    }
}
