//! A recovery for a command that makes no run. It is no machine: it blocks, and reads the clock.

use std::cell::RefCell;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use nigari_backend::{Error, LockInfo, StateStore};
use nigari_graph::RunId;
use nigari_state::State;
use nigari_value::Diagnostic;

use super::{
    Archive, Blocking, JournalStore, Locking, Recovery, Request, StateAccess, Waiting, enrol, unfinished,
};

/// Whoever waits for a state.
pub trait Notifier {
    fn notice(&self, text: String);

    fn warn(&self, warning: Diagnostic);

    /// Waits for up to `length`, and returns whether to keep trying.
    fn pause(&self, length: Duration) -> bool;
}

/// A command's claim on a state.
pub struct Claim<'a> {
    pub info: &'a LockInfo,
    pub locking: Locking,
    pub archives: &'a [&'a dyn Archive],
    pub notifier: &'a dyn Notifier,
}

struct Direct<'a>(RefCell<&'a mut dyn StateStore>);

struct Waiter<'a> {
    notifier: &'a dyn Notifier,
    began: Instant,
}

type DirectRecovery<'a, 's> = Recovery<'a, Direct<'s>, Blocking<'a>, Waiter<'a>>;

impl Claim<'_> {
    /// For a command that holds the lock longer than any one run: by this record the next knows that it has died.
    pub fn enrol(&self, journals: &dyn JournalStore, run: RunId) -> Result<(), Diagnostic> {
        let attempt = async || journals.enrol(run, &self.info.id);
        block_on(enrol(attempt, self.locking, &self.waiter())).map(drop)
    }

    /// Locks the state, taking over the lock of a dead run; folds in what dead runs and late workers
    /// left, and says so; and returns the state as it is then stored, with a doubt for each create that a run
    /// whose journal is out of reach may have begun. On an error it is not locked.
    pub fn take(&self, store: &mut dyn StateStore) -> Result<State, Diagnostic> {
        self.recover(store, |recovery| block_on(recovery.take()))
    }

    /// The state for a command that only reads. It is locked only if there is something to fold in,
    /// and read as it is if somebody else has it.
    pub fn peek(&self, store: &mut dyn StateStore) -> Result<State, Diagnostic> {
        self.recover(store, |recovery| block_on(recovery.peek()))
    }

    /// Adds a doubt for each create that the state's unfinished run may have begun. It is not stored, so the
    /// run's journal still fits if it turns up.
    pub fn presume_begun_unless_running(&self, state: &mut State) {
        block_on(unfinished::presume_begun_unless_running(&self.archives(), state));
    }

    fn archives(&self) -> Vec<Blocking<'_>> {
        self.archives.iter().map(|&archive| Blocking::Here(archive)).collect()
    }

    fn waiter(&self) -> Waiter<'_> {
        Waiter { notifier: self.notifier, began: Instant::now() }
    }

    fn recover<T>(&self, store: &mut dyn StateStore, work: impl FnOnce(DirectRecovery) -> T) -> T {
        let (info, locking, state) = (self.info, self.locking, &Direct(RefCell::new(store)));
        work(Recovery { info, locking, state, archives: &self.archives(), waiting: &self.waiter() })
    }
}

/// Every wait of a claim blocks, so one poll ends it. An executor would keep a backend from entering its own.
fn block_on<T>(recovery: impl Future<Output = T>) -> T {
    let mut recovery = pin!(recovery);
    loop {
        if let Poll::Ready(outcome) = recovery.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return outcome;
        }
    }
}

impl StateAccess for Direct<'_> {
    async fn request(&self, request: Request) -> Result<Option<State>, Error> {
        request.make(*self.0.borrow_mut(), &|| true)
    }
}

impl Waiting for Waiter<'_> {
    fn notice(&self, text: String) {
        self.notifier.notice(text);
    }

    fn warn(&self, warning: Diagnostic) {
        self.notifier.warn(warning);
    }

    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    async fn pause(&self, length: Duration) -> bool {
        self.notifier.pause(length)
    }
}
