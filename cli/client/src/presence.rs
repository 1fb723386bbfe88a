//! Keeps telling the leader which locks a command of many roots holds, so that they can be taken over if it dies.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use nigari_backend::StateLocation;
use nigari_coordinator::cluster::state_key;
use nigari_coordinator::cluster::wire::{HeldLock, Question};
use nigari_graph::RunId;
use nigari_value::Diagnostic;

use super::Client;

const EVERY: Duration = Duration::from_secs(2);

pub struct Presence {
    holdings: Arc<Holdings>,
    /// Dropping the sender makes the thread report once more, and end.
    reporter: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Holdings {
    client: Client,
    group: RunId,
    /// `None` until it has had one.
    locks: Mutex<Option<Vec<HeldLock>>>,
}

impl Holdings {
    fn locks(&self) -> MutexGuard<'_, Option<Vec<HeldLock>>> {
        self.locks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// If no leader hears it, the next report will do.
    fn report(&self, locks: Vec<HeldLock>, is_all: bool) {
        let question = Question::Holding { group: self.group, locks, is_all };
        self.client.runtime.block_on(self.client.ask_once(Arc::new(question))).ok();
    }
}

impl Presence {
    pub fn start(client: Client, group: RunId) -> Result<Self, Diagnostic> {
        let holdings = Arc::new(Holdings { client, group, locks: Mutex::default() });
        let ((stop, stopped), shared) = (crossbeam_channel::bounded(0), holdings.clone());
        let report = move || {
            let mut goes_on = true;
            while goes_on {
                goes_on = stopped.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout);
                let locks = shared.locks().clone();
                locks.into_iter().for_each(|locks| shared.report(locks, true));
            }
        };
        let thread = thread::Builder::new().name("presence".into()).spawn(report);
        let thread =
            thread.map_err(|cause| Diagnostic::error("The client cannot start", cause.to_string()))?;
        Ok(Self { holdings, reporter: Some((stop, thread)) })
    }

    /// Before the lock `id` is taken.
    pub fn announce(&self, state: &StateLocation, id: &str, marker: RunId) -> Result<(), Diagnostic> {
        let lock = HeldLock { state_key: state_key(state)?, id: id.to_owned(), marker };
        self.holdings.locks().get_or_insert_default().push(lock.clone());
        self.holdings.report(vec![lock], false);
        Ok(())
    }

    pub fn withdraw(&self, marker: RunId) {
        self.holdings.locks().iter_mut().for_each(|locks| locks.retain(|lock| lock.marker != marker));
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.reporter.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}
