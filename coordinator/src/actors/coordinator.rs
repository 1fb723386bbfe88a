//! The actor around a [`Coordinator`]. It holds the links and the threads, evaluates nothing and never blocks.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, Message};
use foldhash::HashMap;
use nigari_graph::RunId;
use nigari_proto::cluster::{FromWorker, Gauge, Link, Receiver, Sender, ToWorker};
use nigari_run::evaluation::{Evaluated, Order};
use nigari_run::wire::{Answer, FromClient, Question, ToClient};
use nigari_run::{
    Backend, Call, Caller, Command, Coordinator, Event, Input, LinkId, Refusal, Report, Time, Verdict,
    internal_error,
};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::follower::Follower;
use super::{Alarm, Timed};
use crate::cluster::Blobs;
use crate::evaluator::{self, Budget, Evaluator};

/// How many batches of events may wait for an [`Audience`].
const BACKLOG: usize = 256;

pub(crate) struct CoordinatorActor {
    machine: Coordinator,
    alarm: Alarm,
    cluster: Option<ClusterHost>,
    evaluators: HashMap<RunId, Evaluator>,
    backends: HashMap<RunId, crossbeam_channel::Sender<Call<Backend>>>,
    audiences: HashMap<RunId, Audience>,
    /// Whether provisioners are waiting for an audience to catch up.
    is_held_up: bool,
    links: u64,
    connections: HashMap<LinkId, Connection>,
    questions: HashMap<LinkId, oneshot::Sender<Result<Answer, Refusal>>>,
}

/// What only a cluster's leader has.
pub(crate) struct ClusterHost {
    pub blobs: Arc<Blobs>,
    pub budget: Budget,
    /// Told once workers and clients may connect.
    pub serve: Box<dyn Fn(Addr<CoordinatorActor>) + Send>,
    /// Told when the actor has gone, however that came about, with the reason if no later term would fare better.
    pub resign: Box<dyn Fn(Option<String>) + Send>,
}

/// The command that follows a run without a cluster.
pub(crate) struct Audience {
    events: crossbeam_channel::Sender<Vec<Event>>,
    has_ended: bool,
}

struct Connection {
    peer: Peer,
    listener: AbortHandle,
    incoming: Arc<Gauge>,
}

enum Peer {
    Worker(Sender<ToWorker>),
    Client(Follower),
}

pub(crate) struct Feed(pub Input);

/// Hands over the threads of a run without a cluster, ahead of the input that begins it.
pub(crate) struct Enlist {
    pub run: RunId,
    pub evaluator: Evaluator,
    pub backend: Backend,
    pub audience: Option<Audience>,
}

/// Ends the actor, and with it every link and every run's threads.
pub(crate) struct Stop;

pub(crate) enum Arrival {
    Worker(Link<ToWorker, FromWorker>),
    Client(Link<ToClient, FromClient>, Arc<dyn Caller>),
    /// The answer's sender is dropped if the term ends first.
    Question(Question, Arc<dyn Caller>, oneshot::Sender<Result<Answer, Refusal>>),
}

impl Message for Feed {
    type Result = ();
}

impl Message for Enlist {
    type Result = ();
}

impl Message for Stop {
    type Result = ();
}

impl Message for Arrival {
    type Result = ();
}

impl CoordinatorActor {
    pub fn new(machine: Coordinator, cluster: Option<ClusterHost>) -> Self {
        Self {
            machine,
            alarm: Alarm::new(),
            cluster,
            evaluators: HashMap::default(),
            backends: HashMap::default(),
            audiences: HashMap::default(),
            is_held_up: false,
            links: 0,
            connections: HashMap::default(),
            questions: HashMap::default(),
        }
    }

    fn feed(&mut self, input: Input, ctx: &mut Context<Self>) {
        if let Input::Disconnected(link) = &input {
            self.connections.remove(link);
        }
        let now = Time { elapsed: self.alarm.now(), wall: jiff::Timestamp::now() };
        for command in self.machine.handle(input, now) {
            // What comes after a resignation is the next leader's to decide.
            if let Command::Resign(why) = command {
                self.cluster.take().into_iter().for_each(|cluster| (cluster.resign)(why.clone()));
                return ctx.terminate();
            }
            self.carry_out(command, ctx);
        }
        self.wake_at(self.machine.deadline(), ctx);
    }

    /// Returns `None` where the command is about a run or a link that has gone.
    fn carry_out(&mut self, command: Command, ctx: &mut Context<Self>) -> Option<()> {
        match command {
            Command::Call(call) => {
                let this = ctx.address();
                tokio::task::spawn_blocking(move || make(call, &mut (), &this));
            }
            Command::CallBackend(run, call) => self.backends.get(&run)?.send(call).ok()?,
            Command::Open(run, spec, policy) => {
                let ClusterHost { blobs, budget, .. } = self.cluster.as_ref()?;
                let (evaluator, line) = evaluator::connect(run, policy, ctx.address());
                if let Err(error) = line.serve_cluster(spec, blobs.clone(), *budget) {
                    ctx.notify(Feed(Input::Evaluator(
                        run,
                        vec![Order::Done(Evaluated::Failed(error.into()))],
                    )));
                }
                self.enlist(Enlist { run, evaluator, backend: None, audience: None }, ctx);
            }
            Command::Evaluator(run, batch) => self.evaluators.get(&run)?.send(batch),
            Command::StopEvaluating(run) => self.evaluators.get(&run)?.stop(),
            Command::Close(run) => drop((self.evaluators.remove(&run), self.backends.remove(&run))),
            Command::Events(run, events) => {
                let audience = self.audiences.get_mut(&run)?;
                audience.has_ended = matches!(events.last(), Some(Event::Finished(_)));
                audience.events.send(events).ok();
                if audience.has_ended {
                    self.audiences.remove(&run);
                } else if audience.events.len() > BACKLOG && !self.is_held_up {
                    self.wait_for_audiences(ctx);
                }
            }
            Command::Worker(link, batch) => {
                let Peer::Worker(worker) = &self.connections.get(&link)?.peer else { return None };
                worker.send(batch);
            }
            Command::Client(link, batch) => {
                let Peer::Client(client) = &mut self.connections.get_mut(&link)?.peer else { return None };
                client.send(batch);
            }
            Command::Disconnect(link, why) => match &self.connections.remove(&link)?.peer {
                Peer::Worker(worker) => worker.close(why?),
                Peer::Client(client) => client.close(why?),
            },
            Command::Answer(link, answer) => self.questions.remove(&link)?.send(answer).ok()?,
            Command::Serve => (self.cluster.as_ref()?.serve)(ctx.address()),
            Command::Resign(_) => {}
        }
        Some(())
    }

    /// Holds up provisioners' output, and nothing else, for as long as a command is behind with showing it.
    fn wait_for_audiences(&mut self, ctx: &mut Context<Self>) {
        self.is_held_up = self.audiences.values().any(|audience| audience.events.len() > BACKLOG);
        self.connections.values().for_each(|connection| connection.incoming.hold_up(self.is_held_up));
        if self.is_held_up {
            ctx.run_later(Duration::from_millis(5), Self::wait_for_audiences);
        }
    }

    /// A backend has a thread of its own, since some cannot even be dropped on a runtime's.
    fn enlist(&mut self, Enlist { run, evaluator, mut backend, audience }: Enlist, ctx: &mut Context<Self>) {
        let ((sender, calls), this) = (crossbeam_channel::unbounded(), ctx.address());
        let thread = std::thread::Builder::new().name("backend".into()).stack_size(crate::ACTOR_STACK);
        if let Err(error) =
            thread.spawn(move || calls.iter().for_each(|call| make(call, &mut backend, &this)))
        {
            tracing::error!(%error, "no thread can be started");
            ctx.stop();
        }
        self.evaluators.insert(run, evaluator);
        self.backends.insert(run, sender);
        self.audiences.extend(audience.map(|audience| (run, audience)));
    }

    fn listen<T: 'static>(
        &mut self,
        link: LinkId,
        peer: Peer,
        mut receiver: Receiver<T>,
        heard: fn(LinkId, Vec<T>) -> Input,
        ctx: &Context<Self>,
    ) {
        let (this, incoming) = (ctx.address(), receiver.gauge());
        let listener = actix::spawn(async move {
            while let Ok(batch) = receiver.recv().await {
                let input = heard(link, batch);
                // Nothing else bounds output, so it waits on its link, where its sender can tell.
                if has_output(&input) {
                    this.send(Feed(input)).await.ok();
                } else {
                    this.do_send(Feed(input));
                }
            }
            this.do_send(Feed(Input::Disconnected(link)));
        });
        self.connections.insert(link, Connection { peer, listener: listener.abort_handle(), incoming });
    }
}

fn has_output(input: &Input) -> bool {
    matches!(input, Input::Worker(_, batch) if matches!(batch.first(), Some(FromWorker::Output { .. })))
}

/// The machine would wait for ever for a call that has panicked, so it stops.
fn make<On>(call: Call<On>, on: &mut On, actor: &Addr<CoordinatorActor>) {
    match catch_unwind(AssertUnwindSafe(|| call.make(on))) {
        Ok(reply) => actor.do_send(Feed(Input::Reply(reply))),
        Err(_) => actor.do_send(Stop),
    }
}

impl Actor for CoordinatorActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.tick(ctx);
    }
}

impl Timed for CoordinatorActor {
    fn alarm(&mut self) -> &mut Alarm {
        &mut self.alarm
    }

    fn tick(&mut self, ctx: &mut Context<Self>) {
        self.feed(Input::Tick, ctx);
    }
}

impl Drop for CoordinatorActor {
    fn drop(&mut self) {
        self.cluster.iter().for_each(|cluster| (cluster.resign)(None));
    }
}

impl Audience {
    pub fn new(events: crossbeam_channel::Sender<Vec<Event>>) -> Self {
        Self { events, has_ended: false }
    }
}

impl Drop for Audience {
    /// Such a run loses its coordinator only to a panic.
    fn drop(&mut self) {
        if !self.has_ended {
            let report = Report { verdict: Verdict::Failed, applied: None };
            self.events
                .send(vec![Event::Diagnostics(internal_error().into()), Event::Finished(report.into())])
                .ok();
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

impl Handler<Feed> for CoordinatorActor {
    type Result = ();

    fn handle(&mut self, Feed(input): Feed, ctx: &mut Context<Self>) {
        self.feed(input, ctx);
    }
}

impl Handler<Enlist> for CoordinatorActor {
    type Result = ();

    fn handle(&mut self, enlist: Enlist, ctx: &mut Context<Self>) {
        self.enlist(enlist, ctx);
    }
}

impl Handler<Stop> for CoordinatorActor {
    type Result = ();

    fn handle(&mut self, _: Stop, ctx: &mut Context<Self>) {
        ctx.terminate();
    }
}

impl Handler<Arrival> for CoordinatorActor {
    type Result = ();

    fn handle(&mut self, arrival: Arrival, ctx: &mut Context<Self>) {
        self.links += 1;
        let id = LinkId(self.links);
        let input = match arrival {
            Arrival::Worker(link) => {
                self.listen(id, Peer::Worker(link.sender), link.receiver, Input::Worker, ctx);
                Input::WorkerConnected(id)
            }
            Arrival::Client(link, caller) => {
                self.listen(id, Peer::Client(Follower::new(link.sender)), link.receiver, Input::Client, ctx);
                Input::ClientConnected(id, caller)
            }
            Arrival::Question(question, caller, answer) => {
                self.questions.insert(id, answer);
                Input::Question(id, question, caller)
            }
        };
        self.feed(input, ctx);
    }
}
