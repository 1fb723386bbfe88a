//! A run's thread's line to the dispatcher. Both directions are batched, because a message between
//! threads costs far more than a built-in resource does.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::Addr;
use crossbeam_channel::{Receiver, RecvTimeoutError};
use foldhash::{HashMap, HashSet};
use nigari_graph::{OpId, Outcome, ProviderId, ProviderSetup, Request, Response, RunId, Task};
use nigari_planner::{Ticket, Workers};
use nigari_scheduler::{Cause, Demand, Effect, Policy};
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, Diagnostics};

use super::Halt;
use crate::custody::Custody;
use crate::dispatcher::{Audience, Dispatcher, Inbound, Inherited, Interruption, Open, Order, Orders, Work};
use crate::recovery::Bystander;
use crate::{Activity, Event, IdKey, Step, Verdict};

/// Enough to spread the cost of a message, and few enough that workers are not kept idle.
const BATCH: usize = 64;

pub(crate) struct Session {
    pub run: RunId,
    pub policy: Arc<Policy>,
    pub span: tracing::Span,
    dispatcher: Addr<Dispatcher>,
    audience: Audience,
    custody: Option<Arc<dyn Custody>>,
    inbox: Receiver<Vec<Inbound>>,
    backlog: RefCell<VecDeque<Inbound>>,
    orders: RefCell<Vec<Order>>,
    interruption: Cell<Option<Interruption>>,
    deposed: Cell<bool>,
    calls: Cell<u64>,
    tickets: RefCell<HashMap<u64, Ticket>>,
}

impl Session {
    /// Opens the run with the dispatcher. The session may then move to the run's thread.
    pub fn open(
        run: RunId,
        dispatcher: Addr<Dispatcher>,
        policy: Arc<Policy>,
        audience: Audience,
        inherited: Inherited,
    ) -> Self {
        let (sender, inbox) = crossbeam_channel::unbounded();
        let span = tracing::info_span!("run", %run, succeeded = tracing::field::Empty);
        let open = Open {
            run,
            policy: policy.clone(),
            inbox: sender,
            audience: audience.clone(),
            span: span.clone(),
            inherited,
        };
        dispatcher.do_send(open);
        Self {
            run,
            policy,
            span,
            dispatcher,
            audience,
            custody: None,
            inbox,
            backlog: RefCell::default(),
            orders: RefCell::default(),
            interruption: Cell::new(None),
            deposed: Cell::new(false),
            calls: Cell::new(0),
            tickets: RefCell::default(),
        }
    }

    /// Names who takes in the files that workers change.
    pub fn pass_files_to(&mut self, custody: Arc<dyn Custody>) {
        self.custody = Some(custody);
    }

    pub fn order(&self, order: Order) {
        self.orders.borrow_mut().push(order);
        if self.orders.borrow().len() >= BATCH {
            self.flush();
        }
    }

    pub fn flush(&self) {
        let orders = self.orders.take();
        if !orders.is_empty() {
            self.dispatcher.do_send(Orders(self.run, orders));
        }
    }

    /// Closes the run, and waits until the dispatcher has said its last about it.
    pub fn close(&self, saved: bool) {
        self.order(Order::Close { saved });
        self.flush();
        self.inbox.iter().for_each(drop);
    }

    pub fn announce(&self, event: Event) {
        self.announce_all(vec![event]);
    }

    pub fn announce_all(&self, events: Vec<Event>) {
        (self.audience)(events);
    }

    pub fn report(&self, diagnostics: Diagnostics) {
        if !diagnostics.is_empty() {
            self.announce(Event::Diagnostics(diagnostics));
        }
    }

    /// Reports what a halt has left unsaid. `None` if the run was taken from this process.
    pub fn verdict_of(&self, outcome: Result<(), Halt>) -> Option<Verdict> {
        match outcome {
            Ok(()) => Some(Verdict::Succeeded),
            Err(Halt::Deposed) => None,
            Err(Halt::Declined) => Some(Verdict::Declined),
            Err(Halt::Interrupted) => Some(Verdict::Interrupted),
            Err(Halt::Failed(diagnostics)) => {
                self.report(diagnostics);
                Some(Verdict::Failed)
            }
        }
    }

    pub fn work(&self, request: Request) -> Work {
        Work { demand: Demand::of(&request), step: Step::of(&request.call), request }
    }

    /// The next message, in order.
    pub fn next(&self) -> Result<Inbound, Halt> {
        loop {
            if let Some(inbound) = self.backlog.borrow_mut().pop_front() {
                return Ok(inbound);
            }
            self.wait(None)?;
        }
    }

    /// The operations that have come to be evaluated, ahead of their turn.
    pub fn take_evaluations(&self) -> Vec<OpId> {
        let mut operations = Vec::new();
        self.backlog.borrow_mut().retain(|inbound| {
            let Inbound::Evaluate(operation) = inbound else { return true };
            operations.push(*operation);
            false
        });
        operations
    }

    /// Fails if the run has been interrupted, or has lost its dispatcher.
    pub fn check(&self) -> Result<(), Halt> {
        while !self.inbox.is_empty() {
            self.wait(None)?;
        }
        self.wait(Some(Instant::now()))?;
        self.interruption.get().map_or(Ok(()), |why| Err(why.into()))
    }

    /// Adds one batch to the backlog, unless the deadline comes first.
    fn wait(&self, deadline: Option<Instant>) -> Result<(), Halt> {
        self.flush();
        let batch = match deadline {
            Some(deadline) => self.inbox.recv_deadline(deadline),
            None => self.inbox.recv().map_err(RecvTimeoutError::from),
        };
        self.deposed.set(matches!(batch, Err(RecvTimeoutError::Disconnected)));
        for inbound in batch.unwrap_or_default() {
            match (&inbound, &self.custody) {
                (Inbound::Interrupted(why), _) => {
                    self.interruption.set(self.interruption.get().or(Some(*why)))
                }
                (Inbound::Files(written), Some(custody)) => {
                    if let Err(error) = custody.receive_files(written) {
                        self.order(Order::Fail(error));
                    }
                }
                _ => {}
            }
            self.backlog.borrow_mut().push_back(inbound);
        }
        if self.deposed.get() { Err(Halt::Deposed) } else { Ok(()) }
    }

    fn submit(&self, request: Request) -> u64 {
        let call = self.calls.replace(self.calls.get() + 1);
        self.order(Order::Call { call, route: self.policy.route_of(&request), work: self.work(request) });
        call
    }
}

impl Workers for Session {
    fn send(&self, ticket: Ticket, request: Request) {
        self.tickets.borrow_mut().insert(self.submit(request), ticket);
    }

    fn receive(&self) -> Option<(Ticket, Response)> {
        while self.interruption.get().is_none() {
            if let Some((Task::Call(call), response)) = self.next().ok()?.into_response()
                && let Some(ticket) = self.tickets.borrow_mut().remove(&call)
            {
                return Some((ticket, response));
            }
        }
        None
    }

    fn call(&self, request: Request) -> Response {
        self.call_together(vec![request]).pop().unwrap_or_else(|| Response::failure(cancelled()))
    }

    fn call_together(&self, requests: Vec<Request>) -> Vec<Response> {
        let outlast_interrupts =
            requests.iter().all(|request| Demand::of(request).effect == Effect::Function);
        let calls: Vec<_> = requests.into_iter().map(|request| Task::Call(self.submit(request))).collect();
        let mut awaited: HashSet<_> = calls.iter().copied().collect();
        let (mut responses, mut searched) = (HashMap::default(), self.backlog.borrow().len());
        while !awaited.is_empty()
            && (outlast_interrupts || self.interruption.get().is_none())
            && self.wait(None).is_ok()
        {
            let mut backlog = self.backlog.borrow_mut();
            for inbound in backlog.split_off(searched) {
                match inbound.task().is_some_and(|task| awaited.remove(&task)) {
                    true => responses.extend(inbound.into_response()),
                    false => backlog.push_back(inbound),
                }
            }
            searched = backlog.len();
        }
        calls
            .iter()
            .map(|call| responses.remove(call).unwrap_or_else(|| Response::failure(cancelled())))
            .collect()
    }

    fn open(&self, setup: &Arc<ProviderSetup>) {
        let route = self.policy.route(Some((&setup.addr, setup.traits())), None);
        self.order(Order::OpenProvider { setup: setup.clone(), route });
    }

    fn close(&self, provider: ProviderId) {
        self.order(Order::CloseProvider(provider));
    }

    fn end_phase(&self) {
        self.order(Order::ClosePhase);
    }

    /// Pools differ in their credentials, and so in what they see.
    fn cache(&self) -> Option<nigari_cache::Cache> {
        Some(nigari_cache::Cache::shared()?.within(&self.policy.rules().pool))
    }

    fn note_read(&self, addr: &InstanceAddr, succeeded: bool, elapsed: Duration) {
        // No attempt has this key.
        let key = u64::MAX;
        let step = Arc::new(Step {
            addr: addr.clone(),
            deposed: None,
            activity: Activity::Read,
            id: None,
            id_key: IdKey::Id,
        });
        self.announce_all(vec![
            Event::Began { key, step: step.clone(), worker: "coordinator".into() },
            Event::Ended { key, step, succeeded, id: None, id_key: IdKey::Id, elapsed },
        ]);
    }
}

impl Bystander for Session {
    fn notice(&self, text: String) {
        self.announce(Event::Notice(text));
    }

    fn warn(&self, warning: Diagnostic) {
        self.report(warning.into());
    }

    fn pause(&self, length: Duration) -> bool {
        self.wait(Some(Instant::now() + length)).and_then(|()| self.check()).is_ok()
    }
}

impl Inbound {
    fn task(&self) -> Option<Task> {
        match self {
            Self::Response(task, _) | Self::Abandoned { task, .. } => Some(*task),
            _ => None,
        }
    }

    /// A task's response, which is made up if no worker gave one.
    pub(super) fn into_response(self) -> Option<(Task, Response)> {
        match self {
            Self::Response(task, response) | Self::Abandoned { task, last_words: Some(response), .. } => {
                let mut response = Arc::unwrap_or_clone(response);
                if let Outcome::StillOpen(value) = &response.outcome {
                    response.outcome = Outcome::Value(value.clone());
                }
                Some((task, response))
            }
            Self::Abandoned { task, cause, worker, last_words: None } => {
                let worker = worker.unwrap_or_default();
                let detail = match cause {
                    Cause::Cancelled => return Some((task, Response::failure(cancelled()))),
                    Cause::WorkerLost(_) => {
                        format!(
                            "The worker {worker} was restarted, or stayed away for longer than its grace."
                        )
                    }
                    Cause::Interrupted(_) => {
                        format!("The worker {worker} or its provider died during the call.")
                    }
                };
                let error = Diagnostic::error("A call was never answered", detail);
                Some((task, Response { outcome: Outcome::Lost, ..Response::failure(error) }))
            }
            _ => None,
        }
    }
}

fn cancelled() -> Diagnostic {
    Diagnostic::error("The run was interrupted", "A call to a provider was not made.")
}
