//! A client's link. One that is far behind misses provisioners' output, so that it cannot fill the leader's memory.

use std::sync::Arc;

use nigari_proto::cluster::{Closed, Sender};
use nigari_run::wire::ToClient;
use nigari_run::{Event, Step};

/// How many batches of events may wait for it: about as much as a provisioner may print at once.
const BACKLOG: usize = 1024;

pub(super) struct Follower {
    link: Sender<ToClient>,
    /// How many lines it has missed and not been told of, with the step of the first.
    missed: Option<(Arc<Step>, u64)>,
}

impl Follower {
    pub fn new(link: Sender<ToClient>) -> Self {
        Self { link, missed: None }
    }

    pub fn send(&mut self, batch: Vec<ToClient>) {
        let is_behind = self.link.backlog() > BACKLOG;
        if !is_behind && self.missed.is_none() {
            return self.link.send(batch);
        }
        let mut kept = Vec::new();
        for message in batch {
            match message {
                ToClient::Event(Event::Output { step, .. }) if is_behind => {
                    self.missed.get_or_insert((step, 0)).1 += 1
                }
                message => {
                    let told =
                        |(step, count)| Event::Output { step, line: format!("({count} lines left out)") };
                    kept.extend(self.missed.take().map(told).map(ToClient::Event));
                    kept.push(message);
                }
            }
        }
        self.link.send(kept);
    }

    pub fn close(&self, why: Closed) {
        self.link.close(why);
    }
}
