//! A cluster without faults, whose workers take a fixed time, for measuring what the scheduler decides.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nigari_graph::{Attempt, Fence, Graph, Opening, Operation, RunId, WorkerId};

use super::samples::route;
use crate::{
    Affinity, Command, Demand, Effect, Evaluation, Event, History, Policy, Rules, Scheduler, Summary, Timing,
    Workload,
};

pub const CHANGE: Duration = Duration::from_secs(1);
const PLAN: Duration = Duration::from_millis(2);
const COMMIT: Duration = Duration::from_millis(1);

pub struct Bench {
    pub scheduler: Scheduler,
    pub now: Duration,
    /// Every change, with when and where it was sent.
    pub changes: Vec<(Duration, WorkerId, Attempt)>,
    /// Every call, with where it was sent.
    pub calls: Vec<(WorkerId, Attempt)>,
    /// The workers that were asked to configure a provider, and how many can.
    pub logins: Vec<WorkerId>,
    pub most_logins: usize,
    pub summaries: BTreeMap<RunId, Summary>,
    /// The most operations that were ever evaluated and not yet sent.
    pub most_queued: usize,
    /// The time spent inside the scheduler.
    pub spent: Duration,
    graphs: BTreeMap<RunId, Graph>,
    agenda: BTreeMap<(Duration, u64), Event>,
    planned: u64,
}

impl Bench {
    pub fn new(workers: u64, slots: u32) -> Self {
        let mut bench = Self {
            scheduler: Scheduler::new(Fence(1), Timing::default()),
            now: Duration::ZERO,
            changes: Vec::new(),
            calls: Vec::new(),
            logins: Vec::new(),
            most_logins: usize::MAX,
            summaries: BTreeMap::new(),
            most_queued: 0,
            spent: Duration::ZERO,
            graphs: BTreeMap::new(),
            agenda: BTreeMap::new(),
            planned: 0,
        };
        (0..workers).for_each(|worker| bench.join(Duration::ZERO, worker, "", slots));
        bench
    }

    pub fn join(&mut self, delay: Duration, worker: u64, pool: &str, slots: u32) {
        self.after(
            delay,
            Event::Joined { worker: WorkerId(worker), pool: pool.into(), slots, holds: Vec::new() },
        );
    }

    /// `provider_of` names the provider of the change with each index.
    pub fn submit(
        &mut self,
        run: u64,
        rules: Rules,
        graph: Graph,
        provider_of: impl Fn(usize) -> &'static str,
    ) {
        let (run, policy) = (RunId(run), Arc::new(Policy::new(rules).unwrap()));
        let route = |operation: Operation| Some(route(&policy, provider_of(operation.change()?.index())));
        let workload = Workload::new(graph.clone(), route);
        self.graphs.insert(run, graph);
        self.after(Duration::ZERO, Event::Open { run, policy, history: History::default() });
        self.after(Duration::ZERO, Event::Execute { run, round: 0, workload });
    }

    /// The index of the change that an attempt makes.
    pub fn change(&self, attempt: Attempt) -> usize {
        self.graphs[&attempt.run].get(attempt.task.operation().unwrap()).unwrap().change().unwrap().index()
    }

    /// Until nothing more happens.
    pub fn run(&mut self) {
        let mut commands = Vec::new();
        loop {
            let next = self.agenda.first_key_value().map(|((time, _), _)| *time);
            let (time, event) =
                match self.scheduler.deadline().filter(|&tick| next.is_none_or(|next| tick < next)) {
                    Some(tick) => (tick, Event::Tick),
                    None => match self.agenda.pop_first() {
                        Some(((time, _), event)) => (time, event),
                        None => return,
                    },
                };
            self.now = time;
            let began = Instant::now();
            self.scheduler.handle(event, time, &mut commands);
            self.spent += began.elapsed();
            self.most_queued =
                self.most_queued.max(self.scheduler.queue_depths().values().sum::<u64>() as usize);
            commands.drain(..).for_each(|command| self.carry_out(command));
        }
    }

    pub fn after(&mut self, delay: Duration, event: Event) {
        self.planned += 1;
        self.agenda.insert((self.now + delay, self.planned), event);
    }

    fn carry_out(&mut self, command: Command) {
        match command {
            Command::Evaluate { run, operation } => {
                let call = |effect| Evaluation::Call(Demand { effect, place: Affinity::Anywhere });
                let step = match self.graphs[&run].get(operation).unwrap() {
                    Operation::FinalPlan(_) => call(Effect::Plan),
                    Operation::Apply(..) => call(Effect::Apply),
                    Operation::Provision(..) => call(Effect::Provision),
                    _ => Evaluation::Succeeded,
                };
                self.after(Duration::ZERO, Event::Stepped { run, operation, step });
            }
            Command::Journal { attempt, mark, .. } => {
                self.after(COMMIT, Event::Journaled { run: attempt.run, mark })
            }
            Command::Dispatch { worker, attempt } => {
                self.calls.push((worker, attempt));
                self.changes.extend(attempt.task.is_change().then_some((self.now, worker, attempt)));
                self.after(
                    if attempt.task.is_change() { CHANGE } else { PLAN },
                    Event::Answered { worker, attempt },
                );
            }
            Command::Deliver { attempt } => {
                let operation = attempt.task.operation().unwrap();
                self.after(
                    Duration::ZERO,
                    Event::Stepped { run: attempt.run, operation, step: Evaluation::Succeeded },
                );
            }
            Command::Snapshot { run } => self.after(COMMIT, Event::Saved { run }),
            Command::Executed { run, summary } => drop(self.summaries.insert(run, *summary)),
            Command::Open { run, worker, provider } => {
                self.logins.push(worker);
                let opening =
                    if self.logins.len() > self.most_logins { Opening::Failed } else { Opening::Open };
                self.after(PLAN, Event::Opened { run, worker, provider, opening });
            }
            Command::Release { .. } => {}
            other => panic!("{other:?}"),
        }
    }
}
