//! Writes an apply's working state to its backend, in the background and at the end.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nigari_backend::Error;
use nigari_state::State;

use crate::book::{Book, lock};
use crate::custody::Custody;

/// The waits between tries of a snapshot that the run cannot go on without.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

#[derive(Clone)]
pub(crate) struct Snapshots {
    pub book: Arc<Book>,
    custody: Arc<dyn Custody>,
    /// Held across a write, so that snapshots arrive in order. True once the last has been taken.
    closed: Arc<Mutex<bool>>,
}

/// A state that its backend would not take.
pub(crate) struct Unsaved {
    pub state: State,
    pub cause: Error,
}

impl Snapshots {
    pub fn new(book: Arc<Book>, custody: Arc<dyn Custody>) -> Self {
        Self { book, custody, closed: Arc::default() }
    }

    /// One try at a snapshot of a run that goes on. Blocks.
    pub fn save(&self) -> Result<(), Error> {
        let closed = lock(&self.closed);
        match (!*closed).then(|| self.book.snapshot(false)).flatten() {
            Some(state) => {
                self.flush().map_err(unjournaled)?;
                self.custody.write(&state)
            }
            None => Ok(()),
        }
    }

    /// The snapshot without the note of an unfinished run. No other is written after it.
    pub fn save_last(&self) -> Result<(), Box<Unsaved>> {
        let mut closed = lock(&self.closed);
        *closed = true;
        let Some(state) = self.book.snapshot(true) else { return Ok(()) };
        let written = match self.flush() {
            Err(error) if error.is_fenced() => Err(unjournaled(error)),
            // With a journal that is broken, a full disk say, the state is the only place for the results.
            Ok(()) | Err(_) => persistently(|| self.custody.write(&state)),
        };
        written.map_err(|cause| Box::new(Unsaved { state, cause }))
    }

    /// See [`Custody::is_provisional`].
    pub fn is_provisional(&self) -> bool {
        self.custody.is_provisional()
    }

    fn flush(&self) -> Result<(), nigari_store::StoreError> {
        futures::executor::block_on(self.book.journal.flush())
    }
}

fn unjournaled(cause: nigari_store::StoreError) -> Error {
    Error::Failed { action: "write the journal".into(), cause: cause.to_string() }
}

/// Tries a write a few times, while its failure is one that may pass.
pub(crate) fn persistently(write: impl Fn() -> Result<(), Error>) -> Result<(), Error> {
    for pause in PAUSES {
        match write() {
            Err(Error::Failed { action, cause }) => tracing::warn!("cannot {action}, trying again: {cause}"),
            outcome => return outcome,
        }
        std::thread::sleep(pause);
    }
    write()
}
