//! What the dispatcher holds for one run.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Attempt, ProviderId, ProviderSetup, Response, Task};
use nigari_proto::cluster::RunContext;
use nigari_value::addr::ProviderInstanceAddr;
use tracing::Span;
use tracing::field::Empty;

use super::Note;
use crate::evaluation::{Classified, Inbound};
use crate::live::Live;
use crate::step::resulting_id;
use crate::{Command, Event, Map, Time};

pub(super) struct Run {
    pub live: Rc<Live>,
    pub context: Option<Arc<RunContext>>,
    /// The phase's provider instances that have a configuration.
    pub providers: Map<ProviderId, Arc<ProviderSetup>>,
    /// Their ids, and whether `-spread` covers each.
    pub provider_ids: Map<ProviderInstanceAddr, (ProviderId, bool)>,
    pub tasks: Map<Task, Pending>,
    /// Responses to changes, from their journaling to their delivery.
    pub results: Map<Attempt, Arc<Response>>,
    pub note: Option<Note>,
    pub interrupts: u32,
    pub said_how_to_stop: bool,
    /// Since when its pool has had no worker, and whether the user has been told.
    pub stranded: Option<(Duration, bool)>,
    pub store_away: bool,
    inbound: Vec<Inbound>,
}

pub(super) struct Pending {
    pub classified: Classified,
    flight: Option<(Duration, Span)>,
}

impl Run {
    pub fn new(live: Rc<Live>) -> Self {
        Self {
            live,
            context: None,
            providers: Map::default(),
            provider_ids: Map::default(),
            tasks: Map::default(),
            results: Map::default(),
            note: None,
            interrupts: 0,
            said_how_to_stop: false,
            stranded: None,
            store_away: false,
            inbound: Vec::new(),
        }
    }

    pub fn pass(&mut self, inbound: Inbound) {
        self.inbound.push(inbound);
    }

    pub fn announce(&self, event: Event, now: Time) {
        self.live.feed.borrow_mut().publish(event, now.wall);
    }

    pub fn flush(&mut self) -> Option<Command> {
        (!self.inbound.is_empty())
            .then(|| Command::Evaluator(self.live.id, std::mem::take(&mut self.inbound)))
    }

    pub fn hold(&mut self, task: Task, classified: Classified) {
        self.tasks.insert(task, Pending { classified, flight: None });
    }

    pub fn began(&mut self, attempt: Attempt, worker: &Arc<str>, now: Time) {
        let Some(pending) = self.tasks.get_mut(&attempt.task) else { return };
        let Classified { step, request, .. } = &pending.classified;
        let span = tracing::info_span!(
            parent: &self.live.span,
            "operation",
            run = %attempt.run,
            %attempt,
            address = request.call.addr().map(display),
            activity = step.as_ref().map(|step| display(&step.activity)),
            worker = &**worker,
            succeeded = Empty,
        );
        pending.flight = Some((now.elapsed, span));
        if let Some(step) = step.clone() {
            self.announce(Event::Began { key: key(attempt.task), step, worker: worker.clone() }, now);
        }
    }

    /// Forgets a task that has its response, or will never have one.
    pub fn ended(&mut self, task: Task, response: Option<&Response>, now: Time) {
        let Some(Pending { classified, flight }) = self.tasks.remove(&task) else { return };
        let succeeded = response.is_some_and(Response::succeeded);
        if let Some((_, span)) = &flight {
            span.record("succeeded", succeeded);
        }
        let Some(step) = classified.step else { return };
        // A change that an earlier leader dispatched has no flight here, and still deserves its line.
        if flight.is_some() || response.is_some() {
            let (id_key, id) = resulting_id(response);
            let elapsed = flight.map(|(began, _)| now.elapsed.saturating_sub(began)).unwrap_or_default();
            self.announce(Event::Ended { key: key(task), step, succeeded, id, id_key, elapsed }, now);
        }
    }
}

fn key(task: Task) -> u64 {
    match task {
        Task::Call(call) => call << 1,
        Task::Read(operation) | Task::Change { operation, .. } => u64::from(operation.0) << 1 | 1,
    }
}
