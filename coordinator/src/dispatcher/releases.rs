//! Lets workers drop their results, but not those that only Redis holds.

use std::collections::{BTreeMap, BTreeSet};

use actix::{Context, Handler};
use nigari_graph::{Attempt, RunId, WorkerId};
use nigari_proto::cluster::ToWorker;

use super::{Collected, Dispatcher, Recorded};

/// The results of one run that workers have been told to keep.
pub(super) type Withheld = BTreeMap<WorkerId, BTreeSet<Attempt>>;

impl Dispatcher {
    /// For results that a snapshot of an open run holds.
    pub(super) fn release(&mut self, worker: WorkerId, attempts: Vec<Attempt>) {
        let Some(&Attempt { run, .. }) = attempts.first() else { return };
        if self.is_provisional(run) {
            self.withhold(run, worker, attempts);
        } else {
            self.tell(worker, ToWorker::Release(attempts));
            self.release_withheld(run, &[]);
        }
    }

    pub(super) fn is_provisional(&self, run: RunId) -> bool {
        self.runs.get(&run).and_then(|run| run.snapshots.as_ref()).is_some_and(|it| it.is_provisional())
    }

    pub(super) fn release_withheld(&mut self, run: RunId, except: &[Attempt]) {
        for (worker, attempts) in self.withheld.remove(&run).unwrap_or_default() {
            let (kept, released): (Vec<_>, _) = attempts.into_iter().partition(|it| except.contains(it));
            self.tell(worker, ToWorker::Release(released));
            if !kept.is_empty() {
                self.withhold(run, worker, kept);
            }
        }
    }

    fn withhold(&mut self, run: RunId, worker: WorkerId, attempts: Vec<Attempt>) {
        self.withheld.entry(run).or_default().entry(worker).or_default().extend(&attempts);
        self.tell(worker, ToWorker::Keep(attempts));
    }

    fn tell(&mut self, worker: WorkerId, message: ToWorker) {
        if let Some(peer) = self.peers.get_mut(&worker) {
            peer.tell(message);
        }
    }
}

impl Handler<Recorded> for Dispatcher {
    type Result = ();

    fn handle(&mut self, Recorded { worker, attempt, is_needed }: Recorded, ctx: &mut Context<Self>) {
        match is_needed {
            true => self.withhold(attempt.run, worker, vec![attempt]),
            false => self.tell(worker, ToWorker::Release(vec![attempt])),
        }
        self.flush(ctx);
    }
}

impl Handler<Collected> for Dispatcher {
    type Result = ();

    fn handle(&mut self, Collected { run, except }: Collected, ctx: &mut Context<Self>) {
        self.release_withheld(run, &except);
        self.flush(ctx);
    }
}
