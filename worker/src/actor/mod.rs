//! The worker: takes its leader's messages, runs what is dispatched, and holds each change's result until it is released.

mod attempt;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use actix::{
    Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, Message, SpawnHandle, WrapFuture,
};
use foldhash::{HashMap, HashSet};
use nigari_graph::{Attempt, Call, Fence, ProviderId, RunId, WorkerId};
use nigari_proto::cluster::{Closed, Completion, FromWorker, Hello, Sender, ToWorker};
use tokio::sync::oneshot;
use tracing::Instrument;

use self::attempt::{execute, refusal};
use crate::cluster::{Blobs, Outbox};
use crate::plugin::Pool;
use crate::run::{self, Run};

/// A run that no leader has mentioned for this long after a broken link has ended without this worker.
const FORGET_RUN_AFTER: Duration = Duration::from_secs(15 * 60);

/// How a worker introduces itself.
pub(crate) struct Profile {
    pub id: WorkerId,
    pub name: String,
    pub pool: String,
    pub slots: u32,
}

/// What only a worker of a cluster has.
pub(crate) struct Storage {
    pub outbox: Outbox,
    pub blobs: Rc<Blobs>,
    pub fence: Fence,
    pub unreleased: Vec<Completion>,
    pub predecessors: Vec<WorkerId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    Working,
    /// It has asked for no more work, and may still get some.
    Draining,
    Drained,
    Ending,
}

enum Leader {
    None,
    /// A link is open, and has not been answered with a hello.
    Calling(Sender<FromWorker>),
    Greeted(Sender<FromWorker>),
}

pub(crate) struct Worker {
    profile: Profile,
    pool: Rc<Pool>,
    outbox: Option<Outbox>,
    blobs: Option<Rc<Blobs>>,
    fence: Fence,
    leader: Leader,
    duty: Duty,
    runs: HashMap<RunId, Rc<Run>>,
    /// The timers of runs that the present leader has not introduced.
    unclaimed: HashMap<RunId, SpawnHandle>,
    closing: Vec<tokio::task::JoinHandle<()>>,
    running: HashSet<Attempt>,
    /// Changes' results until they are released, and other results while there is no leader to take them.
    held: BTreeMap<Attempt, Completion>,
    /// Those of them that Redis has.
    delivered: HashSet<Attempt>,
    /// Until a leader has been told of them.
    predecessors: Vec<WorkerId>,
    ended: Option<oneshot::Sender<()>>,
}

pub(crate) enum Event {
    Connected(Sender<FromWorker>),
    Disconnected,
    Printed(Attempt, String),
    Finished(Completion),
    /// Take no more work, deliver what there is, and end.
    Drain,
    /// End when what runs has finished, though nobody may take the results.
    Retire,
    /// Interrupt whatever runs, and end.
    Abandon,
}

/// A batch from the leader. The answer is an error if the link is not to be listened to any more.
pub(crate) struct Orders(pub Vec<ToWorker>);

impl Message for Event {
    type Result = ();
}

impl Message for Orders {
    type Result = Result<(), Closed>;
}

impl Actor for Worker {
    type Context = Context<Self>;
}

impl Worker {
    /// The receiver resolves when the worker has ended, and its plugins with it.
    pub fn new(profile: Profile, pool: Rc<Pool>, storage: Option<Storage>) -> (Self, oneshot::Receiver<()>) {
        let (ended, end) = oneshot::channel();
        let (outbox, blobs, fence, unreleased, predecessors) = match storage {
            Some(Storage { outbox, blobs, fence, unreleased, predecessors }) => {
                (Some(outbox), Some(blobs), fence, unreleased, predecessors)
            }
            None => Default::default(),
        };
        let worker = Self {
            profile,
            pool,
            outbox,
            blobs,
            fence,
            leader: Leader::None,
            duty: Duty::Working,
            runs: HashMap::default(),
            unclaimed: HashMap::default(),
            closing: Vec::new(),
            running: HashSet::default(),
            held: unreleased.into_iter().map(|completion| (completion.attempt, completion)).collect(),
            delivered: HashSet::default(),
            predecessors,
            ended: Some(ended),
        };
        (worker, end)
    }

    fn tell(&self, messages: Vec<FromWorker>) {
        if let Leader::Greeted(sender) = &self.leader {
            sender.send(messages);
        }
    }

    /// The fence is on disk before the leader hears what this worker holds.
    fn follow(&mut self, fence: Fence, ctx: &mut Context<Self>) -> Result<(), Closed> {
        if fence < self.fence {
            tracing::warn!(
                offered = fence.0,
                known = self.fence.0,
                "refusing a coordinator whose term has ended"
            );
            return Err(Closed::Lost);
        }
        let raised = std::mem::replace(&mut self.fence, fence) < fence;
        match self.outbox.as_ref().filter(|_| raised) {
            None => self.greet(),
            Some(outbox) => ctx.wait(outbox.raise_fence(fence).into_actor(self).map(|stored, worker, _| {
                // The results that it holds matter more, and with such a disk it accepts no change anyway.
                stored.unwrap_or_else(|error| tracing::error!(%error, "cannot store the leader's fence"));
                worker.greet();
            })),
        }
        Ok(())
    }

    fn greet(&mut self) {
        let (Leader::Calling(sender) | Leader::Greeted(sender)) = &self.leader else { return };
        self.leader = Leader::Greeted(sender.clone());
        let Profile { id, name, pool, slots } = &self.profile;
        let hello = Hello {
            worker: *id,
            name: name.clone(),
            pool: pool.clone(),
            slots: *slots,
            running: self.running.iter().copied().collect(),
            finished: self.held.values().cloned().collect(),
            providers: self.runs.iter().map(|(&id, run)| (id, run.open_providers())).collect(),
            homes: self.runs.iter().filter(|(_, run)| run.holds_ephemerals()).map(|(&id, _)| id).collect(),
            predecessors: std::mem::take(&mut self.predecessors),
        };
        self.delivered.clear();
        self.held.retain(|attempt, _| attempt.task.is_change());
        let draining = (self.duty != Duty::Working).then_some(FromWorker::Draining);
        self.tell([FromWorker::Hello(hello)].into_iter().chain(draining).collect());
    }

    fn obey(
        &mut self,
        order: ToWorker,
        answers: &mut Vec<FromWorker>,
        ctx: &mut Context<Self>,
    ) -> Result<(), Closed> {
        let runs = &self.runs;
        let with = |run, act: &dyn Fn(&Rc<Run>)| runs.get(&run).into_iter().for_each(act);
        match order {
            ToWorker::Lead(fence) => self.follow(fence, ctx)?,
            _ if !matches!(self.leader, Leader::Greeted(_)) => return Err(Closed::Lost),
            ToWorker::OpenRun(context) => {
                self.unclaimed.remove(&context.run).map(|timer| ctx.cancel_future(timer));
                self.runs
                    .entry(context.run)
                    .or_insert_with(|| Run::new(&context, self.pool.clone(), self.blobs.clone()));
            }
            ToWorker::Provider { run, setup } => with(run, &|run| run.set_up(setup.clone())),
            ToWorker::Files { run, changes } => with(run, &|run| run.workspace.receive(changes.clone())),
            ToWorker::Stop(run) => with(run, &|run| run.interrupt()),
            ToWorker::Kill(run) => with(run, &|run| run.kill_plugins()),
            ToWorker::OpenProvider { run, provider, spread } => {
                self.open_provider(run, provider, spread, ctx)
            }
            ToWorker::CloseProvider { run, provider } => with(run, &|run| run.close_provider(provider)),
            ToWorker::ClosePhase(run) => with(run, &Run::close_phase),
            ToWorker::CloseRun(run) => self.close_run(run),
            ToWorker::Dispatch { attempt, provider, call } => {
                answers.extend(self.dispatch(attempt, provider, call, ctx).map(FromWorker::Completed));
            }
            ToWorker::Release(attempts) => {
                if let Some(outbox) = &self.outbox {
                    for attempt in &attempts {
                        self.held.remove(attempt);
                        self.delivered.remove(attempt);
                    }
                    outbox.release(attempts);
                }
            }
            ToWorker::Keep(attempts) => {
                self.delivered.extend(attempts.into_iter().filter(|attempt| self.held.contains_key(attempt)));
            }
            ToWorker::Wanted(digest) => {
                if let Some(blobs) = self.blobs.clone() {
                    actix::spawn(blobs.give(digest));
                }
            }
            ToWorker::Drained if self.duty == Duty::Draining => self.duty = Duty::Drained,
            ToWorker::Drained => {}
        }
        Ok(())
    }

    /// Starts an attempt, or answers it if that takes no waiting.
    fn dispatch(
        &mut self,
        attempt: Attempt,
        provider: Option<ProviderId>,
        call: Call,
        ctx: &Context<Self>,
    ) -> Option<Completion> {
        if self.running.contains(&attempt) || self.held.contains_key(&attempt) {
            return None;
        }
        let Some(run) = self.runs.get(&attempt.run).cloned() else {
            return Some(refusal(attempt, "The coordinator has not introduced its run.".into()));
        };
        let instance = provider.and_then(|id| run.instance(id));
        let outbox = self.outbox.clone().filter(|_| attempt.task.is_change());
        if outbox.is_none()
            && let Some(response) =
                instance.as_ref().and_then(|instance| run::answer_at_once(instance, &call))
        {
            return Some(Completion { attempt, response, files: Vec::new() });
        }
        self.running.insert(attempt);
        let (worker, active) = (ctx.address(), run.activity());
        let address = call.addr().map(tracing::field::display);
        let span = tracing::info_span!("execute", run = %attempt.run, %attempt, address);
        let task = async move {
            execute(worker, &run, attempt, instance, &call, outbox).await;
            drop(active);
        };
        actix::spawn(task.instrument(span));
        None
    }

    fn open_provider(&self, id: RunId, provider: ProviderId, spread: bool, ctx: &mut Context<Self>) {
        let Some((run, instance)) = self.runs.get(&id).and_then(|run| Some((run, run.instance(provider)?)))
        else {
            return;
        };
        if spread {
            instance.allow_replacement();
        }
        let provider = instance.setup.addr.clone();
        ctx.spawn(run.open_provider(instance).into_actor(self).map(move |opening, worker, _| {
            worker.tell(Vec::from_iter(opening.map(|opening| FromWorker::Opened {
                run: id,
                provider,
                opening,
            })));
        }));
    }

    fn close_run(&mut self, run: RunId) {
        self.closing.retain(|task| !task.is_finished());
        self.closing.extend(self.runs.remove(&run).map(|run| actix::spawn(run.close())));
    }

    fn lose_leader(&mut self, ctx: &mut Context<Self>) {
        self.leader = Leader::None;
        if self.duty == Duty::Drained {
            self.duty = Duty::Draining;
        }
        for &run in self.runs.keys() {
            self.unclaimed.entry(run).or_insert_with(|| {
                ctx.run_later(FORGET_RUN_AFTER, move |worker, _| {
                    worker.unclaimed.remove(&run);
                    worker.close_run(run);
                })
            });
        }
    }

    fn end_if_drained(&mut self, ctx: &mut Context<Self>) {
        let no_more_work =
            self.duty == Duty::Drained || self.duty == Duty::Draining && matches!(self.leader, Leader::None);
        if no_more_work
            && self.running.is_empty()
            && self.held.keys().all(|attempt| !attempt.task.is_change() || self.delivered.contains(attempt))
        {
            self.end(ctx);
        }
    }

    fn end(&mut self, ctx: &mut Context<Self>) {
        if std::mem::replace(&mut self.duty, Duty::Ending) == Duty::Ending {
            return;
        }
        let runs: Vec<_> = self.runs.keys().copied().collect();
        runs.into_iter().for_each(|run| self.close_run(run));
        let (closing, pool, outbox) =
            (std::mem::take(&mut self.closing), self.pool.clone(), self.outbox.clone());
        let ending = async move {
            futures::future::join_all(closing).await;
            pool.shut_down().await;
            if let Some(outbox) = outbox {
                outbox
                    .flush()
                    .await
                    .unwrap_or_else(|error| tracing::error!(%error, "cannot write the outbox"));
            }
        };
        ctx.spawn(ending.into_actor(self).map(|(), worker, ctx| {
            worker.ended.take().map(|ended| ended.send(()));
            ctx.stop();
        }));
    }
}

impl Handler<Orders> for Worker {
    type Result = Result<(), Closed>;

    fn handle(&mut self, Orders(orders): Orders, ctx: &mut Context<Self>) -> Self::Result {
        let mut answers = Vec::new();
        let result = orders.into_iter().try_for_each(|order| self.obey(order, &mut answers, ctx));
        self.tell(answers);
        self.end_if_drained(ctx);
        result
    }
}

impl Handler<Event> for Worker {
    type Result = ();

    fn handle(&mut self, event: Event, ctx: &mut Context<Self>) {
        match event {
            Event::Connected(sender) => self.leader = Leader::Calling(sender),
            Event::Disconnected => self.lose_leader(ctx),
            Event::Printed(attempt, line) => self.tell(vec![FromWorker::Output { attempt, line }]),
            Event::Finished(completion) => {
                let attempt = completion.attempt;
                self.running.remove(&attempt);
                if self.outbox.is_some()
                    && (attempt.task.is_change() || !matches!(self.leader, Leader::Greeted(_)))
                {
                    self.held.insert(attempt, completion.clone());
                }
                self.tell(vec![FromWorker::Completed(completion)]);
            }
            Event::Drain if self.duty == Duty::Working => {
                self.duty = Duty::Draining;
                self.tell(vec![FromWorker::Draining]);
            }
            Event::Drain => {}
            Event::Retire => self.end(ctx),
            Event::Abandon => {
                if !self.running.is_empty() {
                    self.runs.values().for_each(|run| run.interrupt());
                }
                self.end(ctx);
            }
        }
        self.end_if_drained(ctx);
    }
}
