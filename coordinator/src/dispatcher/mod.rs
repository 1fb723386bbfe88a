//! The actor around the scheduler. It feeds the scheduler what runs, workers and journals say, and
//! carries out its commands. It evaluates nothing and never blocks.

mod commands;
mod messages;
mod peer;
mod providers;
mod releases;
mod run;
mod workers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, Message, SpawnHandle};
use foldhash::HashMap;
use nigari_graph::{Fence, RunId, Task, WorkerId};
use nigari_proto::cluster::{Digest, ToWorker};
use nigari_scheduler::{Command, Constraint, Event as Input, Ledger, Scheduler, Step as Stepped, Timing};
use nigari_store::Health;
use nigari_value::Diagnostic;
use tokio::sync::mpsc::UnboundedSender;

pub(crate) use self::messages::*;
pub use self::messages::{Census, WorkerSummary, Written};
use self::peer::Peer;
use self::releases::Withheld;
use self::run::Run;
use crate::book::Book;
use crate::metrics::METRICS;
use crate::{Event, Progress};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);
const PACE_EVERY: Duration = Duration::from_secs(2);
/// How long a run has no worker before the user is told.
const STRANDED_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Dispatcher {
    fence: Fence,
    scheduler: Scheduler,
    epoch: Instant,
    runs: HashMap<RunId, Run>,
    peers: HashMap<WorkerId, Peer>,
    /// Kept while a worker is away, for the messages about what it took with it.
    names: HashMap<WorkerId, Arc<str>>,
    withheld: HashMap<RunId, Withheld>,
    connections: u64,
    /// When a worker was last asked for each blob, and how many were before it.
    wanted: HashMap<Digest, (Instant, usize)>,
    alarm: Option<(Duration, SpawnHandle)>,
    commands: Vec<Command>,
    aftermath: Option<UnboundedSender<Aftermath>>,
}

impl Dispatcher {
    /// Starts the actor on the current actix system. Without `aftermath`, no result can come late.
    pub fn launch(fence: Fence, timing: Timing, aftermath: Option<UnboundedSender<Aftermath>>) -> Addr<Self> {
        Self {
            fence,
            scheduler: Scheduler::new(fence, timing),
            epoch: Instant::now(),
            runs: HashMap::default(),
            peers: HashMap::default(),
            names: HashMap::default(),
            withheld: HashMap::default(),
            connections: 0,
            wanted: HashMap::default(),
            alarm: None,
            commands: Vec::new(),
            aftermath,
        }
        .start()
    }

    fn feed(&mut self, input: Input, ctx: &mut Context<Self>) {
        self.feed_with(input, None, ctx);
    }

    /// Sends what a message has given rise to, in batches, and sets the next alarm.
    fn flush(&mut self, ctx: &mut Context<Self>) {
        self.peers.values_mut().for_each(Peer::flush);
        self.runs.values_mut().for_each(Run::flush);
        let Some(deadline) = self.scheduler.deadline() else { return };
        if self.alarm.is_some_and(|(set_for, _)| set_for <= deadline) {
            return;
        }
        let handle = ctx.run_later(deadline.saturating_sub(self.epoch.elapsed()), |this, ctx| {
            this.alarm = None;
            this.feed(Input::Tick, ctx);
            this.flush(ctx);
        });
        if let Some((_, later)) = self.alarm.replace((deadline, handle)) {
            ctx.cancel_future(later);
        }
    }

    fn obey(&mut self, id: RunId, order: Order, ctx: &mut Context<Self>) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        match order {
            Order::Context(context) => {
                if let Some(most) = run.context.insert(context).max_providers {
                    self.feed(Input::MaxProviders { run: id, most }, ctx);
                }
            }
            Order::Call { call, route, work } => {
                let demand = work.demand;
                run.hold(Task::Call(call), work);
                self.feed(Input::Call { run: id, call, route, demand }, ctx);
            }
            Order::Ended { operation, succeeded } => {
                let step = if succeeded { Stepped::Succeeded } else { Stepped::Failed };
                self.feed(Input::Stepped { run: id, operation, step }, ctx);
            }
            Order::Needs { task, operation, work } => {
                let step = Stepped::Call(work.demand);
                run.hold(task, work);
                self.feed(Input::Stepped { run: id, operation, step }, ctx);
            }
            Order::Keep(snapshots) => {
                if run.book.is_none() {
                    Self::watch(id, run, snapshots.book.clone(), ctx);
                }
                run.snapshots = Some(snapshots);
            }
            Order::Execute { round, workload } => self.feed(Input::Execute { run: id, round, workload }, ctx),
            Order::OpenProvider { setup, route } => self.open_provider(id, setup, route, ctx),
            Order::CloseProvider(provider) => self.close_provider(id, provider, ctx),
            Order::ClosePhase => self.close_phase(id, ctx),
            Order::Interrupt => self.interrupt(id, ctx),
            Order::Fail(error) => self.fail(id, error, ctx),
            Order::Answer { round, approved } => run.pass(Inbound::Answer { round, approved }),
            Order::Close { saved } => self.close(id, saved, ctx),
        }
    }

    fn interrupt(&mut self, id: RunId, ctx: &mut Context<Self>) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.interrupts += 1;
        match run.interrupts {
            1 => {
                let notice = "Interrupted: nothing new starts, and what is running will be saved.";
                run.announce(Event::Notice(notice.into()));
                run.pass(Inbound::Interrupted(Interruption::ByUser));
                self.feed(Input::Cancel { run: id }, ctx);
            }
            2 => {
                run.announce(Event::Notice("Stopping the providers. What they answer will be saved.".into()));
                run.book.as_ref().map(|book| book.with_ledger(Ledger::expect_kill));
                self.peers.values_mut().for_each(|peer| peer.tell(ToWorker::Stop(id)));
                self.feed(Input::Hurry { run: id }, ctx);
            }
            _ => {
                run.announce(Event::Notice("Killing the providers. Their creates will be in doubt.".into()));
                self.peers.values_mut().for_each(|peer| peer.tell(ToWorker::Kill(id)));
            }
        }
    }

    fn fail(&mut self, id: RunId, error: Diagnostic, ctx: &mut Context<Self>) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.announce(Event::Diagnostics(error.into()));
        run.pass(Inbound::Interrupted(Interruption::ByFailure));
        self.feed(Input::Cancel { run: id }, ctx);
    }

    fn close(&mut self, id: RunId, saved: bool, ctx: &mut Context<Self>) {
        self.feed(Input::Close { run: id, saved }, ctx);
        if saved && !self.is_provisional(id) {
            self.release_withheld(id, &[]);
        }
        let Some(mut run) = self.runs.remove(&id) else { return };
        run.flush();
        if let Some(watcher) = run.watcher {
            ctx.cancel_future(watcher);
        }
        if run.store_away {
            self.store_changed(ctx);
        }
        for peer in self.peers.values_mut() {
            // An interrupted plan does not wait for its reads.
            if !run.tasks.is_empty() {
                peer.tell(ToWorker::Stop(id));
            }
            peer.close_run(id);
        }
    }

    /// Follows a journal's progress for as long as its run is open.
    fn watch(id: RunId, run: &mut Run, book: Arc<Book>, ctx: &mut Context<Self>) {
        let (mut progress, this) = (book.journal.progress(), ctx.address());
        run.book = Some(book);
        run.watcher = Some(ctx.spawn(actix::fut::wrap_future(async move {
            while progress.changed().await.is_ok() {
                this.do_send(Journaled(id, progress.borrow_and_update().clone()));
            }
        })));
    }

    fn store_changed(&mut self, ctx: &mut Context<Self>) {
        let away = self.runs.values().any(|run| run.store_away);
        self.feed(if away { Input::StoreAway } else { Input::StoreBack }, ctx);
    }

    /// By way of each run's thread, which has the words for its operations.
    fn report_pace(&mut self) {
        for (&id, run) in &mut self.runs {
            if let Some(summary) = self.scheduler.summary(id, self.epoch.elapsed()) {
                run.pass(Inbound::Executing(summary));
            }
        }
    }

    fn report_progress(&mut self) {
        for (&id, run) in &mut self.runs {
            // Not at once, since one signal may stand for two interrupts.
            if run.interrupts == 1 && !std::mem::replace(&mut run.said_how_to_stop, true) {
                run.announce(Event::Notice("Interrupt again to stop the providers.".into()));
            }
            let Some(status) = self.scheduler.status(id) else { continue };
            if !matches!(status.waiting_for, Constraint::NoWorker { .. }) {
                run.stranded = None;
            } else if let (since, said @ false) = run.stranded.get_or_insert((Instant::now(), false))
                && since.elapsed() > STRANDED_AFTER
            {
                *said = true;
                let advice = status.waiting_for.advice().unwrap_or_default();
                run.announce(Event::Notice(format!("Waiting for {}: {advice}.", status.waiting_for)));
            }
            let progress = Progress {
                total: status.total as u64,
                ended: status.ended as u64,
                running: status.running as u64,
                queued: status.queued as u64,
                waiting_for: status.waiting_for.to_string(),
            };
            if progress.total > 0 && progress != run.shown {
                run.shown = progress.clone();
                run.announce(Event::Progress(progress));
            }
        }
    }
}

impl Actor for Dispatcher {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        ctx.run_interval(PROGRESS_EVERY, |this, ctx| {
            this.report_progress();
            this.flush(ctx);
        });
        ctx.run_interval(PACE_EVERY, |this, ctx| {
            this.report_pace();
            this.flush(ctx);
        });
    }
}

impl Handler<Open> for Dispatcher {
    type Result = ();

    fn handle(&mut self, mut open: Open, ctx: &mut Context<Self>) {
        let (id, policy) = (open.run, open.policy.clone());
        let Inherited { book, history, files } = std::mem::take(&mut open.inherited);
        let mut run = Run::new(open, files);
        if let Some(book) = book {
            Self::watch(id, &mut run, book, ctx);
        }
        self.runs.insert(id, run);
        self.feed(Input::Open { run: id, policy, history }, ctx);
        self.flush(ctx);
    }
}

impl Handler<Orders> for Dispatcher {
    type Result = ();

    fn handle(&mut self, Orders(run, orders): Orders, ctx: &mut Context<Self>) {
        for order in orders {
            self.obey(run, order, ctx);
        }
        self.flush(ctx);
    }
}

struct Journaled(RunId, nigari_store::Progress);

impl Message for Journaled {
    type Result = ();
}

impl Handler<Journaled> for Dispatcher {
    type Result = ();

    fn handle(&mut self, Journaled(id, progress): Journaled, ctx: &mut Context<Self>) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        let durable = run.marks.partition_point(|(position, ..)| *position <= progress.durable);
        for (.., appended) in run.marks.range(..durable) {
            METRICS.journal.observe(appended.elapsed().as_secs_f64());
        }
        let mark = run.marks.drain(..durable).next_back();
        let away = matches!(progress.health, Health::Away(_));
        let changed = std::mem::replace(&mut run.store_away, away) != away;
        match &progress.health {
            Health::Away(why) if changed => {
                run.announce(Event::Notice(format!(
                    "Redis does not answer ({why}); nothing new starts until it does."
                )));
            }
            // The next leader goes on with the run, so the user need hear nothing of it.
            Health::Failed(error) if error.is_fenced() && self.aftermath.is_some() => return ctx.stop(),
            Health::Failed(error) if !run.journal_failed => {
                run.journal_failed = true;
                let detail = format!("{error}\n\nNothing new was started from then on.");
                self.fail(id, Diagnostic::error("The journal cannot be written", detail), ctx);
            }
            _ => {}
        }
        if changed {
            self.store_changed(ctx);
        }
        if let Some((_, mark, _)) = mark {
            self.feed(Input::Journaled { run: id, mark }, ctx);
        }
        self.flush(ctx);
    }
}

impl Handler<Resign> for Dispatcher {
    type Result = ();

    fn handle(&mut self, _: Resign, ctx: &mut Context<Self>) {
        ctx.stop();
    }
}
