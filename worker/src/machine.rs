//! What a worker decides: whose orders it takes, when an attempt may start, and how long a result is kept.
//!
//! It has no clock, thread or socket. With an outbox, a change is on disk as accepted before it starts, and as
//! finished before anybody hears of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use nigari_graph::{Attempt, Call, Fence, Outcome, ProviderId, Response, RunId, WorkerId};
use nigari_proto::cluster::{Completion, FromWorker, Hello, ToWorker};
use nigari_value::Diagnostic;
use nigari_value::addr::ProviderInstanceAddr;

/// A run that no leader has mentioned for this long after a broken link has ended without this worker.
const FORGET_RUN_AFTER: Duration = Duration::from_secs(15 * 60);
/// How long the reads of a run that has ended may keep their slots.
const KILL_READS_AFTER: Duration = Duration::from_secs(5);

/// How a worker introduces itself.
pub struct Profile {
    pub id: WorkerId,
    pub name: String,
    pub pool: String,
    pub slots: u32,
}

/// What earlier processes left in the outbox.
#[derive(Default)]
pub struct Inheritance {
    pub fence: Fence,
    /// An attempt that was accepted and has no result that can be read is here as lost.
    pub unreleased: Vec<Completion>,
    pub predecessors: Vec<WorkerId>,
}

/// What the worker's plugins hold, as [`Hello`] tells it.
#[derive(Default)]
pub struct Holdings {
    pub providers: Vec<(RunId, Vec<ProviderInstanceAddr>)>,
    pub homes: Vec<RunId>,
}

pub enum Input {
    Connected,
    Disconnected,
    Order(ToWorker),
    /// Answers [`Command::Greet`].
    Greeting(Holdings),
    /// Answers [`Command::Accept`].
    Accepted(Attempt, Result<(), String>),
    Executed(Completion),
    /// Answers [`Command::Record`], also if it failed.
    Recorded(Attempt),
    /// For the leader, if there is one.
    News(FromWorker),
    /// Take no more work, deliver what there is, and end.
    Drain,
    /// End when what runs has finished, though nobody may take the results.
    Retire,
    /// Interrupt whatever runs, and end.
    Abandon,
    /// The time given by [`Machine::deadline`] has come.
    Tick,
}

pub struct Job {
    pub attempt: Attempt,
    pub provider: Option<ProviderId>,
    pub call: Call,
}

/// Commands must be begun in the order given.
pub enum Command {
    Send(FromWorker),
    /// The link is not to be listened to any more.
    HangUp,
    /// Store the fence, if one is given, and take no other order until that is answered.
    Greet(Option<Fence>),
    /// An order about a run's providers or files.
    Pass(ToWorker),
    Execute(Job),
    /// Keep the job, and write its attempt to the outbox.
    Accept(Job),
    /// Execute the job that was kept, or drop it.
    Proceed(Attempt, bool),
    /// Write the result to the outbox, encrypted or not.
    Record(Completion, bool),
    Release(Vec<Attempt>),
    /// End once the runs have closed.
    End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Duty {
    Working,
    /// It has asked for no more work, and may still get some.
    Draining,
    Drained,
    Ending,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leader {
    None,
    /// A link is open, and has not shown its fence.
    Calling,
    Accepted,
    Greeted,
}

#[derive(Default)]
struct Run {
    is_encrypted: bool,
    /// The provider instances whose changes leave nothing behind.
    repeatable: BTreeSet<ProviderId>,
    /// Since when no leader has introduced it.
    unclaimed: Option<Duration>,
}

pub struct Machine {
    profile: Profile,
    has_outbox: bool,
    fence: Fence,
    leader: Leader,
    duty: Duty,
    runs: BTreeMap<RunId, Run>,
    /// Runs that were closed while they had attempts here, and when.
    closed: BTreeMap<RunId, Duration>,
    /// Each with whether its result is to be encrypted.
    running: BTreeMap<Attempt, bool>,
    /// Results on their way through the outbox, each with whether it is through.
    finishing: VecDeque<(Completion, bool)>,
    /// Changes' results until they are released, and other results while there is no leader to take them.
    held: BTreeMap<Attempt, Completion>,
    /// Those of them that Redis has.
    delivered: BTreeSet<Attempt>,
    /// Until a leader has been told of them.
    predecessors: Vec<WorkerId>,
    /// Each serial with when it was told.
    witnessed: BTreeMap<RunId, (u64, Duration)>,
    commands: Vec<Command>,
}

impl Machine {
    /// A worker without an `outbox` shares its coordinator's process, and so its fate.
    pub fn new(profile: Profile, outbox: Option<Inheritance>) -> Self {
        let has_outbox = outbox.is_some();
        let Inheritance { fence, unreleased, predecessors } = outbox.unwrap_or_default();
        Self {
            profile,
            has_outbox,
            fence,
            leader: Leader::None,
            duty: Duty::Working,
            runs: BTreeMap::new(),
            closed: BTreeMap::new(),
            running: BTreeMap::new(),
            finishing: VecDeque::new(),
            held: unreleased.into_iter().map(|completion| (completion.attempt, completion)).collect(),
            delivered: BTreeSet::new(),
            predecessors,
            witnessed: BTreeMap::new(),
            commands: Vec::new(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Duration, commands: &mut Vec<Command>) {
        match input {
            Input::Connected => self.leader = Leader::Calling,
            Input::Disconnected => self.lose_leader(now),
            Input::Order(order) => self.obey(order, now),
            Input::Greeting(holdings) => self.greet(holdings),
            Input::Accepted(attempt, outcome) => {
                self.commands.push(Command::Proceed(attempt, outcome.is_ok()));
                if let Err(error) = outcome {
                    let mut declined =
                        refusal(attempt, format!("It cannot write to its data directory: {error}."));
                    declined.response.outcome = Outcome::Declined;
                    self.deliver(declined);
                }
            }
            Input::Executed(completion) => self.finish(completion),
            Input::Recorded(attempt) => {
                let recorded =
                    self.finishing.iter_mut().find(|(completion, _)| completion.attempt == attempt);
                recorded.into_iter().for_each(|(_, is_through)| *is_through = true);
                self.deliver_finished();
            }
            Input::News(news) => self.tell(news),
            Input::Drain if self.duty == Duty::Working => {
                self.duty = Duty::Draining;
                self.tell(FromWorker::Draining);
            }
            Input::Drain => {}
            Input::Retire => self.end(now),
            Input::Abandon => {
                let busy = self.runs.keys().filter(|_| !self.running.is_empty());
                self.commands.extend(busy.map(|&run| Command::Pass(ToWorker::Stop(run))));
                self.end(now);
            }
            Input::Tick => self.expire(now),
        }
        self.end_if_drained(now);
        commands.append(&mut self.commands);
    }

    pub fn deadline(&self) -> Option<Duration> {
        let forgetting = self.runs.values().filter_map(|run| Some(run.unclaimed? + FORGET_RUN_AFTER));
        forgetting.chain(self.closed.values().map(|since| *since + KILL_READS_AFTER)).min()
    }

    fn tell(&mut self, message: FromWorker) {
        if self.leader == Leader::Greeted {
            self.commands.push(Command::Send(message));
        }
    }

    fn hang_up(&mut self, now: Duration) {
        self.commands.push(Command::HangUp);
        self.lose_leader(now);
    }

    /// The fence is on disk before the leader hears what this worker holds.
    fn follow(&mut self, fence: Fence, now: Duration) {
        if fence < self.fence {
            tracing::warn!(
                offered = fence.0,
                known = self.fence.0,
                "refusing a coordinator whose term has ended"
            );
            return self.hang_up(now);
        }
        let raised = std::mem::replace(&mut self.fence, fence) < fence;
        self.leader = Leader::Accepted;
        self.commands.push(Command::Greet(Some(fence).filter(|_| raised && self.has_outbox)));
    }

    fn greet(&mut self, Holdings { providers, homes }: Holdings) {
        if self.leader != Leader::Accepted {
            return;
        }
        self.leader = Leader::Greeted;
        let Profile { id, name, pool, slots } = &self.profile;
        let hello = Hello {
            worker: *id,
            name: name.clone(),
            pool: pool.clone(),
            slots: *slots,
            running: self.running.keys().copied().collect(),
            finished: self.held.values().cloned().collect(),
            providers,
            homes,
            predecessors: std::mem::take(&mut self.predecessors),
            witnessed: self.witnessed.iter().map(|(&run, &(serial, _))| (run, serial)).collect(),
        };
        self.delivered.clear();
        self.held.retain(|attempt, _| attempt.task.is_change());
        self.tell(FromWorker::Hello(hello));
        if self.duty != Duty::Working {
            self.tell(FromWorker::Draining);
        }
    }

    fn obey(&mut self, order: ToWorker, now: Duration) {
        match order {
            _ if self.leader == Leader::None => {}
            ToWorker::Lead(fence) => self.follow(fence, now),
            _ if self.leader != Leader::Greeted => self.hang_up(now),
            ToWorker::Dispatch { attempt, provider, call } => self.dispatch(Job { attempt, provider, call }),
            ToWorker::Release(attempts) if self.has_outbox => {
                for attempt in &attempts {
                    self.held.remove(attempt);
                    self.delivered.remove(attempt);
                }
                self.commands.push(Command::Release(attempts));
            }
            ToWorker::Release(_) => {}
            ToWorker::Keep(attempts) => {
                self.delivered.extend(attempts.into_iter().filter(|attempt| self.held.contains_key(attempt)));
            }
            ToWorker::Witness(run, serial) => {
                self.witnessed
                    .retain(|id, (_, told)| self.runs.contains_key(id) || now < *told + FORGET_RUN_AFTER);
                self.witnessed.insert(run, (serial, now));
            }
            ToWorker::Resend(run) => {
                let held = self.held.values().filter(|completion| completion.attempt.run == run).cloned();
                self.commands.extend(held.map(|completion| Command::Send(FromWorker::Completed(completion))));
            }
            ToWorker::Drained if self.duty == Duty::Draining => self.duty = Duty::Drained,
            ToWorker::Drained => {}
            ToWorker::CloseRun(run) => self.close_run(run, now),
            order => {
                self.note(&order);
                self.commands.push(Command::Pass(order));
            }
        }
    }

    fn note(&mut self, order: &ToWorker) {
        match order {
            ToWorker::OpenRun(context) => {
                let run = self.runs.entry(context.run).or_default();
                (run.is_encrypted, run.unclaimed) = (context.is_encrypted, None);
            }
            ToWorker::Provider { run, setup } => {
                if let Some(Run { repeatable, .. }) = self.runs.get_mut(run) {
                    repeatable.remove(&setup.id);
                    repeatable.extend(setup.traits().no_remote_objects.then_some(setup.id));
                }
            }
            _ => {}
        }
    }

    fn dispatch(&mut self, job: Job) {
        let attempt = job.attempt;
        if self.running.contains_key(&attempt) || self.held.contains_key(&attempt) {
            return;
        }
        let Some(run) = self.runs.get(&attempt.run) else {
            let refused = refusal(attempt, "The coordinator has not introduced its run.".into());
            return self.tell(FromWorker::Completed(refused));
        };
        // To say "I never got it" of a change that leaves nothing behind only has it repeated, which is safe.
        let is_repeatable =
            matches!(job.call, Call::Apply(_)) && job.provider.is_some_and(|id| run.repeatable.contains(&id));
        self.running.insert(attempt, run.is_encrypted);
        let is_recorded = self.has_outbox && attempt.task.is_change() && !is_repeatable;
        self.commands.push(if is_recorded { Command::Accept(job) } else { Command::Execute(job) });
    }

    fn finish(&mut self, completion: Completion) {
        let is_recorded = self.has_outbox && completion.attempt.task.is_change();
        if is_recorded {
            let is_encrypted = self.running.get(&completion.attempt) != Some(&false);
            self.commands.push(Command::Record(completion.clone(), is_encrypted));
        }
        self.finishing.push_back((completion, !is_recorded));
        self.deliver_finished();
    }

    /// No result overtakes one with files, since those may be its own.
    fn deliver_finished(&mut self) {
        let mut index = 0;
        while let Some((completion, is_through)) = self.finishing.get(index) {
            if *is_through {
                self.finishing.remove(index).into_iter().for_each(|(completion, _)| self.deliver(completion));
            } else if completion.files.is_empty() {
                index += 1;
            } else {
                return;
            }
        }
    }

    fn deliver(&mut self, completion: Completion) {
        let attempt = completion.attempt;
        self.running.remove(&attempt);
        if self.has_outbox && (attempt.task.is_change() || self.leader != Leader::Greeted) {
            self.held.insert(attempt, completion.clone());
        }
        self.tell(FromWorker::Completed(completion));
    }

    fn attempts_of(&self, run: RunId) -> impl Iterator<Item = &Attempt> {
        self.running.keys().filter(move |attempt| attempt.run == run)
    }

    fn close_run(&mut self, run: RunId, now: Duration) {
        if self.runs.remove(&run).is_some() {
            self.commands.push(Command::Pass(ToWorker::CloseRun(run)));
            if self.attempts_of(run).next().is_some() {
                self.closed.insert(run, now);
            }
        }
    }

    fn expire(&mut self, now: Duration) {
        let is_forgotten = |run: &Run| run.unclaimed.is_some_and(|since| since + FORGET_RUN_AFTER <= now);
        let forgotten: Vec<_> =
            self.runs.iter().filter(|(_, run)| is_forgotten(run)).map(|(&id, _)| id).collect();
        forgotten.into_iter().for_each(|run| self.close_run(run, now));
        let overdue: Vec<_> =
            self.closed.extract_if(.., |_, since| *since + KILL_READS_AFTER <= now).collect();
        for (run, _) in overdue {
            // A change's result is still wanted.
            if self.attempts_of(run).any(|attempt| attempt.task.is_change()) {
                self.closed.insert(run, now);
            } else if self.attempts_of(run).next().is_some() {
                self.commands.push(Command::Pass(ToWorker::Kill(run)));
            }
        }
    }

    fn lose_leader(&mut self, now: Duration) {
        self.leader = Leader::None;
        if self.duty == Duty::Drained {
            self.duty = Duty::Draining;
        }
        self.runs.values_mut().for_each(|run| run.unclaimed = run.unclaimed.or(Some(now)));
    }

    fn end_if_drained(&mut self, now: Duration) {
        let no_more_work =
            self.duty == Duty::Drained || (self.duty == Duty::Draining && self.leader == Leader::None);
        if no_more_work
            && self.running.is_empty()
            && self.held.keys().all(|attempt| !attempt.task.is_change() || self.delivered.contains(attempt))
        {
            self.end(now);
        }
    }

    fn end(&mut self, now: Duration) {
        if std::mem::replace(&mut self.duty, Duty::Ending) != Duty::Ending {
            let runs: Vec<_> = self.runs.keys().copied().collect();
            runs.into_iter().for_each(|run| self.close_run(run, now));
            self.commands.push(Command::End);
        }
    }
}

pub fn refusal(attempt: Attempt, why: String) -> Completion {
    let response = Response::failure(Diagnostic::error("The worker did not start this operation", why));
    Completion { attempt, response, files: Vec::new() }
}
