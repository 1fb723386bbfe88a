//! The state machine: routes each event to its run or to the fleet, then shares out the free slots.

use std::collections::BTreeMap;
use std::time::Duration;

use nigari_graph::{Attempt, Fence, RunId, WorkerId};

use crate::fleet::Fleet;
use crate::run::{Context, Fate, Run};
use crate::{Cause, Command, Event, Set, Status, Summary, WorkerStatus};

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long a worker may be away before its attempts are given up.
    pub grace: Duration,
    /// How long a new leader starts no change in a run that it took over. Workers report what they hold
    /// meanwhile, which covers attempts whose records a failover of the store has lost.
    pub roll_call: Duration,
    /// The shortest pause between one snapshot of a run and its next.
    pub snapshot_every: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            grace: Duration::from_secs(120),
            roll_call: Duration::from_secs(2),
            snapshot_every: Duration::from_secs(3),
        }
    }
}

/// Schedules all runs for one term of leadership. An event costs O(log n) in the number of operations and
/// workers for each operation that it releases, plus a glance at each open run.
pub struct Scheduler {
    runs: BTreeMap<RunId, Run>,
    context: Context,
}

impl Scheduler {
    pub fn new(fence: Fence, timing: Timing) -> Self {
        Self { runs: BTreeMap::new(), context: Context::new(fence, timing, Fleet::default()) }
    }

    /// Appends to `commands` all that follows from an event. `now` counts from any fixed instant.
    pub fn handle(&mut self, event: Event, now: Duration, commands: &mut Vec<Command>) {
        self.context.advance(now);
        self.route(event);
        self.expire_workers();
        self.share_slots();
        commands.append(&mut self.context.commands);
    }

    /// When to send [`Event::Tick`], unless another event comes first.
    pub fn deadline(&self) -> Option<Duration> {
        if !self.context.store_is_up {
            return None;
        }
        let grace = self.context.fleet.next_expiry().map(|expiry| self.context.next_look(expiry));
        self.runs.values().filter_map(|run| run.deadline(&self.context)).chain(grace).min()
    }

    pub fn status(&self, run: RunId) -> Option<Status> {
        self.runs.get(&run).map(Run::status)
    }

    /// Of the graph that a run is executing, as far as it has come.
    pub fn summary(&self, run: RunId, now: Duration) -> Option<Box<Summary>> {
        self.runs.get(&run)?.summary(now)
    }

    /// Whether a run's roll call is still on, or has brought an attempt that its journal lacked.
    pub fn doubts_journal(&self, run: RunId) -> bool {
        self.runs.get(&run).is_some_and(Run::doubts_journal)
    }

    /// In no particular order.
    pub fn workers(&self) -> impl Iterator<Item = WorkerStatus> {
        self.context.fleet.statuses()
    }

    /// How many calls are ready for a worker, for each pool that has a run.
    pub fn queue_depths(&self) -> BTreeMap<String, u64> {
        let mut depths = BTreeMap::new();
        for run in self.runs.values() {
            *depths.entry(run.pool().to_owned()).or_default() += run.queued() as u64;
        }
        depths
    }

    fn route(&mut self, event: Event) {
        match event {
            Event::Open { run, policy, history } => {
                self.runs.entry(run).or_insert_with(|| Run::open(run, policy, history, &mut self.context));
            }
            Event::Call { run, call, route, demand } => {
                self.on(run, |run, cx| run.call(call, &route, demand, cx))
            }
            Event::Execute { run, round, workload } => {
                self.on(run, |run, cx| run.execute(round, workload, cx))
            }
            Event::Stepped { run, operation, step } => {
                self.on(run, |run, cx| run.stepped(operation, step, cx))
            }
            Event::MaxProviders { run, most } => self.on(run, |run, _| run.limit_providers(most)),
            Event::OpenProvider { run, route, meets_ephemerals } => {
                self.on(run, |run, _| run.open_provider(&route, meets_ephemerals))
            }
            Event::Opened { run, worker, provider, opening } => {
                self.on(run, |run, _| run.opened(&provider, worker, opening))
            }
            Event::CloseProvider { run, provider } => self.on(run, |run, _| run.close_provider(&provider)),
            Event::ClosePhase { run } => self.on(run, |run, _| run.close_phase()),
            Event::Hurry { run } => self.on(run, Run::hurry),
            Event::Cancel { run } => self.on(run, Run::cancel),
            Event::GiveUp { run } => self.on(run, Run::stop_waiting),
            Event::Close { run, saved } => {
                if let Some(run) = self.runs.remove(&run) {
                    run.close(saved, &mut self.context);
                }
            }
            Event::Journaled { run, mark } => self.on(run, |run, cx| run.journaled(mark, cx)),
            Event::Saved { run } => self.on(run, Run::saved),
            Event::SaveFailed { run } => self.on(run, Run::save_failed),
            Event::StoreAway => self.context.store_is_up = false,
            Event::StoreBack => self.context.store_is_up = true,
            Event::Joined { worker, pool, slots, holds } => self.join(worker, pool, slots, holds),
            Event::JoinedToDeliver { worker, pool, slots, holds } => {
                self.join_to_deliver(worker, pool, slots, holds)
            }
            Event::Replaced { worker } => self.context.fleet.replace(worker, self.context.healthy_time),
            Event::Home { run, worker } => self.on(run, |run, _| run.set_home(worker)),
            Event::Draining { worker } => {
                self.context.fleet.drain(worker);
                self.fleet_changed();
            }
            Event::Away { worker } => {
                let cx = &mut self.context;
                cx.fleet.leave(worker, cx.healthy_time, cx.timing.grace);
                self.runs.values_mut().for_each(|run| run.stop_awaiting(worker));
                self.fleet_changed();
            }
            Event::Answered { worker, attempt } => self.end(worker, attempt, Fate::Answered),
            Event::Declined { worker, attempt } => self.end(worker, attempt, Fate::NeverBegun),
            Event::Interrupted { worker, attempt } => {
                self.end(worker, attempt, Fate::Unknown(Cause::Interrupted(worker)));
            }
            Event::Tick => {}
        }
    }

    fn on(&mut self, run: RunId, act: impl FnOnce(&mut Run, &mut Context)) {
        if let Some(run) = self.runs.get_mut(&run) {
            act(run, &mut self.context);
        }
    }

    fn join(&mut self, worker: WorkerId, pool: String, slots: u32, holds: Vec<Attempt>) {
        self.context.fleet.join(worker, pool, slots);
        let held: Set<_> = holds.iter().copied().collect();
        self.end_missing(worker, &held, Fate::NeverBegun);
        for run in self.runs.values_mut() {
            run.withdraw_given_up(worker, &held, &mut self.context);
            run.forget_processes_on(worker);
        }
        self.adopt(worker, holds);
    }

    fn join_to_deliver(&mut self, worker: WorkerId, pool: String, slots: u32, holds: Vec<Attempt>) {
        self.context.fleet.join(worker, pool, slots);
        self.context.fleet.drain(worker);
        self.end_missing(worker, &holds.iter().copied().collect(), Fate::Unknown(Cause::WorkerLost(worker)));
        self.adopt(worker, holds);
    }

    /// Ends the attempts that a worker was sent and does not hold.
    fn end_missing(&mut self, worker: WorkerId, held: &Set<Attempt>, fate: Fate) {
        for attempt in self.context.fleet.attempts(worker) {
            let is_unsent = self.runs.get(&attempt.run).is_some_and(|run| run.is_unsent(attempt));
            if !held.contains(&attempt) && !is_unsent {
                self.end(worker, attempt, fate);
            }
        }
    }

    fn adopt(&mut self, worker: WorkerId, holds: Vec<Attempt>) {
        for attempt in holds.into_iter().filter(|attempt| attempt.task.is_change()) {
            self.context.fleet.occupy(worker, attempt, true);
            self.on(attempt.run, |run, cx| run.adopt_unrecorded(attempt, worker, cx));
        }
        self.fleet_changed();
    }

    fn end(&mut self, worker: WorkerId, attempt: Attempt, fate: Fate) {
        let cx = &mut self.context;
        cx.vacate(worker, attempt);
        match (self.runs.get_mut(&attempt.run), fate) {
            (Some(run), _) => run.end(attempt, worker, fate, cx),
            (None, _) if !attempt.task.is_change() => {}
            (None, Fate::Answered | Fate::Unknown(Cause::Interrupted(_))) => {
                cx.commands.push(Command::Late { worker, attempt });
            }
            (None, _) => {}
        }
    }

    fn expire_workers(&mut self) {
        while self.context.store_is_up
            && let Some((worker, attempts)) = self.context.fleet.take_expired(self.context.healthy_time)
        {
            for attempt in attempts {
                self.end(worker, attempt, Fate::Unknown(Cause::WorkerLost(worker)));
            }
            self.context.commands.push(Command::Forget { worker });
            self.fleet_changed();
        }
    }

    fn fleet_changed(&mut self) {
        self.runs.values_mut().for_each(Run::reconsider);
    }

    /// Each free slot goes to the run that has the fewest, and among equals to the one that has waited longest.
    fn share_slots(&mut self) {
        let cx = &mut self.context;
        for run in self.runs.values_mut() {
            run.wake(cx);
        }
        cx.vacated.clear();
        while let Some(run) =
            self.runs.values_mut().filter(|run| run.can_start(cx)).min_by_key(|run| run.share())
        {
            run.start_first(cx);
        }
        for run in self.runs.values_mut() {
            run.advance(cx);
        }
    }
}
