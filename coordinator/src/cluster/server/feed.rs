//! Passes a run's events to its followers, and keeps what one that comes later must be told.

use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use nigari_graph::Plan;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::book::lock;
use crate::{Event, Progress, Timeline, metrics};

#[derive(Default)]
pub(super) struct Feed(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    followers: Vec<UnboundedSender<Vec<Event>>>,
    transcript: Vec<Event>,
    timeline: Timeline,
    progress: Option<Progress>,
}

impl Feed {
    pub fn publish(&self, events: Vec<Event>) {
        let (mut inner, now) = (lock(&self.0), Timestamp::now());
        for event in &events {
            inner.timeline.record(event, now);
            metrics::observe(event);
            match event {
                Event::Progress(progress) => inner.progress = Some(progress.clone()),
                Event::Began { .. } | Event::Ended { .. } | Event::Output { .. } | Event::Pace(_) => {}
                _ => inner.transcript.push(event.clone()),
            }
        }
        inner.followers.retain(|follower| follower.send(events.clone()).is_ok());
    }

    /// Nobody who comes later is asked about the plans so far.
    pub fn close_approval(&self) {
        for event in &mut lock(&self.0).transcript {
            if let Event::Planned { awaits_approval, .. } = event {
                *awaits_approval = false;
            }
        }
    }

    /// What has been said and what is running, and then each event as it comes.
    pub fn follow(&self) -> UnboundedReceiver<Vec<Event>> {
        let (sender, receiver) = unbounded_channel();
        let mut inner = lock(&self.0);
        let running = inner.timeline.running.iter().map(|(&key, timing)| Event::Began {
            key,
            step: timing.step.clone(),
            worker: timing.worker.clone(),
        });
        sender.send(inner.transcript.iter().cloned().chain(running).collect()).ok();
        inner.followers.push(sender);
        receiver
    }

    pub fn transcript(&self) -> Vec<Event> {
        lock(&self.0).transcript.clone()
    }

    /// With its round.
    pub fn latest_plan(&self) -> Option<(u16, Arc<Plan>)> {
        lock(&self.0).transcript.iter().rev().find_map(|event| match event {
            Event::Planned { round, plan, .. } => Some((*round, plan.clone())),
            _ => None,
        })
    }

    pub fn timeline(&self, seen: usize) -> Timeline {
        lock(&self.0).timeline.since(seen)
    }

    pub fn progress(&self) -> Option<Progress> {
        lock(&self.0).progress.clone()
    }
}
