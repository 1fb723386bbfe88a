//! The model's clock, its queue of things to come, and the network.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nigari_graph::{Attempt, Fence, Response, RunId, WorkerId};
use rand::{RngExt, SeedableRng};

use super::case::Case;
use super::checker::Checker;
use super::faults::{Fault, Weather};
use super::leader::{Coordinator, Input};
use super::store::Store;
use super::worker::Worker;

pub type Rng = rand::rngs::Xoshiro256PlusPlus;
pub type Millis = u64;

pub const LEASE: Millis = 1000;
pub const GRACE: Millis = 2500;
pub const ROLL_CALL: Millis = 1200;
/// When the faults stop.
pub const CALM: Millis = 6000;
/// By when every run must have ended.
const PATIENCE: Millis = 120_000;

/// One stream between a worker and the leader of one term. It keeps its order, and may end at any point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    pub number: u64,
    pub worker: usize,
    pub coordinator: usize,
    pub fence: Fence,
}

#[derive(Clone, Debug)]
pub enum ToWorker {
    Dispatch(Attempt),
    Release(Vec<Attempt>),
    /// No dispatch follows.
    Drained,
}

#[derive(Clone, Debug)]
pub enum FromWorker {
    Hello {
        holds: Vec<Attempt>,
    },
    /// Without a response for an attempt that was interrupted.
    Result(Attempt, Option<Arc<Response>>),
    /// The end of a first hello.
    Replaces(WorkerId),
    Draining,
    Closed,
}

#[derive(Debug)]
pub enum Happening {
    Fault(Fault),
    /// A coordinator renews its lease, or tries to take it.
    Election(usize),
    /// Lost if that term has ended.
    Leader(usize, Fence, Input),
    ToWorker(Connection, ToWorker),
    /// A worker looks for the leader.
    Dial(usize),
    /// A provider answers.
    Finish(usize, Attempt),
}

pub struct World {
    pub rng: Rng,
    pub now: Millis,
    pub steps: u64,
    pub weather: Weather,
    pub cases: Arc<[Case]>,
    pub store: Store,
    pub coordinators: [Coordinator; 2],
    pub workers: Vec<Worker>,
    pub checker: Checker,
    agenda: BTreeMap<(Millis, bool, u64), Happening>,
    /// By connection and direction: when its latest message arrives.
    arrivals: BTreeMap<(u64, bool), Millis>,
    planned: u64,
    verbose: bool,
}

impl World {
    pub fn new(seed: u64, verbose: bool) -> Self {
        let mut rng = Rng::seed_from_u64(seed);
        let cases: Arc<[Case]> = (0..rng.random_range(1..3)).map(|_| Case::random(&mut rng)).collect();
        let mut world = Self {
            weather: Weather::random(&mut rng),
            rng,
            now: 0,
            steps: 0,
            store: Store::new(&cases),
            checker: Checker::new(cases.clone()),
            cases,
            coordinators: Default::default(),
            workers: Vec::new(),
            agenda: BTreeMap::new(),
            arrivals: BTreeMap::new(),
            planned: 0,
            verbose,
        };
        for _ in 0..world.rng.random_range(1..4) {
            world.add_worker();
        }
        world.after(0, Happening::Election(0));
        world.after(1, Happening::Election(1));
        world.plan_faults();
        world
    }

    /// Runs until all is over and has been checked, and gives what was seen on the way.
    pub fn run(&mut self) -> BTreeSet<&'static str> {
        while !self.is_at_rest() {
            let ((time, ..), happening) = self.agenda.pop_first().unwrap();
            assert!(time < PATIENCE, "a run did not end once the faults had stopped");
            (self.now, self.steps) = (time, self.steps + 1);
            if self.verbose {
                println!("{time:>6} {happening:?}");
            }
            match happening {
                Happening::Fault(fault) => self.strike(fault),
                Happening::Election(index) => self.hold_election(index),
                Happening::Leader(index, fence, input) => self.lead(index, fence, input),
                Happening::ToWorker(connection, message) => self.receive(connection, message),
                Happening::Dial(index) => self.dial(index),
                Happening::Finish(index, attempt) => self.finish(index, attempt),
            }
        }
        let survivors = self.workers.iter().filter(|worker| !worker.gone).flat_map(Worker::heir_of).collect();
        for (run, stored) in self.store.runs.iter().enumerate() {
            self.checker.ended(RunId(run as u64), &stored.state, &survivors);
        }
        std::mem::take(&mut self.checker.sights)
    }

    fn is_at_rest(&self) -> bool {
        self.now > CALM
            && self.store.runs.iter().all(|run| run.owed.is_some())
            && self.workers.iter().all(|worker| worker.gone || worker.is_at_rest(self.store.fence))
    }

    pub fn after(&mut self, delay: Millis, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.now + delay, true, self.planned), happening);
    }

    pub fn ahead_of_others(&mut self, delay: Millis, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.now + delay, false, self.planned), happening);
    }

    pub fn note(&self, what: &dyn std::fmt::Debug) {
        if self.verbose {
            println!("         -> {what:?}");
        }
    }

    pub fn is_stormy(&self) -> bool {
        self.now < CALM
    }

    pub fn send_to_worker(&mut self, connection: Connection, message: ToWorker) {
        for delay in self.delays(connection, true) {
            self.after(delay, Happening::ToWorker(connection, message.clone()));
        }
    }

    pub fn send_to_leader(&mut self, connection: Connection, message: FromWorker) {
        let copies = if matches!(message, FromWorker::Result(..)) { 2 } else { 1 };
        for delay in self.delays(connection, false).into_iter().take(copies) {
            let input = Input::Heard(connection, message.clone());
            self.after(delay, Happening::Leader(connection.coordinator, connection.fence, input));
        }
    }

    /// One for each copy of a message that is delivered.
    fn delays(&mut self, connection: Connection, outward: bool) -> Vec<Millis> {
        let is_late = self.is_stormy() && self.rng.random_bool(self.weather.late_messages);
        let delay = self.rng.random_range(1..if is_late { 2 * LEASE } else { 15 });
        let arrival = self.arrivals.entry((connection.number, outward)).or_default();
        *arrival = (self.now + delay).max(*arrival);
        vec![*arrival - self.now; if self.rng.random_bool(0.05) { 2 } else { 1 }]
    }
}
