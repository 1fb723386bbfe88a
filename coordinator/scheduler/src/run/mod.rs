//! One run: its calls and operations on their way from ready to ended.

mod attempts;
mod budgets;
mod context;
mod providers;
mod snapshots;
mod takeover;
mod throttles;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Attempt, OpId, RunId, Task, WorkerId};

pub(crate) use self::attempts::Fate;
use self::attempts::Flight;
pub(crate) use self::context::Context;
use self::providers::Residents;
use self::snapshots::Snapshots;
use self::takeover::Takeover;
use self::throttles::Throttles;
use self::waits::Waits;
use crate::execution::{Ending, Execution, Stage};
use crate::partition::Partition;
use crate::policy::Sharing;
use crate::queue::{Gate, Job, Needs, Queue, Reach};
use crate::workload::Rank;
use crate::{
    Affinity, Cause, Command, Demand, Effect, Evaluation, History, Map, Mark, Policy, Route, Workload,
};

/// How many operations may be evaluated ahead of the workers, beyond two for each slot.
const EXTRA_AHEAD: u32 = 64;

pub(crate) struct Run {
    id: RunId,
    policy: Arc<Policy>,
    execution: Option<Execution>,
    queue: Queue,
    /// Calls that take no slot, and wait only while there is no worker.
    functions: VecDeque<Job>,
    throttles: Throttles,
    partition: Partition,
    residents: Residents,
    flights: Map<Attempt, Flight>,
    /// Changes that have a slot and wait for their `Started` entry to be durable, in the order of marks.
    unsent: VecDeque<(Mark, Attempt)>,
    /// Changes recorded as lost, whose results may still come.
    given_up: BTreeMap<Attempt, WorkerId>,
    /// Those that ended while no graph was being executed, and so perhaps after the last snapshot.
    stragglers: BTreeMap<Attempt, (WorkerId, Fate)>,
    takeover: Takeover,
    snapshots: Snapshots,
    waits: Waits,
    /// How many of the flights take a slot.
    running: u32,
    /// The serial of its latest attempt.
    last_served: u64,
    last_mark: Mark,
    calls_made: u64,
    has_ephemerals: bool,
    cancelled: bool,
}

impl Run {
    pub fn open(id: RunId, policy: Arc<Policy>, history: History, cx: &mut Context) -> Self {
        let mut run = Self {
            id,
            execution: None,
            queue: Queue::default(),
            functions: VecDeque::new(),
            throttles: Throttles::new(id, policy.rules(), cx),
            snapshots: Snapshots::new(policy.rules().snapshot_every),
            policy,
            partition: Partition::default(),
            residents: Residents::default(),
            flights: Map::default(),
            unsent: VecDeque::new(),
            given_up: BTreeMap::new(),
            stragglers: BTreeMap::new(),
            takeover: Takeover::default(),
            waits: Waits::starting_at(cx.now),
            running: 0,
            last_served: 0,
            last_mark: Mark::default(),
            calls_made: 0,
            has_ephemerals: false,
            cancelled: false,
        };
        run.inherit(history, cx);
        run
    }

    pub fn close(mut self, saved: bool, cx: &mut Context) {
        // The other runs of its group go on with the same throttles.
        let flights = std::mem::take(&mut self.flights);
        flights.values().for_each(|flight| self.discharge(flight, cx));
        cx.budgets.leave(self.id, cx.now);
        // What was sent keeps its slot until the worker is done with it.
        for (_, attempt) in self.unsent {
            if let Some(flight) = flights.get(&attempt) {
                cx.vacate(flight.worker, attempt);
            }
        }
        if saved {
            self.snapshots.release_all(|attempt| !self.stragglers.contains_key(attempt), cx);
            let answered = self.stragglers.into_iter().filter(|(_, (_, fate))| *fate == Fate::Answered);
            cx.commands.extend(answered.map(|(attempt, (worker, _))| Command::Late { worker, attempt }));
        } else if self.execution.is_none() {
            self.snapshots.hand_on(cx);
        }
    }

    pub fn call(&mut self, call: u64, route: &Route, demand: Demand, cx: &mut Context) {
        self.calls_made += 1;
        let job = self.job(Task::Call(call), Rank::of_call(self.calls_made), route, demand);
        self.enqueue(job, cx);
    }

    pub fn execute(&mut self, round: u16, workload: Workload, cx: &mut Context) {
        self.stragglers.clear();
        self.partition.weigh(&workload);
        self.execution = Some(Execution::new(round, workload, cx.now));
        self.waits = Waits::starting_at(cx.now);
        self.charge_inherited(cx);
    }

    pub fn stepped(&mut self, id: OpId, step: Evaluation, cx: &mut Context) {
        let Some(execution) = &mut self.execution else { return };
        let stage = execution.stage(id);
        if !matches!(stage, Some(Stage::Evaluating | Stage::Finishing)) {
            return;
        }
        match step {
            Evaluation::Succeeded => {
                if execution.operation(id).is_durable() {
                    self.snapshots.touch(cx);
                }
                execution.end(id, Ending::Succeeded, cx.now);
            }
            Evaluation::Failed => execution.end(id, Ending::Failed, cx.now),
            Evaluation::Call(demand) => {
                if let Some(job) = self.operation_job(id, demand)
                    && !self.resume_inherited(job, cx)
                {
                    self.enqueue(job, cx);
                }
            }
        }
    }

    pub fn cancel(&mut self, cx: &mut Context) {
        self.cancelled = true;
        // Their entries may never become durable: a journal that fails is one cause of a cancellation.
        self.journaled(self.last_mark, cx);
        self.reconsider();
        for job in self.queue.take_all() {
            self.enqueue(job, cx);
        }
    }

    pub fn stop_waiting(&mut self, cx: &mut Context) {
        self.cancel(cx);
        let mut flights: Vec<_> =
            self.flights.iter().map(|(&attempt, flight)| (attempt, flight.worker)).collect();
        flights.sort_unstable();
        for (attempt, worker) in flights {
            self.end(attempt, worker, Fate::Unknown(Cause::WorkerLost(worker)), cx);
        }
        for job in self.queue.take_all().chain(std::mem::take(&mut self.functions)) {
            self.abandon(job.task, Cause::Cancelled, cx);
        }
        self.conclude(cx);
    }

    pub fn hurry(&mut self, cx: &mut Context) {
        if self.execution.is_some() && self.last_mark != Mark::default() {
            self.snapshots.hurry(cx);
        }
    }

    pub fn saved(&mut self, cx: &mut Context) {
        self.snapshots.saved(cx);
    }

    pub fn save_failed(&mut self, cx: &mut Context) {
        self.snapshots.failed(cx);
    }

    /// The workers have changed, so whatever was blocked may no longer be.
    pub fn reconsider(&mut self) {
        self.queue.wake_all();
        if let Some(execution) = &mut self.execution {
            execution.stir();
        }
    }

    /// Takes up what the event in hand, or the passing of time, has made ready or unblocked.
    pub fn wake(&mut self, cx: &mut Context) {
        self.evaluate_ready(cx);
        for &worker in &cx.vacated {
            self.queue.wake(Gate::Worker(worker));
        }
        self.wake_providers(cx);
        self.throttles.wake(&mut self.queue, cx);
        if self.takeover.end_roll_call_if_due(cx) {
            self.queue.wake_all();
        }
    }

    /// Does all that needs no slot.
    pub fn advance(&mut self, cx: &mut Context) {
        self.open_processes(cx);
        self.start_functions(cx);
        if self.cancelled && cx.fleet.pool(self.pool()).is_none() {
            for job in self.queue.take_all().chain(std::mem::take(&mut self.functions)) {
                self.abandon(job.task, Cause::Cancelled, cx);
            }
        }
        self.evaluate_ready(cx);
        self.note_wait(cx);
        self.snapshots.begin_if_due(self.id, cx);
        self.conclude_if_ended(cx);
    }

    pub fn deadline(&self, cx: &Context) -> Option<Duration> {
        let rate = self.throttles.deadline(&self.queue, cx);
        [rate, self.snapshots.deadline(), self.takeover.deadline(cx)].into_iter().flatten().min()
    }

    pub fn queued(&self) -> usize {
        self.queue.len() + self.functions.len()
    }

    /// The run with the lowest share has the best claim to a slot.
    pub fn share(&self) -> (u32, u64) {
        (self.running, self.last_served)
    }

    pub fn pool(&self) -> &str {
        &self.policy.rules().pool
    }

    /// How many more calls `-parallelism` allows.
    fn room(&self) -> u32 {
        self.policy.rules().parallelism.unwrap_or(u32::MAX).saturating_sub(self.throttles.slots())
    }

    fn evaluate_ready(&mut self, cx: &mut Context) {
        let slots = cx.fleet.pool(self.pool()).map_or(0, |pool| pool.slots());
        let capacity = slots.min(self.policy.rules().parallelism.unwrap_or(u32::MAX));
        let window = capacity.saturating_mul(2).saturating_add(EXTRA_AHEAD);
        while let Some(execution) = &mut self.execution
            && let Some(operation) = execution.next_to_evaluate(window, self.cancelled, cx.now)
        {
            cx.commands.push(Command::Evaluate { run: self.id, operation });
        }
    }

    fn conclude_if_ended(&mut self, cx: &mut Context) {
        let has_ended = |execution: &Execution| matches!(execution.progress(), (ended, all) if ended == all);
        if self.flights.is_empty()
            && !self.takeover.is_calling_roll()
            && self.execution.as_ref().is_some_and(has_ended)
        {
            self.conclude(cx);
        }
    }

    fn conclude(&mut self, cx: &mut Context) {
        if let Some(mut summary) = self.summary(cx.now) {
            self.execution = None;
            summary.unrecorded = self.takeover.take_unrecorded_losses();
            cx.commands.push(Command::Executed { run: self.id, summary });
        }
    }

    fn job(&mut self, task: Task, rank: Rank, route: &Route, demand: Demand) -> Job {
        let effect = demand.effect;
        self.has_ephemerals |= demand.place == Affinity::Home;
        let provider = route.provider.as_ref().map(|addr| self.partition.index_of(addr));
        let exclusive = effect == Effect::Apply && route.sharing.keeps_changes_together();
        let reach = match route.sharing {
            Sharing::NoRemoteObjects => Reach::Any,
            Sharing::ReadsSpread | Sharing::Spread if !exclusive => Reach::Configured,
            _ => Reach::First,
        };
        // Any other instance has its ephemeral values from variables, and would have to log in again at home.
        let follows_ephemerals =
            reach == Reach::Any || provider.is_some_and(|it| self.partition.is_at_home(it));
        let needs = Needs {
            effect,
            provider,
            throttles: if matches!(effect, Effect::Function | Effect::Plan) { 0 } else { route.throttles },
            exclusive,
            reach,
            at_home: route.uses_files
                || effect == Effect::Provision
                || demand.place == Affinity::Home
                || (demand.place == Affinity::WithEphemerals && self.has_ephemerals && follows_ephemerals),
        };
        let repeatable = match effect {
            Effect::Apply => route.sharing == Sharing::NoRemoteObjects,
            effect => !effect.is_change(),
        };
        Job { task, rank, needs, repeatable, near: None, interruptions: 0 }
    }

    fn operation_job(&mut self, id: OpId, demand: Demand) -> Option<Job> {
        let execution = self.execution.as_ref().filter(|execution| execution.stage(id).is_some())?;
        let task = match demand.effect.is_change() {
            true => Task::Change { round: execution.round, operation: id },
            false => Task::Read(id),
        };
        let route = execution.workload.route(id).cloned().unwrap_or_else(|| self.policy.route(None, None));
        let (rank, near) = (execution.workload.rank(id), execution.worker_near(id));
        Some(Job { near, ..self.job(task, rank, &route, demand) })
    }

    fn enqueue(&mut self, job: Job, cx: &mut Context) {
        if job.needs.effect == Effect::Function {
            self.functions.push_back(job);
        } else if self.cancelled && !self.closes_something(job.task) {
            self.abandon(job.task, Cause::Cancelled, cx);
        } else {
            self.set_stage(job.task, Stage::Queued);
            self.queue.push(job);
        }
    }

    fn closes_something(&self, task: Task) -> bool {
        let operation = self.execution.as_ref().zip(task.operation());
        operation.is_some_and(|(execution, id)| execution.operation(id).runs_after_failure())
    }

    fn abandon(&mut self, task: Task, cause: Cause, cx: &mut Context) {
        if let Some((execution, id)) = self.execution.as_mut().zip(task.operation()) {
            execution.end(
                id,
                if cause == Cause::Cancelled { Ending::Skipped } else { Ending::Failed },
                cx.now,
            );
        }
        cx.commands.push(Command::Abandon { run: self.id, task, cause });
    }

    fn deliver(&mut self, attempt: Attempt, cx: &mut Context) {
        self.set_stage(attempt.task, Stage::Finishing);
        cx.commands.push(Command::Deliver { attempt });
    }

    fn set_stage(&mut self, task: Task, stage: Stage) {
        if let Some((execution, id)) = self.execution.as_mut().zip(task.operation()) {
            execution.set_stage(id, stage);
        }
    }
}
