//! What a run has only while this process drives it. The dispatcher and the run's tasks meet here.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nigari_backend::Error;
use nigari_graph::RunId;
use nigari_state::State;
use nigari_value::Diagnostics;

use crate::Event;
use crate::evaluation::{Evaluated, Interruption, Written};
use crate::feed::Feed;
use crate::journal::Journal;
use crate::recovery::{Request, Waiting};
use crate::relay::Relay;
use crate::task::Context;
use crate::wire::Secrets;

pub(crate) struct Live {
    pub id: RunId,
    pub feed: RefCell<Feed>,
    pub journal: RefCell<Journal>,
    pub relay: RefCell<Relay>,
    pub secrets: RefCell<Option<Secrets>>,
    /// The files that workers with disks of their own have changed, and how many of these sets the store has.
    pub files: RefCell<Vec<Written>>,
    pub stored_files: Cell<usize>,
    /// Why it was first interrupted.
    pub interruption: Cell<Option<Interruption>>,
    /// When it was told to kill its providers.
    pub killed: Cell<Option<Duration>>,
    /// Whether it has stopped waiting for whatever has not answered since.
    pub has_given_up: Cell<bool>,
    /// The latest answer about a plan: its round, and whether it approves.
    pub answer: Cell<Option<(u16, bool)>>,
    pub evaluated: Cell<Option<Evaluated>>,
    /// Whether the evaluator has answered a ping.
    pub is_responsive: Cell<bool>,
    /// Whether the scheduler has asked for a snapshot that has not been begun.
    pub wants_snapshot: Cell<bool>,
    pub span: tracing::Span,
}

impl Live {
    pub fn new(id: RunId, feed: Feed) -> Self {
        Self {
            id,
            feed: feed.into(),
            journal: RefCell::default(),
            relay: RefCell::default(),
            secrets: RefCell::default(),
            files: RefCell::default(),
            stored_files: Cell::new(0),
            interruption: Cell::new(None),
            killed: Cell::new(None),
            has_given_up: Cell::new(false),
            answer: Cell::new(None),
            evaluated: Cell::new(None),
            is_responsive: Cell::new(false),
            wants_snapshot: Cell::new(false),
            span: tracing::info_span!(parent: None, "run", run = %id, succeeded = tracing::field::Empty),
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interruption.get().is_some()
    }
}

/// A run as one of its tasks holds it.
#[derive(Clone)]
pub(crate) struct Driven {
    pub cx: Context,
    pub live: Rc<Live>,
}

impl Driven {
    pub fn announce(&self, event: Event) {
        self.live.feed.borrow_mut().publish(event, self.cx.now().wall);
    }

    pub fn report(&self, diagnostics: Diagnostics) {
        if !diagnostics.is_empty() {
            self.announce(Event::Diagnostics(diagnostics));
        }
    }

    /// Of the run's own backend.
    pub async fn request(
        &self,
        request: Request,
        may_write: Arc<dyn Fn() -> bool + Send + Sync>,
    ) -> Result<Option<State>, Error> {
        // A state that was never opened is not locked either.
        let make = move |backend: &mut crate::Backend| match backend {
            Some(store) => request.make(&mut **store, &*may_write),
            None if matches!(request, Request::Unlock) => Ok(None),
            None => Err(Error::Config("the state has not been opened".into())),
        };
        self.cx.call_backend(self.live.id, make).await
    }

    /// Waits until the store has the files that have come so far.
    pub async fn await_files(&self) {
        let count = self.live.files.borrow().len();
        self.cx.when(|| self.live.stored_files.get() >= count).await;
    }
}

impl Waiting for Driven {
    fn notice(&self, text: String) {
        self.announce(Event::Notice(text));
    }

    fn warn(&self, warning: nigari_value::Diagnostic) {
        self.report(warning.into());
    }

    fn now(&self) -> Duration {
        self.cx.now().elapsed
    }

    async fn pause(&self, length: Duration) -> bool {
        !self.cx.within(length, || self.live.is_interrupted()).await
    }
}
