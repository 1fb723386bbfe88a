//! Passes a run's events to its followers, and keeps what one that comes later must be told.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::book::lock;
use crate::cluster::Timing;
use crate::{Event, Progress};

/// A timeline keeps this many steps.
const MAX_TIMINGS: usize = 250_000;

#[derive(Default)]
pub(super) struct Feed(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    followers: Vec<UnboundedSender<Vec<Event>>>,
    transcript: Vec<Event>,
    running: BTreeMap<u64, Timing>,
    ended: Vec<Timing>,
    progress: Option<Progress>,
}

impl Feed {
    pub fn publish(&self, events: Vec<Event>) {
        let (mut inner, now) = (lock(&self.0), Timestamp::now());
        for event in &events {
            match event {
                Event::Began { key, step, worker } => {
                    inner.running.insert(
                        *key,
                        Timing { step: step.clone(), worker: worker.clone(), began: now, ended: None },
                    );
                }
                Event::Ended { key, succeeded, .. } => {
                    if let Some(timing) =
                        inner.running.remove(key).filter(|_| inner.ended.len() < MAX_TIMINGS)
                    {
                        inner.ended.push(Timing { ended: Some((now, *succeeded)), ..timing });
                    }
                }
                Event::Progress(progress) => inner.progress = Some(progress.clone()),
                Event::Output { .. } => {}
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
        let running = inner.running.iter().map(|(&key, timing)| Event::Began {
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

    pub fn timeline(&self) -> Vec<Timing> {
        let inner = lock(&self.0);
        inner.ended.iter().chain(inner.running.values()).cloned().collect()
    }

    pub fn progress(&self) -> Option<Progress> {
        lock(&self.0).progress.clone()
    }
}
