//! The dispatcher's side of its conversations with workers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{ActorFutureExt, AsyncContext, Context, Handler, Message, MessageResult};
use nigari_graph::{Opening, Outcome, WorkerId};
use nigari_proto::cluster::{Closed, Completion, FromWorker, Hello, Link, Receiver, Sender, ToWorker};
use nigari_scheduler::{Event as Input, Presence};

use super::commands::InHand;
use super::peer::Peer;
use super::{Aftermath, Census, Connect, Dispatcher, TakeCensus, Want, WorkerSummary};
use crate::Event;

/// How long a worker has to send a wanted blob before the next one is asked.
const ASK_EVERY: Duration = Duration::from_secs(1);

struct Heard {
    worker: WorkerId,
    connection: u64,
    batch: Result<Vec<FromWorker>, Closed>,
}

impl Message for Heard {
    type Result = ();
}

impl Dispatcher {
    fn join(
        &mut self,
        hello: Hello,
        rest: Vec<FromWorker>,
        sender: Sender<ToWorker>,
        mut receiver: Receiver<FromWorker>,
        ctx: &mut Context<Self>,
    ) {
        let Hello { worker, name, pool, slots, running, finished, providers, homes, predecessors } = hello;
        tracing::info!(%worker, name, pool, slots, "a worker joined");
        self.connections += 1;
        let (this, connection) = (ctx.address(), self.connections);
        let listener = ctx.spawn(actix::fut::wrap_future(async move {
            loop {
                let batch = receiver.recv().await;
                let closed = batch.is_err();
                this.do_send(Heard { worker, connection, batch });
                if closed {
                    return;
                }
            }
        }));
        let name: Arc<str> = name.into();
        self.names.insert(worker, name.clone());
        if let Some(replaced) =
            self.peers.insert(worker, Peer::new(worker, name, connection, sender, listener))
        {
            ctx.cancel_future(replaced.listener);
        }
        let holds: Vec<_> = running.into_iter().chain(finished.iter().map(|result| result.attempt)).collect();
        if let Some(aftermath) = &self.aftermath {
            aftermath.send(Aftermath::Returned { worker, holds: holds.clone() }).ok();
        }
        self.feed(Input::Joined { worker, pool, slots, holds }, ctx);
        homes.into_iter().for_each(|run| self.feed(Input::Home { run, worker }, ctx));
        let open_runs: Vec<_> = providers.iter().map(|(run, _)| *run).collect();
        for (run, open) in providers {
            for provider in open {
                self.feed(Input::Opened { run, worker, provider, opening: Opening::Open }, ctx);
            }
        }
        for completion in finished {
            // Otherwise it is an earlier process's, and its files went with that.
            let holder = open_runs.contains(&completion.attempt.run).then_some(worker);
            self.complete(worker, holder, completion, ctx);
        }
        predecessors.into_iter().for_each(|worker| self.feed(Input::Replaced { worker }, ctx));
        rest.into_iter().for_each(|message| self.hear(worker, message, ctx));
    }

    fn complete(
        &mut self,
        worker: WorkerId,
        holder: Option<WorkerId>,
        completion: Completion,
        ctx: &mut Context<Self>,
    ) {
        let Completion { attempt, response, files } = completion;
        let input = match response.outcome {
            Outcome::Lost => Input::Interrupted { worker, attempt },
            _ => Input::Answered { worker, attempt },
        };
        self.feed_with(input, Some(InHand { holder, attempt, response: Arc::new(response), files }), ctx);
    }

    fn hear(&mut self, worker: WorkerId, message: FromWorker, ctx: &mut Context<Self>) {
        match message {
            FromWorker::Completed(completion) => self.complete(worker, Some(worker), completion, ctx),
            FromWorker::Output { attempt, line } => {
                if let Some(run) = self.runs.get_mut(&attempt.run)
                    && let Some(step) = run.tasks.get(&attempt.task).and_then(|task| task.work.step.clone())
                {
                    run.announce(Event::Output { step, line });
                }
            }
            FromWorker::Draining => {
                self.feed(Input::Draining { worker }, ctx);
                if let Some(peer) = self.peers.get_mut(&worker) {
                    peer.tell(ToWorker::Drained);
                }
            }
            FromWorker::Opened { run, provider, opening } => {
                self.feed(Input::Opened { run, worker, provider, opening }, ctx);
            }
            FromWorker::Unfit(reason) => {
                tracing::warn!(%worker, reason, "a worker cannot work");
                if let Some(peer) = self.peers.get_mut(&worker) {
                    peer.unfit = Some(reason);
                }
                self.feed(Input::Draining { worker }, ctx);
            }
            FromWorker::Declined(attempt) => self.feed(Input::Declined { worker, attempt }, ctx),
            FromWorker::Hello(_) => tracing::warn!(%worker, "a worker said hello twice"),
        }
    }
}

impl Handler<Connect> for Dispatcher {
    type Result = ();

    fn handle(&mut self, Connect(Link { sender, mut receiver }): Connect, ctx: &mut Context<Self>) {
        sender.send(vec![ToWorker::Lead(self.fence)]);
        let greeting = async move { (receiver.recv().await, receiver) };
        ctx.spawn(actix::fut::wrap_future(greeting).map(|(batch, receiver), this: &mut Self, ctx| {
            let mut batch = batch.unwrap_or_default().into_iter();
            match batch.next() {
                Some(FromWorker::Hello(hello)) => this.join(hello, batch.collect(), sender, receiver, ctx),
                _ => sender.close(Closed::Refused("a worker must begin with its hello".into())),
            }
            this.flush(ctx);
        }));
    }
}

impl Handler<Heard> for Dispatcher {
    type Result = ();

    fn handle(&mut self, Heard { worker, connection, batch }: Heard, ctx: &mut Context<Self>) {
        if self.peers.get(&worker).is_none_or(|peer| peer.connection != connection) {
            return;
        }
        match batch {
            Ok(batch) => batch.into_iter().for_each(|message| self.hear(worker, message, ctx)),
            Err(why) => {
                tracing::info!(%worker, %why, "a worker is away");
                self.peers.remove(&worker);
                self.feed(Input::Away { worker }, ctx);
            }
        }
        self.flush(ctx);
    }
}

impl Handler<Want> for Dispatcher {
    type Result = ();

    /// Asks the workers in turn, so that they do not all send it.
    fn handle(&mut self, Want(digest): Want, _: &mut Context<Self>) {
        let turn = match self.wanted.get(&digest) {
            Some((asked, _)) if asked.elapsed() < ASK_EVERY => return,
            Some((_, turn)) => turn + 1,
            None => 0,
        };
        self.wanted.insert(digest, (Instant::now(), turn));
        let index = turn.checked_rem(self.peers.len());
        if let Some(peer) = index.and_then(|index| self.peers.values_mut().nth(index)) {
            peer.tell(ToWorker::Wanted(digest));
            peer.flush();
        }
    }
}

impl Handler<TakeCensus> for Dispatcher {
    type Result = MessageResult<TakeCensus>;

    fn handle(&mut self, _: TakeCensus, _: &mut Context<Self>) -> Self::Result {
        let connected = self.scheduler.workers().filter_map(|worker| {
            let peer = self.peers.get(&worker.id)?;
            Some(WorkerSummary {
                id: worker.id,
                name: peer.name.to_string(),
                pool: worker.pool.to_string(),
                slots: worker.slots,
                busy: worker.busy,
                draining: matches!(worker.presence, Presence::Draining) && peer.unfit.is_none(),
                unfit: peer.unfit.clone(),
                connected_for: peer.since.elapsed(),
            })
        });
        let mut workers: Vec<_> = connected.collect();
        workers.sort_by(|a, b| (&a.pool, &a.name).cmp(&(&b.pool, &b.name)));
        MessageResult(Census { workers, queue_depths: self.scheduler.queue_depths() })
    }
}
