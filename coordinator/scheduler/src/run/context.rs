//! What all runs share while one event is handled.

use std::time::Duration;

use nigari_graph::{Attempt, Fence, RunId, Task, WorkerId};

use super::budgets::Budgets;
use super::throttles::Groups;
use crate::fleet::Fleet;
use crate::{Command, Timing};

/// The most that the healthy clock moves between two events. A longer silence means that this process was
/// frozen, and that no worker could have reached it.
const LONGEST_STEP: Duration = Duration::from_millis(500);

pub(crate) struct Context {
    pub fence: Fence,
    pub timing: Timing,
    pub fleet: Fleet,
    pub budgets: Budgets,
    pub groups: Groups,
    pub now: Duration,
    /// A clock that stands still while the store is away or this process is frozen.
    pub healthy_time: Duration,
    pub store_is_up: bool,
    /// The workers on which this event has freed a slot.
    pub vacated: Vec<WorkerId>,
    pub commands: Vec<Command>,
    attempts_made: u64,
}

impl Context {
    pub fn new(fence: Fence, timing: Timing, fleet: Fleet) -> Self {
        Self {
            fence,
            timing,
            fleet,
            budgets: Budgets::default(),
            groups: Groups::default(),
            now: Duration::ZERO,
            healthy_time: Duration::ZERO,
            store_is_up: true,
            vacated: Vec::new(),
            commands: Vec::new(),
            attempts_made: 0,
        }
    }

    pub fn advance(&mut self, now: Duration) {
        if self.store_is_up {
            self.healthy_time += now.saturating_sub(self.now).min(LONGEST_STEP);
        }
        self.now = self.now.max(now);
    }

    /// When to look at the healthy clock again while waiting for it to show `time`.
    pub fn next_look(&self, time: Duration) -> Duration {
        self.now.saturating_add(time.saturating_sub(self.healthy_time).min(LONGEST_STEP / 2))
    }

    pub fn new_attempt(&mut self, run: RunId, task: Task) -> Attempt {
        self.attempts_made += 1;
        Attempt { run, fence: self.fence, serial: self.attempts_made, task }
    }

    pub fn vacate(&mut self, worker: WorkerId, attempt: Attempt) {
        self.fleet.vacate(worker, attempt);
        self.vacated.push(worker);
    }
}
