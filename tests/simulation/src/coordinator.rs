//! A process with a [`Coordinator`]: what the actors are to the product.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use nigari_graph::RunId;
use nigari_proto::cluster::{Closed, ToWorker};
use nigari_run::{
    Backend, Command, Coordinator, Event, Input, Leadership, LeaseCommand, LeaseEvent, Settings, Term, Time,
};
use nigari_scheduler::Timing;
use nigari_store::RunStore;

use crate::backend::Backends;
use crate::evaluator::Evaluator;
use crate::network::Peer;
use crate::world::{GRACE, LEASE, Millis, World, millis};

type Postponed = Box<dyn FnOnce(&mut World)>;

#[derive(Default)]
pub struct Node {
    /// Counts its processes, and its machines.
    life: u64,
    pub term: u64,
    leadership: Option<Leadership>,
    pub machine: Option<Coordinator>,
    store: Option<Arc<dyn RunStore>>,
    until: Arc<AtomicU64>,
    is_serving: bool,
    /// What waits while it is frozen.
    postponed: Option<Vec<Postponed>>,
    /// The next ticks of its coordinator and of its leadership.
    alarms: [Option<Millis>; 2],
    pub evaluators: BTreeMap<RunId, Evaluator>,
    /// Each with the time of its latest call.
    pub backends: BTreeMap<RunId, (Rc<RefCell<Backend>>, Millis)>,
    /// Without a cluster.
    pub events: Vec<Event>,
}

impl Node {
    pub fn serves(&self, now: Millis) -> bool {
        self.is_serving && self.postponed.is_none() && now < self.until.load(Ordering::Relaxed)
    }

    /// Returns whether the alarm has to be set.
    fn moves_alarm(&mut self, index: usize, time: Millis) -> bool {
        let is_earlier = self.alarms[index].is_none_or(|alarm| time < alarm);
        self.alarms[index] = self.alarms[index].filter(|_| !is_earlier).or(Some(time));
        is_earlier
    }
}

impl World {
    pub fn start_cluster(&mut self) {
        self.nodes.resize_with(2, Node::default);
        (0..2).for_each(|node| self.start_coordinator(node));
    }

    fn start_coordinator(&mut self, node: usize) {
        self.nodes[node].leadership = Some(Leadership::new(Duration::from_millis(LEASE)));
        self.feed_lease(node, self.nodes[node].life, LeaseEvent::Tick);
    }

    /// A coordinator of the cluster is started again.
    pub fn crash(&mut self, node: usize) {
        self.trace(|| format!("node {node} dies"));
        self.end_term(node);
        let Node { life, term, .. } = self.nodes[node];
        self.nodes[node] = Node { life: life + 1, term, ..Node::default() };
        if node < 2 {
            let delay = self.up_to(2 * LEASE);
            self.after(delay, move |world| {
                if world.nodes[node].life == life + 1 {
                    world.start_coordinator(node);
                }
            });
        }
    }

    pub fn freeze(&mut self, node: usize, length: Millis) {
        self.nodes[node].postponed.get_or_insert_default();
        let life = self.nodes[node].life;
        if length > LEASE / 2 {
            self.after(LEASE / 2, move |world| world.break_links_of(node));
        }
        self.after(length, move |world| {
            let is_alive = world.nodes[node].life == life;
            let postponed = world.nodes[node].postponed.take_if(|_| is_alive).unwrap_or_default();
            postponed.into_iter().for_each(|happening| happening(world));
        });
    }

    fn when_awake(&mut self, node: usize, happening: impl FnOnce(&mut Self) + 'static) {
        match &mut self.nodes[node].postponed {
            Some(postponed) => postponed.push(Box::new(happening)),
            None => happening(self),
        }
    }

    fn end_term(&mut self, node: usize) {
        let this = &mut self.nodes[node];
        if this.machine.take().is_some() && node < 2 {
            self.checker.leaders_lost += 1;
        }
        (this.term, this.is_serving, this.alarms[0]) = (this.term + 1, false, None);
        this.evaluators.clear();
        this.backends.clear();
        self.break_links_of(node);
    }

    fn feed_lease(&mut self, node: usize, life: u64, event: LeaseEvent) {
        self.when_awake(node, move |world| {
            let (now, this) = (world.elapsed(), &mut world.nodes[node]);
            let Some(leadership) = this.leadership.as_mut().filter(|_| this.life == life) else { return };
            let (commands, deadline) = (leadership.handle(event, now), leadership.deadline().map(millis));
            if let Some(time) = deadline.filter(|&time| this.moves_alarm(1, time)) {
                world.at(time, move |world| {
                    if world.nodes[node].life == life
                        && world.nodes[node].alarms[1].take_if(|it| *it == time).is_some()
                    {
                        world.feed_lease(node, life, LeaseEvent::Tick);
                    }
                });
            }
            commands.into_iter().for_each(|command| world.carry_out_lease(node, life, command));
        });
    }

    fn carry_out_lease(&mut self, node: usize, life: u64, command: LeaseCommand) {
        let (there, back) = (self.latency(), self.latency());
        let answer =
            move |world: &mut Self, event| world.after(back, move |it| it.feed_lease(node, life, event));
        match command {
            LeaseCommand::Acquire(ticket) => self.after(there, move |world| {
                let outcome = world.redis.acquire(&format!("{node}.{life}"), Duration::from_millis(LEASE));
                answer(world, LeaseEvent::Elected(ticket, outcome));
            }),
            LeaseCommand::Renew(ticket, store) => {
                self.after(there, move |world| answer(world, LeaseEvent::Renewed(ticket, store.renew())));
            }
            LeaseCommand::Lead { store, until, .. } => self.lead(node, store, until),
            LeaseCommand::Extend { until } => self.nodes[node].until.store(millis(until), Ordering::Relaxed),
            LeaseCommand::StepDown(store) => {
                self.nodes[node].until.store(0, Ordering::Relaxed);
                self.end_term(node);
                self.after(there, move |_| drop(store.release()));
            }
            LeaseCommand::Fail(error) => panic!("a coordinator gives up: {error}"),
        }
    }

    fn lead(&mut self, node: usize, store: Arc<dyn RunStore>, until: Duration) {
        self.trace(|| format!("node {node} leads with {:?}", store.fence()));
        if self.nodes[1 - node].machine.is_some() {
            self.checker.saw("two leaders");
        }
        let (until, clock) = (Arc::new(AtomicU64::new(millis(until))), self.clock.clone());
        let timing = Timing {
            grace: Duration::from_millis(GRACE),
            snapshot_every: Duration::from_millis(300),
            ..Timing::default()
        };
        let this = &mut self.nodes[node];
        (this.until, this.store) = (until.clone(), Some(store.clone()));
        this.machine = Some(Coordinator::leading(Term {
            store,
            is_leading: Arc::new(move || clock.load(Ordering::Relaxed) < until.load(Ordering::Relaxed)),
            settings: Settings {
                timing,
                keep_runs: Duration::from_secs(3600),
                approval_timeout: Duration::from_secs(8),
            },
            environment: Arc::new(Backends(
                self.estates.iter().map(|estate| estate.backend.clone()).collect(),
            )),
        }));
        self.feed(node, self.nodes[node].term, Input::Tick);
    }

    pub fn feed(&mut self, node: usize, term: u64, input: Input) {
        if self.nodes[node].postponed.is_some() {
            return self.when_awake(node, move |world| world.feed(node, term, input));
        }
        let (now, this) = (Time { elapsed: self.elapsed(), wall: self.wall() }, &mut self.nodes[node]);
        let Some(machine) = this.machine.as_mut().filter(|_| this.term == term) else { return };
        let (commands, deadline) = (machine.handle(input, now), machine.deadline().map(millis));
        if let Some(time) = deadline.filter(|&time| this.moves_alarm(0, time)) {
            self.at(time, move |world| {
                if world.nodes[node].term == term
                    && world.nodes[node].alarms[0].take_if(|it| *it == time).is_some()
                {
                    world.feed(node, term, Input::Tick);
                }
            });
        }
        for command in commands {
            if self.nodes[node].term != term {
                return;
            }
            self.carry_out(node, term, command);
            if node < 2 && self.is_stormy() && self.chance(self.weather.crashes) {
                self.crash(node);
            }
        }
    }

    /// What a process has begun may still take effect after its death.
    fn call(&mut self, node: usize, time: Millis, make: impl FnOnce() -> Input + 'static) {
        let Node { term, life, .. } = self.nodes[node];
        let is_sent = time - self.now < 3;
        self.at(time, move |world| {
            world.when_awake(node, move |world| {
                if world.nodes[node].life == life || (is_sent && node < 2) {
                    let (reply, back) = (make(), world.latency());
                    world.after(back, move |world| world.feed(node, term, reply));
                }
            });
        });
    }

    fn carry_out(&mut self, node: usize, term: u64, command: Command) {
        let soon = self.now + self.latency();
        let this = &mut self.nodes[node];
        match command {
            Command::Call(call) => self.call(node, soon, move || Input::Reply(call.make(&mut ()))),
            Command::CallBackend(run, call) => {
                let (backend, latest) = this.backends.get_mut(&run).unwrap();
                *latest = soon.max(*latest);
                let (backend, time) = (backend.clone(), *latest);
                self.call(node, time, move || Input::Reply(call.make(&mut backend.borrow_mut())));
            }
            Command::Open(run, _, policy) => {
                this.backends.insert(run, Default::default());
                this.evaluators.insert(run, Evaluator::new(self.jobs[&run].clone(), policy));
            }
            Command::Evaluator(run, batch) => self.evaluate(node, run, batch),
            Command::StopEvaluating(_) => {}
            Command::Close(run) => drop((this.evaluators.remove(&run), this.backends.remove(&run))),
            Command::Events(_, events) => this.events.extend(events),
            Command::Worker(link, batch) => {
                let link = link.0 as usize;
                self.check_stores();
                for order in &batch {
                    if let ToWorker::Dispatch { attempt, .. } = order {
                        self.checker.dispatched(*attempt);
                    }
                }
                self.send_down(link, move |world| world.order_worker(link, batch));
            }
            Command::Client(link, batch) => self.send_down(link.0 as usize, move |world| {
                let Peer::Client { inbox, .. } = &mut world.links[link.0 as usize].peer else {
                    unreachable!()
                };
                inbox.extend(batch);
            }),
            Command::Answer(link, answer) => self.send_down(link.0 as usize, move |world| {
                world.links[link.0 as usize].peer = Peer::Question(Some(answer));
            }),
            Command::Disconnect(link, why) => self.close(link.0 as usize, why.unwrap_or(Closed::Lost)),
            Command::Serve => this.is_serving = true,
            Command::Resign(why) => {
                assert_eq!(why, None, "no coordinator can lead");
                let (fence, life) = (this.store.as_ref().unwrap().fence(), this.life);
                self.trace(|| format!("node {node} resigns from its term {term}"));
                self.end_term(node);
                self.after(0, move |world| world.feed_lease(node, life, LeaseEvent::Resigned(fence)));
            }
        }
    }
}
