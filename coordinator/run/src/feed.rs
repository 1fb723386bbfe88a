//! Passes a run's events to its followers, and keeps what one that comes later must be told.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use nigari_graph::Plan;

use crate::{Environment, Event, LinkId, Progress, Timeline};

#[derive(Default)]
pub(crate) struct Feed {
    /// What each has not been sent yet.
    followers: BTreeMap<LinkId, Vec<Event>>,
    pub transcript: Vec<Event>,
    pub timeline: Timeline,
    pub progress: Option<Progress>,
    /// Who measures a cluster's runs.
    pub observer: Option<Arc<dyn Environment>>,
}

impl Feed {
    pub fn observed_by(observer: Arc<dyn Environment>) -> Self {
        Self { observer: Some(observer), ..Self::default() }
    }

    pub fn publish(&mut self, event: Event, now: Timestamp) {
        self.timeline.record(&event, now);
        self.observer.iter().for_each(|observer| observer.observe(&event));
        match &event {
            Event::Progress(progress) => self.progress = Some(progress.clone()),
            Event::Began { .. } | Event::Ended { .. } | Event::Output { .. } | Event::Pace(_) => {}
            _ => self.transcript.push(event.clone()),
        }
        let copies = std::iter::repeat_n(event, self.followers.len());
        self.followers.values_mut().zip(copies).for_each(|(unsent, event)| unsent.push(event));
    }

    /// Nobody who comes later is asked about the plans so far.
    pub fn close_approval(&mut self) {
        for event in &mut self.transcript {
            if let Event::Planned { awaits_approval, .. } = event {
                *awaits_approval = false;
            }
        }
    }

    /// A new follower gets what has been said and what is running, and then each event as it comes.
    pub fn follow(&mut self, follower: LinkId) {
        let running = self.timeline.running.iter().map(|(&key, timing)| Event::Began {
            key,
            step: timing.step.clone(),
            worker: timing.worker.clone(),
        });
        self.followers.insert(follower, self.transcript.iter().cloned().chain(running).collect());
    }

    pub fn leave(&mut self, follower: LinkId) {
        self.followers.remove(&follower);
    }

    pub fn take_news(&mut self, follower: LinkId) -> Option<Vec<Event>> {
        self.followers.get_mut(&follower).filter(|unsent| !unsent.is_empty()).map(std::mem::take)
    }

    /// With its round.
    pub fn latest_plan(&self) -> Option<(u16, Arc<Plan>)> {
        self.transcript.iter().rev().find_map(|event| match event {
            Event::Planned { round, plan, .. } => Some((*round, plan.clone())),
            _ => None,
        })
    }
}

pub(crate) fn ends_run(events: &[Event]) -> bool {
    matches!(events.last(), Some(Event::Finished(_)))
}
