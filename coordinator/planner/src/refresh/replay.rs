//! Lets a minimal plan walk again without the providers' noticing: they stay logged in, ephemeral resources stay
//! open, and a call that was answered is not made twice.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use nigari_cache::Cache;
use nigari_graph::{Call, Goal, Outcome, Prior, ProviderId, ProviderSetup, Request, Response};
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostics, Value};

use crate::{Ticket, Workers};

pub(crate) struct Replay<'w> {
    workers: &'w dyn Workers,
    configs: RefCell<HashMap<ProviderId, Option<Value>>>,
    asked: RefCell<HashMap<Ticket, (Subject, Question)>>,
    answers: RefCell<HashMap<Subject, (Question, Response)>>,
    ready: RefCell<VecDeque<(Ticket, Response)>>,
    closings: RefCell<HashMap<InstanceAddr, Request>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Subject {
    addr: InstanceAddr,
    /// Where the stored object is in memory, which tells an instance's deposed objects apart.
    object: Option<usize>,
    refresh: bool,
}

/// All of a request that can differ from one walk to the next.
#[derive(PartialEq)]
struct Question {
    provider: ProviderId,
    config: Option<Value>,
    import: Option<Value>,
    force_replace: bool,
}

impl<'w> Replay<'w> {
    pub fn new(workers: &'w dyn Workers) -> Self {
        let (configs, asked, answers, ready, closings) = Default::default();
        Self { workers, configs, asked, answers, ready, closings }
    }

    /// Closes the ephemeral resources. The end of the phase closes the providers.
    pub fn finish(self) -> Diagnostics {
        let closings = self.closings.into_inner().into_values().collect();
        self.workers.call_together(closings).into_iter().flat_map(|closed| closed.diagnostics).collect()
    }
}

fn describe(request: &Request) -> Option<(Subject, Question)> {
    let provider = request.provider.as_ref()?.id;
    let mut subject = Subject { addr: request.call.addr()?.clone(), object: None, refresh: false };
    let mut question = Question { provider, config: None, import: None, force_replace: false };
    match &request.call {
        Call::ReadData(call) => question.config = Some(call.config.clone()),
        Call::OpenEphemeral { config, .. } => question.config = Some(config.clone()),
        Call::Plan(call) => {
            subject.refresh = call.refresh;
            match &call.prior {
                Prior::Absent => {}
                Prior::Stored(object) | Prior::Moved { object, .. } => {
                    subject.object = Some(Arc::as_ptr(object).addr());
                }
                Prior::Import { id } => question.import = Some(id.as_str().into()),
                Prior::ImportByIdentity(identity) => question.import = Some(identity.clone()),
            }
            if let Goal::Configure { desired, force_replace } = &call.goal {
                (question.config, question.force_replace) = (Some(desired.config.clone()), *force_replace);
            }
        }
        _ => return None,
    }
    Some((subject, question))
}

impl Workers for Replay<'_> {
    fn send(&self, ticket: Ticket, request: Request) {
        if let Call::CloseEphemeral { addr } = &request.call {
            self.closings.borrow_mut().insert(addr.clone(), request);
            return self.ready.borrow_mut().push_back((ticket, Response::new(Outcome::Done)));
        }
        if let Some((subject, question)) = describe(&request) {
            match self.answers.borrow().get(&subject).filter(|(asked, _)| *asked == question) {
                Some((_, response)) => return self.ready.borrow_mut().push_back((ticket, response.clone())),
                None => self.asked.borrow_mut().insert(ticket, (subject, question)),
            };
        }
        self.workers.send(ticket, request);
    }

    fn receive(&self) -> Option<(Ticket, Response)> {
        if let Some(ready) = self.ready.borrow_mut().pop_front() {
            return Some(ready);
        }
        let (ticket, response) = self.workers.receive()?;
        if let Some((subject, question)) = self.asked.borrow_mut().remove(&ticket) {
            self.answers.borrow_mut().insert(subject, (question, response.clone()));
        }
        Some((ticket, response))
    }

    fn call(&self, request: Request) -> Response {
        self.workers.call(request)
    }

    fn call_together(&self, requests: Vec<Request>) -> Vec<Response> {
        self.workers.call_together(requests)
    }

    /// An instance logs in again only if its configuration has come out differently.
    fn open(&self, setup: &Arc<ProviderSetup>) {
        match self.configs.borrow_mut().insert(setup.id, setup.config.clone()) {
            Some(earlier) if earlier == setup.config => return,
            Some(_) => {
                let is_its =
                    |request: &Request| request.provider.as_ref().is_some_and(|it| it.id == setup.id);
                self.closings.borrow_mut().retain(|_, request| !is_its(request));
                self.answers.borrow_mut().retain(|_, (question, _)| question.provider != setup.id);
                self.workers.close(setup.id);
            }
            None => {}
        }
        self.workers.open(setup);
    }

    fn close(&self, _: ProviderId) {}

    fn end_phase(&self) {
        self.workers.end_phase();
    }

    fn note_read(&self, addr: &InstanceAddr, succeeded: bool, elapsed: Duration) {
        self.workers.note_read(addr, succeeded, elapsed);
    }

    fn cache(&self) -> Option<Cache> {
        self.workers.cache()
    }
}
