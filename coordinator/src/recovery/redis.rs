//! Journals in Redis for runs without a cluster, so that another machine can recover them. Each state
//! has a namespace and a lease of its own, and whoever holds the lease knows that all other runs are dead.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use nigari_backend::{LockInfo, StateLocation};
use nigari_graph::RunId;
use nigari_run::recovery::unusable;
use nigari_store::{Election, RedisKey, RedisStore, RunStore, StoreError};
use nigari_value::Diagnostic;

use super::{Archive, Inspection, JournalStore, Receipt, Standing};

const LEASE: Duration = Duration::from_secs(5);
const ASK_EVERY: Duration = Duration::from_millis(200);

/// When a bid of this process last found Redis answering after it had waited out a vacancy. While that is recent, Redis has
/// not stalled since, so a command that recovers many states waits only for the first.
static LAST_SOUND: Mutex<Option<Instant>> = Mutex::new(None);

/// The journals of one state.
pub struct RedisJournals {
    store: RedisStore,
    /// What others are told of this process.
    holder: String,
    /// Dropping the sender ends the lease's renewal.
    lease: OnceLock<(Arc<dyn RunStore>, Sender<()>)>,
}

impl RedisJournals {
    /// Connects, and returns what is unsafe about the server's settings too.
    pub fn connect(
        url: &str,
        key: &RedisKey,
        state: &StateLocation,
    ) -> Result<(Self, Vec<String>), Diagnostic> {
        let namespace = super::digest(&state.key().map_err(nigari_run::unusable)?);
        let store = RedisStore::connect(url, key, &namespace).map_err(unusable)?;
        let warnings = store.warnings().map_err(unusable)?;
        let holder = serde_json::json!(LockInfo::new("")).to_string();
        Ok((Self { store, holder, lease: OnceLock::new() }, warnings))
    }

    /// A lease also runs out while Redis stalls, so the holder of any run gets the time to renew it first.
    fn bid(&self, vacant_since: &mut Option<Instant>) -> Result<Option<Election>, StoreError> {
        let since = vacant_since.take();
        if let Some(holder) = self.store.lease_holder()? {
            return Ok(Some(Election::Held { holder }));
        }
        let has_runs = !matches!(self.store.runs().as_deref(), Ok([]));
        let mut last_sound = LAST_SOUND.lock().unwrap_or_else(PoisonError::into_inner);
        let is_sound = last_sound.is_some_and(|at| at.elapsed() < LEASE / 2);
        if has_runs
            && !is_sound
            && vacant_since.insert(since.unwrap_or_else(Instant::now)).elapsed() < LEASE / 2
        {
            return Ok(None);
        }
        *last_sound = (has_runs || is_sound).then(Instant::now);
        drop(last_sound);
        self.store.acquire(&self.holder, LEASE).map(Some)
    }
}

/// Renews through any outage. The journal's own writes find out if somebody else has the lease by then.
fn keep(lease: &dyn RunStore, released: &Receiver<()>) {
    while released.recv_timeout(LEASE / 4) == Err(RecvTimeoutError::Timeout) {
        if lease.renew().is_err_and(|error| error.is_fenced()) {
            return;
        }
    }
}

impl Archive for RedisJournals {
    fn inspect(&self) -> Result<Inspection, Diagnostic> {
        self.inspect_store(false)
    }

    fn discard(&self, receipt: Receipt) -> Result<(), Diagnostic> {
        self.remove_from_store(receipt.run)
    }

    fn standing(&self, run: RunId) -> Standing {
        let is_recorded = || self.store.runs().is_ok_and(|runs| runs.iter().any(|(id, _)| *id == run));
        if self.lease.get().is_none() && is_recorded() { Standing::Running } else { Standing::Unknown }
    }

    fn place(&self) -> String {
        self.store.place().to_owned()
    }
}

impl JournalStore for RedisJournals {
    /// Takes the lease, waiting as long as a dead holder's could last.
    fn hold(&self) -> Result<Result<Arc<dyn RunStore>, Box<LockInfo>>, StoreError> {
        let (began, mut vacant_since) = (Instant::now(), None);
        loop {
            if let Some((lease, _)) = self.lease.get() {
                return Ok(Ok(lease.clone()));
            }
            match self.bid(&mut vacant_since) {
                Ok(Some(Election::Won(lease))) => {
                    let (holding, released) = crossbeam_channel::bounded(0);
                    self.lease.get_or_init(|| (lease.clone(), holding));
                    if let Err(error) = std::thread::Builder::new().spawn(move || keep(&*lease, &released)) {
                        tracing::warn!(%error, "the lease in Redis will not be renewed");
                    }
                }
                Ok(Some(Election::Held { holder })) if began.elapsed() > LEASE => {
                    return Ok(Err(serde_json::from_str(&holder).unwrap_or_default()));
                }
                Err(error) if !error.is_away() || began.elapsed() > 4 * LEASE => return Err(error),
                _ => std::thread::sleep(ASK_EVERY),
            }
        }
    }

    fn is_on_this_machine(&self) -> bool {
        false
    }
}

impl Drop for RedisJournals {
    fn drop(&mut self) {
        if let Some((lease, _)) = self.lease.take() {
            // It runs out by itself otherwise.
            lease.release().ok();
        }
    }
}
