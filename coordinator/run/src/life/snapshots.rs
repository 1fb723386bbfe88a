//! Writes an apply's working state to its backend, in the background and at the end.

use std::time::Duration;

use nigari_backend::Error;
use nigari_scheduler::Event as Input;
use nigari_state::State;
use nigari_store::StoreError;
use nigari_value::Diagnostic;

use super::Persistence;
use crate::live::Driven;
use crate::recovery::{Request, Waiting};
use crate::task::Turn;

/// The waits between tries of a snapshot that the run cannot go on without.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

pub(super) struct Snapshots<'a, P> {
    run: &'a Driven,
    persistence: &'a P,
    /// Held across a write, so that snapshots arrive in order.
    turn: Turn,
}

/// A state that its backend would not take.
pub(super) struct Unsaved {
    pub state: State,
    pub cause: Error,
}

impl<'a, P: Persistence> Snapshots<'a, P> {
    pub fn new(run: &'a Driven, persistence: &'a P) -> Self {
        Self { run, persistence, turn: Turn::default() }
    }

    /// Takes the snapshots that the scheduler asks for, and those that creates wait for. It does not return.
    pub async fn keep_up(&self) {
        let (Driven { cx, live }, id, mut has_complained) = (self.run, self.run.live.id, false);
        loop {
            let is_wanted = || live.wants_snapshot.get() || cx.dispatcher().has_unstored_creates(id);
            cx.when(|| live.journal.borrow().takes_snapshots() && is_wanted()).await;
            let creates = cx.dispatcher().unstored_creates(id);
            if !creates.is_empty() {
                if let Err(cause) = self.save_persistently().await {
                    let detail = format!("{cause}\n\nNothing new was started from then on.");
                    cx.dispatcher().fail(id, Diagnostic::error("The state cannot be saved", detail));
                }
                cx.dispatcher().let_through(id, &creates);
                continue;
            }
            live.wants_snapshot.set(false);
            let outcome = match self.save().await {
                Ok(true) => Input::Saved { run: id },
                Ok(false) => Input::SaveFailed { run: id },
                Err(error) => {
                    if !std::mem::replace(&mut has_complained, true) {
                        self.run.notice(format!(
                            "A snapshot of the state was not saved, and will be tried again: {error}"
                        ));
                    }
                    Input::SaveFailed { run: id }
                }
            };
            cx.dispatcher().feed(outcome);
        }
    }

    /// One try at a snapshot of a run that goes on. There is none after the last.
    async fn save(&self) -> Result<bool, Error> {
        let _turn = self.run.cx.take(&self.turn).await;
        let Some(state) = self.run.live.journal.borrow_mut().snapshot(false) else { return Ok(false) };
        self.run.flush_journal().await.map_err(unjournaled)?;
        self.persistence.request(Request::Write(state)).await.map(|_| true)
    }

    pub async fn save_persistently(&self) -> Result<(), Error> {
        self.persistently(async || self.save().await.map(drop)).await
    }

    /// The snapshot without the note of an unfinished run.
    pub async fn save_last(&self) -> Result<(), Box<Unsaved>> {
        let _turn = self.run.cx.take(&self.turn).await;
        let Some(state) = self.run.live.journal.borrow_mut().snapshot(true) else { return Ok(()) };
        let written = match self.run.flush_journal().await {
            Err(error) if error.is_fenced() => Err(unjournaled(error)),
            // With a journal that is broken, a full disk say, the state is the only place for the results.
            Ok(()) | Err(_) => self.write_persistently(&state).await,
        };
        written.map_err(|cause| Box::new(Unsaved { state, cause }))
    }

    pub async fn write_persistently(&self, state: &State) -> Result<(), Error> {
        self.persistently(async || self.persistence.request(Request::Write(state.clone())).await.map(drop))
            .await
    }

    /// Tries a write a few times, while its failure is one that may pass.
    async fn persistently(&self, write: impl AsyncFn() -> Result<(), Error>) -> Result<(), Error> {
        for pause in PAUSES {
            match write().await {
                Err(Error::Failed { action, cause }) => {
                    tracing::warn!("cannot {action}, trying again: {cause}")
                }
                outcome => return outcome,
            }
            self.run.cx.sleep(pause).await;
        }
        write().await
    }
}

fn unjournaled(cause: StoreError) -> Error {
    Error::Failed { action: "write the journal".into(), cause: cause.to_string() }
}
