//! An evaluator's line to its coordinator. Both directions are batched, because a message between threads costs far
//! more than a built-in resource does.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use nigari_graph::{OpId, ProviderId, ProviderSetup, Request, Response, Task};
use nigari_planner::{Ticket, Workers};
use nigari_run::evaluation::{Evaluated, Inbound, Order, Outlet, Work, Written, cancelled};
use nigari_run::{Activity, Event, IdKey, Input, Step};
use nigari_scheduler::{Demand, Effect, Policy};
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, watchdog};

use super::files::BundleFiles;
use super::{Budget, Line};
use crate::actors::Feed;

/// Enough to spread the cost of a message, and few enough that workers are not kept idle.
const BATCH: usize = 64;

pub(super) struct Session {
    line: Line,
    files: OnceCell<Rc<BundleFiles>>,
    /// Those that have come before the bundle was unpacked.
    early_files: RefCell<Vec<Written>>,
    backlog: RefCell<VecDeque<Inbound>>,
    orders: RefCell<Vec<Order>>,
    is_interrupted: Cell<bool>,
    calls: Cell<u64>,
    tickets: RefCell<HashMap<u64, Ticket>>,
}

impl Session {
    /// On the evaluator's thread, whose expressions from now on end when it is stopped or exceeds its `budget`.
    pub fn open(line: Line, budget: Option<Budget>) -> Self {
        let (run, actor, is_stopped) = (line.run, line.actor.clone(), line.is_stopped.clone());
        let (meter, has_failed) = (budget.map(Budget::meter), Cell::new(false));
        if budget.is_some() {
            line.priority.attach();
        }
        watchdog::install(budget.is_some(), move |claim| {
            if is_stopped.load(Ordering::Relaxed) {
                return Some(Diagnostic::error(
                    "The run was interrupted",
                    "An expression was not evaluated.",
                ));
            }
            let error = meter.as_ref()?.objection(claim)?;
            if !has_failed.replace(true) {
                actor.do_send(Feed(Input::Evaluator(run, vec![Order::Fail(error.clone())])));
            }
            Some(error)
        });
        let (files, early_files, backlog, orders, is_interrupted, calls, tickets) = Default::default();
        Self { line, files, early_files, backlog, orders, is_interrupted, calls, tickets }
    }

    pub fn policy(&self) -> &Policy {
        &self.line.policy
    }

    /// Names who takes in the files that workers change.
    pub fn pass_files_to(&self, files: Rc<BundleFiles>) {
        self.files.get_or_init(|| files);
        self.early_files.take().into_iter().for_each(|written| self.receive_files(written));
    }

    fn receive_files(&self, written: Written) {
        match self.files.get() {
            Some(files) => {
                files.apply(&written.changes).unwrap_or_else(|error| self.order(Order::Fail(error)))
            }
            None => self.early_files.borrow_mut().push(written),
        }
    }

    fn flush(&self) {
        let orders = self.orders.take();
        if !orders.is_empty() {
            self.line.actor.do_send(Feed(Input::Evaluator(self.line.run, orders)));
        }
    }

    pub fn answer(&self, evaluated: Evaluated) {
        self.order(Order::Done(evaluated));
        self.flush();
    }

    /// The next message, in order. `None` once the run has closed.
    pub fn next(&self) -> Option<Inbound> {
        loop {
            if let Some(inbound) = self.backlog.borrow_mut().pop_front() {
                return Some(inbound);
            }
            self.wait()?;
        }
    }

    /// Passes over the answers that earlier work has not waited for.
    pub fn next_work(&self) -> Option<Work> {
        std::iter::from_fn(|| self.next()).find_map(|inbound| match inbound {
            Inbound::Work(work) => Some(*work),
            _ => None,
        })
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

    /// Adds one batch to the backlog.
    fn wait(&self) -> Option<()> {
        self.flush();
        for inbound in self.line.inbox.recv().ok()? {
            match inbound {
                Inbound::Interrupted => self.is_interrupted.set(true),
                Inbound::Files(written) => self.receive_files(written),
                Inbound::Ping => self.order(Order::Pong),
                inbound => self.backlog.borrow_mut().push_back(inbound),
            }
        }
        Some(())
    }

    fn submit(&self, request: Request) -> u64 {
        let call = self.calls.replace(self.calls.get() + 1);
        self.order(Order::Call { call, route: self.policy().route_of(&request), request: request.into() });
        call
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.line.priority.detach();
    }
}

impl Outlet for &Session {
    fn order(&self, order: Order) {
        self.orders.borrow_mut().push(order);
        if self.orders.borrow().len() >= BATCH {
            self.flush();
        }
    }
}

impl Workers for Session {
    fn send(&self, ticket: Ticket, request: Request) {
        self.tickets.borrow_mut().insert(self.submit(request), ticket);
    }

    fn receive(&self) -> Option<(Ticket, Response)> {
        while !self.is_interrupted.get() {
            let next = self.backlog.borrow_mut().pop_front();
            let Some(inbound) = next else {
                self.wait()?;
                continue;
            };
            if let Some((Task::Call(call), response)) = inbound.into_response()
                && let Some(ticket) = self.tickets.borrow_mut().remove(&call)
            {
                return Some((ticket, response));
            }
        }
        None
    }

    fn call(&self, request: Request) -> Response {
        self.call_together(vec![request]).pop().unwrap_or_else(cancelled)
    }

    fn call_together(&self, requests: Vec<Request>) -> Vec<Response> {
        let outlast_interrupts =
            requests.iter().all(|request| Demand::of(request).effect == Effect::Function);
        let calls: Vec<_> = requests.into_iter().map(|request| Task::Call(self.submit(request))).collect();
        let mut awaited: HashSet<_> = calls.iter().copied().collect();
        let (mut responses, mut searched) = (HashMap::default(), self.backlog.borrow().len());
        while !awaited.is_empty()
            && (outlast_interrupts || !self.is_interrupted.get())
            && self.wait().is_some()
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
        calls.iter().map(|call| responses.remove(call).unwrap_or_else(cancelled)).collect()
    }

    fn open(&self, setup: &Arc<ProviderSetup>) {
        let route = self.policy().route(Some((&setup.addr, setup.traits())), None);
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
        Some(nigari_cache::Cache::shared()?.within(&self.policy().rules().pool))
    }

    fn note_read(&self, addr: &InstanceAddr, succeeded: bool, elapsed: Duration) {
        // No attempt has this key.
        let (key, id_key) = (u64::MAX, IdKey::Id);
        let step =
            Arc::new(Step { addr: addr.clone(), deposed: None, activity: Activity::Read, id: None, id_key });
        self.order(Order::Announce(Event::Began { key, step: step.clone(), worker: "coordinator".into() }));
        self.order(Order::Announce(Event::Ended { key, step, succeeded, id: None, id_key, elapsed }));
    }
}
