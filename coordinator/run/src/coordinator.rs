//! The machine that drives runs: for one command without a cluster, or for one term of a cluster's leader.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nigari_graph::{Fence, RunId};
use nigari_proto::cluster::{Closed, Digest, FromWorker, RunContext, ToWorker};
use nigari_scheduler::{Policy, Timing};

use crate::dispatcher::{self, Dispatcher};
use crate::evaluation::{Inbound, Order};
use crate::leader::Leader;
use crate::task::{Context, Tasks};
use crate::wire::{Answer, FromClient, Question, Spec, ToClient};
use crate::{Backend, Call, Caller, Event, LocalRun, Refusal, Reply, Signal, Term, life};

#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// From any fixed instant. Every wait is measured by this.
    pub elapsed: Duration,
    pub wall: Timestamp,
}

/// Names one connection of a worker or a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

pub enum Input {
    /// The time given by [`Coordinator::deadline`] has come.
    Tick,
    Reply(Reply),
    Evaluator(RunId, Vec<Order>),

    /// Begins a run without a cluster. Its evaluator and its backend are the caller's to start first.
    Start(Box<LocalRun>),
    /// Lends the workers to an evaluator that makes no run, until that is done.
    Lend(Arc<RunContext>, Arc<Policy>),
    Signal(RunId, Signal),

    WorkerConnected(LinkId),
    Worker(LinkId, Vec<FromWorker>),
    ClientConnected(LinkId, Arc<dyn Caller>),
    Client(LinkId, Vec<FromClient>),
    Disconnected(LinkId),
    /// It is answered by a [`Command::Answer`] with this id.
    Question(LinkId, Question, Arc<dyn Caller>),
    /// A worker needs a blob that this coordinator lacks, and that another worker may have.
    Want(Digest),
}

/// Commands must be begun in the order given.
pub enum Command {
    Call(Call<()>),
    /// The calls on one run's backend are made one after the other.
    CallBackend(RunId, Call<Backend>),
    /// Start the evaluator and the backend of a cluster's run.
    Open(RunId, Arc<Spec>, Arc<Policy>),
    Evaluator(RunId, Vec<Inbound>),
    /// End whatever expression the run's evaluator is in.
    StopEvaluating(RunId),
    /// The run needs its evaluator no more, nor its backend after the calls so far.
    Close(RunId),
    /// Of a run without a cluster.
    Events(RunId, Vec<Event>),

    Worker(LinkId, Vec<ToWorker>),
    Client(LinkId, Vec<ToClient>),
    Disconnect(LinkId, Option<Closed>),
    Answer(LinkId, Result<Answer, Refusal>),
    /// Every unfinished run has been taken over, so workers and clients may connect.
    Serve,
    /// The term is over, and the machine is to be dropped. With a reason, no later term would fare better.
    Resign(Option<String>),
}

pub struct Coordinator {
    cx: Context,
    tasks: Tasks,
    leader: Option<Rc<Leader>>,
}

impl Coordinator {
    pub fn local() -> Self {
        Self::new(Fence::default(), Timing::default(), false)
    }

    /// It takes over the unfinished runs from its first input on.
    pub fn leading(term: Term) -> Self {
        let mut this = Self::new(term.store.fence(), term.settings.timing, true);
        this.leader = Some(Leader::start(this.cx.clone(), term));
        this
    }

    fn new(fence: Fence, timing: Timing, keeps_late_results: bool) -> Self {
        let cx = Context::new(Dispatcher::new(fence, timing, keeps_late_results));
        cx.spawn(dispatcher::report_progress(cx.clone()));
        Self { tasks: Tasks::new(cx.clone()), cx, leader: None }
    }

    pub fn handle(&mut self, input: Input, now: Time) -> Vec<Command> {
        if self.leader.as_ref().is_some_and(|leader| !leader.is_leading()) {
            return vec![Command::Resign(None)];
        }
        self.tasks.set_time(now);
        let (cx, leader) = (&self.cx, self.leader.iter());
        match input {
            Input::Tick => cx.dispatcher().tick(),
            Input::Reply(reply) => cx.hear(reply),
            Input::Evaluator(run, orders) => {
                let mut dispatcher = cx.dispatcher();
                orders.into_iter().for_each(|order| dispatcher.obey(run, order));
            }
            Input::Start(run) => life::start(cx, *run),
            Input::Lend(context, policy) => life::lend(cx, context, policy),
            Input::Signal(run, signal) => cx.dispatcher().signal(run, signal),
            Input::WorkerConnected(link) => cx.dispatcher().greet(link),
            Input::Worker(link, batch) => cx.dispatcher().hear(link, batch),
            Input::Want(digest) => cx.dispatcher().want(digest),
            Input::Disconnected(link) => {
                cx.dispatcher().lose(link);
                leader.for_each(|leader| leader.lose_client(link));
            }
            Input::ClientConnected(link, caller) => {
                leader.for_each(|leader| leader.welcome(link, caller.clone()));
            }
            Input::Client(link, batch) => {
                if let Some(leader) = &self.leader {
                    leader.hear_client(link, batch);
                }
            }
            Input::Question(link, question, caller) => match &self.leader {
                Some(leader) => leader.ask(link, question, caller),
                None => cx.command(Command::Answer(link, Err(Refusal::NotLeading))),
            },
        }
        self.tasks.settle()
    }

    /// When to send [`Input::Tick`], unless another input comes first.
    pub fn deadline(&self) -> Option<Duration> {
        self.tasks.alarm().into_iter().chain(self.cx.dispatcher().deadline()).min()
    }
}
