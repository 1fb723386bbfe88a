//! A two-way, ordered stream of batches that looks the same in memory and over the network.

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
/// The queues have no bound of their own: what travels is bounded by the workers' slots.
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
    (Sender(sender), Receiver(receiver))
}

/// The sending half of a link.
pub struct Sender<T>(mpsc::UnboundedSender<Result<Vec<T>, Closed>>);

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Sender<T> {
    /// Queues a batch. On a broken link it is dropped, and the receiving half tells of the break.
    pub fn send(&self, batch: Vec<T>) {
        if !batch.is_empty() {
            self.0.send(Ok(batch)).ok();
        }
    }

    /// Tells the other end why nothing more will come.
    pub fn close(&self, why: Closed) {
        self.0.send(Err(why)).ok();
    }

    /// Resolves when the other end has stopped listening.
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}

/// The receiving half of a link.
pub struct Receiver<T>(mpsc::UnboundedReceiver<Result<Vec<T>, Closed>>);

impl<T> Receiver<T> {
    /// The next batch. Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> Result<Vec<T>, Closed> {
        self.0.recv().await.unwrap_or(Err(Closed::Lost))
    }
}
