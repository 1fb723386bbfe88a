//! The dispatcher's side of its conversations with workers.

use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Opening, Outcome, WorkerId};
use nigari_proto::cluster::{Closed, Completion, Digest, FromWorker, Hello, ToWorker};
use nigari_scheduler::{Event as Input, Presence};

use super::commands::InHand;
use super::peer::Peer;
use super::{Dispatcher, Late};
use crate::wire::{ClusterStatus, WorkerSummary};
use crate::{Command, Event, LinkId};

/// How long a worker has to send a wanted blob before the next one is asked.
const ASK_EVERY: Duration = Duration::from_secs(1);

impl Dispatcher {
    pub fn greet(&mut self, link: LinkId) {
        self.links.insert(link, None);
        self.commands.push(Command::Worker(link, vec![ToWorker::Lead(self.fence)]));
    }

    pub fn hear(&mut self, link: LinkId, batch: Vec<FromWorker>) {
        for message in batch {
            match (self.links.get(&link), message) {
                (None, _) => return,
                (Some(&Some(worker)), message) => self.hear_from(worker, message),
                (Some(None), FromWorker::Hello(hello)) => self.join(link, hello),
                (Some(None), _) => {
                    self.hang_up(link, Some(Closed::Refused("a worker must begin with its hello".into())));
                }
            }
        }
    }

    pub fn lose(&mut self, link: LinkId) {
        if let Some(Some(worker)) = self.links.remove(&link) {
            tracing::info!(%worker, "a worker is away");
            self.peers.remove(&worker);
            self.feed(Input::Away { worker });
        }
    }

    fn hang_up(&mut self, link: LinkId, why: Option<Closed>) {
        self.links.remove(&link);
        self.commands.push(Command::Disconnect(link, why));
    }

    fn join(&mut self, link: LinkId, hello: Hello) {
        let Hello { worker, name, pool, slots, running, finished, providers, homes, predecessors, witnessed } =
            hello;
        // The hello of a link that its worker has given up may come after that of the next, and is out of date.
        if self.peers.get(&worker).is_some_and(|peer| peer.link > link) {
            return self.hang_up(link, None);
        }
        tracing::info!(%worker, name, pool, slots, "a worker joined");
        let name: Arc<str> = name.into();
        self.links.insert(link, Some(worker));
        self.names.insert(worker, name.clone());
        if let Some(replaced) = self.peers.insert(worker, Peer::new(worker, name, link, self.now.elapsed)) {
            self.hang_up(replaced.link, None);
        }
        let holds: Vec<_> = running.into_iter().chain(finished.iter().map(|result| result.attempt)).collect();
        if predecessors.contains(&worker) {
            self.feed(Input::JoinedToDeliver { worker, pool, slots, holds });
        } else {
            self.note_late(Late::Returned { worker, holds: holds.clone() });
            self.feed(Input::Joined { worker, pool, slots, holds });
        }
        homes.into_iter().for_each(|run| self.feed(Input::Home { run, worker }));
        for (id, serial) in witnessed {
            if let Some(mut relay) = self.runs.get(&id).map(|run| run.live.relay.borrow_mut()) {
                relay.witnessed = relay.witnessed.max(serial);
            }
        }
        let open_runs: Vec<_> = providers.iter().map(|(run, _)| *run).collect();
        for (run, open) in providers {
            // It ended while the worker was away.
            if !self.runs.contains_key(&run) {
                self.tell(worker, ToWorker::CloseRun(run));
            }
            for provider in open {
                self.feed(Input::Opened { run, worker, provider, opening: Opening::Open });
            }
        }
        for completion in finished {
            // Otherwise it is an earlier process's, and its files went with that.
            let holder = open_runs.contains(&completion.attempt.run).then_some(worker);
            self.complete(worker, holder, completion);
        }
        let others = predecessors.into_iter().filter(|&earlier| earlier != worker);
        others.for_each(|worker| self.feed(Input::Replaced { worker }));
    }

    fn complete(&mut self, worker: WorkerId, holder: Option<WorkerId>, completion: Completion) {
        let Completion { attempt, response, files } = completion;
        let input = match response.outcome {
            Outcome::Lost => Input::Interrupted { worker, attempt },
            _ => Input::Answered { worker, attempt },
        };
        self.feed_with(input, Some(InHand { holder, attempt, response: Arc::new(response), files }));
    }

    fn hear_from(&mut self, worker: WorkerId, message: FromWorker) {
        match message {
            FromWorker::Completed(completion) => self.complete(worker, Some(worker), completion),
            FromWorker::Output { attempt, line } => {
                if let Some(run) = self.runs.get(&attempt.run)
                    && let Some(step) =
                        run.tasks.get(&attempt.task).and_then(|task| task.classified.step.clone())
                {
                    run.announce(Event::Output { step, line }, self.now);
                }
            }
            FromWorker::Draining => {
                self.feed(Input::Draining { worker });
                self.tell(worker, ToWorker::Drained);
            }
            FromWorker::Opened { run, provider, opening } => {
                self.feed(Input::Opened { run, worker, provider, opening })
            }
            FromWorker::Unfit(reason) => {
                tracing::warn!(%worker, reason, "a worker cannot work");
                if let Some(peer) = self.peers.get_mut(&worker) {
                    peer.unfit = Some(reason);
                }
                self.feed(Input::Draining { worker });
            }
            FromWorker::Declined(attempt) => self.feed(Input::Declined { worker, attempt }),
            FromWorker::Hello(_) => tracing::warn!(%worker, "a worker said hello twice"),
        }
    }

    /// Asks the workers in turn, so that they do not all send it.
    pub fn want(&mut self, digest: Digest) {
        let now = self.now.elapsed;
        let turn = match self.wanted.get(&digest) {
            Some((asked, _)) if now.saturating_sub(*asked) < ASK_EVERY => return,
            Some((_, turn)) => turn + 1,
            None => 0,
        };
        self.wanted.insert(digest, (now, turn));
        let index = turn.checked_rem(self.peers.len());
        if let Some(peer) = index.and_then(|index| self.peers.values_mut().nth(index)) {
            peer.tell(ToWorker::Wanted(digest));
        }
    }

    pub fn status(&self) -> ClusterStatus {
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
                connected_for: self.now.elapsed.saturating_sub(peer.since),
            })
        });
        let mut workers: Vec<_> = connected.collect();
        workers.sort_by(|a, b| (&a.pool, &a.name).cmp(&(&b.pool, &b.name)));
        ClusterStatus { workers, queue_depths: self.scheduler.queue_depths() }
    }
}
