//! A two-way, ordered stream of batches that looks the same in memory and over the network.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::sync::mpsc;

/// Why a link carries no more messages.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Closed {
    /// The other end went away; dialling again may help.
    #[error("the connection was lost")]
    Lost,
    /// One end would not take a message; dialling again would end the same way.
    #[error("{0}")]
    Refused(String),
}

/// One end of a link. Dropping both halves closes it.
///
/// The queues have no bound of their own: calls are bounded by the workers' slots, and whoever sends a
/// provisioner's output looks at [`Sender::backlog`] first.
pub struct Link<Out, In> {
    pub sender: Sender<Out>,
    pub receiver: Receiver<In>,
}

impl<Out, In> Link<Out, In> {
    /// The two ends of a link within one process. Messages pass as plain values.
    pub fn pair() -> (Self, Link<In, Out>) {
        let (near_sender, far_receiver) = channel();
        let (far_sender, near_receiver) = channel();
        (
            Self { sender: near_sender, receiver: near_receiver },
            Link { sender: far_sender, receiver: far_receiver },
        )
    }
}

fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let gauge = Arc::<Gauge>::default();
    (Sender { queue: sender, gauge: gauge.clone(), onward: None }, Receiver { queue: receiver, gauge })
}

/// How far a receiver is behind.
#[derive(Default)]
pub struct Gauge {
    batches: AtomicUsize,
    is_held_up: AtomicBool,
}

impl Gauge {
    /// Says that what has been received is piling up further on. It reaches only a sender in the same process.
    pub fn hold_up(&self, is_held_up: bool) {
        self.is_held_up.store(is_held_up, Ordering::Relaxed);
    }

    fn read(&self) -> usize {
        if self.is_held_up.load(Ordering::Relaxed) {
            usize::MAX
        } else {
            self.batches.load(Ordering::Relaxed)
        }
    }
}

/// The sending half of a link.
pub struct Sender<T> {
    queue: mpsc::UnboundedSender<Result<Vec<T>, Closed>>,
    gauge: Arc<Gauge>,
    onward: Option<Arc<Gauge>>,
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), gauge: self.gauge.clone(), onward: self.onward.clone() }
    }
}

impl<T> Sender<T> {
    /// Queues a batch. On a broken link it is dropped, and the receiving half tells of the break.
    pub fn send(&self, batch: Vec<T>) {
        if !batch.is_empty() {
            self.gauge.batches.fetch_add(1, Ordering::Relaxed);
            self.queue.send(Ok(batch)).ok();
        }
    }

    /// How many batches wait. None do on a broken link.
    pub fn backlog(&self) -> usize {
        if self.queue.is_closed() {
            return 0;
        }
        self.gauge.read().saturating_add(self.onward.as_deref().map_or(0, Gauge::read))
    }

    /// Its batches are passed on to `next`, whose backlog therefore counts as its own.
    pub fn relay_to<U>(&mut self, next: &Sender<U>) {
        self.onward = Some(next.gauge.clone());
    }

    /// Tells the other end why nothing more will come.
    pub fn close(&self, why: Closed) {
        self.queue.send(Err(why)).ok();
    }

    /// Resolves when the other end has stopped listening.
    pub async fn closed(&self) {
        self.queue.closed().await;
    }
}

/// The receiving half of a link.
pub struct Receiver<T> {
    queue: mpsc::UnboundedReceiver<Result<Vec<T>, Closed>>,
    gauge: Arc<Gauge>,
}

impl<T> Receiver<T> {
    /// The next batch. Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> Result<Vec<T>, Closed> {
        let batch = self.queue.recv().await.unwrap_or(Err(Closed::Lost))?;
        self.gauge.batches.fetch_sub(1, Ordering::Relaxed);
        Ok(batch)
    }

    pub fn gauge(&self) -> Arc<Gauge> {
        self.gauge.clone()
    }
}
