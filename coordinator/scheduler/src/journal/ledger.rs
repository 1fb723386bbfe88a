//! A run's working state. It changes by the same records, through the same code, whether they are being
//! appended or read back after a crash.

use std::collections::BTreeMap;

use nigari_graph::{Attempt, OpId, RunId, Task, WorkerId};
use nigari_state::{Doubt, Edit, State, UnfinishedRun};
use nigari_value::addr::InstanceAddr;

use super::{Record, late};
use crate::Set;

pub struct Ledger {
    state: State,
    /// The latest snapshot, which may or may not have reached the backend.
    last_snapshot: State,
    /// No serial is used for two different snapshots, even if the first was never written.
    highest_serial: u64,
    note: UnfinishedRun,
    /// The creates that the note names, until their results come.
    next: BTreeMap<InstanceAddr, Doubt>,
    open: BTreeMap<Attempt, Open>,
    lost: BTreeMap<Attempt, Loss>,
    edited: Set<(u16, OpId)>,
    /// The latest round in which an operation has touched the state or the world.
    touched: Option<u16>,
    has_gap: bool,
    /// Whether the last snapshot has been taken.
    closed: bool,
    /// Whether the run may be killed at any moment, with its journal out of anybody's reach.
    expects_kill: bool,
}

struct Open {
    worker: WorkerId,
    doubt: Option<Box<Doubt>>,
}

struct Loss {
    /// The worker that may still answer.
    worker: Option<WorkerId>,
    /// A create, or an attempt of which the journal knows nothing: its object must not replace another.
    doubtful: bool,
}

/// How a record relates to the state that it is applied to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Age {
    Held,
    /// The state may hold it, and later ones too. Only an object or a doubt that it lacks is added.
    Unknown,
    New,
}

impl Ledger {
    /// `working` is the plan's prior state. If it differs from the `stored` one, a snapshot has to be written
    /// before the first change, because a recovery builds on what the backend has.
    ///
    /// `planned_on` is the serial that the plan was made for. The run has held the lock since, so any other shows
    /// that it has written the state under an earlier leader, and that the store has lost its whole journal.
    pub fn begin(
        stored: &State,
        planned_on: u64,
        working: State,
        run: RunId,
        note: UnfinishedRun,
    ) -> (Self, Record) {
        let begun = Record::Begun { run, lineage: stored.lineage.clone(), serial: planned_on };
        let has_gap = stored.serial != planned_on;
        let working = if has_gap { stored.clone() } else { working };
        (Self::on(stored.clone(), working, note, has_gap), begun)
    }

    pub(super) fn on(stored: State, mut state: State, note: UnfinishedRun, has_gap: bool) -> Self {
        let is_own = |unfinished: &UnfinishedRun| unfinished.run == note.run;
        if !state.notes.unfinished.as_ref().is_some_and(is_own) {
            state.notes.presume_begun();
        }
        state.notes.unfinished = None;
        let named = stored.notes.unfinished.iter().filter(|it| is_own(it)).flat_map(|own| &own.next);
        Self {
            next: named.map(|doubt| (doubt.addr.clone(), doubt.clone())).collect(),
            state,
            highest_serial: stored.serial,
            last_snapshot: stored,
            note,
            open: BTreeMap::new(),
            lost: BTreeMap::new(),
            edited: Set::default(),
            touched: None,
            has_gap,
            closed: false,
            expects_kill: false,
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// For changes that only a snapshot keeps: the outputs at the end, and the prior state of another round.
    pub fn state_mut(&mut self) -> &mut State {
        &mut self.state
    }

    /// Has the note name these creates. Each may be sent once a later snapshot is stored.
    pub fn name(&mut self, creates: impl Iterator<Item = Doubt>) {
        self.next.extend(creates.map(|doubt| (doubt.addr.clone(), doubt)));
    }

    /// The graph has ended, so the named creates of which a whole journal knows nothing were never sent.
    pub fn end_round(&mut self) {
        if !self.has_gap {
            self.next.clear();
        }
    }

    /// From now on a snapshot lists the creates that are still running as in doubt, until their results come.
    pub fn expect_kill(&mut self) {
        self.expects_kill = true;
    }

    pub fn apply(&mut self, record: &Record) {
        // What settles a doubt after the last snapshot is still owed to the state.
        if !self.closed || matches!(record, Record::Interrupted { .. }) {
            self.take_in(record, Age::New);
        }
    }

    /// For a record that came before [`Ledger::begin`], of a journal that the store has lost.
    pub fn apply_of_unknown_age(&mut self, record: &Record) {
        self.take_in(record, Age::Unknown);
    }

    pub(super) fn take_in(&mut self, record: &Record, age: Age) {
        match record {
            Record::Begun { .. } | Record::Impure(_) => {}
            Record::Started { attempt, worker, doubt } => {
                self.touch(attempt);
                self.lost.remove(attempt);
                self.open.insert(*attempt, Open { worker: *worker, doubt: doubt.clone() });
            }
            Record::Completed { attempt, response } => {
                self.touch(attempt);
                if age != Age::Held && !self.next.is_empty() {
                    let started = self.open.get(attempt).and_then(|open| open.doubt.as_ref());
                    for addr in
                        started.map(|doubt| &doubt.addr).into_iter().chain(late::written(&response.edits))
                    {
                        self.next.remove(addr);
                    }
                }
                self.end(attempt, age == Age::New);
                let was_doubtful = self.lost.remove(attempt).is_some_and(|loss| loss.doubtful);
                match age {
                    Age::Held => {}
                    Age::New if !was_doubtful => self.edit(&response.edits),
                    Age::New | Age::Unknown => late::settle(*attempt, &response.edits, &mut self.state),
                }
            }
            Record::Lost { attempt } => self.lose(*attempt, age),
            Record::Interrupted { attempt } => {
                self.lose(*attempt, age);
                self.lost.entry(*attempt).and_modify(|loss| loss.worker = None);
            }
            Record::Withdrawn { attempt } => {
                // After a gap, its worker may hold nothing of it because that was released.
                let ends_doubt = age == Age::New && !self.has_gap;
                self.end(attempt, ends_doubt);
                if self.lost.remove(attempt).is_some() && ends_doubt {
                    late::settle(*attempt, &[], &mut self.state);
                }
            }
            Record::Edited { by, edits } => {
                self.touched = self.touched.max(by.map(|(round, _)| round));
                if by.is_none_or(|by| self.edited.insert(by)) && age == Age::New {
                    self.edit(edits);
                }
            }
            Record::Saving { serial, has_gap } => {
                self.highest_serial = self.highest_serial.max(*serial);
                self.has_gap |= has_gap;
            }
        }
    }

    /// A snapshot that was taken while the attempt ran may have listed it as in doubt.
    fn end(&mut self, attempt: &Attempt, may_be_listed: bool) {
        let doubts = &mut self.state.notes.doubts;
        if let Some(own) = self.open.remove(attempt).and_then(|open| open.doubt).filter(|_| may_be_listed)
            && doubts.get(&own.addr).is_some_and(|listed| listed.attempt == own.attempt)
        {
            doubts.remove(&own.addr);
        }
    }

    fn edit(&mut self, edits: &[Edit]) {
        edits.iter().for_each(|edit| self.state.apply(edit));
    }

    fn touch(&mut self, attempt: &Attempt) {
        if let Task::Change { round, .. } = attempt.task {
            self.touched = self.touched.max(Some(round));
        }
    }

    fn lose(&mut self, attempt: Attempt, age: Age) {
        let open = self.open.remove(&attempt);
        let worker = open.as_ref().map(|open| open.worker);
        let doubtful = open.as_ref().is_none_or(|open| open.doubt.is_some());
        self.lost.entry(attempt).or_insert(Loss { worker, doubtful });
        if let Some(doubt) =
            open.and_then(|open| open.doubt).filter(|it| age != Age::Held && !self.is_settled(it))
        {
            self.state.apply(&Edit::AddDoubt(doubt));
        }
    }

    /// Whether a state that is ahead of the journal has the create's object, as after `resolve` in another checkout.
    fn is_settled(&self, doubt: &Doubt) -> bool {
        self.has_gap
            && !self.next.contains_key(&doubt.addr)
            && self.state.object(&doubt.addr, None).is_some()
            && doubt.depose.is_none_or(|key| self.state.object(&doubt.addr, Some(&key)).is_some())
    }

    /// Gives up every attempt that is still open.
    pub(super) fn lose_all(&mut self) {
        while let Some(&attempt) = self.open.keys().next() {
            self.lose(attempt, Age::New);
        }
    }

    /// The state to write, and the record that has to be durable before it is written. All but the `last`
    /// snapshot say that the run is unfinished.
    pub fn snapshot(&mut self, last: bool) -> (State, Record) {
        self.closed |= last;
        let note = UnfinishedRun { next: self.next.values().cloned().collect(), ..self.note.clone() };
        if last && self.has_gap {
            for (addr, doubt) in std::mem::take(&mut self.next) {
                self.state.notes.doubts.entry(addr).or_insert(doubt);
            }
        }
        let mut snapshot = self.state.clone();
        snapshot.notes.unfinished = (!last).then_some(note);
        if self.expects_kill && !last {
            let running = self.open.values().filter_map(|open| open.doubt.clone());
            running.for_each(|doubt| snapshot.apply(&Edit::AddDoubt(doubt)));
        }
        // Workers drop results after a snapshot, also those that changed nothing. Its own serial is what shows a
        // later leader that the journal has lost them.
        if snapshot.follow(&self.last_snapshot) || !last {
            self.highest_serial = self.highest_serial.saturating_add(1);
            snapshot.serial = self.highest_serial;
        }
        self.last_snapshot = snapshot.clone();
        let saving = Record::Saving { serial: snapshot.serial, has_gap: self.has_gap };
        (snapshot, saving)
    }

    /// The creates that were given up on a worker that may yet return, and deliver after the run.
    pub fn owed(&self) -> Vec<(Attempt, WorkerId)> {
        let doubtful = self.lost.iter().filter(|(_, loss)| loss.doubtful);
        doubtful.filter_map(|(attempt, loss)| Some((*attempt, loss.worker?))).collect()
    }

    /// Whether the round has done nothing yet, so that the backend may still lack its plan's prior state.
    pub fn is_untouched(&self, round: u16) -> bool {
        self.touched < Some(round) && !self.has_gap
    }

    /// Whether the store has lost records that the backend's snapshot holds. The journal then cannot tell
    /// which operations are done, so the run has to be cancelled before it executes, and what its note names and
    /// no worker accounts for ends in doubt.
    pub fn has_gap(&self) -> bool {
        self.has_gap
    }
}
