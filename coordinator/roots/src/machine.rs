//! The life of a run of many roots: lock all, plan all, ask once, apply in order, and unlock; under `-converge`, in rounds.

use std::collections::BTreeSet;

use crate::stage::Stage;
use crate::{Kind, Links, RootId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Each root's run takes its own lock.
    Plan,
    Apply {
        asks: bool,
        converges: bool,
    },
    ApplySaved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    /// A destroy: readers go first, so all are planned against the states as they are.
    Reverse,
}

/// Each but `Show`, `Interrupt` and `Finish` is answered by one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Take the lock unless it is held, and check any saved plan against the state.
    Lock {
        root: RootId,
        may_wait: bool,
    },
    Plan(RootId),
    /// The round's plans are made.
    Show {
        round: u16,
    },
    Ask,
    Apply(RootId),
    Interrupt(RootId),
    /// Release the lock, if it is held.
    Unlock(RootId),
    Finish(Verdict),
}

#[derive(Clone, Debug)]
pub enum Event {
    Locked {
        root: RootId,
        succeeded: bool,
    },
    /// Without a proposal, it failed.
    Planned {
        root: RootId,
        proposal: Option<Proposal>,
    },
    Answered {
        approved: bool,
    },
    /// If it succeeded, its state is stored.
    Applied {
        root: RootId,
        succeeded: bool,
        deferred: Vec<String>,
    },
    /// Instead of an apply, under `-converge`: its plan does not hold for what `cause` has stored, and `links` are to
    /// be read again.
    Outdated {
        root: RootId,
        cause: RootId,
        links: Vec<String>,
    },
    Unlocked(RootId),
    Interrupted,
}

#[derive(Clone, Copy, Debug)]
pub struct Proposal {
    pub has_changes: bool,
}

/// How far a root has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    NotStarted,
    Planned,
    Applied,
    Failed,
    /// By the failure of this root.
    HeldBack(RootId),
    /// It must come after all of this root's work, of which some is deferred, or be planned again against it.
    Postponed(RootId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Succeeded,
    Failed,
    Declined,
    Interrupted,
    /// A round came no closer to what is deferred.
    Stuck,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Locking,
    Planning,
    Asking,
    Applying,
    Unlocking(Verdict),
    Finished,
}

pub struct Machine {
    goal: Goal,
    direction: Direction,
    /// In the direction of the apply.
    links: Links,
    width: usize,
    phase: Phase,
    stage: Stage,
    round: u16,
    /// The roots of this round, in the order of their locks.
    members: Vec<RootId>,
    standings: Vec<Standing>,
    deferred: Vec<Vec<String>>,
    /// What each earlier round left deferred.
    deferrals: BTreeSet<Vec<Vec<String>>>,
    locked: BTreeSet<RootId>,
    releasing: BTreeSet<RootId>,
    round_has_changes: bool,
    /// Whether a root of this round could not be locked or planned.
    is_refused: bool,
    is_interrupted: bool,
    commands: Vec<Command>,
}

impl Machine {
    /// `links` has no cycle. `lock_order` lists every root. At most `width` are in progress at once.
    pub fn start(
        goal: Goal,
        direction: Direction,
        links: &Links,
        lock_order: Vec<RootId>,
        width: usize,
    ) -> (Self, Vec<Command>) {
        let mut machine = Self {
            goal,
            direction,
            links: if direction == Direction::Reverse { links.reversed() } else { links.clone() },
            width: width.max(1),
            phase: Phase::Locking,
            stage: Stage::default(),
            round: 0,
            standings: vec![Standing::NotStarted; lock_order.len()],
            deferred: vec![Vec::new(); lock_order.len()],
            members: lock_order,
            deferrals: BTreeSet::new(),
            locked: BTreeSet::new(),
            releasing: BTreeSet::new(),
            round_has_changes: false,
            is_refused: false,
            is_interrupted: false,
            commands: Vec::new(),
        };
        machine.enter(if goal == Goal::Plan { Phase::Planning } else { Phase::Locking });
        let commands = machine.advance();
        (machine, commands)
    }

    pub fn standing(&self, root: RootId) -> Standing {
        self.standings[root]
    }

    /// The addresses that its last apply left for later.
    pub fn deferred(&self, root: RootId) -> &[String] {
        &self.deferred[root]
    }

    pub fn is_in_round(&self, root: RootId) -> bool {
        self.members.contains(&root)
    }

    pub fn handle(&mut self, event: Event) -> Vec<Command> {
        match event {
            Event::Locked { root, succeeded: false } | Event::Planned { root, proposal: None } => {
                (self.standings[root], self.is_refused) = (Standing::Failed, true);
                self.stage.end(root);
            }
            Event::Locked { root, .. } => self.stage.end(root),
            Event::Planned { root, proposal: Some(Proposal { has_changes }) } => {
                self.standings[root] = Standing::Planned;
                self.round_has_changes |= has_changes;
                self.stage.end(root);
            }
            Event::Answered { .. } if self.phase != Phase::Asking => {}
            Event::Answered { approved: true } => self.enter(Phase::Applying),
            Event::Answered { approved: false } => self.enter(Phase::Unlocking(Verdict::Declined)),
            Event::Applied { root, succeeded, deferred } => {
                self.standings[root] = if succeeded { Standing::Applied } else { Standing::Failed };
                self.deferred[root] = if succeeded { deferred } else { Vec::new() };
                self.stage.end(root);
            }
            Event::Outdated { root, cause, links } => {
                (self.standings[root], self.deferred[root]) = (Standing::Postponed(cause), links);
                self.stage.end(root);
            }
            Event::Unlocked(root) => _ = self.releasing.remove(&root),
            Event::Interrupted if matches!(self.phase, Phase::Unlocking(_) | Phase::Finished) => {}
            Event::Interrupted => {
                self.is_interrupted = true;
                self.commands.extend(self.stage.running.iter().map(|&root| Command::Interrupt(root)));
            }
        }
        self.advance()
    }

    fn enter(&mut self, phase: Phase) {
        let members = self.members.iter().copied();
        self.phase = phase;
        self.stage = match phase {
            Phase::Locking => Stage::new(members, None),
            Phase::Planning if self.direction == Direction::Reverse => Stage::new(members, None),
            Phase::Planning | Phase::Applying => Stage::new(members, Some(&self.links)),
            Phase::Asking | Phase::Unlocking(_) | Phase::Finished => Stage::default(),
        };
    }

    fn advance(&mut self) -> Vec<Command> {
        loop {
            let width = match self.phase {
                _ if self.is_interrupted => 0,
                Phase::Locking => 1,
                _ => self.width,
            };
            while let Some(root) = self.stage.start(width) {
                self.take_turn(root);
            }
            // A kill may follow an interrupt within seconds, so the idle roots do not wait for the busy ones.
            if self.is_interrupted || matches!(self.phase, Phase::Unlocking(_)) {
                self.release_idle();
            }
            let awaits_answer = self.phase == Phase::Asking && !self.is_interrupted;
            let is_busy = !self.stage.running.is_empty() || !self.releasing.is_empty();
            if is_busy || awaits_answer || self.phase == Phase::Finished {
                return std::mem::take(&mut self.commands);
            }
            let next = self.next_phase();
            self.enter(next);
        }
    }

    fn release_idle(&mut self) {
        let idle = self.locked.difference(&self.stage.running).take(self.width - self.releasing.len());
        for root in Vec::from_iter(idle.copied()) {
            self.locked.remove(&root);
            self.releasing.insert(root);
            self.commands.push(Command::Unlock(root));
        }
    }

    fn take_turn(&mut self, root: RootId) {
        let command = match self.phase {
            Phase::Locking => {
                self.locked.insert(root);
                // After a refusal the others are tried only so that all can be named.
                Command::Lock { root, may_wait: !self.is_refused }
            }
            Phase::Planning => Command::Plan(root),
            Phase::Applying => match self.obstacle(root) {
                Some(standing) => {
                    (self.standings[root], self.deferred[root]) = (standing, Vec::new());
                    return self.stage.end(root);
                }
                None => Command::Apply(root),
            },
            Phase::Asking | Phase::Unlocking(_) | Phase::Finished => return,
        };
        self.commands.push(command);
    }

    /// A reader's plan has deferred what needs deferred outputs, so it need not wait for the rest.
    fn obstacle(&self, root: RootId) -> Option<Standing> {
        let failure = self.links.of(root).find_map(|link| match self.standings[link.target] {
            Standing::Failed => Some(link.target),
            Standing::HeldBack(cause) => Some(cause),
            _ => None,
        });
        let deferral = self.links.of(root).find_map(|link| match self.standings[link.target] {
            Standing::Postponed(cause) => Some(cause),
            _ if link.kind == Kind::Reads && self.direction == Direction::Forward => None,
            _ => (!self.deferred[link.target].is_empty()).then_some(link.target),
        });
        failure.map(Standing::HeldBack).or(deferral.map(Standing::Postponed))
    }

    /// What follows a phase in which nothing runs any more.
    fn next_phase(&mut self) -> Phase {
        if self.phase == Phase::Planning && !self.is_interrupted {
            self.commands.push(Command::Show { round: self.round });
        }
        match (self.phase, self.goal) {
            (Phase::Unlocking(verdict), _) => {
                self.commands.push(Command::Finish(verdict));
                Phase::Finished
            }
            _ if self.is_interrupted => Phase::Unlocking(Verdict::Interrupted),
            _ if self.is_refused => Phase::Unlocking(Verdict::Failed),
            (Phase::Locking, Goal::ApplySaved) => Phase::Applying,
            (Phase::Locking, _) => Phase::Planning,
            (Phase::Planning, Goal::Apply { asks: true, .. }) if self.round_has_changes => {
                self.commands.push(Command::Ask);
                Phase::Asking
            }
            (Phase::Planning, Goal::Apply { .. }) => Phase::Applying,
            (Phase::Applying, Goal::Apply { converges: true, .. }) => self.next_round(),
            _ => self.ending(),
        }
    }

    fn next_round(&mut self) -> Phase {
        let unfinished = self.links.roots().filter(|&root| !self.deferred[root].is_empty());
        let again = self.links.with_readers(unfinished);
        let is_stopped = |root| matches!(self.standings[root], Standing::Failed | Standing::HeldBack(_));
        self.members.retain(|&root| again.contains(&root) && !is_stopped(root));
        if self.members.is_empty() {
            return self.ending();
        }
        let came_closer =
            std::mem::take(&mut self.round_has_changes) && self.deferrals.insert(self.deferred.clone());
        let Some(round) = self.round.checked_add(1).filter(|_| came_closer) else {
            return Phase::Unlocking(Verdict::Stuck);
        };
        self.round = round;
        Phase::Locking
    }

    fn ending(&self) -> Phase {
        let has_failure = self.standings.contains(&Standing::Failed);
        Phase::Unlocking(if has_failure { Verdict::Failed } else { Verdict::Succeeded })
    }
}
