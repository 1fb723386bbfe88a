//! One spell of leadership: the runs that the leader knows, and its fenced writes to Redis.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use actix::Addr;
use nigari_graph::RunId;
use nigari_store::{Lease, RedisStore, StoreError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::blobs::Blobs;
use super::record::{Entry, RunRecord};
use super::strays::Strays;
use crate::book::lock;
use crate::dispatcher::{Dispatcher, Order, Orders, Resign};
use crate::{Timeline, stored};

const RETRY_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Term {
    pub store: RedisStore,
    pub lease: Lease,
    pub dispatcher: Addr<Dispatcher>,
    pub blobs: Arc<Blobs>,
    pub runtime: Handle,
    pub runs: Mutex<BTreeMap<RunId, Arc<Entry>>>,
    pub strays: Strays,
    expires: Mutex<Instant>,
    over: watch::Sender<bool>,
}

/// What is kept in Redis beside a run's record and its journal.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Spec,
    Bundle,
    /// The latest snapshot of a state file.
    State,
    Checkpoint,
    Files(usize),
    /// A state that its backend refused.
    Rescue,
    Transcript,
    Timeline,
    /// The beginning of its latest plan, for the dashboard.
    Plan,
}

impl Part {
    fn name(self) -> String {
        match self {
            Self::Spec => "spec".into(),
            Self::Bundle => "bundle".into(),
            Self::State => "state".into(),
            Self::Checkpoint => "checkpoint".into(),
            Self::Files(index) => format!("files-{index}"),
            Self::Rescue => "rescue".into(),
            Self::Transcript => "transcript".into(),
            Self::Timeline => "timeline".into(),
            Self::Plan => "plan".into(),
        }
    }
}

impl Term {
    pub fn new(
        store: RedisStore,
        lease: Lease,
        expires: Instant,
        dispatcher: Addr<Dispatcher>,
        blobs: Arc<Blobs>,
    ) -> Self {
        let (runtime, over) = (Handle::current(), watch::Sender::new(false));
        Self {
            store,
            lease,
            dispatcher,
            blobs,
            runtime,
            runs: Mutex::default(),
            strays: Strays::default(),
            expires: Mutex::new(expires),
            over,
        }
    }

    /// Whether no other coordinator can be leading. It asks the clock, so it is right after a freeze too.
    pub fn is_valid(&self) -> bool {
        !*self.over.borrow() && !self.time_left().is_zero()
    }

    pub fn time_left(&self) -> Duration {
        lock(&self.expires).saturating_duration_since(Instant::now())
    }

    /// A term that has once been seen as over stays so.
    pub fn extend_to(&self, expires: Instant) {
        let mut current = lock(&self.expires);
        if Instant::now() < *current {
            *current = expires;
        }
    }

    pub fn end(&self) {
        self.over.send_replace(true);
        self.dispatcher.do_send(Resign);
    }

    pub async fn ended(&self) {
        self.over.subscribe().wait_for(|over| *over).await.ok();
    }

    pub fn entry(&self, run: RunId) -> Option<Arc<Entry>> {
        lock(&self.runs).get(&run).cloned()
    }

    /// Every run, the oldest first.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> = lock(&self.runs).values().cloned().collect();
        entries.sort_by_cached_key(|entry| entry.record().submitted);
        entries
    }

    pub fn order(&self, run: RunId, order: Order) {
        self.dispatcher.do_send(Orders(run, vec![order]));
    }

    /// Repeats a call to Redis through an outage, for as long as the term lasts.
    pub async fn insist<T>(&self, call: impl Fn() -> Result<T, StoreError>) -> Result<T, StoreError> {
        // Redis may still take this term's writes, but by then they would record its end as a run's failure.
        while self.is_valid() {
            match tokio::task::block_in_place(&call) {
                Err(error) if error.is_away() => tokio::time::sleep(RETRY_EVERY).await,
                Err(error) if error.is_fenced() => break,
                outcome => return outcome,
            }
        }
        self.end();
        Err(StoreError::Fenced)
    }

    /// Changes a run's record, and returns once Redis has it.
    pub async fn update<T>(
        &self,
        entry: &Entry,
        change: impl FnOnce(&mut RunRecord) -> T,
    ) -> Result<T, StoreError> {
        let _in_turn = entry.saving.lock().await;
        let (result, bytes) = {
            let mut record = entry.record();
            (change(&mut record), encode(&*record)?)
        };
        self.insist(|| self.lease.put_run(entry.id, &bytes)).await?;
        Ok(result)
    }

    pub async fn put(&self, run: RunId, part: Part, value: &impl Serialize) -> Result<(), StoreError> {
        let (name, bytes) = (part.name(), encode(value)?);
        // A full Redis lets no run or round begin, and takes what one that has begun brings about.
        let begins_work = matches!(part, Part::Spec | Part::Bundle | Part::Checkpoint);
        let lease = if begins_work { self.lease.clone() } else { self.lease.past_limit() };
        self.insist(|| lease.put_blob(run, &name, &bytes)).await
    }

    pub async fn get<T: DeserializeOwned>(&self, run: RunId, part: Part) -> Result<Option<T>, StoreError> {
        let name = part.name();
        self.insist(|| self.store.get_blob(run, &name)).await?.map(|bytes| decode(&bytes)).transpose()
    }

    pub async fn put_timeline(&self, run: RunId, timeline: &Timeline) -> Result<(), StoreError> {
        let name = Part::Timeline.name();
        let bytes = stored::encode::<stored::Timeline>(timeline).map_err(StoreError::Encoding)?;
        self.insist(|| self.lease.put_blob(run, &name, &bytes)).await
    }

    /// A run's timeline, without the first `seen` steps that ended.
    pub async fn timeline(&self, entry: &Entry, seen: usize) -> Result<Timeline, StoreError> {
        let has_ended = entry.record().has_ended();
        Ok(match entry.live().filter(|_| !has_ended) {
            Some(live) => live.feed.timeline(seen),
            None => {
                let name = Part::Timeline.name();
                let bytes = self.insist(|| self.store.get_blob(entry.id, &name)).await?;
                let timeline = bytes.map(|bytes| stored::decode::<stored::Timeline>(&bytes)).transpose();
                timeline.map_err(StoreError::Encoding)?.unwrap_or_default().since(seen)
            }
        })
    }

    /// A part that every run in its phase has.
    pub async fn require<T: DeserializeOwned>(&self, run: RunId, part: Part) -> Result<T, StoreError> {
        let missing = || StoreError::Encoding(format!("Redis has lost the {} of run {run}", part.name()));
        self.get(run, part).await?.ok_or_else(missing)
    }

    pub async fn remove(&self, run: RunId, parts: impl IntoIterator<Item = Part>) -> Result<(), StoreError> {
        for name in parts.into_iter().map(Part::name).collect::<Vec<_>>() {
            self.insist(|| self.lease.remove_blob(run, &name)).await?;
        }
        Ok(())
    }
}

/// Comes first in all that a coordinator stores.
const FORMAT: u8 = 1;

fn encode(value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
    let mut bytes = vec![FORMAT];
    rmp_serde::encode::write(&mut bytes, value).map_err(|error| StoreError::Encoding(error.to_string()))?;
    Ok(bytes)
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    match bytes.split_first() {
        Some((&FORMAT, body)) => {
            rmp_serde::from_slice(body).map_err(|error| StoreError::Encoding(error.to_string()))
        }
        other => Err(StoreError::Version { found: other.map_or(0, |(&found, _)| found.into()) }),
    }
}
