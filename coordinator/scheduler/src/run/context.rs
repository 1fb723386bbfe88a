//! What all runs share while one event is handled.

use std::time::Duration;

use nigari_graph::{Attempt, Fence, RunId, Task, WorkerId};

use crate::fleet::Fleet;
use crate::{Command, Timing};

pub(crate) struct Context {
    pub fence: Fence,
    pub timing: Timing,
    pub fleet: Fleet,
    pub now: Duration,
    /// A clock that stands still while the store is away.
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
            self.healthy_time += now.saturating_sub(self.now);
        }
        self.now = self.now.max(now);
    }

    pub fn when_healthy_clock_shows(&self, time: Duration) -> Duration {
        self.now.saturating_add(time.saturating_sub(self.healthy_time))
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
