//! The actor around the worker's [`Machine`]: it holds the link, the outbox and the runs' plugins.

mod printer;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use foldhash::HashMap;
use nigari_graph::{Attempt, Call, ProviderId, RunId};
use nigari_proto::cluster::{Closed, Completion, FromWorker, Sender, ToWorker};
use tokio::sync::{oneshot, watch};
use tracing::Instrument;

pub(crate) use self::printer::Printer;
use crate::cluster::{Blobs, Outbox};
use crate::machine::{Command, Holdings, Inheritance, Input, Job, Machine, Profile, refusal};
use crate::plugin::{Instance, Pool};
use crate::run::{self, Run};

/// What only a worker of a cluster has.
pub(crate) struct Storage {
    pub outbox: Outbox,
    pub blobs: Rc<Blobs>,
    pub inheritance: Inheritance,
}

pub(crate) struct Worker {
    machine: Machine,
    epoch: Instant,
    alarm: Option<Duration>,
    pool: Rc<Pool>,
    outbox: Option<Outbox>,
    blobs: Option<Rc<Blobs>>,
    leader: Option<Sender<FromWorker>>,
    unsent: Vec<FromWorker>,
    /// Inputs that a command has given rise to at once.
    pending: VecDeque<Input>,
    runs: HashMap<RunId, Rc<Run>>,
    closing: Vec<(RunId, Weak<Run>, tokio::task::JoinHandle<()>)>,
    accepting: HashMap<Attempt, Ready>,
    ended: Option<oneshot::Sender<()>>,
}

/// A job with its run and its provider instance as they were at its dispatch.
struct Ready {
    attempt: Attempt,
    call: Call,
    run: Rc<Run>,
    instance: Option<Rc<Instance>>,
    _active: watch::Receiver<()>,
}

pub(crate) struct Connected(pub Sender<FromWorker>);

/// A batch from the leader. The answer is an error if the link is not to be listened to any more.
pub(crate) struct Orders(pub Vec<ToWorker>);

impl Message for Input {
    type Result = ();
}

impl Message for Connected {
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
        let (outbox, blobs, inheritance) = match storage {
            Some(Storage { outbox, blobs, inheritance }) => (Some(outbox), Some(blobs), Some(inheritance)),
            None => (None, None, None),
        };
        let worker = Self {
            machine: Machine::new(profile, inheritance),
            epoch: Instant::now(),
            alarm: None,
            pool,
            outbox,
            blobs,
            leader: None,
            unsent: Vec::new(),
            pending: VecDeque::new(),
            runs: HashMap::default(),
            closing: Vec::new(),
            accepting: HashMap::default(),
            ended: Some(ended),
        };
        (worker, end)
    }

    /// Sends the leader all that comes of the inputs in one batch.
    fn feed(&mut self, inputs: impl IntoIterator<Item = Input>, ctx: &mut Context<Self>) {
        let (mut inputs, mut commands, now) = (inputs.into_iter(), Vec::new(), self.epoch.elapsed());
        while let Some(input) = self.pending.pop_front().or_else(|| inputs.next()) {
            self.machine.handle(input, now, &mut commands);
            commands.drain(..).for_each(|command| self.carry_out(command, ctx));
        }
        let batch = std::mem::take(&mut self.unsent);
        if let Some(leader) = &self.leader {
            leader.send(batch);
        }
        if let Some(deadline) =
            self.machine.deadline().filter(|&it| self.alarm.is_none_or(|alarm| it < alarm))
        {
            self.alarm = Some(deadline);
            ctx.run_later(deadline.saturating_sub(now), |worker, ctx| {
                worker.alarm = None;
                worker.feed([Input::Tick], ctx);
            });
        }
    }

    fn carry_out(&mut self, command: Command, ctx: &mut Context<Self>) {
        match (command, self.outbox.clone()) {
            (Command::Send(message), _) => self.unsent.push(message),
            (Command::HangUp, _) => self.leader = None,
            (Command::Greet(Some(fence)), Some(outbox)) => {
                ctx.wait(outbox.raise_fence(fence).into_actor(self).map(|stored, worker, ctx| {
                    // The results that it holds matter more, and with such a disk it accepts no change anyway.
                    stored.unwrap_or_else(|error| tracing::error!(%error, "cannot store the leader's fence"));
                    worker.feed([Input::Greeting(worker.holdings())], ctx);
                }));
            }
            (Command::Greet(_), _) => self.pending.push_back(Input::Greeting(self.holdings())),
            (Command::Pass(order), _) => self.pass(order, ctx),
            (Command::Accept(job), Some(outbox)) => {
                let attempt = job.attempt;
                if let Some(ready) = self.make_ready(job) {
                    self.accepting.insert(attempt, ready);
                    let accepted =
                        async move { outbox.accept(attempt).await.map_err(|error| error.to_string()) };
                    later(ctx, async move { Input::Accepted(attempt, accepted.await) });
                }
            }
            (Command::Execute(job) | Command::Accept(job), _) => {
                self.make_ready(job).into_iter().for_each(|ready| self.execute(ready, ctx));
            }
            (Command::Proceed(attempt, is_accepted), _) => {
                let ready = self.accepting.remove(&attempt).filter(|_| is_accepted);
                ready.into_iter().for_each(|ready| self.execute(ready, ctx));
            }
            (Command::Record(completion, is_encrypted), Some(outbox)) => {
                let (attempt, written) = (completion.attempt, outbox.finish(&completion, is_encrypted));
                later(ctx, async move {
                    if let Err(error) = written.await {
                        tracing::error!(%error, "cannot write a result to the outbox; it is held in memory only");
                    }
                    Input::Recorded(attempt)
                });
            }
            (Command::Release(attempts), Some(outbox)) => outbox.release(attempts),
            (Command::Record(..) | Command::Release(_), None) => {}
            (Command::End, _) => self.end(ctx),
        }
    }

    fn holdings(&self) -> Holdings {
        Holdings {
            providers: self.runs.iter().map(|(&id, run)| (id, run.open_providers())).collect(),
            homes: self.runs.iter().filter(|(_, run)| run.holds_ephemerals()).map(|(&id, _)| id).collect(),
        }
    }

    fn pass(&mut self, order: ToWorker, ctx: &mut Context<Self>) {
        let runs = &self.runs;
        let with = |run, act: &dyn Fn(&Rc<Run>)| runs.get(&run).into_iter().for_each(act);
        match order {
            ToWorker::OpenRun(context) => {
                let open = || Run::new(&context, self.pool.clone(), self.blobs.clone());
                self.runs.entry(context.run).or_insert_with(open);
            }
            ToWorker::Provider { run, setup } => with(run, &|run| run.set_up(setup.clone())),
            ToWorker::Files { run, changes } => with(run, &|run| run.workspace.receive(changes.clone())),
            ToWorker::Stop(run) => with(run, &|run| run.interrupt()),
            ToWorker::Kill(run) => {
                with(run, &|run| run.kill_plugins());
                let closing = self.closing.iter().filter(|(id, ..)| *id == run);
                closing.filter_map(|(_, run, _)| run.upgrade()).for_each(|run| run.kill_plugins());
            }
            ToWorker::OpenProvider { run, provider, spread } => {
                self.open_provider(run, provider, spread, ctx)
            }
            ToWorker::CloseProvider { run, provider } => with(run, &|run| run.close_provider(provider)),
            ToWorker::ClosePhase(run) => with(run, &Run::close_phase),
            ToWorker::CloseRun(id) => {
                self.closing.retain(|(.., task)| !task.is_finished());
                let close = |run: Rc<Run>| (id, Rc::downgrade(&run), actix::spawn(run.close()));
                self.closing.extend(self.runs.remove(&id).map(close));
            }
            ToWorker::Wanted(digest) => {
                drop(self.blobs.clone().map(|blobs| actix::spawn(blobs.give(digest))))
            }
            ToWorker::Lead(_)
            | ToWorker::Dispatch { .. }
            | ToWorker::Release(_)
            | ToWorker::Keep(_)
            | ToWorker::Witness(..)
            | ToWorker::Resend(_)
            | ToWorker::Drained => tracing::error!("the worker's machine has passed on an order of its own"),
        }
    }

    fn make_ready(&mut self, Job { attempt, provider, call }: Job) -> Option<Ready> {
        let Some(run) = self.runs.get(&attempt.run).cloned() else {
            self.pending.push_back(Input::Executed(refusal(attempt, "Its run has been closed.".into())));
            return None;
        };
        Some(Ready {
            attempt,
            call,
            instance: provider.and_then(|id| run.instance(id)),
            _active: run.activity(),
            run,
        })
    }

    fn execute(&mut self, ready: Ready, ctx: &Context<Self>) {
        let attempt = ready.attempt;
        if let Some(response) =
            ready.instance.as_ref().and_then(|instance| run::answer_at_once(instance, &ready.call))
        {
            return self.pending.push_back(Input::Executed(Completion {
                attempt,
                response,
                files: Vec::new(),
            }));
        }
        let worker = ctx.address();
        let printer = Printer { worker: ctx.address(), attempt, is_shared: self.outbox.is_some() };
        let address = ready.call.addr().map(tracing::field::display);
        let span = tracing::info_span!("execute", run = %attempt.run, %attempt, address);
        let task = async move {
            let Ready { call, run, instance, .. } = &ready;
            let response = run.execute(instance.as_ref(), call, printer).await;
            tracing::debug!(succeeded = response.succeeded(), "finished");
            let mut completion = Completion { attempt, response, files: Vec::new() };
            let traits = instance.as_ref().map(|instance| instance.setup.traits());
            let turn = run.add_files(traits, call, &mut completion).await;
            // The run stays open until the outbox has been given the result.
            let handed_over = worker.send(Input::Executed(completion));
            handed_over.await.ok();
            drop(turn);
        };
        actix::spawn(task.instrument(span));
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
        ctx.spawn(run.open_provider(instance).into_actor(self).map(move |opening, worker, ctx| {
            worker.feed(
                opening.map(|opening| Input::News(FromWorker::Opened { run: id, provider, opening })),
                ctx,
            );
        }));
    }

    fn end(&mut self, ctx: &mut Context<Self>) {
        let closing: Vec<_> = self.closing.drain(..).map(|(.., task)| task).collect();
        let (pool, outbox) = (self.pool.clone(), self.outbox.clone());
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

/// Not within the actor's own context, which polls all its futures whenever one wakes.
fn later(ctx: &Context<Worker>, input: impl Future<Output = Input> + 'static) {
    let worker = ctx.address();
    actix::spawn(async move { worker.do_send(input.await) });
}

impl Handler<Orders> for Worker {
    type Result = Result<(), Closed>;

    fn handle(&mut self, Orders(orders): Orders, ctx: &mut Context<Self>) -> Self::Result {
        self.feed(orders.into_iter().map(Input::Order), ctx);
        self.leader.as_ref().map(drop).ok_or(Closed::Lost)
    }
}

impl Handler<Connected> for Worker {
    type Result = ();

    fn handle(&mut self, Connected(leader): Connected, ctx: &mut Context<Self>) {
        self.leader = Some(leader);
        self.feed([Input::Connected], ctx);
    }
}

impl Handler<Input> for Worker {
    type Result = ();

    fn handle(&mut self, input: Input, ctx: &mut Context<Self>) {
        self.leader.take_if(|_| matches!(input, Input::Disconnected));
        self.feed([input], ctx);
    }
}
