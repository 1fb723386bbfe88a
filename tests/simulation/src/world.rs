//! The clock, and all that it moves.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use nigari_graph::RunId;
use nigari_store::MemoryStore;
use rand::{RngExt, SeedableRng};

use crate::checker::Checker;
use crate::coordinator::Node;
use crate::estate::{Estate, Job};
use crate::faults::Weather;
use crate::network::Link;
use crate::worker::Worker;
use crate::{Passage, user};

pub type Rng = rand::rngs::Xoshiro256PlusPlus;
pub type Millis = u64;

pub const LEASE: Millis = 2000;
pub const GRACE: Millis = 5000;
/// No fault begins after this.
pub const CALM: Millis = 9000;
/// By then everything must have ended.
const PATIENCE: Millis = 2_000_000;

type Happening = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub rng: Rng,
    pub now: Millis,
    /// The same, for the threads that a lease is asked on.
    pub clock: Arc<AtomicU64>,
    pub weather: Weather,
    pub redis: MemoryStore,
    pub estates: Vec<Estate>,
    pub jobs: BTreeMap<RunId, Rc<Job>>,
    /// The first two are the cluster's coordinators, and the others commands without a cluster.
    pub nodes: Vec<Node>,
    pub workers: Vec<Worker>,
    pub links: Vec<Link>,
    pub checker: Checker,
    agenda: BTreeMap<(Millis, u64), Happening>,
    scheduled: u64,
    is_traced: bool,
}

impl World {
    pub fn at(&mut self, time: Millis, happening: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        self.agenda.insert((time.max(self.now), self.scheduled), Box::new(happening));
    }

    pub fn after(&mut self, delay: Millis, happening: impl FnOnce(&mut Self) + 'static) {
        self.at(self.now + delay, happening);
    }

    pub fn up_to(&mut self, most: u64) -> u64 {
        self.rng.random_range(0..=most)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.rng.random_bool(probability)
    }

    pub fn is_stormy(&self) -> bool {
        self.now < CALM
    }

    /// Of a message, a disk or a store.
    pub fn latency(&mut self) -> Millis {
        let is_slow = self.is_stormy() && self.chance(self.weather.slowness);
        self.up_to(if is_slow { 400 } else { 4 })
    }

    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.now)
    }

    pub fn wall(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH + self.elapsed()
    }

    pub fn trace(&self, line: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{:>6} {}", self.now, line());
        }
    }
}

pub fn millis(time: Duration) -> Millis {
    u64::try_from(time.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// The world as a user's task holds it.
#[derive(Clone)]
pub struct Sim(Rc<RefCell<World>>);

impl Sim {
    pub fn world(&self) -> RefMut<'_, World> {
        self.0.borrow_mut()
    }

    pub async fn until<T>(&self, mut look: impl FnMut(&mut World) -> Option<T>) -> T {
        poll_fn(|_| look(&mut self.world()).map_or(Poll::Pending, Poll::Ready)).await
    }

    pub async fn sleep(&self, length: Millis) {
        let end = self.world().now + length;
        self.world().at(end, |_| ());
        self.until(|world| (world.now >= end).then_some(())).await;
    }
}

pub fn run(seed: u64, is_traced: bool) -> Passage {
    let mut rng = Rng::seed_from_u64(seed);
    let weather = Weather::random(&mut rng);
    let estates = (0..rng.random_range(1..=2)).map(|index| Estate::random(index, &mut rng)).collect();
    let (clock, redis, jobs, nodes, workers, links, checker, agenda) = Default::default();
    let mut world = World {
        rng,
        now: 0,
        clock,
        weather,
        redis,
        estates,
        jobs,
        nodes,
        workers,
        links,
        checker,
        agenda,
        scheduled: 0,
        is_traced,
    };
    world.trace(|| format!("{:?}", world.weather));
    world.start_cluster();
    (0..=world.up_to(2)).for_each(|_| world.add_worker(Default::default()));
    world.plan_faults();
    let count = world.estates.len();
    let sim = Sim(Rc::new(world.into()));
    let mut users: Vec<Pin<Box<dyn Future<Output = ()>>>> = Vec::new();
    users.extend((0..count).map(|estate| Box::pin(user::work(sim.clone(), estate)) as _));
    let mut steps = 0;
    loop {
        users.retain_mut(|user| user.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        let mut world = sim.world();
        world.check_stores();
        if users.is_empty() {
            return Passage { steps, sights: std::mem::take(&mut world.checker.sights) };
        }
        let ((time, _), happening) = world.agenda.pop_first().unwrap();
        assert!(time < PATIENCE, "a run does not end");
        if std::mem::replace(&mut world.now, time) < time {
            world.clock.store(time, Ordering::Relaxed);
            world.redis.server().now = world.elapsed();
        }
        steps += 1;
        happening(&mut world);
    }
}
