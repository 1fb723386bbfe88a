//! Tests of the spare slots: no run keeps another from every slot, however slow its calls are.

use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Attempt, Fence, RunId, WorkerId};

use crate::{Affinity, Command, Demand, Effect, Event, History, Policy, Rules, Scheduler, Timing};

/// Workers that answer only when they are told to.
struct Stalled(Scheduler);

impl Stalled {
    fn new(workers: u64, slots: u32) -> Self {
        let mut this = Self(Scheduler::new(Fence(1), Timing::default()));
        for worker in (0..workers).map(WorkerId) {
            this.handle(Event::Joined { worker, pool: String::new(), slots, holds: Vec::new() });
        }
        this
    }

    fn handle(&mut self, event: Event) -> Vec<(WorkerId, Attempt)> {
        let mut commands = Vec::new();
        self.0.handle(event, Duration::ZERO, &mut commands);
        let sent = commands.into_iter().filter_map(|command| match command {
            Command::Dispatch { worker, attempt } => Some((worker, attempt)),
            _ => None,
        });
        sent.collect()
    }

    /// Opens a run with this many calls, and gives those that are sent.
    fn ask(&mut self, run: u64, calls: u64, effect: Effect, place: Affinity) -> Vec<(WorkerId, Attempt)> {
        let (run, policy) = (RunId(run), Arc::new(Policy::new(Rules::default()).unwrap()));
        let (route, demand) = (policy.route(None, None), Demand { effect, place });
        self.handle(Event::Open { run, policy, history: History::default() });
        (0..calls)
            .flat_map(|call| self.handle(Event::Call { run, call, route: route.clone(), demand }))
            .collect()
    }

    fn answer(&mut self, (worker, attempt): (WorkerId, Attempt)) -> Vec<(WorkerId, Attempt)> {
        self.handle(Event::Answered { worker, attempt })
    }
}

#[test]
fn a_run_behind_a_slow_one_gets_one_call_at_a_time() {
    let mut pool = Stalled::new(2, 10);
    assert_eq!(pool.ask(0, 100, Effect::Apply, Affinity::Anywhere).len(), 20);
    let mut sent = pool.ask(1, 5, Effect::Plan, Affinity::Anywhere);
    for _ in 0..5 {
        assert_eq!(sent.iter().map(|(_, attempt)| attempt.run).collect::<Vec<_>>(), [RunId(1)]);
        sent = pool.answer(sent[0]);
    }
    assert_eq!(sent, []);
}

#[test]
fn changes_leave_half_of_the_spare_slots_to_plans() {
    for (slots, for_changes, for_plans) in [(10, 2, 3), (1, 1, 1)] {
        let mut pool = Stalled::new(1, slots);
        pool.ask(0, 100, Effect::Apply, Affinity::Anywhere);
        let mut served = |runs: std::ops::Range<u64>, effect| {
            runs.map(|run| pool.ask(run, 3, effect, Affinity::Anywhere).len()).sum::<usize>()
        };
        assert_eq!((served(1..10, Effect::Apply), served(10..20, Effect::Read)), (for_changes, for_plans));
    }
}

#[test]
fn a_spare_slot_is_taken_only_where_no_other_will_do() {
    let mut pool = Stalled::new(2, 2);
    let full = pool.ask(0, 9, Effect::Apply, Affinity::Home)[0].0;
    assert_ne!(pool.ask(1, 1, Effect::Plan, Affinity::Anywhere)[0].0, full);
}

#[test]
fn a_run_whose_home_worker_is_full_goes_on_once_it_holds_no_slot() {
    let mut pool = Stalled::new(2, 1);
    let opening = pool.ask(1, 1, Effect::Read, Affinity::Home)[0];
    let elsewhere = pool.ask(1, 1, Effect::Read, Affinity::Anywhere)[0];
    pool.answer(opening);
    assert_eq!(pool.ask(0, 9, Effect::Apply, Affinity::Anywhere)[0].0, opening.0);
    assert_eq!(pool.ask(1, 1, Effect::Read, Affinity::Home), []);
    assert!(
        pool.answer(elsewhere)
            .iter()
            .any(|&(worker, attempt)| (worker, attempt.run) == (opening.0, RunId(1)))
    );
}
