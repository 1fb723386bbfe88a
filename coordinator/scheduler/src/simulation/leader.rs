//! The model of a coordinator: the thin layer that feeds the scheduler and carries out its commands.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Attempt, Fence, Half, OpId, Opening, Operation, Response, RunId, WorkerId};
use nigari_state::{Doubt, Edit, State, UnfinishedRun};
use nigari_value::addr::ProviderInstanceAddr;
use rand::RngExt;

use super::case::{PRIOR_SERIAL, PROVIDERS, doubt, route};
use super::world::{Connection, FromWorker, GRACE, Happening, LEASE, Millis, ROLL_CALL, ToWorker, World};
use crate::{
    Command, Demand, Effect, Entry, Event, History, LateResult, Ledger, Mark, Place, Record, Scheduler, Step,
    Timing, fold, results,
};

#[derive(Debug)]
pub enum Input {
    Heard(Connection, FromWorker),
    /// The planner is ready to execute.
    Execute(RunId),
    Stepped(RunId, OpId, Step),
    /// The store takes the journal up to this length.
    Commit(RunId, usize),
    /// The backend takes the snapshot in hand, once the journal is durable.
    Write(RunId),
    Cancel(RunId),
    Opened(RunId, WorkerId, Box<ProviderInstanceAddr>),
    Tick,
}

#[derive(Default)]
pub struct Coordinator {
    pub frozen_until: Millis,
    term: Option<Box<Term>>,
}

struct Term {
    fence: Fence,
    scheduler: Scheduler,
    runs: BTreeMap<RunId, Run>,
    peers: BTreeMap<WorkerId, Connection>,
    /// The responses of all attempts that it has heard of.
    responses: BTreeMap<Attempt, Arc<Response>>,
    tick: Option<Millis>,
}

struct Run {
    ledger: Ledger,
    /// Each record with the latest mark at that point.
    journal: Vec<(Record, Mark)>,
    durable: usize,
    /// Whether each operation that earlier leaders ended had succeeded.
    restored: BTreeMap<OpId, bool>,
    /// With the length of the journal that it holds.
    snapshot: Option<(State, usize)>,
    is_ending: bool,
}

impl Coordinator {
    pub fn answers(&self, fence: Fence, now: Millis) -> bool {
        now >= self.frozen_until && self.term.as_ref().is_some_and(|term| term.fence == fence)
    }
}

impl World {
    pub fn end_term(&mut self, index: usize) {
        self.coordinators[index].term = None;
    }

    pub fn hold_election(&mut self, index: usize) {
        self.after(LEASE / 4, Happening::Election(index));
        if self.now < self.coordinators[index].frozen_until {
            return;
        }
        let is_up = self.now >= self.store.away_until;
        match self.coordinators[index].term.as_ref().map(|term| term.fence) {
            Some(_) if !is_up => self.feed(index, Event::StoreAway),
            Some(fence) if self.store.admits(fence) => {
                self.store.lease_ends = self.now + LEASE;
                self.feed(index, Event::StoreBack);
            }
            Some(_) => self.end_term(index),
            None if is_up && self.now >= self.store.lease_ends => self.take_over(index),
            None => {}
        }
    }

    fn take_over(&mut self, index: usize) {
        if self.coordinators[1 - index].term.is_some() {
            self.checker.saw("two leaders");
        }
        let fence = Fence(self.store.fence.0 + 1);
        (self.store.fence, self.store.leader, self.store.lease_ends) = (fence, index, self.now + LEASE);
        let [grace, roll_call, snapshot_every] = [GRACE, ROLL_CALL, 300].map(Duration::from_millis);
        let scheduler = Scheduler::new(fence, Timing { grace, roll_call, snapshot_every });
        let (runs, peers, responses) = Default::default();
        self.coordinators[index].term =
            Some(Box::new(Term { fence, scheduler, runs, peers, responses, tick: None }));
        for id in (0..self.cases.len() as u64).map(RunId) {
            let stored = &mut self.store.runs[id.0 as usize];
            if stored.owed.is_none() && stored.started && self.rng.random_bool(self.weather.folds) {
                let folded = fold(stored.state.clone(), &stored.journal).unwrap();
                self.checker.saw("a fold");
                self.checker.excuse(id);
                self.checker.written(id, &stored.state, &folded.state);
                (stored.state, stored.written_by) = (folded.state, fence);
                stored.owed = Some(folded.owed.into_iter().collect());
            } else if stored.owed.is_none() {
                self.open(index, id);
            }
        }
    }

    fn open(&mut self, index: usize, id: RunId) {
        let stored = &mut self.store.runs[id.0 as usize];
        let mut records = stored.journal.clone();
        let history = if std::mem::replace(&mut stored.started, true) {
            History::of(&records)
        } else {
            History::default()
        };
        let note = UnfinishedRun { run: id.to_string(), ..Default::default() };
        let ledger = if records.is_empty() {
            let (ledger, begun) = Ledger::begin(&stored.state, PRIOR_SERIAL, stored.state.clone(), id, note);
            records.push(begun);
            ledger
        } else if let Ok(ledger) = Ledger::recover(stored.state.clone(), note, &records) {
            ledger
        } else {
            // The last snapshot is written, but the journal no longer shows that it is the run's.
            assert!(self.weather.is_lossy, "a journal was refused for its own state");
            stored.owed = Some(BTreeMap::new());
            return;
        };
        let run = Run {
            ledger,
            restored: results(&records, 0).into_iter().map(|(id, result)| (id, result.succeeded)).collect(),
            journal: records.into_iter().map(|record| (record, Mark::default())).collect(),
            durable: stored.journal.len(),
            snapshot: None,
            is_ending: false,
        };
        let Some(term) = &mut self.coordinators[index].term else { return };
        term.runs.insert(id, run);
        self.feed(index, Event::Open { run: id, policy: self.cases[id.0 as usize].policy.clone(), history });
        if let Some(most) = self.cases[id.0 as usize].max_providers {
            self.feed(index, Event::MaxProviders { run: id, most });
        }
        self.later(index, 2 * ROLL_CALL, Input::Execute(id));
    }

    pub fn lead(&mut self, index: usize, fence: Fence, input: Input) {
        let coordinator = &mut self.coordinators[index];
        let Some(term) = coordinator.term.as_mut().filter(|term| term.fence == fence) else { return };
        if self.now < coordinator.frozen_until {
            // All that waits is taken up in one instant, in its order, and ahead of anything newer.
            let wait = coordinator.frozen_until - self.now;
            return self.ahead_of_others(wait, Happening::Leader(index, fence, input));
        }
        match input {
            Input::Heard(connection, message) => self.hear(index, connection, message),
            Input::Execute(run) => {
                if term.runs[&run].ledger.has_gap() {
                    self.checker.saw("a gap in the journal");
                    self.checker.excuse(run);
                    self.feed(index, Event::Cancel { run });
                } else if self.store.runs[run.0 as usize].cancelled {
                    self.feed(index, Event::Cancel { run });
                }
                self.feed(
                    index,
                    Event::Execute { run, round: 0, workload: self.cases[run.0 as usize].workload() },
                );
                for name in PROVIDERS {
                    let route = route(&self.cases[run.0 as usize].policy, name);
                    self.feed(index, Event::OpenProvider { run, route, meets_ephemerals: false });
                }
            }
            Input::Stepped(run, operation, step) => self.feed(index, Event::Stepped { run, operation, step }),
            Input::Commit(run, length) => self.commit(index, run, length),
            Input::Write(run) => self.write(index, run),
            Input::Cancel(run) => self.feed(index, Event::Cancel { run }),
            Input::Opened(run, worker, provider) => {
                let opening = if self.rng.random_bool(0.9) { Opening::Open } else { Opening::Failed };
                self.feed(index, Event::Opened { run, worker, provider: *provider, opening });
            }
            Input::Tick => {
                term.tick.take_if(|tick| *tick <= self.now);
                self.feed(index, Event::Tick);
            }
        }
    }

    fn hear(&mut self, index: usize, connection: Connection, message: FromWorker) {
        let term = self.coordinators[index].term.as_mut().unwrap();
        let model = &mut self.workers[connection.worker];
        let (worker, is_open) = (model.id, model.is_on(connection));
        let current = term.peers.get(&worker).copied();
        let event = match message {
            FromWorker::Hello { .. } if !is_open => return,
            FromWorker::Hello { holds } => {
                term.peers.insert(worker, connection);
                model.greeted = true;
                let slots = model.slots;
                self.settle_never_begun(connection.fence, worker, &holds);
                Event::Joined { worker, pool: String::new(), slots, holds }
            }
            _ if current != Some(connection) => return,
            FromWorker::Closed => {
                term.peers.remove(&worker);
                Event::Away { worker }
            }
            // What was on its way when the connection broke may be lost, and then all after it is.
            _ if !is_open && self.rng.random_bool(0.5) => {
                return self.hear(index, connection, FromWorker::Closed);
            }
            FromWorker::Result(attempt, Some(response)) => {
                term.responses.insert(attempt, response);
                Event::Answered { worker, attempt }
            }
            FromWorker::Result(attempt, None) => Event::Interrupted { worker, attempt },
            FromWorker::Replaces(worker) => Event::Replaced { worker },
            FromWorker::Draining => {
                self.send_to_worker(connection, ToWorker::Drained);
                Event::Draining { worker }
            }
        };
        self.feed(index, event);
    }

    fn feed(&mut self, index: usize, event: Event) {
        let Some(term) = &mut self.coordinators[index].term else { return };
        let mut commands = Vec::new();
        term.scheduler.handle(event, Duration::from_millis(self.now), &mut commands);
        let deadline = term.scheduler.deadline().map(|deadline| deadline.as_millis() as Millis);
        if let Some(deadline) = deadline.filter(|&deadline| term.tick.is_none_or(|tick| deadline < tick)) {
            term.tick = Some(deadline);
            let tick = Happening::Leader(index, term.fence, Input::Tick);
            self.after(deadline.saturating_sub(self.now), tick);
        }
        for command in commands {
            self.note(&command);
            self.carry_out(index, command);
            if self.is_stormy() && self.rng.random_bool(self.weather.crashes) {
                self.end_term(index);
            }
        }
    }

    fn carry_out(&mut self, index: usize, command: Command) {
        let Some(term) = &mut self.coordinators[index].term else { return };
        match command {
            Command::Evaluate { run, operation } => {
                let case = &self.cases[run.0 as usize];
                let (kind, restored) = (case.graph.get(operation).unwrap(), &term.runs[&run].restored);
                let call = |effect| Step::Call(Demand { effect, place: Place::Anywhere });
                let step = match (kind, restored.get(&operation)) {
                    (_, Some(&succeeded)) => ended(succeeded),
                    (Operation::FinalPlan(_), _) => call(Effect::Plan),
                    (Operation::Apply(..), _) => call(Effect::Apply),
                    (Operation::Provision(..), _) => call(Effect::Provision),
                    _ => Step::Succeeded,
                };
                self.checker.evaluated(run, kind, term.fence);
                self.later(index, 5, Input::Stepped(run, operation, step));
            }
            Command::Journal { attempt, entry, mark } => {
                let term_fence = term.fence;
                let record = match entry {
                    Entry::Started(worker) => Record::Started { attempt, worker, doubt: self.doubt(attempt) },
                    Entry::Completed => {
                        Record::Completed { attempt, response: term.responses[&attempt].clone() }
                    }
                    Entry::Lost => Record::Lost { attempt },
                    Entry::Interrupted => Record::Interrupted { attempt },
                    Entry::Withdrawn => Record::Withdrawn { attempt },
                };
                self.checker.decided(attempt, entry, term_fence);
                self.append(index, attempt.run, record, mark);
            }
            Command::Dispatch { worker, attempt } => {
                let connection = term.peers[&worker];
                self.checker.dispatched(attempt, self.now);
                self.send_to_worker(connection, ToWorker::Dispatch(attempt));
            }
            Command::Open { run, worker, provider } => {
                self.later(index, 20, Input::Opened(run, worker, Box::new(provider)));
            }
            Command::Deliver { attempt } => {
                let step = ended(term.responses[&attempt].succeeded());
                self.later(index, 5, Input::Stepped(attempt.run, attempt.task.operation().unwrap(), step));
            }
            Command::Snapshot { run } if term.runs[&run].is_ending => {}
            Command::Snapshot { run } => self.snapshot(index, run),
            Command::Executed { run, summary } => {
                term.runs.get_mut(&run).unwrap().is_ending = true;
                let doubts = summary.unrecorded.iter().filter_map(|&(attempt, _)| self.doubt(attempt));
                let edits = doubts.map(Edit::AddDoubt).collect();
                self.append(index, run, Record::Edited { by: None, edits }, Mark::default());
                self.snapshot(index, run);
            }
            Command::Release { worker, attempts } => self.release(index, worker, attempts),
            Command::Late { worker, attempt } => {
                let edits = term.responses.get(&attempt).map(|response| response.edits.clone());
                if self.store.admits(term.fence) {
                    self.settle(attempt, worker, edits);
                    self.release(index, worker, vec![attempt]);
                }
            }
            Command::Abandon { .. } | Command::Forget { .. } => {}
        }
    }

    fn release(&mut self, index: usize, worker: WorkerId, attempts: Vec<Attempt>) {
        if let Some(&connection) =
            self.coordinators[index].term.as_ref().and_then(|term| term.peers.get(&worker))
        {
            self.send_to_worker(connection, ToWorker::Release(attempts));
        }
    }

    /// Without `edits` the attempt was interrupted, and its doubt stays.
    fn settle(&mut self, attempt: Attempt, by: WorkerId, edits: Option<Vec<Edit>>) {
        let stored = &mut self.store.runs[attempt.run.0 as usize];
        let owed = stored.owed.as_mut().filter(|owed| edits.is_some() || owed.get(&attempt) == Some(&by));
        if let Some((_, edits)) = owed.and_then(|owed| owed.remove(&attempt)).zip(edits) {
            self.checker.saw("a doubt settled after the run");
            LateResult { attempt, edits }.settle(&mut stored.state);
        }
    }

    fn settle_never_begun(&mut self, fence: Fence, worker: WorkerId, holds: &[Attempt]) {
        let owed = self.store.runs.iter().filter_map(|run| run.owed.as_ref()).flatten();
        let missing = owed
            .filter(|&(attempt, on)| *on == worker && !holds.contains(attempt) && self.store.admits(fence));
        for attempt in missing.map(|(attempt, _)| *attempt).collect::<Vec<_>>() {
            self.settle(attempt, worker, Some(Vec::new()));
        }
    }

    fn doubt(&self, attempt: Attempt) -> Option<Box<Doubt>> {
        let case = &self.cases[attempt.run.0 as usize];
        let operation = case.graph.get(attempt.task.operation()?)?;
        let instance = case.instance(operation)?;
        (matches!(operation, Operation::Apply(_, Half::Put)) && instance.has_remote_objects())
            .then(|| doubt(&instance.addr, instance.provider, attempt))
    }

    fn run_of(&mut self, index: usize, id: RunId) -> Option<(Fence, &mut Run)> {
        let term = self.coordinators[index].term.as_mut()?;
        Some((term.fence, term.runs.get_mut(&id)?))
    }

    fn append(&mut self, index: usize, id: RunId, record: Record, mark: Mark) {
        let Some((_, run)) = self.run_of(index, id) else { return };
        run.ledger.apply(&record);
        run.journal.push((record, mark));
        let length = run.journal.len();
        self.later(index, 40, Input::Commit(id, length));
    }

    fn commit(&mut self, index: usize, id: RunId, length: usize) {
        let Some(term) = &mut self.coordinators[index].term else { return };
        let Some(run) = term.runs.get_mut(&id).filter(|run| run.durable < length) else { return };
        if self.now < self.store.away_until {
            self.later(index, 400, Input::Commit(id, length));
            return self.feed(index, Event::StoreAway);
        }
        if !self.store.admits(term.fence) {
            self.checker.saw("a fenced journal");
            return self.end_term(index);
        }
        // This also writes again what the store has lost.
        let journal = &mut self.store.runs[id.0 as usize].journal;
        for (record, _) in &run.journal[journal.len().min(run.durable)..length] {
            self.checker.journaled(id, record, term.fence);
            journal.push(record.clone());
        }
        run.durable = length;
        let mark = run.journal[length - 1].1;
        self.feed(index, Event::Journaled { run: id, mark });
    }

    fn snapshot(&mut self, index: usize, id: RunId) {
        let Some((_, run)) = self.run_of(index, id) else { return };
        let (state, saving) = run.ledger.snapshot(run.is_ending);
        let mark = run.journal.last().unwrap().1;
        if run.snapshot.replace((state, run.journal.len() + 1)).is_none() {
            self.later(index, 200, Input::Write(id));
        }
        self.append(index, id, saving, mark);
    }

    fn write(&mut self, index: usize, id: RunId) {
        let is_refused = self.is_stormy() && self.rng.random_bool(self.weather.refused_snapshots);
        let Some(term) = &mut self.coordinators[index].term else { return };
        let (run, stored) = (term.runs.get_mut(&id).unwrap(), &mut self.store.runs[id.0 as usize]);
        let is_stalled = run.is_ending && is_refused;
        let Some((state, _)) = run.snapshot.take_if(|(_, length)| *length <= run.durable && !is_stalled)
        else {
            return self.later(index, 200, Input::Write(id));
        };
        if is_refused {
            return self.feed(index, Event::SaveFailed { run: id });
        }
        if stored.written_by > term.fence {
            return self.end_term(index);
        }
        self.checker.written(id, &stored.state, &state);
        (stored.state, stored.written_by) = (state, term.fence);
        if !run.is_ending {
            return self.feed(index, Event::Saved { run: id });
        }
        let crashes =
            self.now < super::world::CALM && self.weather.crashes > 0.0 && self.rng.random_bool(0.3);
        if crashes || term.fence < self.store.fence {
            return self.end_term(index);
        }
        stored.owed = Some(run.ledger.owed().into_iter().collect());
        term.runs.remove(&id);
        self.feed(index, Event::Close { run: id, saved: true });
    }

    fn later(&mut self, index: usize, most: Millis, input: Input) {
        if let Some(fence) = self.coordinators[index].term.as_ref().map(|term| term.fence) {
            let delay = self.rng.random_range(1..=most);
            self.after(delay, Happening::Leader(index, fence, input));
        }
    }
}

fn ended(succeeded: bool) -> Step {
    if succeeded { Step::Succeeded } else { Step::Failed }
}
