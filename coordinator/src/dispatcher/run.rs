//! What the dispatcher holds for one run: the payloads that the scheduler only names.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use actix::SpawnHandle;
use crossbeam_channel::Sender;
use foldhash::HashMap;
use nigari_graph::{Attempt, ProviderId, ProviderSetup, Response, Task};
use nigari_proto::cluster::RunContext;
use nigari_scheduler::Mark;
use nigari_store::Position;
use nigari_value::addr::ProviderInstanceAddr;
use tracing::Span;
use tracing::field::Empty;

use super::messages::{Audience, Inbound, Open, Work, Written};
use crate::book::Book;
use crate::snapshot::Snapshots;
use crate::step::resulting_id;
use crate::{Event, Progress};

pub(super) struct Run {
    pub context: Option<Arc<RunContext>>,
    /// The phase's provider instances that have a configuration.
    pub providers: HashMap<ProviderId, Arc<ProviderSetup>>,
    /// Their ids, and whether `-spread` covers each.
    pub provider_ids: HashMap<ProviderInstanceAddr, (ProviderId, bool)>,
    pub tasks: HashMap<Task, Pending>,
    /// Responses to changes, from their journaling to their delivery.
    pub results: HashMap<Attempt, Arc<Response>>,
    pub files: Vec<Written>,
    pub book: Option<Arc<Book>>,
    pub watcher: Option<SpawnHandle>,
    pub snapshots: Option<Snapshots>,
    /// Journal entries that are not durable yet, and when each was appended.
    pub marks: VecDeque<(Position, Mark, Instant)>,
    pub interrupts: u32,
    pub said_how_to_stop: bool,
    pub shown: Progress,
    /// Since when its pool has had no worker, and whether the user has been told.
    pub stranded: Option<(Instant, bool)>,
    pub said_unsaved: bool,
    pub store_away: bool,
    pub journal_failed: bool,
    pub span: Span,
    inbox: Sender<Vec<Inbound>>,
    audience: Audience,
    inbound: Vec<Inbound>,
    events: Vec<Event>,
}

pub(super) struct Pending {
    pub work: Work,
    flight: Option<(Instant, Span)>,
}

impl Run {
    pub fn new(open: Open, files: Vec<Written>) -> Self {
        Self {
            context: None,
            providers: HashMap::default(),
            provider_ids: HashMap::default(),
            tasks: HashMap::default(),
            results: HashMap::default(),
            files,
            book: None,
            watcher: None,
            snapshots: None,
            marks: VecDeque::new(),
            interrupts: 0,
            said_how_to_stop: false,
            shown: Progress::default(),
            stranded: None,
            said_unsaved: false,
            store_away: false,
            journal_failed: false,
            span: open.span,
            inbox: open.inbox,
            audience: open.audience,
            inbound: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn pass(&mut self, inbound: Inbound) {
        self.inbound.push(inbound);
    }

    pub fn announce(&mut self, event: Event) {
        self.events.push(event);
    }

    /// Events go first, so that none is overtaken by what the run's thread says in answer.
    pub fn flush(&mut self) {
        if !self.events.is_empty() {
            (self.audience)(std::mem::take(&mut self.events));
        }
        if !self.inbound.is_empty() {
            self.inbox.send(std::mem::take(&mut self.inbound)).ok();
        }
    }

    pub fn hold(&mut self, task: Task, work: Work) {
        self.tasks.insert(task, Pending { work, flight: None });
    }

    pub fn began(&mut self, attempt: Attempt, worker: &Arc<str>) {
        let Some(pending) = self.tasks.get_mut(&attempt.task) else { return };
        let Work { step, request, .. } = &pending.work;
        let span = tracing::info_span!(
            parent: &self.span,
            "operation",
            run = %attempt.run,
            %attempt,
            address = request.call.addr().map(display),
            activity = step.as_ref().map(|step| display(&step.activity)),
            worker = &**worker,
            succeeded = Empty,
        );
        pending.flight = Some((Instant::now(), span));
        if let Some(step) = step.clone() {
            self.events.push(Event::Began { key: key(attempt.task), step, worker: worker.clone() });
        }
    }

    /// Forgets a task that has its response, or will never have one.
    pub fn ended(&mut self, task: Task, response: Option<&Response>) {
        let Some(Pending { work, flight }) = self.tasks.remove(&task) else { return };
        let succeeded = response.is_some_and(Response::succeeded);
        if let Some((_, span)) = &flight {
            span.record("succeeded", succeeded);
        }
        let Some(step) = work.step else { return };
        // A change that an earlier leader dispatched has no flight here, and still deserves its line.
        if flight.is_some() || response.is_some() {
            let (id_key, id) = resulting_id(response);
            self.events.push(Event::Ended {
                key: key(task),
                step,
                succeeded,
                id,
                id_key,
                elapsed: flight.map(|(began, _)| began.elapsed()).unwrap_or_default(),
            });
        }
    }
}

fn key(task: Task) -> u64 {
    match task {
        Task::Call(call) => call << 1,
        Task::Read(operation) | Task::Change { operation, .. } => u64::from(operation.0) << 1 | 1,
    }
}
