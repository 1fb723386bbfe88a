//! Feeds the scheduler what evaluators, workers and journals say, and carries out its commands. It holds the payloads
//! that the scheduler only names.

mod commands;
mod interrupts;
mod note;
mod peer;
mod progress;
mod providers;
mod releases;
mod run;
mod workers;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Attempt, Fence, Response, RunId, Task, WorkerId};
use nigari_proto::cluster::{Digest, RunContext, ToWorker};
use nigari_scheduler::{Evaluation, Event as Input, History, Policy, Scheduler, Timing};

pub(crate) use self::note::Note;
use self::peer::Peer;
pub(crate) use self::progress::report_progress;
use self::releases::Withheld;
use self::run::Run;
use crate::evaluation::{Inbound, Order};
use crate::journal::Urgency;
use crate::live::Live;
use crate::{Command, LinkId, Map, Time};

pub(crate) struct Dispatcher {
    pub now: Time,
    /// What workers have said of ended runs. `None` without a cluster, where no result can come late.
    pub late: Option<VecDeque<Late>>,
    fence: Fence,
    scheduler: Scheduler,
    runs: BTreeMap<RunId, Run>,
    peers: BTreeMap<WorkerId, Peer>,
    /// Each worker's link, with the worker once it has said hello.
    links: Map<LinkId, Option<WorkerId>>,
    /// Kept while a worker is away, for the messages about what it took with it.
    names: Map<WorkerId, Arc<str>>,
    withheld: Map<RunId, Withheld>,
    /// When a worker was last asked for each blob, and how many were before it.
    wanted: Map<Digest, (Duration, usize)>,
    /// Spare room for the scheduler's commands.
    scheduled: Vec<nigari_scheduler::Command>,
    commands: Vec<Command>,
}

pub(crate) enum Late {
    /// It holds only these attempts, so any other that it was given never began.
    Returned { worker: WorkerId, holds: Vec<Attempt> },
    /// Without a response, the attempt never began. Answer with [`Dispatcher::recorded`].
    Result { worker: WorkerId, attempt: Attempt, response: Option<Arc<Response>> },
}

impl Dispatcher {
    pub fn new(fence: Fence, timing: Timing, keeps_late_results: bool) -> Self {
        Self {
            now: Time::default(),
            late: keeps_late_results.then(VecDeque::new),
            fence,
            scheduler: Scheduler::new(fence, timing),
            runs: BTreeMap::new(),
            peers: BTreeMap::new(),
            links: Map::default(),
            names: Map::default(),
            withheld: Map::default(),
            wanted: Map::default(),
            scheduled: Vec::new(),
            commands: Vec::new(),
        }
    }

    pub fn feed(&mut self, input: Input) {
        self.feed_with(input, None);
    }

    pub fn tick(&mut self) {
        self.feed(Input::Tick);
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.scheduler.deadline()
    }

    /// Hands over what has gathered, in batches.
    pub fn flush(&mut self, commands: &mut Vec<Command>) {
        commands.append(&mut self.commands);
        commands.extend(self.peers.values_mut().filter_map(Peer::flush));
        commands.extend(self.runs.values_mut().filter_map(Run::flush));
    }

    pub fn open(&mut self, live: Rc<Live>, policy: Arc<Policy>, history: History) {
        let (id, mut run) = (live.id, Run::new(live.clone()));
        live.files.borrow().iter().for_each(|written| run.pass(Inbound::Files(written.clone())));
        self.runs.insert(id, run);
        self.feed(Input::Open { run: id, policy, history });
    }

    /// What workers are told about the run. It comes before any call.
    pub fn introduce(&mut self, context: Arc<RunContext>) {
        let (id, most) = (context.run, context.max_providers);
        if let Some(run) = self.runs.get_mut(&id) {
            run.context = Some(context);
        }
        most.into_iter().for_each(|most| self.feed(Input::MaxProviders { run: id, most }));
    }

    pub fn pass(&mut self, id: RunId, inbound: Inbound) {
        if let Some(run) = self.runs.get_mut(&id) {
            run.pass(inbound);
        }
    }

    pub fn obey(&mut self, id: RunId, order: Order) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        match order {
            Order::Call { call, route, request } => {
                let demand = request.demand;
                run.hold(Task::Call(call), request);
                self.feed(Input::Call { run: id, call, route, demand });
            }
            Order::Ended { operation, succeeded } => {
                let step = if succeeded { Evaluation::Succeeded } else { Evaluation::Failed };
                self.feed(Input::Stepped { run: id, operation, step });
            }
            Order::Needs { task, operation, request } => {
                let demand = request.demand;
                run.hold(task, request);
                if run.note.as_mut().is_none_or(|note| note.clears(operation, demand, &run.live, self.now)) {
                    self.feed(Input::Stepped { run: id, operation, step: Evaluation::Call(demand) });
                }
            }
            Order::Execute { round, workload } => self.feed(Input::Execute { run: id, round, workload }),
            Order::OpenProvider { setup, route } => self.open_provider(id, setup, route),
            Order::CloseProvider(provider) => self.close_provider(id, provider),
            Order::ClosePhase => self.close_phase(id),
            Order::Journal(record) => {
                // A graph that changes no object has no journal.
                let mut journal = run.live.journal.borrow_mut();
                if journal.ledger.is_some() {
                    journal.append(record, Urgency::Soon);
                }
            }
            Order::Announce(event) => run.announce(event, self.now),
            Order::Fail(error) => self.fail(id, error),
            Order::Pong => run.live.is_responsive.set(true),
            Order::Done(evaluated) => run.live.evaluated.set(Some(evaluated)),
        }
    }

    /// Workers keep the run's results unless its last snapshot was `saved`.
    pub fn close(&mut self, id: RunId, saved: bool) {
        self.feed(Input::Close { run: id, saved });
        if saved && !self.is_provisional(id) {
            self.release_saved(id);
        }
        self.set_store_away(id, false);
        let Some(run) = self.runs.remove(&id) else { return };
        for peer in self.peers.values_mut() {
            // An interrupted plan does not wait for its reads.
            if !run.tasks.is_empty() {
                peer.tell(ToWorker::Stop(id));
            }
            peer.close_run(id);
        }
    }

    pub fn set_store_away(&mut self, id: RunId, is_away: bool) {
        if self
            .runs
            .get_mut(&id)
            .is_some_and(|run| std::mem::replace(&mut run.store_away, is_away) != is_away)
        {
            let is_any_away = self.runs.values().any(|run| run.store_away);
            self.feed(if is_any_away { Input::StoreAway } else { Input::StoreBack });
        }
    }

    /// Whether the journal of a run that was taken over may lack attempts.
    pub fn doubts_journal(&self, id: RunId) -> bool {
        self.scheduler.doubts_journal(id)
    }

    pub fn note_late(&mut self, news: Late) {
        if let Some(late) = &mut self.late {
            late.push_back(news);
        }
    }
}
