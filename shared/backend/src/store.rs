//! What the rest of nigari sees of a backend: a workspace's state and its lock.

use std::time::{Duration, Instant};

use nigari_state::State;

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

    /// Whether the last read took a fallback method of encryption, so that even the same state is worth writing.
    fn is_outdated(&self) -> bool {
        false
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
