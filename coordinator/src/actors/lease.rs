//! The actor around a [`Leadership`]. It has a thread of its own, where no work of a run delays a renewal.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use actix::{Actor, Addr, ArbiterHandle, AsyncContext, Context, Handler, Message};
use nigari_run::{Coordinator, Environment, Leadership, LeaseCommand, LeaseEvent, Settings, Term};
use nigari_service::METRICS;
use nigari_store::{Election, RunStore, StoreError};
use nigari_value::Diagnostic;
use tokio::sync::{mpsc, watch};

use super::{Alarm, ClusterHost, CoordinatorActor, Stop, Timed};
use crate::cluster::{Blobs, cannot};
use crate::evaluator::Budget;

/// What a coordinator brings to each term.
pub(crate) struct Candidate {
    /// Bids for the lease. It blocks.
    pub acquire: Arc<dyn Fn() -> Result<Election, StoreError> + Send + Sync>,
    pub lease: Duration,
    pub settings: Settings,
    pub environment: Arc<dyn Environment>,
    pub blobs: Arc<Blobs>,
    pub budget: Budget,
    /// Where a term's actor is to run.
    pub actors: ArbiterHandle,
    pub seat: Seat,
    /// Told why this coordinator can never lead.
    pub failures: mpsc::UnboundedSender<Diagnostic>,
}

/// What the network's threads know of the leadership.
#[derive(Clone, Default)]
pub(crate) struct Seat(watch::Sender<Occupant>);

#[derive(Default)]
struct Occupant {
    hears_store: bool,
    /// Once it has taken over every unfinished run.
    leader: Option<(Addr<CoordinatorActor>, Expiry)>,
}

/// When a term ends, in nanoseconds from the actor's epoch.
#[derive(Clone)]
struct Expiry(Instant, Arc<AtomicU64>);

pub(crate) struct LeaseActor {
    machine: Leadership,
    alarm: Alarm,
    candidate: Candidate,
    term: Option<(Addr<CoordinatorActor>, Expiry, Arc<dyn RunStore>)>,
}

struct Heard(LeaseEvent);

/// Ends the term, if there is one, and hands its lease on.
pub(crate) struct Withdraw;

impl Message for Heard {
    type Result = ();
}

impl Message for Withdraw {
    type Result = ();
}

impl Expiry {
    fn holds(&self) -> bool {
        self.0.elapsed() < Duration::from_nanos(self.1.load(Ordering::Relaxed))
    }

    fn set(&self, until: Duration) {
        self.1.store(u64::try_from(until.as_nanos()).unwrap_or(u64::MAX), Ordering::Relaxed);
    }
}

impl Seat {
    pub fn leader(&self) -> Option<Addr<CoordinatorActor>> {
        self.0.borrow().leader.as_ref().filter(|(_, expiry)| expiry.holds()).map(|(actor, _)| actor.clone())
    }

    /// Whether Redis answered the latest bid for the lease.
    pub fn hears_store(&self) -> bool {
        self.0.borrow().hears_store
    }
}

impl LeaseActor {
    pub fn new(candidate: Candidate) -> Self {
        Self { machine: Leadership::new(candidate.lease), alarm: Alarm::new(), candidate, term: None }
    }

    fn feed(&mut self, event: LeaseEvent, ctx: &mut Context<Self>) {
        for command in self.machine.handle(event, self.alarm.now()) {
            let this = ctx.address();
            match command {
                LeaseCommand::Acquire(ticket) => {
                    let acquire = self.candidate.acquire.clone();
                    tokio::task::spawn_blocking(move || {
                        this.do_send(Heard(LeaseEvent::Elected(ticket, acquire())))
                    });
                }
                LeaseCommand::Renew(ticket, store) => {
                    tokio::task::spawn_blocking(move || {
                        this.do_send(Heard(LeaseEvent::Renewed(ticket, store.renew())))
                    });
                }
                LeaseCommand::Lead { store, until, failover } => {
                    METRICS.failovers.inc_by(failover.into());
                    self.lead(store, until, this);
                }
                // A term that has once been seen as over stays so.
                LeaseCommand::Extend { until } => {
                    self.term
                        .iter()
                        .filter(|(_, expiry, _)| expiry.holds())
                        .for_each(|(_, it, _)| it.set(until));
                }
                LeaseCommand::StepDown(store) => {
                    self.step_down();
                    tokio::task::spawn_blocking(move || store.release());
                }
                LeaseCommand::Fail(cause) => drop(self.candidate.failures.send(cannot("use Redis")(cause))),
            }
        }
        self.candidate.seat.0.send_modify(|seat| seat.hears_store = self.machine.hears_store());
        self.wake_at(self.machine.deadline(), ctx);
    }

    fn lead(&mut self, store: Arc<dyn RunStore>, until: Duration, this: Addr<Self>) {
        let expiry = Expiry(self.alarm.epoch, Arc::default());
        expiry.set(until);
        let Candidate { settings, environment, blobs, budget, actors, seat, failures, .. } = &self.candidate;
        let (seat, failures, fence, [served, asked]) =
            (seat.clone(), failures.clone(), store.fence(), [expiry.clone(), expiry.clone()]);
        let host = ClusterHost {
            blobs: blobs.clone(),
            budget: *budget,
            serve: Box::new(move |actor| {
                seat.0.send_if_modified(|seat| {
                    served.holds() && seat.leader.replace((actor, served.clone())).is_none()
                });
            }),
            resign: Box::new(move |why| {
                why.map(|why| failures.send(cannot("read the runs in Redis")(why)));
                this.do_send(Heard(LeaseEvent::Resigned(fence)));
            }),
        };
        let is_leading = Arc::new(move || asked.holds());
        let term =
            Term { store: store.clone(), is_leading, settings: *settings, environment: environment.clone() };
        let start = move |_: &mut _| CoordinatorActor::new(Coordinator::leading(term), Some(host));
        self.term = Some((CoordinatorActor::start_in_arbiter(actors, start), expiry, store));
    }

    fn step_down(&mut self) -> Option<Arc<dyn RunStore>> {
        let (actor, expiry, store) = self.term.take()?;
        expiry.set(Duration::ZERO);
        actor.do_send(Stop);
        self.candidate.seat.0.send_replace(Occupant::default());
        Some(store)
    }
}

impl Actor for LeaseActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.tick(ctx);
    }
}

impl Timed for LeaseActor {
    fn alarm(&mut self) -> &mut Alarm {
        &mut self.alarm
    }

    fn tick(&mut self, ctx: &mut Context<Self>) {
        self.feed(LeaseEvent::Tick, ctx);
    }
}

impl Handler<Heard> for LeaseActor {
    type Result = ();

    fn handle(&mut self, Heard(event): Heard, ctx: &mut Context<Self>) {
        self.feed(event, ctx);
    }
}

impl Handler<Withdraw> for LeaseActor {
    type Result = ();

    fn handle(&mut self, _: Withdraw, ctx: &mut Context<Self>) {
        // It runs out by itself otherwise. Nothing else is left for this thread to do, so it may block.
        self.step_down().map(|store| store.release());
        actix::ActorContext::terminate(ctx);
    }
}
