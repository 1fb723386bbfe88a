//! One term of a cluster's leader: the runs that it knows, their clients, and its fenced writes to the store.

mod archive;
mod follow;
mod holders;
mod late;
mod launch;
mod parts;
mod persistence;
mod questions;
mod record;
mod state;
mod strays;
mod tidy;
mod transcript;
mod trial;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use nigari_backend::{StateLocation, StateStore};
use nigari_facts::Changes;
use nigari_graph::{Plan, RunId};
use nigari_proto::cluster::Digest;
use nigari_scheduler::Timing;
use nigari_store::{RunStore, StoreError};
use nigari_value::Diagnostic;

use self::follow::Inbox;
use self::holders::Holders;
pub use self::questions::Refusal;
use self::record::Entry;
pub(crate) use self::record::{Kept, RunRecord, Trial};
use self::strays::Strays;
use self::transcript::Unabridged;
use crate::task::Context;
use crate::{Command, Event, LinkId};

const RETRY_EVERY: Duration = Duration::from_millis(100);

pub struct Term {
    pub store: Arc<dyn RunStore>,
    /// Whether no other coordinator can be leading. It asks the clock, so it is right after a freeze too.
    pub is_leading: Arc<dyn Fn() -> bool + Send + Sync>,
    pub settings: Settings,
    pub environment: Arc<dyn Environment>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub timing: Timing,
    /// How long an ended run is remembered.
    pub keep_runs: Duration,
    /// How long a plan waits for its approval.
    pub approval_timeout: Duration,
}

/// What a leader needs of its machine. The first four are used within [calls](crate::Call), and may block.
pub trait Environment: Send + Sync {
    /// `name` is what the client knows the state as.
    fn open_state(&self, location: StateLocation, name: &str) -> Result<Box<dyn StateStore>, Diagnostic>;

    /// From the cache that clients upload to and workers fetch from.
    fn read_bundle(&self, digest: Digest) -> std::io::Result<Bytes>;

    fn keep_bundle(&self, bundle: &[u8]) -> std::io::Result<()>;

    /// What a round's plan changes, and what the dashboard is to show of it once the run has ended.
    fn describe(&self, round: u16, plan: &Plan) -> (Changes, Bytes);

    fn observe(&self, _event: &Event) {}

    /// How long a journal's entry took to become durable.
    fn observe_commit(&self, _latency: Duration) {}

    fn observe_doubts(&self, _count: u64) {}
}

/// Whose token a client has.
pub trait Caller: Send + Sync {
    fn name(&self) -> &str;

    /// The error says why it may not use the pool, nor see its runs.
    fn admit(&self, pool: &str) -> Result<(), String>;

    /// Whether it refuses a snapshot that is older than its state file.
    fn checks_snapshots(&self) -> bool {
        true
    }
}

pub(crate) struct Leader {
    cx: Context,
    term: Term,
    runs: RefCell<BTreeMap<RunId, Rc<Entry>>>,
    strays: RefCell<Strays>,
    holders: RefCell<Holders>,
    clients: RefCell<BTreeMap<LinkId, Rc<Inbox>>>,
    unabridged: RefCell<Unabridged>,
}

impl Leader {
    pub fn start(cx: Context, term: Term) -> Rc<Self> {
        let (runs, strays, holders, clients, unabridged) = Default::default();
        let leader = Rc::new(Self { cx, term, runs, strays, holders, clients, unabridged });
        leader.spawn(async |leader| {
            if let Err(cause) = leader.take_over().await {
                return leader.cx.command(Command::Resign(Some(cause.to_string())));
            }
            leader.cx.command(Command::Serve);
            futures::join!(leader.record_late_results(), leader.tidy());
        });
        leader
    }

    pub fn is_leading(&self) -> bool {
        (self.term.is_leading)()
    }

    fn spawn(self: &Rc<Self>, task: impl AsyncFnOnce(&Rc<Self>) + 'static) {
        let leader = self.clone();
        self.cx.spawn(async move { task(&leader).await });
    }

    fn entry(&self, run: RunId) -> Option<Rc<Entry>> {
        self.runs.borrow().get(&run).cloned()
    }

    /// The oldest first.
    fn entries(&self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Rc<Entry>> {
        let mut entries: Vec<_> =
            self.runs.borrow().values().filter(|entry| is_wanted(entry)).cloned().collect();
        entries.sort_by_key(|entry| entry.record().submitted);
        entries
    }

    /// Repeats a call to the store through an outage, for as long as the term lasts.
    async fn insist<T: Send + 'static>(
        &self,
        call: impl Fn(&dyn RunStore) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let mut call = call;
        loop {
            let (store, is_leading, outcome);
            (store, is_leading) = (self.term.store.clone(), self.term.is_leading.clone());
            // The store may still take this term's writes, but by then they would record its end as a run's failure.
            let work = move || (if is_leading() { call(&*store) } else { Err(StoreError::Fenced) }, call);
            (outcome, call) = self.cx.call(work).await;
            match outcome {
                Err(error) if error.is_away() => self.cx.sleep(RETRY_EVERY).await,
                Err(error) if error.is_fenced() => return self.resign().await,
                outcome => return outcome,
            }
        }
    }

    /// The next term goes on from what the store has.
    async fn resign<T>(&self) -> T {
        self.cx.command(Command::Resign(None));
        std::future::pending().await
    }
}

fn store_failure(cause: StoreError) -> Diagnostic {
    Diagnostic::error("Redis cannot be used", cause.to_string())
}
