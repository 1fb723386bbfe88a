//! Lets workers drop their results, but not those that only Redis holds.

use std::collections::BTreeMap;

use nigari_graph::{Attempt, RunId, WorkerId};
use nigari_proto::cluster::ToWorker;

use super::Dispatcher;

/// The results of one run that workers have been told to keep.
pub(super) type Withheld = BTreeMap<WorkerId, BTreeMap<Attempt, Until>>;

/// What a result waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    /// A client writes one of the run's snapshots.
    Snapshot,
    /// It came too late for those, so the next command on the state takes it in.
    Recovery,
}

impl Dispatcher {
    /// For results that a snapshot of an open run holds.
    pub(super) fn release(&mut self, worker: WorkerId, attempts: Vec<Attempt>) {
        let Some(&Attempt { run, .. }) = attempts.first() else { return };
        if self.is_provisional(run) {
            self.withhold(run, worker, attempts, Until::Snapshot);
        } else {
            self.tell(worker, ToWorker::Release(attempts));
            self.release_saved(run);
        }
    }

    pub(super) fn is_provisional(&self, run: RunId) -> bool {
        self.runs.get(&run).is_some_and(|run| run.live.relay.borrow().is_behind())
    }

    pub(super) fn release_saved(&mut self, run: RunId) {
        self.release_if(run, |_, until| until == Until::Snapshot);
    }

    /// No state needs the run's results any more, but for some.
    pub fn release_withheld(&mut self, run: RunId, except: &[Attempt]) {
        self.release_if(run, |attempt, _| !except.contains(attempt));
    }

    pub fn release_late(&mut self, run: RunId, attempts: &[Attempt]) {
        self.release_if(run, |attempt, _| attempts.contains(attempt));
    }

    fn release_if(&mut self, run: RunId, may_go: impl Fn(&Attempt, Until) -> bool) {
        for (worker, mut kept) in self.withheld.remove(&run).unwrap_or_default() {
            let released = kept.extract_if(.., |attempt, until| may_go(attempt, *until));
            self.tell(worker, ToWorker::Release(released.map(|(attempt, _)| attempt).collect()));
            if !kept.is_empty() {
                self.withheld.entry(run).or_default().insert(worker, kept);
            }
        }
    }

    /// For a late result. While a state may still need it, the worker keeps it.
    pub fn recorded(&mut self, worker: WorkerId, attempt: Attempt, is_needed: bool) {
        match is_needed {
            true => self.withhold(attempt.run, worker, vec![attempt], Until::Recovery),
            false => self.tell(worker, ToWorker::Release(vec![attempt])),
        }
    }

    fn withhold(&mut self, run: RunId, worker: WorkerId, attempts: Vec<Attempt>, until: Until) {
        let kept = self.withheld.entry(run).or_default().entry(worker).or_default();
        kept.extend(attempts.iter().map(|&attempt| (attempt, until)));
        self.tell(worker, ToWorker::Keep(attempts));
    }

    /// Each result then comes as a late one, and is judged by itself.
    pub fn ask_again(&mut self, run: RunId) {
        self.peers.values_mut().for_each(|peer| peer.tell(ToWorker::Resend(run)));
    }

    /// See [`ToWorker::Witness`]. It has to come before the releases that rest on it.
    pub fn call_to_witness(&mut self, run: RunId, serial: u64) {
        self.peers.values_mut().for_each(|peer| peer.tell(ToWorker::Witness(run, serial)));
    }

    pub(super) fn tell(&mut self, worker: WorkerId, message: ToWorker) {
        if let Some(peer) = self.peers.get_mut(&worker) {
            peer.tell(message);
        }
    }
}
