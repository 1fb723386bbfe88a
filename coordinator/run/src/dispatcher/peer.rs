//! One connected worker, and what it has been told so far.

use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Attempt, ProviderId, ProviderSetup, Request, RunId, WorkerId};
use nigari_proto::cluster::{RunContext, ToWorker};

use crate::evaluation::Written;
use crate::{Command, LinkId, Map};

pub(super) struct Peer {
    /// As [`Written::by`] has it. Names can repeat.
    id: Arc<str>,
    pub name: Arc<str>,
    pub since: Duration,
    pub unfit: Option<String>,
    pub link: LinkId,
    batch: Vec<ToWorker>,
    briefings: Map<RunId, Briefing>,
}

#[derive(Default)]
struct Briefing {
    providers: Map<ProviderId, Arc<ProviderSetup>>,
    /// How many of the run's file changes it has.
    files: usize,
}

impl Peer {
    pub fn new(id: WorkerId, name: Arc<str>, link: LinkId, since: Duration) -> Self {
        Self {
            id: id.to_string().into(),
            name,
            since,
            unfit: None,
            link,
            batch: Vec::new(),
            briefings: Map::default(),
        }
    }

    pub fn tell(&mut self, message: ToWorker) {
        self.batch.push(message);
    }

    pub fn flush(&mut self) -> Option<Command> {
        (!self.batch.is_empty()).then(|| Command::Worker(self.link, std::mem::take(&mut self.batch)))
    }

    /// Sends a call, after whatever it needs that this worker has not had yet.
    pub fn dispatch(
        &mut self,
        attempt: Attempt,
        request: &Request,
        context: &Arc<RunContext>,
        files: &[Written],
    ) {
        self.brief(request.provider.as_ref(), context, files);
        let provider = request.provider.as_ref().map(|setup| setup.id);
        self.batch.push(ToWorker::Dispatch { attempt, provider, call: request.call.clone() });
    }

    pub fn open_provider(
        &mut self,
        setup: &Arc<ProviderSetup>,
        spread: bool,
        context: &Arc<RunContext>,
        files: &[Written],
    ) {
        self.brief(Some(setup), context, files);
        self.batch.push(ToWorker::OpenProvider { run: context.run, provider: setup.id, spread });
    }

    fn brief(&mut self, provider: Option<&Arc<ProviderSetup>>, context: &Arc<RunContext>, files: &[Written]) {
        let run = context.run;
        let briefing = self.briefings.entry(run).or_insert_with(|| {
            self.batch.push(ToWorker::OpenRun(context.clone()));
            Briefing::default()
        });
        for written in files.iter().skip(briefing.files).filter(|written| written.by != self.id) {
            self.batch.push(ToWorker::Files { run, changes: written.changes.clone() });
        }
        briefing.files = files.len();
        if let Some(setup) = provider
            && briefing.providers.get(&setup.id).is_none_or(|sent| !Arc::ptr_eq(sent, setup))
        {
            briefing.providers.insert(setup.id, setup.clone());
            self.batch.push(ToWorker::Provider { run, setup: setup.clone() });
        }
    }

    pub fn close_provider(&mut self, run: RunId, provider: ProviderId) {
        if self.briefings.get_mut(&run).and_then(|briefing| briefing.providers.remove(&provider)).is_some() {
            self.tell(ToWorker::CloseProvider { run, provider });
        }
    }

    // The next two go to every worker, since one may know the run from an earlier link.

    pub fn close_phase(&mut self, run: RunId) {
        if let Some(briefing) = self.briefings.get_mut(&run) {
            briefing.providers.clear();
        }
        self.tell(ToWorker::ClosePhase(run));
    }

    pub fn close_run(&mut self, run: RunId) {
        self.briefings.remove(&run);
        self.tell(ToWorker::CloseRun(run));
    }
}
