//! An apply's journal, together with the working state that its records add up to.
//!
//! Appends never wait: one task commits all that has gathered while its last commit was under way.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Attempt, Response, WorkerId};
use nigari_scheduler::{Ledger, Mark, Record, RecoveryError};
use nigari_state::{State, UnfinishedRun};
use nigari_store::{Sink, StoreError};
use nigari_value::Diagnostic;

use crate::Command;
use crate::live::Driven;
use crate::recovery::Waiting;

/// How long records that nobody waits for are held, in case others come that can share their commit.
const LINGER: Duration = Duration::from_millis(5);
const RETRY_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// Something waits for this record.
    Now,
    Soon,
}

#[derive(Default)]
pub(crate) struct Journal {
    /// `None` until the stored state has been read.
    pub ledger: Option<Box<Ledger>>,
    /// All the records until then. After a takeover, results arrive before that.
    unread: Vec<Record>,
    /// How many of them earlier leaders wrote.
    inherited: usize,
    /// Set with the last snapshot, to the creates that it leaves with workers who may yet return. A record that is
    /// appended after that reaches no state.
    pub owed: Option<Vec<(Attempt, WorkerId)>>,
    batch: Vec<Record>,
    is_urgent: bool,
    appended: u64,
    durable: u64,
    /// The scheduler's entries that are not durable yet, each with its place and the time of its appending.
    marks: VecDeque<(u64, Mark, Duration)>,
    writer: Writer,
    /// Why nothing more will become durable.
    failure: Option<StoreError>,
}

#[derive(Default, PartialEq, Eq)]
enum Writer {
    #[default]
    Unopened,
    Open,
    Closing,
    Closed,
}

impl Journal {
    pub fn append(&mut self, record: Record, urgency: Urgency) {
        match &mut self.ledger {
            Some(ledger) => ledger.apply(&record),
            None => self.unread.push(record.clone()),
        }
        self.push(record, urgency);
    }

    fn push(&mut self, record: Record, urgency: Urgency) {
        self.batch.push(record);
        self.appended += 1;
        self.is_urgent |= urgency == Urgency::Now;
    }

    /// Has the scheduler told once the latest record is durable.
    pub fn mark(&mut self, mark: Mark, now: Duration) {
        self.marks.push_back((self.appended, mark, now));
    }

    pub fn is_open(&self) -> bool {
        self.writer != Writer::Unopened
    }

    /// Any results that workers have brought so far are of a journal that the store has lost.
    pub fn begin(&mut self, mut ledger: Ledger, begun: Record) {
        std::mem::take(&mut self.unread).iter().for_each(|record| ledger.apply_of_unknown_age(record));
        self.ledger = Some(ledger.into());
        self.batch.insert(0, begun);
        self.appended += 1;
    }

    /// For the records of earlier leaders, which are durable.
    pub fn inherit(&mut self, records: Vec<Record>) {
        (self.inherited, self.unread) = (records.len(), records);
    }

    pub fn inherited(&self) -> Vec<Record> {
        self.unread.iter().take(self.inherited).cloned().collect()
    }

    pub fn read_onto(&mut self, stored: State, note: UnfinishedRun) -> Result<(), RecoveryError> {
        self.ledger = Some(Ledger::recover(stored, note, &self.unread)?.into());
        self.unread = Vec::new();
        Ok(())
    }

    /// The results that no journal has taken, since none was open.
    pub fn unjournaled(&self) -> Vec<(Attempt, Arc<Response>)> {
        let results = self.unread.iter().filter(|_| !self.is_open()).filter_map(|record| match record {
            Record::Completed { attempt, response } => Some((*attempt, response.clone())),
            _ => None,
        });
        results.collect()
    }

    pub fn takes_snapshots(&self) -> bool {
        self.ledger.is_some() && self.owed.is_none()
    }

    /// The next snapshot. It may be written once the journal has been flushed.
    pub fn snapshot(&mut self, last: bool) -> Option<State> {
        let ledger = self.ledger.as_mut().filter(|_| self.owed.is_none())?;
        let (state, saving) = ledger.snapshot(last);
        self.owed = last.then(|| ledger.owed());
        self.push(saving, Urgency::Now);
        Some(state)
    }
}

impl Driven {
    /// From now on the records go to `sink`. A leader that is fenced resigns; any other process fails the run.
    pub fn open_journal(&self, sink: Box<dyn Sink>, is_leader: bool) {
        self.live.journal.borrow_mut().writer = Writer::Open;
        let run = self.clone();
        self.cx.spawn(async move {
            match run.commit_all(sink).await {
                Ok(()) => {}
                // The next leader goes on with the run, so the user need hear nothing of it.
                Err(error) if error.is_fenced() && is_leader => return run.cx.command(Command::Resign(None)),
                Err(error) => {
                    let detail = format!("{error}\n\nNothing new was started from then on.");
                    run.live.journal.borrow_mut().failure = Some(error);
                    run.cx
                        .dispatcher()
                        .fail(run.live.id, Diagnostic::error("The journal cannot be written", detail));
                }
            }
            run.live.journal.borrow_mut().writer = Writer::Closed;
        });
    }

    async fn commit_all(&self, mut sink: Box<dyn Sink>) -> Result<(), StoreError> {
        let (cx, journal) = (&self.cx, &self.live.journal);
        let is_closing = || journal.borrow().writer == Writer::Closing;
        loop {
            cx.when(|| !journal.borrow().batch.is_empty() || is_closing()).await;
            cx.within(LINGER, || journal.borrow().is_urgent || is_closing()).await;
            let (batch, through) = {
                let mut journal = journal.borrow_mut();
                journal.is_urgent = false;
                (std::mem::take(&mut journal.batch), journal.appended)
            };
            if batch.is_empty() {
                return Ok(());
            }
            // A new leader takes a result from the journal, and has to find its files then.
            self.await_files().await;
            sink = self.commit(sink, batch).await?;
            self.note_durable(through);
        }
    }

    /// Keeps trying through an outage, unless the run has given up.
    async fn commit(
        &self,
        mut sink: Box<dyn Sink>,
        mut batch: Vec<Record>,
    ) -> Result<Box<dyn Sink>, StoreError> {
        let (cx, mut is_away) = (&self.cx, false);
        loop {
            let records = std::mem::take(&mut batch);
            let committed;
            (committed, sink) = cx.call(move || (sink.commit(&records), sink)).await;
            match committed {
                Err(error) if error.may_pass() && !self.live.has_given_up.get() => {
                    if !std::mem::replace(&mut is_away, true) {
                        self.notice(format!("The journal waits, and nothing new starts meanwhile: {error}."));
                        cx.dispatcher().set_store_away(self.live.id, true);
                    }
                    cx.sleep(RETRY_EVERY).await;
                }
                committed => {
                    if is_away {
                        cx.dispatcher().set_store_away(self.live.id, false);
                    }
                    return committed.map(|()| sink);
                }
            }
        }
    }

    fn note_durable(&self, through: u64) {
        let (mut latest, now) = (None, self.now());
        {
            let (mut journal, feed) = (self.live.journal.borrow_mut(), self.live.feed.borrow());
            journal.durable = through;
            while let Some((_, mark, appended)) = journal.marks.pop_front_if(|(place, ..)| *place <= through)
            {
                feed.observer.iter().for_each(|it| it.observe_commit(now.saturating_sub(appended)));
                latest = Some(mark);
            }
        }
        if let Some(mark) = latest {
            self.cx.dispatcher().feed(nigari_scheduler::Event::Journaled { run: self.live.id, mark });
        }
    }

    /// Waits until all that was appended before is durable.
    pub async fn flush_journal(&self) -> Result<(), StoreError> {
        let target = self.live.journal.borrow().appended;
        let outcome = || {
            let journal = self.live.journal.borrow();
            if journal.durable >= target { Some(Ok(())) } else { journal.failure.clone().map(Err) }
        };
        self.cx.until(outcome).await
    }

    /// Waits until the journal has had its last commit, so that it may be removed.
    pub async fn close_journal(&self) {
        let journal = &self.live.journal;
        if journal.borrow().writer == Writer::Open {
            journal.borrow_mut().writer = Writer::Closing;
            self.cx.when(|| journal.borrow().writer == Writer::Closed).await;
        }
    }
}
