//! A run's calls that wait for a slot. Calls that are held up by the same things share a lane, and a lane that
//! cannot go waits at a gate, so that finding the next call never scans those that are blocked.

use std::collections::{BTreeMap, BTreeSet};

use nigari_graph::{Task, WorkerId};

use crate::partition::ProviderIndex;
use crate::workload::Rank;
use crate::{Effect, Map};

/// A call that waits for a worker, or that one has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub task: Task,
    pub rank: Rank,
    pub needs: Needs,
    /// Whether an attempt with an unknown outcome may be made again.
    pub repeatable: bool,
    /// Where the chain that leads to it last ran.
    pub near: Option<WorkerId>,
    pub interruptions: u8,
}

/// All that decides whether a job can start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub effect: Effect,
    pub provider: Option<ProviderIndex>,
    pub throttles: u64,
    /// It must run in the same process as its provider instance's other changes.
    pub exclusive: bool,
    pub reach: Reach,
    pub at_home: bool,
}

/// Which processes of its provider instance a job may run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    First,
    /// A further one too, once that is configured.
    Configured,
    /// Any, since a worker can start one whenever it is called.
    Any,
}

/// What a lane waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Gate {
    /// The `-limit` or `-rate` with this index.
    Throttle(usize),
    /// A slot on the one worker where it may run.
    Worker(WorkerId),
    /// The end of this provider instance's changes on a worker where it cannot run.
    Provider(ProviderIndex),
    /// A slot beside any of this provider instance's processes.
    Processes(ProviderIndex),
    /// Room for a process of this provider instance, under `-max-providers` or where memory is short.
    Room(ProviderIndex),
    /// The end of the time in which workers tell a new leader what they hold.
    RollCall,
}

type Ranked = BTreeSet<(Rank, usize)>;

struct Lane {
    needs: Needs,
    jobs: BTreeMap<Rank, Job>,
    position: Position,
}

#[derive(Clone, Copy)]
enum Position {
    /// One that was `woken` from a gate passes the turn on to the next lane there, unless it goes back.
    Open {
        woken: Option<Gate>,
    },
    Parked(Gate),
}

#[derive(Default)]
pub(crate) struct Queue {
    lanes: Vec<Lane>,
    lane_of: Map<Needs, usize>,
    /// The lanes that have jobs, each by its first.
    open: Ranked,
    parked: BTreeMap<Gate, Ranked>,
    len: usize,
    /// The number of jobs by provider instance.
    by_provider: Map<Option<ProviderIndex>, usize>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, job: Job) {
        let index = *self.lane_of.entry(job.needs).or_insert_with(|| {
            let position = Position::Open { woken: None };
            self.lanes.push(Lane { needs: job.needs, jobs: BTreeMap::new(), position });
            self.lanes.len() - 1
        });
        self.unlist(index);
        self.lanes[index].jobs.insert(job.rank, job);
        self.list(index);
        self.len += 1;
        *self.by_provider.entry(job.needs.provider).or_default() += 1;
    }

    pub fn has_jobs_of(&self, provider: ProviderIndex) -> bool {
        self.by_provider.get(&Some(provider)).is_some_and(|&count| count > 0)
    }

    /// The best job that is not known to be blocked.
    pub fn first(&self) -> Option<Job> {
        let (rank, index) = self.open.first()?;
        self.lanes[*index].jobs.get(rank).copied()
    }

    /// Removes the job that [`Self::first`] gives.
    pub fn take_first(&mut self) {
        let Some((rank, index)) = self.open.pop_first() else { return };
        self.lanes[index].jobs.remove(&rank);
        self.len -= 1;
        self.by_provider.entry(self.lanes[index].needs.provider).and_modify(|count| *count -= 1);
        self.reposition(index, Position::Open { woken: None });
    }

    /// Sets aside the lane of the job that [`Self::first`] gives.
    pub fn park_first(&mut self, gate: Gate) {
        if let Some((_, index)) = self.open.pop_first() {
            self.reposition(index, Position::Parked(gate));
        }
    }

    /// Gives the lanes at a gate another try, one after the other until one has to go back.
    pub fn wake(&mut self, gate: Gate) {
        if let Some(&(_, index)) = self.parked.get(&gate).and_then(Ranked::first) {
            self.unlist(index);
            self.lanes[index].position = Position::Open { woken: Some(gate) };
            self.list(index);
        }
    }

    pub fn wake_all(&mut self) {
        std::mem::take(&mut self.parked).into_values().for_each(|lanes| self.reopen(lanes));
    }

    /// Gives all the lanes at a gate another try.
    pub fn lift(&mut self, gate: Gate) {
        if let Some(lanes) = self.parked.remove(&gate) {
            self.reopen(lanes);
        }
    }

    /// Gives all the lanes that wait for a slot on one worker another try.
    pub fn lift_workers(&mut self) {
        let workers = Gate::Worker(WorkerId(0))..=Gate::Worker(WorkerId(u64::MAX));
        while let Some((&gate, _)) = self.parked.range(workers.clone()).next() {
            self.lift(gate);
        }
    }

    /// The provider instances that jobs wait for at one kind of gate.
    pub fn waiting_at(&self, gate: fn(ProviderIndex) -> Gate) -> impl Iterator<Item = ProviderIndex> {
        self.parked.range(gate(ProviderIndex::FIRST)..=gate(ProviderIndex::LAST)).filter_map(|(gate, _)| {
            match gate {
                Gate::Provider(index) | Gate::Processes(index) | Gate::Room(index) => Some(*index),
                Gate::Throttle(_) | Gate::Worker(_) | Gate::RollCall => None,
            }
        })
    }

    fn reopen(&mut self, lanes: Ranked) {
        for (rank, index) in lanes {
            self.lanes[index].position = Position::Open { woken: None };
            self.open.insert((rank, index));
        }
    }

    pub fn is_waiting_at(&self, gate: Gate) -> bool {
        self.parked.contains_key(&gate)
    }

    /// One gate at which jobs wait, with what they need.
    pub fn some_gate(&self) -> Option<(Gate, Needs)> {
        let (gate, lanes) = self.parked.first_key_value()?;
        Some((*gate, self.lanes[lanes.first()?.1].needs))
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Job> + use<> {
        std::mem::take(self).lanes.into_iter().flat_map(|lane| lane.jobs.into_values())
    }

    fn reposition(&mut self, index: usize, position: Position) {
        let before = std::mem::replace(&mut self.lanes[index].position, position);
        self.list(index);
        if let Position::Open { woken: Some(gate) } = before
            && !matches!(position, Position::Parked(again) if again == gate)
        {
            self.wake(gate);
        }
    }

    fn list(&mut self, index: usize) {
        let lane = &self.lanes[index];
        let Some((&rank, _)) = lane.jobs.first_key_value() else { return };
        match lane.position {
            Position::Open { .. } => self.open.insert((rank, index)),
            Position::Parked(gate) => self.parked.entry(gate).or_default().insert((rank, index)),
        };
    }

    fn unlist(&mut self, index: usize) {
        let lane = &self.lanes[index];
        let Some((&rank, _)) = lane.jobs.first_key_value() else { return };
        match lane.position {
            Position::Open { .. } => {
                self.open.remove(&(rank, index));
            }
            Position::Parked(gate) => {
                if self
                    .parked
                    .get_mut(&gate)
                    .is_some_and(|lanes| lanes.remove(&(rank, index)) && lanes.is_empty())
                {
                    self.parked.remove(&gate);
                }
            }
        }
    }
}
