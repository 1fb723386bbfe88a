//! What goes wrong. Each seed has its own mix.

use nigari_graph::RunId;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::leader::Input;
use super::world::{CALM, GRACE, Happening, LEASE, Rng, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    LeaderCrashes,
    LeaderFreezes,
    StoreIsAway,
    /// A failover without the last writes, which the leader may not survive.
    StoreLosesWrites,
    ConnectionBreaks,
    WorkerIsCutOff,
    WorkerRestarts,
    /// Or starts again on an empty data directory.
    WorkerIsLost,
    /// A second worker starts on a copy of its data directory, as that is now or was at a backup.
    WorkerIsCloned,
    /// It dies, and starts again on a backup.
    WorkerIsRestored,
    WorkerDrains,
    WorkerJoins,
    PluginCrashes,
    UserCancels,
}

pub struct Weather {
    faults: Vec<Fault>,
    pub is_lossy: bool,
    pub late_messages: f64,
    /// The chance that a leader dies after any one command.
    pub crashes: f64,
    pub refused_snapshots: f64,
    /// The chance that a new leader folds a run's journal, as the next command does without a cluster.
    pub folds: f64,
}

impl Weather {
    pub fn random(rng: &mut Rng) -> Self {
        use Fault::*;
        // What the store has lost can be learnt only from the workers, so they must be there for the roll call.
        let is_lossy = rng.random_bool(0.25);
        let always = [LeaderCrashes, StoreIsAway, ConnectionBreaks, WorkerJoins, PluginCrashes, UserCancels];
        let absences = [
            LeaderFreezes,
            WorkerIsCutOff,
            WorkerRestarts,
            WorkerIsLost,
            WorkerIsCloned,
            WorkerIsRestored,
            WorkerDrains,
        ];
        let mut faults: Vec<_> =
            always.into_iter().chain(absences.into_iter().filter(|_| !is_lossy)).collect();
        faults.retain(|fault| rng.random_bool(if *fault == UserCancels { 0.1 } else { 0.5 }));
        faults.extend([StoreLosesWrites; 3].into_iter().filter(|_| is_lossy));
        let mut sometimes = |chance| if rng.random_bool(0.3) { chance } else { 0.0 };
        Self {
            faults,
            is_lossy,
            late_messages: sometimes(if is_lossy { 0.0 } else { 0.05 }),
            crashes: sometimes(0.01),
            refused_snapshots: sometimes(0.4),
            folds: sometimes(if is_lossy { 0.0 } else { 0.3 }),
        }
    }
}

impl World {
    pub fn plan_faults(&mut self) {
        for _ in 0..self.rng.random_range(0..10) {
            if let Some(&fault) = self.weather.faults.choose(&mut self.rng) {
                let time = self.rng.random_range(0..CALM);
                self.after(time, Happening::Fault(fault));
            }
        }
    }

    pub fn strike(&mut self, fault: Fault) {
        let leader = self.store.leader;
        let living: Vec<_> = (0..self.workers.len()).filter(|&index| !self.workers[index].gone).collect();
        let &worker = living.choose(&mut self.rng).unwrap();
        let directory = self.workers[worker].directory();
        let backup = self.workers[worker].backup.replace(directory.clone()).unwrap_or(directory);
        match fault {
            Fault::LeaderCrashes => self.end_term(leader),
            Fault::LeaderFreezes => {
                self.coordinators[leader].frozen_until = self.now + self.rng.random_range(0..4 * LEASE)
            }
            Fault::StoreIsAway => self.store.away_until = self.now + self.rng.random_range(0..2 * GRACE),
            Fault::StoreLosesWrites => {
                for run in &mut self.store.runs {
                    run.journal.truncate(run.journal.len().saturating_sub(self.rng.random_range(0..12)));
                }
                if self.rng.random_bool(0.7) {
                    self.end_term(leader);
                }
            }
            Fault::ConnectionBreaks => self.disconnect(worker),
            Fault::WorkerIsCutOff => {
                self.workers[worker].unreachable_until = self.now + self.rng.random_range(0..3 * GRACE);
                self.disconnect(worker);
            }
            Fault::WorkerRestarts => {
                let until = self.now + self.rng.random_range(0..3 * GRACE);
                self.restart_worker(worker, until);
            }
            Fault::WorkerIsCloned => {
                self.add_worker_on(backup);
            }
            Fault::WorkerIsRestored => {
                self.remove_worker(worker);
                self.add_worker_on(backup);
            }
            Fault::WorkerIsLost => {
                self.remove_worker(worker);
                self.add_worker();
            }
            Fault::WorkerDrains => {
                self.drain(worker);
                self.add_worker();
            }
            Fault::WorkerJoins => self.add_worker(),
            Fault::PluginCrashes => self.interrupt(worker),
            Fault::UserCancels => {
                self.store.runs[0].cancelled = true;
                self.checker.excuse(RunId(0));
                self.after(0, Happening::Leader(leader, self.store.fence, Input::Cancel(RunId(0))));
            }
        }
    }
}
