//! The steps that are under way, and which of them are due for a reminder.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nigari_coordinator::{Event, Step};

const REMINDER: Duration = Duration::from_secs(10);

pub struct Underway {
    pub step: Arc<Step>,
    pub worker: Arc<str>,
    pub since: Instant,
    reminders: u32,
}

#[derive(Default)]
pub struct Running(HashMap<u64, Underway>);

impl Running {
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Began { key, step, worker } => {
                let underway = Underway {
                    step: step.clone(),
                    worker: worker.clone(),
                    since: Instant::now(),
                    reminders: 0,
                };
                self.0.insert(*key, underway);
            }
            Event::Ended { key, .. } => drop(self.0.remove(key)),
            // A follower that reconnected may have missed some ends.
            Event::Planned { .. } | Event::Finished(_) => self.0.clear(),
            _ => {}
        }
    }

    pub fn oldest_first(&self) -> Vec<&Underway> {
        let mut all: Vec<_> = self.0.values().collect();
        all.sort_by_key(|underway| underway.since);
        all
    }

    /// The steps that have gone on for another ten seconds since they were last returned, with their ages.
    pub fn overdue(&mut self) -> Vec<(Arc<Step>, Duration)> {
        let due = self.0.values_mut().filter_map(|underway| {
            let age = underway.since.elapsed();
            (age >= REMINDER * (underway.reminders + 1)).then(|| {
                underway.reminders += 1;
                (underway.step.clone(), age)
            })
        });
        let mut due: Vec<_> = due.collect();
        due.sort_by(|(a, _), (b, _)| a.addr.cmp(&b.addr));
        due
    }
}
