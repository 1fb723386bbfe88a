//! A run without a cluster: its journal is in a store for its state alone, and its events go to the command.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use nigari_backend::{Error, LockInfo};
use nigari_graph::Origin;
use nigari_proto::cluster::RunContext;
use nigari_scheduler::{History, Policy};
use nigari_state::State;
use nigari_store::{RunStore, Sink};
use nigari_value::{Diagnostic, Diagnostics};

use super::{Ending, Persistence, Storage, still_locked};
use crate::feed::{Feed, ends_run};
use crate::live::{Driven, Live};
use crate::recovery::{
    Archive, Blocking, JournalStore, Locking, Recovery, Request, StateAccess, enrol, unusable,
};
use crate::task::Context;
use crate::{Command, Event, Goal, LinkId, Report, Timeline};

const COMMAND: LinkId = LinkId(0);

pub struct LocalRun {
    pub context: Arc<RunContext>,
    pub policy: Arc<Policy>,
    pub goal: Goal,
    pub origin: Origin,
    pub lock: LockInfo,
    pub locking: Locking,
    /// Whether the state is a file on this machine.
    pub has_state_file: bool,
    /// Where its journal goes.
    pub journals: Arc<dyn JournalStore>,
    /// Where else earlier runs may have left theirs.
    pub others: Vec<Arc<dyn Archive>>,
    pub directory: Arc<dyn Directory>,
}

/// What a run leaves in its working directory. Both calls may block.
pub trait Directory: Send + Sync {
    /// Keeps a state that its backend refused, and says what came of that.
    fn rescue(&self, state: &State) -> Diagnostic;

    /// For a run that has begun to apply.
    fn remember(&self, report: Report, timeline: Timeline);
}

struct Local<'a> {
    run: &'a Driven,
    job: &'a LocalRun,
    /// Once the run is on record there.
    store: RefCell<Option<Arc<dyn RunStore>>>,
    is_unlocked: Cell<bool>,
}

pub(crate) fn start(cx: &Context, job: LocalRun) {
    let run = open(cx, job.context.clone(), job.policy.clone());
    let Driven { cx, live } = run.clone();
    live.feed.borrow_mut().follow(COMMAND);
    run.cx.clone().spawn(async move {
        let local = Local { run: &run, job: &job, store: RefCell::default(), is_unlocked: Cell::new(false) };
        let report = super::live(&run, &local, &job.goal, &job.origin, None).await;
        // The command may exit with the last event, and a journal store gives up its lease only when it is dropped.
        drop(local);
        drop(job);
        run.announce(Event::Finished(report.into()));
    });
    cx.clone().spawn(async move {
        loop {
            let events = cx.until(|| live.feed.borrow_mut().take_news(COMMAND)).await;
            let is_last = ends_run(&events);
            cx.command(Command::Events(live.id, events));
            if is_last {
                return;
            }
        }
    });
}

pub(crate) fn lend(cx: &Context, context: Arc<RunContext>, policy: Arc<Policy>) {
    let Driven { cx, live } = open(cx, context, policy);
    cx.clone().spawn(async move {
        cx.until(|| live.evaluated.take()).await;
        cx.dispatcher().close(live.id, true);
        cx.command(Command::Close(live.id));
    });
}

fn open(cx: &Context, context: Arc<RunContext>, policy: Arc<Policy>) -> Driven {
    let live = Rc::new(Live::new(context.run, Feed::default()));
    cx.dispatcher().open(live.clone(), policy, History::default());
    cx.dispatcher().introduce(context);
    Driven { cx: cx.clone(), live }
}

impl Local<'_> {
    async fn call<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.run.cx.call_backend(self.run.live.id, |_| work()).await
    }
}

impl StateAccess for Local<'_> {
    async fn request(&self, request: Request) -> Result<Option<State>, Error> {
        self.run.request(request, Arc::new(|| true)).await
    }
}

impl Persistence for Local<'_> {
    const CAN_BE_TAKEN_OVER: bool = false;

    async fn acquire(&self) -> Result<State, Diagnostic> {
        let LocalRun { journals, others, lock, locking, .. } = self.job;
        let attempt = async || {
            let (id, journals, lock) = (self.run.live.id, journals.clone(), lock.id.clone());
            self.call(move || journals.enrol(id, &lock)).await
        };
        self.store.replace(Some(enrol(attempt, *locking, self.run).await?));
        let own: Arc<dyn Archive> = journals.clone();
        let archives: Vec<_> = [own]
            .into_iter()
            .chain(others.clone())
            .map(|archive| Blocking::Beside(self.run, archive))
            .collect();
        Recovery { info: lock, locking: *locking, state: self, archives: &archives, waiting: self.run }
            .take()
            .await
    }

    async fn open_journal(&self) -> Result<Box<dyn Sink>, Diagnostic> {
        let (id, store) = (self.run.live.id, self.store.borrow().clone().ok_or_else(super::internal_error)?);
        let opened = self.call(move || store.open_journal(id)).await;
        opened.map(|(_, sink)| sink).map_err(unusable)
    }

    fn journal_place(&self) -> String {
        self.job.journals.place()
    }

    fn is_apart_from_journal(&self) -> bool {
        !(self.job.has_state_file && self.job.journals.is_on_this_machine())
    }

    async fn release(&self, Ending { report, storage, .. }: Ending) -> Diagnostics {
        let mut problems = Diagnostics::new();
        if let Storage::Refused(state) = storage {
            let directory = self.job.directory.clone();
            problems.push(self.call(move || directory.rescue(&state)).await);
        }
        let unlocked = self.request(Request::Unlock).await;
        self.is_unlocked.set(unlocked.is_ok());
        problems.extend(unlocked.err().as_ref().map(still_locked));
        if report.applied.is_some() {
            let directory = self.job.directory.clone();
            let timeline = std::mem::take(&mut self.run.live.feed.borrow_mut().timeline).ending_with(&report);
            self.call(move || directory.remember(report, timeline)).await;
        }
        problems
    }

    /// The record stays while the lock does, since only that shows that the lock may be taken over.
    async fn tidy(&self, saved: bool) -> Diagnostics {
        let id = self.run.live.id;
        let Some(store) = self.store.take().filter(|_| saved && self.is_unlocked.get()) else {
            return Diagnostics::new();
        };
        let removed = self.call(move || store.remove_run(id)).await;
        let warning = |error: Diagnostic| Diagnostic::warning(error.summary, error.detail);
        removed.err().map(|cause| warning(unusable(cause))).into_iter().collect()
    }
}
