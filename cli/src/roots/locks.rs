//! A root's lock, which the command takes before any change and lends to that root's runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossbeam_channel::Receiver;
use nigari_backend::{BackendKind, LockInfo, StateLocation, StateStore};
use nigari_client::{Handover, Presence};
use nigari_coordinator::Held;
use nigari_coordinator::recovery::{
    Archive, Claim, DiskJournals, Inspection, JournalStore, Locking, Notifier, Receipt, RedisJournals,
};
use nigari_graph::RunId;
use nigari_state::State;
use nigari_value::Diagnostic;

use crate::context::Context;
use crate::engine::{Engine, Loan, own_folder};
use crate::error::{Error, OrFail, Result};
use crate::ui::Ui;

const CANNOT_UNLOCK: &str = "The state cannot be unlocked";
/// In a lock's `Info`, before the id that all locks of one command share.
pub const OF_MANY_ROOTS: &str = "a run of many roots, ";

pub(super) struct Lock {
    pub location: StateLocation,
    info: LockInfo,
    store: Lent,
    /// Has the marker by which the next command knows that this one has died, and takes the lock over.
    journals: Arc<dyn JournalStore>,
    marker: RunId,
    redis: Option<Arc<RedisJournals>>,
    /// Does the same for a command in another directory, through the cluster.
    presence: Option<Arc<Presence>>,
}

impl Lock {
    /// Recovers the state as any run does, and returns it.
    pub fn take(
        context: &Context,
        location: StateLocation,
        locking: Locking,
        redis: Option<RedisJournals>,
        engine: &Engine,
        interrupts: &Receiver<()>,
    ) -> Result<(Self, State)> {
        let cluster = engine.cluster().map(|client| client.archive(&location)).transpose()?;
        let cluster = cluster.as_ref().map(|archive| archive as _);
        let (disk, redis) =
            (Arc::new(DiskJournals::new(&own_folder(context), &location)?), redis.map(Arc::new));
        let journals: Arc<dyn JournalStore> = match &redis {
            Some(redis) => redis.clone(),
            None => disk.clone(),
        };
        let (marker, elsewhere) =
            (RunId::random(), redis.as_deref().map(|it| it as &dyn Archive).or(cluster));
        let info = LockInfo { info: format!("{OF_MANY_ROOTS}{}", engine.id), ..LockInfo::new("apply") };
        let mut store = location.open().or_fail("The backend cannot be used")?;
        let archives = Vec::from_iter([&*disk as &dyn Archive].into_iter().chain(elsewhere));
        let claim =
            Claim { info: &info, locking, archives: &archives, notifier: &Waiter(&context.ui, interrupts) };
        let presence = engine.presence.clone().filter(|_| !location.is_local());
        presence.iter().try_for_each(|presence| presence.announce(&location, &info.id, marker))?;
        claim.enrol(&*journals, marker)?;
        let taken = claim.take(&mut *store);
        let lock = Self {
            location,
            info,
            store: Lent(Arc::new(Mutex::new(store))),
            journals,
            marker,
            redis,
            presence,
        };
        match taken {
            Ok(state) => Ok((lock, state)),
            Err(error) => lock.release().and(Err(error.into())),
        }
    }

    pub fn lend(&self, operation: &str) -> Loan {
        let info = LockInfo { operation: operation.to_owned(), ..self.info.clone() };
        Loan {
            held: Held { info, store: Box::new(self.store.clone()) },
            redis: self.redis.clone(),
            handover: None,
        }
    }

    /// Whether a coordinator can take it over as it is. Some are tied to this process's connection, and some servers do
    /// not say who holds theirs.
    pub fn can_be_adopted(&self) -> bool {
        match self.location.backend.kind {
            BackendKind::Pg | BackendKind::Consul => false,
            BackendKind::Http => {
                let adopted = self.location.open().and_then(|mut store| store.try_lock(&self.info));
                !matches!(adopted, Err(nigari_backend::Error::Locked(_)))
            }
            _ => true,
        }
    }

    /// If that fails, the run that waits for it says so.
    pub fn handover(&self) -> Handover {
        let store = self.store.clone();
        Box::new(move || drop(store.get().unlock()))
    }

    /// From now on this command's death says nothing about the lock.
    pub fn disown(&self) -> Result {
        self.presence.iter().for_each(|presence| presence.withdraw(self.marker));
        Ok(self.journals.discard(Receipt { run: self.marker, late: Vec::new() })?)
    }

    /// After a cluster's run that failed, and so may never have adopted it.
    pub fn reclaim(self, cluster: &dyn Archive) -> Result {
        let advice = "The next command on this root releases its lock.";
        let inspection =
            cluster.inspect().map_err(|it| Error::new(CANNOT_UNLOCK, format!("{}. {advice}", it.summary)));
        if matches!(inspection?, Inspection::Free(_)) {
            let mut store = self.location.open().or_fail(CANNOT_UNLOCK)?;
            match store.try_lock(&self.info) {
                Err(nigari_backend::Error::Locked(_)) => {}
                taken => taken.and_then(|()| store.unlock()).or_fail(CANNOT_UNLOCK)?,
            }
        }
        self.disown()
    }

    pub fn release(self) -> Result {
        self.store.get().unlock().or_fail(CANNOT_UNLOCK)?;
        self.disown()
    }
}

#[derive(Clone)]
struct Lent(Arc<Mutex<Box<dyn StateStore>>>);

impl Lent {
    fn get(&self) -> MutexGuard<'_, Box<dyn StateStore>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl StateStore for Lent {
    fn read(&mut self) -> nigari_backend::Result<Option<State>> {
        self.get().read()
    }

    fn write(&mut self, state: &State) -> nigari_backend::Result<()> {
        self.get().write(state)
    }

    fn is_outdated(&self) -> bool {
        self.get().is_outdated()
    }

    fn delete(&mut self) -> nigari_backend::Result<()> {
        self.get().delete()
    }

    fn try_lock(&mut self, _: &LockInfo) -> nigari_backend::Result<()> {
        Ok(())
    }

    fn unlock(&mut self) -> nigari_backend::Result<()> {
        Ok(())
    }

    fn force_unlock(&mut self, id: &str) -> nigari_backend::Result<()> {
        self.get().force_unlock(id)
    }
}

struct Waiter<'a>(&'a Ui, &'a Receiver<()>);

impl Notifier for Waiter<'_> {
    fn notice(&self, text: String) {
        self.0.note(text);
    }

    fn warn(&self, warning: Diagnostic) {
        self.0.diagnostics(&warning.into());
    }

    fn pause(&self, length: Duration) -> bool {
        self.1.recv_timeout(length).is_err()
    }
}

/// Each lock keeps its marker open, and perhaps a file or a connection, which may be more than the usual limit allows.
pub(super) fn make_room(locks: usize) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let (limit, wanted) = (getrlimit(Resource::Nofile), 1024 + 4 * locks as u64);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.map_or(wanted, |most| most.min(wanted)));
        // If it stays too low, the lock that does not fit says so.
        setrlimit(Resource::Nofile, Rlimit { current, ..limit }).ok();
    }
}
