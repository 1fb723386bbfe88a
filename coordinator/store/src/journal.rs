//! The one handle through which a run appends to its journal, wherever that is kept.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nigari_scheduler::Record;
use tokio::sync::watch;

use crate::{StoreError, format};

/// How long records that nobody waits for are held, in case others come that can share their commit.
const LINGER: Duration = Duration::from_millis(5);

/// Counts the records appended through one handle and its clones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Something waits for this record.
    Now,
    /// Within a few milliseconds.
    Soon,
}

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub durable: Position,
    pub health: Health,
}

#[derive(Clone, Debug, Default)]
pub enum Health {
    #[default]
    Up,
    /// The writer keeps trying, and this is why it has to.
    Away(String),
    /// Nothing more will become durable.
    Failed(Arc<StoreError>),
}

/// Appends never wait: a thread commits all that has gathered while its last commit was under way. The thread
/// commits what is left, and ends, once every clone is dropped.
#[derive(Clone)]
pub struct Journal {
    inbox: Arc<Sender>,
    progress: watch::Receiver<Progress>,
}

/// Where a journal's records go.
pub(crate) trait Sink: Send + 'static {
    /// Makes whole records, one after the other in MessagePack, durable. It calls `away` before each further
    /// try, and gives up if that returns false.
    fn commit(&mut self, records: &[u8], away: &dyn Fn(String) -> bool) -> Result<(), StoreError>;
}

#[derive(Default)]
struct Batch {
    records: Vec<u8>,
    through: Position,
    urgent: bool,
    closed: bool,
    error: Option<StoreError>,
}

#[derive(Default)]
struct Inbox {
    batch: Mutex<Batch>,
    changed: Condvar,
}

struct Sender(Arc<Inbox>);

impl Journal {
    pub(crate) fn start(sink: impl Sink) -> Result<Self, StoreError> {
        let inbox = Arc::new(Inbox::default());
        let (report, progress) = watch::channel(Progress::default());
        let journal = Self { inbox: Arc::new(Sender(inbox.clone())), progress };
        let writer =
            std::thread::Builder::new().name("journal".into()).spawn(move || write(&inbox, sink, &report));
        writer.map(|_| journal).map_err(|_| StoreError::Stopped)
    }

    pub fn append(&self, record: &Record, urgency: Urgency) -> Position {
        let inbox = &self.inbox.0;
        let mut batch = inbox.lock();
        let is_news = batch.records.is_empty() || (urgency == Urgency::Now && !batch.urgent);
        if let Err(error) = format::encode(record, &mut batch.records) {
            batch.error = Some(error);
        }
        batch.urgent |= urgency == Urgency::Now;
        batch.through.0 += 1;
        if is_news {
            inbox.changed.notify_one();
        }
        batch.through
    }

    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.progress.clone()
    }

    /// Waits until all that was appended before is durable, through any outage.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let target = {
            let mut batch = self.inbox.0.lock();
            batch.urgent |= !batch.records.is_empty();
            self.inbox.0.changed.notify_one();
            batch.through
        };
        let mut progress = self.progress();
        let settled =
            progress.wait_for(|now| now.durable >= target || matches!(now.health, Health::Failed(_))).await;
        match settled.as_deref() {
            Ok(Progress { durable, .. }) if *durable >= target => Ok(()),
            Ok(Progress { health: Health::Failed(error), .. }) => Err(StoreError::clone(error)),
            _ => Err(StoreError::Stopped),
        }
    }
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Batch> {
        self.batch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next batch, which is empty only when the journal is closed.
    fn take(&self) -> Batch {
        let is_idle = |batch: &mut Batch| batch.records.is_empty() && !batch.closed;
        let batch = self.changed.wait_while(self.lock(), is_idle).unwrap_or_else(PoisonError::into_inner);
        let lingered = self.changed.wait_timeout_while(batch, LINGER, |batch| !batch.urgent && !batch.closed);
        let (mut batch, _) = lingered.unwrap_or_else(PoisonError::into_inner);
        let next = Batch { through: batch.through, closed: batch.closed, ..Batch::default() };
        std::mem::replace(&mut batch, next)
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.0.lock().closed = true;
        self.0.changed.notify_one();
    }
}

fn write(inbox: &Inbox, mut sink: impl Sink, report: &watch::Sender<Progress>) {
    let away = |reason| {
        report.send_modify(|progress| progress.health = Health::Away(reason));
        !inbox.lock().closed
    };
    loop {
        let batch = inbox.take();
        if batch.records.is_empty() {
            return;
        }
        // A run waits for news of its records, so a panic has to be told like any other failure.
        let commit = || {
            catch_unwind(AssertUnwindSafe(|| sink.commit(&batch.records, &away)))
                .unwrap_or(Err(StoreError::Stopped))
        };
        match batch.error.map_or_else(commit, Err) {
            Ok(()) => report
                .send_modify(|progress| *progress = Progress { durable: batch.through, health: Health::Up }),
            Err(error) => {
                return report.send_modify(|progress| progress.health = Health::Failed(Arc::new(error)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Panicking;

    impl Sink for Panicking {
        fn commit(&mut self, _: &[u8], _: &dyn Fn(String) -> bool) -> Result<(), StoreError> {
            panic!("as the test intends")
        }
    }

    #[test]
    fn a_panic_of_the_writer_fails_the_journal() {
        let journal = Journal::start(Panicking).unwrap();
        journal.append(&Record::Saving { serial: 1, has_gap: false }, Urgency::Now);
        assert!(futures::executor::block_on(journal.flush()).is_err());
        assert!(matches!(journal.progress().borrow().health, Health::Failed(_)));
    }
}
