//! What goes wrong. Each seed has its own mix.

use nigari_worker::machine::Input;
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::estate::{Job, Manner};
use crate::worker::Disk;
use crate::world::{CALM, GRACE, LEASE, Rng, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    LeaderCrashes,
    LeaderFreezes,
    RedisIsAway,
    /// A failover without the last writes, which the leader may not survive.
    RedisLosesWrites,
    RedisLosesEverything,
    /// Of a record, a journal or a blob. The leader dies too, or it would never read them.
    RedisIsDamaged,
    BackendFails,
    LinkBreaks,
    WorkerIsCutOff,
    WorkerRestarts,
    /// It starts again on an empty data directory.
    WorkerIsWiped,
    /// A second worker starts on a copy of its data directory, as that is now or was at a backup.
    WorkerIsCloned,
    /// It dies, and starts again on a backup.
    WorkerIsRestored,
    WorkerDrains,
    WorkerJoins,
    PluginCrashes,
}

#[derive(Debug)]
pub struct Weather {
    faults: Vec<Fault>,
    /// What Redis has lost can be learnt only from workers and clients, so then they are never away for long.
    pub is_lossy: bool,
    /// The chance that any one message or call is slow.
    pub slowness: f64,
    /// The chance that a leader dies after any one command.
    pub crashes: f64,
    /// The chance of each kind of trouble that a job's user makes.
    trouble: f64,
    /// The chance that a job uses no cluster.
    local_jobs: f64,
}

impl Weather {
    pub fn random(rng: &mut Rng) -> Self {
        use Fault::*;
        let is_lossy = rng.random_bool(0.25);
        let mut faults =
            vec![LeaderCrashes, RedisIsAway, BackendFails, LinkBreaks, WorkerJoins, PluginCrashes];
        faults.extend(match is_lossy {
            true => &[RedisLosesWrites, RedisLosesWrites, RedisLosesEverything, RedisIsDamaged][..],
            false => &[
                LeaderFreezes,
                WorkerIsCutOff,
                WorkerRestarts,
                WorkerIsWiped,
                WorkerIsCloned,
                WorkerIsRestored,
                WorkerDrains,
            ],
        });
        faults.retain(|_| rng.random_bool(0.45));
        let mut sometimes = |chance| if rng.random_bool(0.35) { chance } else { 0.0 };
        Self {
            faults,
            is_lossy,
            slowness: sometimes(if is_lossy { 0.0 } else { 0.03 }),
            crashes: sometimes(0.004),
            trouble: sometimes(0.3),
            local_jobs: sometimes(0.6),
        }
    }
}

impl World {
    pub fn plan_faults(&mut self) {
        for _ in 0..self.up_to(9) {
            if let Some(&fault) = self.weather.faults.choose(&mut self.rng) {
                // Most jobs begin early.
                let time = self.up_to(CALM - 1).min(self.up_to(CALM - 1));
                self.at(time, move |world| world.strike(fault));
            }
        }
    }

    pub fn add_trouble(&mut self, job: &mut Job) {
        let (trouble, count) = (self.weather.trouble, job.instances.len() as u64);
        job.is_local = self.chance(self.weather.local_jobs);
        job.failing = self.chance(trouble / 2.0).then(|| self.up_to(count - 1) as usize);
        let is_killed = self.chance(if job.is_local { 0.5 } else { trouble });
        job.manner = Manner {
            only_plans: self.chance(0.05),
            answer: self.chance(0.2).then(|| self.chance(0.8)),
            has_secrets: self.chance(0.2),
            detaches: self.chance(trouble / 2.0),
            interrupts: (if self.chance(trouble) { self.up_to(2) as u32 + 1 } else { 0 }, self.up_to(2500)),
            killed_after: is_killed.then(|| self.up_to(2500)),
            is_poison: self.chance(trouble / 10.0)
                && !job.is_local
                && !self.jobs.values().any(|it| it.manner.is_poison),
        };
        self.checker.is_excused |=
            job.is_local || job.manner.interrupts.0 == 3 || (job.manner.detaches && is_killed);
    }

    fn strike(&mut self, fault: Fault) {
        use Fault::*;
        let leader = (0..2).find(|&node| self.nodes[node].machine.is_some()).unwrap_or(0);
        let is_living =
            |&index: &usize| self.workers[index].machine.is_some() && self.workers[index].host.is_none();
        let living: Vec<_> = (0..self.workers.len()).filter(is_living).collect();
        let Some(&worker) = living.choose(&mut self.rng) else { return };
        self.trace(|| format!("{fault:?}; the leader is {leader}, the worker {worker}"));
        let disk = self.workers[worker].disk.clone();
        let backup = self.workers[worker].backup.replace(disk.clone()).unwrap_or_else(|| disk.clone());
        let is_harmless = matches!(
            fault,
            LeaderCrashes | LeaderFreezes | RedisIsAway | LinkBreaks | WorkerJoins | WorkerDrains
        );
        self.checker.is_excused |= !is_harmless;
        let length = self.up_to(2 * GRACE).min(self.up_to(2 * GRACE));
        match fault {
            LeaderCrashes => self.crash(leader),
            LeaderFreezes => self.freeze(leader, length.min(3 * LEASE)),
            RedisIsAway => {
                self.redis.server().is_away = true;
                self.after(length, |world| world.redis.server().is_away = false);
            }
            RedisLosesWrites | RedisLosesEverything | RedisIsDamaged => self.lose_knowledge(fault, leader),
            BackendFails => {
                let estate = self.up_to(self.estates.len() as u64 - 1) as usize;
                let (backend, takes_effect) = (self.estates[estate].backend.clone(), self.chance(0.3));
                let takes_effect = takes_effect && !backend.bucket().is_file;
                backend.bucket().failing = Some(takes_effect);
                self.after(length, move |_| backend.bucket().failing = None);
            }
            LinkBreaks => {
                let newest = self.links.len().saturating_sub(1);
                let link = newest.saturating_sub(self.up_to(5) as usize);
                if self.links.get(link).is_some_and(|link| link.node < 2) {
                    self.break_link(link);
                }
            }
            WorkerIsCutOff => {
                self.workers[worker].unreachable_until = self.now + length;
                self.workers[worker].link.into_iter().for_each(|link| self.break_link(link));
            }
            WorkerRestarts => self.replace_worker(worker, disk, length),
            WorkerIsWiped => self.replace_worker(worker, Disk::default(), length),
            WorkerIsRestored => self.replace_worker(worker, backup, length),
            WorkerIsCloned => self.add_worker(backup),
            WorkerDrains => {
                self.feed_worker(worker, [Input::Drain]);
                // It waits for its runs to take all that it holds, and they may have no other worker.
                self.at(CALM + GRACE, move |world| {
                    if world.workers[worker].machine.is_some() {
                        world.add_worker(Disk::default());
                    }
                });
            }
            WorkerJoins => self.add_worker(Disk::default()),
            PluginCrashes => self.crash_plugins(worker, None),
        }
    }

    fn replace_worker(&mut self, worker: usize, disk: Disk, after: u64) {
        self.stop_worker(worker);
        self.after(after, move |world| world.add_worker(disk));
    }

    fn lose_knowledge(&mut self, fault: Fault, leader: usize) {
        let amount = self.up_to(12) as usize;
        match fault {
            Fault::RedisLosesWrites => self.redis.server().lose_writes(amount),
            Fault::RedisIsDamaged => self.redis.server().damage(amount),
            _ => {
                self.check_stores();
                self.checker.forget_fences();
                self.redis.server().lose_everything();
            }
        }
        if fault == Fault::RedisIsDamaged || self.chance(0.7) {
            self.crash(leader);
        }
    }
}
