//! The one interface behind which every backend keeps and locks a workspace's state.

use std::time::{Duration, Instant};

use md5::{Digest, Md5};
use nigari_state::{State, file};

use crate::{Error, LockInfo, Result};

/// One workspace's state and its lock.
///
/// A lock belongs to a run, so dropping a store does not release it. The locks of `local` and `pg` are the
/// exception: they cannot outlive the file or connection that holds them.
pub trait StateStore: Send {
    /// The stored state, or `None` if there is none yet.
    fn read(&mut self) -> Result<Option<State>>;

    /// Stores `state` durably with the lineage and serial that it has; see [`State::follow`].
    ///
    /// Where the backend can tell, this fails with [`Error::Conflict`] if somebody else wrote since this
    /// store's last read or write.
    fn write(&mut self, state: &State) -> Result<()>;

    /// As [`Self::write`], for a writer whose right can lapse, as a leader's does while it is frozen. A backend
    /// that cannot refuse a stale write itself asks `may_write` at the last moment.
    fn write_while(&mut self, state: &State, _may_write: &dyn Fn() -> bool) -> Result<()> {
        self.write(state)
    }

    /// Deletes the state, and with it the workspace.
    fn delete(&mut self) -> Result<()>;

    /// Takes the lock, or fails with [`Error::Locked`].
    ///
    /// A lock that is held under `info.id` already is adopted: that is how a standby or a recovery takes over
    /// the lock of a run.
    fn try_lock(&mut self, info: &LockInfo) -> Result<()>;

    /// Releases the lock if this store holds it.
    fn unlock(&mut self) -> Result<()>;

    /// Releases the lock with this id, whoever holds it.
    fn force_unlock(&mut self, id: &str) -> Result<()>;

    /// Takes the lock, waiting for up to `timeout`. `keep_waiting` is told of each refusal and may give up.
    fn lock(
        &mut self,
        info: &LockInfo,
        timeout: Duration,
        keep_waiting: &mut dyn FnMut(Option<&LockInfo>) -> bool,
    ) -> Result<()> {
        let started = Instant::now();
        let mut pause = Duration::from_millis(50);
        loop {
            match self.try_lock(info) {
                Err(Error::Locked(holder))
                    if started.elapsed() < timeout && keep_waiting(holder.as_deref()) =>
                {
                    std::thread::sleep(pause.min(timeout.saturating_sub(started.elapsed())));
                    pause = (pause * 2).min(Duration::from_secs(1));
                }
                outcome => return outcome,
            }
        }
    }
}

/// Reads what a backend holds at `place`. Backends keep no bytes, or none at all, for "no state".
pub(crate) fn decode(bytes: &[u8], place: impl std::fmt::Display) -> Result<Option<State>> {
    if bytes.is_empty() {
        return Ok(None);
    }
    file::read(bytes).map(Some).map_err(|cause| Error::Unreadable { place: place.to_string(), cause })
}

pub(crate) fn encode(state: &State) -> Result<Vec<u8>> {
    file::to_vec(state).map_err(|error| Error::failed("encode the state", error))
}

/// Checks that the lock to be released by force is the one that the user named.
pub(crate) fn expect_holder(holder: Option<Box<LockInfo>>, id: &str) -> Result<()> {
    match holder {
        Some(holder) if holder.id == id => Ok(()),
        Some(holder) => Err(Error::failed("unlock the state", format!("its lock has another ID:\n{holder}"))),
        None => Err(Error::failed("unlock the state", "it is not locked")),
    }
}

/// A configured backend. Making one touches neither disk nor network.
pub(crate) trait Backend {
    fn workspaces(self: Box<Self>) -> Result<Vec<String>>;
    fn key(&self, workspace: &str) -> String;
    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn StateStore>>;
}

/// The contents that a write may replace, by MD5: the one last read or written, and those of later writes whose
/// answer was lost. No content counts as the empty one.
#[derive(Default)]
pub(crate) struct Expected(Vec<String>);

impl Expected {
    pub fn digest(bytes: &[u8]) -> String {
        hex::encode(Md5::digest(bytes))
    }

    pub fn confirm(&mut self, digest: String) {
        self.0 = vec![digest];
    }

    /// Notes a write that is about to be sent.
    pub fn attempt(&mut self, digest: &str) {
        if !self.0.is_empty() && !self.allows(digest) {
            self.0.push(digest.to_owned());
        }
    }

    /// Everything is allowed until something has been read.
    pub fn allows(&self, digest: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|known| known == digest)
    }
}

/// Lets `info` adopt a lock that was found taken, if it is its own.
pub(crate) fn admit(holder: Option<Box<LockInfo>>, info: &LockInfo) -> Result<()> {
    match holder {
        Some(holder) if holder.id == info.id => Ok(()),
        other => Err(Error::Locked(other)),
    }
}
