//! Drives the machine through seeded estates, with failures, foreign locks, interrupts and kills. The world that it acts
//! on knows the true history, and checks each command against it.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::{
    Command, Direction, Event, Goal, Kind, Link, Links, Machine, Proposal, RootId, Standing, Verdict,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lock {
    Free,
    Ours,
    /// Of a run that was killed, so the next takes it over.
    Dead,
    Foreign,
}

struct Root {
    lock: Lock,
    /// Each round does one, and defers the others.
    steps_left: u32,
    is_broken: bool,
    fails: bool,
}

struct World {
    rng: StdRng,
    roots: Vec<Root>,
    links: Links,
    lock_order: Vec<RootId>,
    direction: Direction,
    width: usize,
}

/// What one command line has done so far.
#[derive(Default)]
struct History {
    pending: Vec<Command>,
    /// In this round.
    locked: Vec<RootId>,
    planned: BTreeSet<RootId>,
    applied: BTreeSet<RootId>,
    is_approved: bool,
    is_refused: bool,
    failed: BTreeSet<RootId>,
    is_interrupted: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let count = rng.random_range(0..12);
        let mut links = Links::new(count);
        for _ in 0..count * 2 {
            let kind = [Kind::Reads, Kind::Reads, Kind::Indirect, Kind::After][rng.random_range(0..4)];
            let (root, target) = (rng.random_range(0..count), rng.random_range(0..count));
            links.add(Link { root, target, kind: if root < target { Kind::Reads } else { kind } });
        }
        links.untangle(|_| crate::Stored::All).unwrap();
        let mut lock_order = Vec::from_iter(0..count);
        lock_order.shuffle(&mut rng);
        let root = |_| Root {
            lock: if rng.random_bool(0.02) { Lock::Foreign } else { Lock::Free },
            steps_left: [0, 1, 1, 1, 2, 3][rng.random_range(0..6)],
            is_broken: rng.random_bool(0.02),
            fails: rng.random_bool(0.1),
        };
        let roots = (0..count).map(root).collect();
        let direction = if rng.random_bool(0.3) { Direction::Reverse } else { Direction::Forward };
        Self { width: rng.random_range(1..5), rng, roots, links, lock_order, direction }
    }

    fn apply_order(&self) -> Links {
        if self.direction == Direction::Reverse { self.links.reversed() } else { self.links.clone() }
    }

    /// `None` if it was killed.
    fn run(&mut self, goal: Goal, is_stormy: bool) -> Option<Verdict> {
        let (mut machine, mut commands) =
            Machine::start(goal, self.direction, &self.links, self.lock_order.clone(), self.width);
        let mut history = History::default();
        loop {
            for command in commands {
                if let Command::Finish(verdict) = command {
                    self.check_end(&machine, goal, verdict, &history);
                    return Some(verdict);
                }
                self.check(command, goal, &mut history);
            }
            if history.is_interrupted && !history.pending.iter().any(|it| matches!(it, Command::Unlock(_))) {
                let held = self.roots.iter().filter(|root| root.lock == Lock::Ours).count();
                assert!(held <= history.pending.len(), "an idle root is still locked");
            }
            let event = match self.rng.random_range(0..150) {
                0 if is_stormy => {
                    self.kill(&history);
                    return None;
                }
                1 if is_stormy => {
                    history.is_interrupted |=
                        !history.pending.iter().any(|it| matches!(it, Command::Unlock(_)));
                    Event::Interrupted
                }
                _ => {
                    let command =
                        history.pending.swap_remove(self.rng.random_range(0..history.pending.len()));
                    self.carry_out(command, goal, is_stormy, &mut history)
                }
            };
            commands = machine.handle(event);
        }
    }

    fn check(&self, command: Command, goal: Goal, history: &mut History) {
        let starts_work = matches!(command, Command::Lock { .. } | Command::Plan(_) | Command::Apply(_));
        assert!(!(starts_work && history.is_interrupted), "{command:?} after an interrupt");
        match command {
            Command::Lock { root, .. } => {
                if !history.applied.is_empty() {
                    *history = History { failed: history.failed.clone(), ..History::default() };
                }
                let rank = |root| self.lock_order.iter().position(|it| *it == root);
                assert!(history.pending.is_empty() && history.locked.iter().all(|&it| rank(it) < rank(root)));
                history.locked.push(root);
            }
            Command::Plan(root) if self.direction == Direction::Forward => {
                let is_due = |target| goal == Goal::Plan || history.locked.contains(&target);
                assert!(
                    self.links.of(root).all(|it| !is_due(it.target) || history.planned.contains(&it.target))
                );
            }
            Command::Apply(root) => {
                assert!(goal != Goal::Plan && !history.is_refused);
                assert!(history.locked.iter().all(|&it| self.roots[it].lock == Lock::Ours));
                assert!(
                    goal == Goal::ApplySaved || history.locked.iter().all(|it| history.planned.contains(it))
                );
                let has_changes = self.roots[root].steps_left > 0;
                assert!(
                    history.is_approved || !has_changes || !matches!(goal, Goal::Apply { asks: true, .. })
                );
                for Link { target, kind, .. } in self.apply_order().of(root) {
                    assert!(!history.failed.contains(&target));
                    assert!(history.applied.contains(&target) || !history.locked.contains(&target));
                    let may_overtake = kind == Kind::Reads && self.direction == Direction::Forward;
                    assert!(may_overtake || self.roots[target].steps_left == 0);
                }
            }
            Command::Unlock(root) => {
                assert!(history.pending.iter().all(|it| match it {
                    Command::Lock { root: busy, .. } | Command::Plan(busy) | Command::Apply(busy) =>
                        history.is_interrupted && *busy != root,
                    _ => true,
                }));
                history.pending.retain(|it| *it != Command::Ask);
            }
            Command::Show { .. } | Command::Interrupt(_) => return,
            _ => {}
        }
        history.pending.push(command);
        let unlocks = history.pending.iter().filter(|it| matches!(it, Command::Unlock(_))).count();
        assert!(unlocks <= self.width && history.pending.len() - unlocks <= self.width);
    }

    fn carry_out(&mut self, command: Command, goal: Goal, is_stormy: bool, history: &mut History) -> Event {
        match command {
            Command::Lock { root, .. } => {
                let succeeded = self.roots[root].lock != Lock::Foreign;
                self.roots[root].lock = if succeeded { Lock::Ours } else { Lock::Foreign };
                history.is_refused |= !succeeded;
                Event::Locked { root, succeeded }
            }
            Command::Plan(root) => {
                let Root { is_broken, steps_left, .. } = self.roots[root];
                history.is_refused |= is_broken;
                history.planned.insert(root);
                Event::Planned {
                    root,
                    proposal: (!is_broken).then_some(Proposal { has_changes: steps_left > 0 }),
                }
            }
            Command::Ask => {
                history.is_approved = !is_stormy || self.rng.random_bool(0.9);
                Event::Answered { approved: history.is_approved }
            }
            Command::Apply(root) => {
                let converges = matches!(goal, Goal::Apply { converges: true, .. })
                    && self.direction == Direction::Forward;
                let cause = self.links.of(root).find(|link| link.kind == Kind::Reads).map(|link| link.target);
                if let Some(cause) = cause.filter(|_| is_stormy && converges && self.rng.random_bool(0.05)) {
                    history.applied.insert(root);
                    return Event::Outdated { root, cause, links: vec![cause.to_string()] };
                }
                let Root { fails, steps_left, .. } = &mut self.roots[root];
                assert!(history.applied.insert(root), "{root} was applied twice in a round");
                history.failed.extend(fails.then_some(root));
                *steps_left = steps_left.saturating_sub(u32::from(!*fails));
                let deferred = (0..*steps_left).map(|step| step.to_string()).collect();
                Event::Applied { root, succeeded: !*fails, deferred }
            }
            Command::Unlock(root) => {
                if self.roots[root].lock == Lock::Ours {
                    self.roots[root].lock = Lock::Free;
                }
                Event::Unlocked(root)
            }
            other => panic!("{other:?} has no answer"),
        }
    }

    /// An apply that was under way has either been journaled, or not begun.
    fn kill(&mut self, history: &History) {
        for command in &history.pending {
            if let (Command::Apply(root), true) = (command, self.rng.random_bool(0.5)) {
                self.roots[*root].steps_left = self.roots[*root].steps_left.saturating_sub(1);
            }
        }
        self.roots.iter_mut().filter(|root| root.lock == Lock::Ours).for_each(|root| root.lock = Lock::Dead);
    }

    fn check_end(&self, machine: &Machine, goal: Goal, verdict: Verdict, history: &History) {
        assert!(history.pending.iter().all(|command| *command == Command::Ask));
        assert!(self.roots.iter().all(|root| root.lock != Lock::Ours), "a lock is left");
        assert_eq!(verdict == Verdict::Interrupted, history.is_interrupted);
        assert!(verdict != Verdict::Succeeded || (history.failed.is_empty() && !history.is_refused));
        if goal == Goal::Plan && !history.is_interrupted {
            assert_eq!(history.planned.len(), self.roots.len(), "a broken root hid others");
        }
        if goal != Goal::Plan
            && matches!(verdict, Verdict::Failed | Verdict::Succeeded)
            && !history.is_refused
        {
            let stopped = self.apply_order().with_readers(history.failed.iter().copied());
            for root in self.links.roots() {
                let is_stopped = matches!(machine.standing(root), Standing::Failed | Standing::HeldBack(_));
                assert_eq!(is_stopped, stopped.contains(&root), "{root} is {:?}", machine.standing(root));
            }
        }
    }
}

/// `NIGARI_SIM_SEEDS=FROM..TO` chooses others.
#[test]
fn after_any_faults_one_apply_finishes_every_root_and_leaves_no_lock() {
    let chosen = std::env::var("NIGARI_SIM_SEEDS").unwrap_or_else(|_| "0..2000".to_owned());
    let (from, to) = chosen.split_once("..").unwrap();
    let seeds: std::ops::Range<u64> = from.parse().unwrap()..to.parse().unwrap();
    let mut endings = BTreeSet::new();
    for seed in seeds.clone() {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for _ in 0..3 {
            let apply =
                Goal::Apply { asks: world.rng.random_bool(0.5), converges: world.rng.random_bool(0.5) };
            let goal = [Goal::Plan, Goal::ApplySaved, apply, apply][world.rng.random_range(0..4)];
            endings.insert(format!("{:?}", world.run(goal, true)));
        }
        for root in &mut world.roots {
            (root.is_broken, root.fails) = (false, false);
            root.lock = if root.lock == Lock::Foreign { Lock::Free } else { root.lock };
        }
        assert_eq!(world.run(Goal::Apply { asks: true, converges: true }, false), Some(Verdict::Succeeded));
        assert!(world.roots.iter().all(|root| root.steps_left == 0 && root.lock == Lock::Free));
    }
    assert!(endings.len() >= 5 || seeds.count() < 1000, "the seeds came only to {endings:?}");
}

#[test]
fn a_round_that_comes_no_closer_is_the_last() {
    let goal = Goal::Apply { asks: false, converges: true };
    let (mut machine, _) = Machine::start(goal, Direction::Forward, &Links::new(1), vec![0], 1);
    let mut round = || {
        machine.handle(Event::Locked { root: 0, succeeded: true });
        machine.handle(Event::Planned { root: 0, proposal: Some(Proposal { has_changes: true }) });
        machine.handle(Event::Applied { root: 0, succeeded: true, deferred: vec!["a[*]".into()] })
    };
    assert_eq!([round(), round()], [[Command::Lock { root: 0, may_wait: true }], [Command::Unlock(0)]]);
    assert_eq!(machine.handle(Event::Unlocked(0)), [Command::Finish(Verdict::Stuck)]);
}
