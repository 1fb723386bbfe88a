//! The thread that appends to an outbox's log, and compacts it by writing a new one.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use nigari_log::Log;
use tokio::sync::oneshot;

use super::contents::Contents;
use super::format::{Entry, HEADER};
use super::{OutboxError, Written, storage};

/// Released results leave the disk once nothing was written for this long,
const IDLE: Duration = Duration::from_millis(500);
/// and after this long in any case.
const BUSY: Duration = Duration::from_secs(30);
/// How far a log may outgrow twice its compacted size.
const SLACK: usize = 4 << 20;

/// Without an entry, it asks for a log that has no released result.
pub type Write = (Option<Entry>, oneshot::Sender<Written>);

pub struct Writer {
    path: PathBuf,
    contents: Contents,
    /// `None` until the first compaction has succeeded.
    log: Option<Log>,
    /// Where the log is due for compaction.
    limit: usize,
    /// Since when it has had a result that is released, or lacked what a full disk refused.
    stale_since: Option<Instant>,
}

impl Writer {
    pub fn new(path: PathBuf, contents: Contents) -> Self {
        Self { path, contents, log: None, limit: SLACK, stale_since: Some(Instant::now()) }
    }

    /// Commits all the writes that are waiting with one sync, until the last sender is gone.
    pub fn serve(mut self, writes: &Receiver<Write>) {
        loop {
            let next = match self.stale_since {
                Some(_) => writes.recv_timeout(IDLE),
                None => writes.recv().map_err(RecvTimeoutError::from),
            };
            match next {
                Ok(first) => self.answer([first].into_iter().chain(writes.try_iter()).collect()),
                Err(RecvTimeoutError::Timeout) => self.tidy(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn answer(&mut self, batch: Vec<Write>) {
        let is_flushed = batch.iter().any(|(entry, _)| entry.is_none());
        let (entries, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let written = self.commit(entries.into_iter().flatten().collect());
        if is_flushed && self.stale_since.is_some() {
            self.tidy();
        }
        replies.into_iter().for_each(|reply| drop(reply.send(written.clone())));
        let is_large = self.log.as_ref().is_some_and(|log| log.end() > self.limit);
        if is_large || self.stale_since.is_some_and(|since| since.elapsed() > BUSY) {
            self.tidy();
        }
    }

    fn commit(&mut self, entries: Vec<Entry>) -> Written {
        let written = self.append(&entries);
        for entry in entries {
            // A change that could not be accepted never starts. All else is so, and is stored when there is room.
            let is_refused = written.is_err() && matches!(entry, Entry::Accepted(_));
            let drops_result = !is_refused && self.contents.add(entry);
            if drops_result || written.is_err() {
                self.stale_since.get_or_insert_with(Instant::now);
            }
        }
        written
    }

    fn append(&mut self, entries: &[Entry]) -> Written {
        let frames = entries.iter().map(Entry::encode).collect::<Result<Vec<_>, _>>()?;
        let log = match self.log {
            Some(ref mut log) => log,
            None => self.compact()?,
        };
        log.append(frames.iter().map(Vec::as_slice)).map_err(storage)
    }

    /// Leaves only what is unreleased on the disk.
    pub fn compact(&mut self) -> Result<&mut Log, OutboxError> {
        let frames = self.contents.entries().map(|entry| entry.encode()).collect::<Result<Vec<_>, _>>()?;
        let log = Log::replace(&self.path, HEADER, frames.iter().map(Vec::as_slice)).map_err(storage)?;
        (self.limit, self.stale_since) = (2 * log.end() + SLACK, None);
        let log = self.log.insert(log);
        log.sync_name().map(|()| log).map_err(storage)
    }

    /// Nobody waits for this compaction, and one that fails is tried again later.
    fn tidy(&mut self) {
        if let Err(error) = self.compact().map(drop) {
            tracing::debug!(%error, "cannot compact the outbox");
            self.limit = self.log.as_ref().map_or(0, Log::end) + SLACK;
            self.stale_since = Some(Instant::now());
        }
    }
}
