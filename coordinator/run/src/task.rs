//! Lets a machine's long sequences be written as straight-line `async` code.
//!
//! A task can wait for three things only: a condition on the machine's state, the time, and the reply to a [`Call`].
//! Each of them changes only with an input, so no task needs a waker: after each input they are all polled, in the
//! order in which they began, until none gets further.

use std::any::Any;
use std::cell::{Cell, RefCell, RefMut};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use nigari_backend::StateStore;
use nigari_graph::RunId;

use crate::dispatcher::Dispatcher;
use crate::{Command, Map, Time};

type Task = Pin<Box<dyn Future<Output = ()>>>;
type Answer = Box<dyn Any + Send>;

/// Work that may block. The machine goes on when it is given the [`Reply`].
pub struct Call<On> {
    id: u64,
    work: Box<dyn FnOnce(&mut On) -> Answer + Send>,
}

pub struct Reply(u64, Answer);

impl<On> Call<On> {
    pub fn make(self, on: &mut On) -> Reply {
        Reply(self.id, (self.work)(on))
    }
}

/// A run's state in its backend, once that has been opened.
pub type Backend = Option<Box<dyn StateStore>>;

/// What all of a machine's tasks share.
#[derive(Clone)]
pub(crate) struct Context(Rc<Shared>);

struct Shared {
    now: Cell<Time>,
    dispatcher: RefCell<Dispatcher>,
    commands: RefCell<Vec<Command>>,
    spawned: RefCell<Vec<Task>>,
    calls: Cell<u64>,
    awaited: RefCell<Map<u64, Rc<Cell<Option<Answer>>>>>,
    /// The earliest time that a task waits for.
    alarm: Cell<Option<Duration>>,
    has_moved: Cell<bool>,
}

impl Context {
    pub fn new(dispatcher: Dispatcher) -> Self {
        Self(Rc::new(Shared {
            now: Cell::default(),
            dispatcher: dispatcher.into(),
            commands: RefCell::default(),
            spawned: RefCell::default(),
            calls: Cell::new(0),
            awaited: RefCell::default(),
            alarm: Cell::new(None),
            has_moved: Cell::new(false),
        }))
    }

    pub fn now(&self) -> Time {
        self.0.now.get()
    }

    pub fn dispatcher(&self) -> RefMut<'_, Dispatcher> {
        self.0.dispatcher.borrow_mut()
    }

    /// After all that the dispatcher has had to say so far.
    pub fn command(&self, command: Command) {
        let mut commands = self.0.commands.borrow_mut();
        self.dispatcher().flush(&mut commands);
        commands.push(command);
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.spawned.borrow_mut().push(Box::pin(task));
    }

    /// Waits until `look` finds something.
    pub async fn until<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        let found = poll_fn(|_| look().map_or(Poll::Pending, Poll::Ready)).await;
        self.0.has_moved.set(true);
        found
    }

    pub async fn when(&self, holds: impl Fn() -> bool) {
        self.until(|| holds().then_some(())).await;
    }

    /// Whether `length` has passed `since`. If not, the tasks are polled again when it has.
    pub fn has_passed(&self, length: Duration, since: Duration) -> bool {
        let time = since.saturating_add(length);
        let has_passed = self.now().elapsed >= time;
        if !has_passed {
            self.0.alarm.set(Some(self.0.alarm.get().map_or(time, |alarm| alarm.min(time))));
        }
        has_passed
    }

    /// Waits until something holds, but for no longer than `length`, and returns whether it does.
    pub async fn within(&self, length: Duration, holds: impl Fn() -> bool) -> bool {
        let since = self.now().elapsed;
        self.when(|| holds() || self.has_passed(length, since)).await;
        holds()
    }

    pub async fn sleep(&self, length: Duration) {
        self.within(length, || false).await;
    }

    /// Has `work` done on any thread that may block.
    pub async fn call<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        self.ask(Command::Call, |()| work()).await
    }

    /// Has `work` done after all earlier work on the run's backend.
    pub async fn call_backend<T: Send + 'static>(
        &self,
        run: RunId,
        work: impl FnOnce(&mut Backend) -> T + Send + 'static,
    ) -> T {
        self.ask(|call| Command::CallBackend(run, call), work).await
    }

    async fn ask<On, T: Send + 'static>(
        &self,
        command: impl FnOnce(Call<On>) -> Command,
        work: impl FnOnce(&mut On) -> T + Send + 'static,
    ) -> T {
        let (id, slot) = (self.0.calls.replace(self.0.calls.get() + 1), Rc::new(Cell::new(None)));
        self.0.awaited.borrow_mut().insert(id, slot.clone());
        self.command(command(Call { id, work: Box::new(|on| Box::new(work(on))) }));
        *self.until(|| slot.take()?.downcast().ok()).await
    }

    pub fn hear(&self, Reply(id, answer): Reply) {
        if let Some(slot) = self.0.awaited.borrow_mut().remove(&id) {
            slot.set(Some(answer));
        }
    }

    /// Waits until no other task has the turn.
    pub async fn take<'a>(&self, turn: &'a Turn) -> HeldTurn<'a> {
        self.until(|| (!turn.0.replace(true)).then(|| HeldTurn(turn))).await
    }
}

/// Keeps the tasks that share it from overlapping.
#[derive(Default)]
pub(crate) struct Turn(Cell<bool>);

pub(crate) struct HeldTurn<'a>(&'a Turn);

impl Drop for HeldTurn<'_> {
    fn drop(&mut self) {
        self.0.0.set(false);
    }
}

/// Runs `side` for as long as `main` lasts.
pub(crate) async fn beside<T>(main: impl Future<Output = T>, side: impl Future<Output = ()>) -> T {
    match futures::future::select(pin!(main), pin!(side)).await {
        futures::future::Either::Left((outcome, _)) => outcome,
        futures::future::Either::Right(((), main)) => main.await,
    }
}

pub(crate) struct Tasks {
    cx: Context,
    running: Vec<Task>,
}

impl Tasks {
    pub fn new(cx: Context) -> Self {
        Self { cx, running: Vec::new() }
    }

    pub fn set_time(&self, now: Time) {
        self.cx.0.now.set(now);
        self.cx.dispatcher().now = now;
    }

    /// Lets every task get as far as it can, and returns all the commands so far.
    pub fn settle(&mut self) -> Vec<Command> {
        let (shared, mut waker) = (&self.cx.0, std::task::Context::from_waker(Waker::noop()));
        loop {
            self.running.append(&mut shared.spawned.borrow_mut());
            shared.alarm.set(None);
            self.running.retain_mut(|task| task.as_mut().poll(&mut waker).is_pending());
            if !shared.has_moved.take() && shared.spawned.borrow().is_empty() {
                break;
            }
        }
        let mut commands = shared.commands.take();
        self.cx.dispatcher().flush(&mut commands);
        commands
    }

    pub fn alarm(&self) -> Option<Duration> {
        self.cx.0.alarm.get()
    }
}

impl Drop for Tasks {
    /// A task holds the context, which holds those that have not begun.
    fn drop(&mut self) {
        self.cx.0.spawned.take();
    }
}
