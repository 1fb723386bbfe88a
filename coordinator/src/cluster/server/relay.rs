//! Stands in for a state file that only a client can write. Each snapshot goes to Redis, and on to the
//! client that holds the file's lock, if one is there.

use std::sync::Arc;

use nigari_backend::{Error, LockInfo, Result, StateStore};
use nigari_state::State;
use tokio::sync::watch;

use super::record::{Entry, Live};
use super::term::{Part, Term};

#[derive(Default)]
pub(super) struct Relay {
    /// The latest snapshot, and its number among those of this leader.
    pub offered: watch::Sender<Option<(u64, State)>>,
    receipts: watch::Sender<Receipts>,
}

#[derive(Clone, Default)]
struct Receipts {
    keepers: usize,
    version: u64,
    refusal: Option<String>,
}

impl Relay {
    fn offer(&self, state: &State) -> u64 {
        let version = self.offered.borrow().as_ref().map_or(1, |(version, _)| version + 1);
        self.offered.send_replace(Some((version, state.clone())));
        version
    }

    pub fn answered(&self, version: u64, refusal: Option<String>) {
        self.receipts.send_modify(|receipts| (receipts.version, receipts.refusal) = (version, refusal));
    }

    /// Whether the file lacks the latest snapshot.
    pub fn is_behind(&self) -> bool {
        let receipts = self.receipts.borrow();
        self.offered
            .borrow()
            .as_ref()
            .is_some_and(|(version, _)| receipts.version < *version || receipts.refusal.is_some())
    }
}

/// While one exists, a write waits for a client's answer.
pub(super) struct Keeper(Arc<Live>);

impl Keeper {
    pub fn new(live: Arc<Live>) -> Self {
        live.relay.receipts.send_modify(|receipts| receipts.keepers += 1);
        Self(live)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.relay.receipts.send_modify(|receipts| receipts.keepers -= 1);
    }
}

pub(super) struct RelayStore {
    pub term: Arc<Term>,
    pub entry: Arc<Entry>,
    pub live: Arc<Live>,
}

fn failed(action: &str, cause: impl std::fmt::Display) -> Error {
    Error::Failed { action: action.into(), cause: cause.to_string() }
}

/// The client holds the file's own lock.
impl StateStore for RelayStore {
    fn read(&mut self) -> Result<Option<State>> {
        let state: State = (self.term.runtime.block_on(self.term.require(self.entry.id, Part::State)))
            .map_err(|cause| failed("read the state from Redis", cause))?;
        if self.entry.record().base != Some((state.lineage.clone(), state.serial)) {
            self.live.relay.offer(&state);
        }
        Ok(Some(state))
    }

    fn write(&mut self, state: &State) -> Result<()> {
        self.term.runtime.block_on(async {
            let kept = self.term.put(self.entry.id, Part::State, state).await;
            kept.map_err(|cause| failed("keep the state in Redis", cause))?;
            let version = self.live.relay.offer(state);
            let mut receipts = self.live.relay.receipts.subscribe();
            match receipts.wait_for(|now| now.keepers == 0 || now.version >= version).await.as_deref() {
                Ok(Receipts { version: answered, refusal: Some(why), .. }) if *answered == version => {
                    Err(failed("write the state file", why))
                }
                _ => Ok(()),
            }
        })
    }

    fn delete(&mut self) -> Result<()> {
        Err(Error::Config("a run does not delete its state".into()))
    }

    fn try_lock(&mut self, _: &LockInfo) -> Result<()> {
        Ok(())
    }

    fn unlock(&mut self) -> Result<()> {
        Ok(())
    }

    fn force_unlock(&mut self, _: &str) -> Result<()> {
        Ok(())
    }
}
