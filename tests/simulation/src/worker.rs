//! A process with a worker's [`Machine`], its data directory, and the providers that it runs.

use std::collections::{BTreeMap, BTreeSet};

use nigari_graph::{Attempt, Call, Fence, Opening, Outcome, ProviderId, Response, RunId, WorkerId};
use nigari_proto::cluster::{Completion, FromWorker, ToWorker};
use nigari_run::{Input as Up, LinkId};
use nigari_value::{Diagnostic, Value};
use nigari_worker::machine::{Command, Holdings, Inheritance, Input, Job, Machine, Profile};

use crate::estate::provider;
use crate::network::Peer;
use crate::world::{Millis, World};

const REDIAL: Millis = 200;

/// What an outbox holds.
#[derive(Clone, Default)]
pub struct Disk {
    fence: Fence,
    processes: Vec<WorkerId>,
    /// Without a result while the attempt runs.
    pub attempts: BTreeMap<Attempt, Option<Completion>>,
}

pub struct Worker {
    pub id: WorkerId,
    /// `None` once it has ended.
    pub machine: Option<Machine>,
    pub disk: Disk,
    /// An earlier copy of the disk.
    pub backup: Option<Disk>,
    /// The command whose process it shares, if it is not the cluster's.
    pub host: Option<usize>,
    pub link: Option<usize>,
    pub unreachable_until: Millis,
    /// When its latest write is durable.
    synced: Millis,
    accepting: BTreeMap<Attempt, Job>,
    /// Each with what it will answer.
    pub running: BTreeMap<Attempt, Response>,
    providers: BTreeSet<(RunId, ProviderId)>,
    ephemerals: BTreeMap<RunId, Value>,
}

fn lost() -> Response {
    Response { outcome: Outcome::Lost, ..Response::failure(Diagnostic::error("The call was cut short", "")) }
}

impl World {
    /// Starts a worker of the cluster on a data directory.
    pub fn add_worker(&mut self, disk: Disk) {
        let worker = self.start_worker(disk, None);
        self.dial(worker);
    }

    pub fn start_worker(&mut self, mut disk: Disk, host: Option<usize>) -> usize {
        let (index, slots) = (self.workers.len(), [2, 3, 4, 16][self.up_to(3) as usize]);
        let id = WorkerId(index as u64);
        self.trace(|| {
            format!("worker {index} starts after {:?}, with {:?}", disk.processes, disk.attempts.keys())
        });
        let interrupted = |attempt| Completion { attempt, response: lost(), files: Vec::new() };
        let unreleased =
            disk.attempts.iter().map(|(&attempt, done)| done.clone().unwrap_or_else(|| interrupted(attempt)));
        let inheritance = Inheritance {
            fence: disk.fence,
            unreleased: unreleased.collect(),
            predecessors: disk.processes.clone(),
        };
        disk.processes.push(id);
        let profile = Profile { id, name: index.to_string(), pool: String::new(), slots };
        let machine = Some(Machine::new(profile, Some(inheritance).filter(|_| host.is_none())));
        let (backup, link, unreachable_until, synced, accepting, running, providers, ephemerals) =
            Default::default();
        self.workers.push(Worker {
            id,
            machine,
            disk,
            backup,
            host,
            link,
            unreachable_until,
            synced,
            accepting,
            running,
            providers,
            ephemerals,
        });
        index
    }

    pub fn stop_worker(&mut self, worker: usize) {
        self.trace(|| format!("worker {worker} is gone"));
        let this = &mut self.workers[worker];
        this.machine = None;
        std::mem::take(&mut this.running).into_keys().for_each(|attempt| self.checker.stopped(attempt));
        self.workers[worker].link.take().into_iter().for_each(|link| self.break_link(link));
    }

    pub fn dial(&mut self, worker: usize) {
        let this = &self.workers[worker];
        match this.host.or(self.serving_node()).filter(|_| self.now >= this.unreachable_until) {
            _ if this.machine.is_none() => {}
            Some(node) => {
                self.workers[worker].link =
                    Some(self.connect(node, Peer::Worker(worker), Up::WorkerConnected));
                self.feed_worker(worker, [Input::Connected]);
            }
            None => self.after(REDIAL, move |world| world.dial(worker)),
        }
    }

    pub fn disconnect_worker(&mut self, worker: usize, link: usize) {
        if self.workers[worker].link.take_if(|own| *own == link).is_some() {
            self.break_link(link);
            self.feed_worker(worker, [Input::Disconnected]);
            if self.workers[worker].host.is_none() {
                self.after(REDIAL, move |world| world.dial(worker));
            }
        }
    }

    pub fn order_worker(&mut self, link: usize, batch: Vec<ToWorker>) {
        let Peer::Worker(worker) = self.links[link].peer else { unreachable!() };
        if self.workers[worker].link == Some(link) {
            self.feed_worker(worker, batch.into_iter().map(Input::Order));
        }
    }

    pub fn feed_worker(&mut self, worker: usize, inputs: impl IntoIterator<Item = Input>) {
        let (mut commands, mut unsent, now) = (Vec::new(), Vec::new(), self.elapsed());
        for input in inputs {
            let Some(machine) = &mut self.workers[worker].machine else { break };
            machine.handle(input, now, &mut commands);
            for command in commands.drain(..) {
                match command {
                    Command::Send(message) => unsent.push(message),
                    command => self.obey(worker, command),
                }
            }
        }
        if let Some(link) = self.workers[worker].link.filter(|_| !unsent.is_empty()) {
            self.send_up(link, Up::Worker(LinkId(link as u64), unsent));
        }
    }

    /// Writes reach the disk in order, unless the process dies first.
    fn sync(&mut self, worker: usize, write: impl FnOnce(&mut Self) -> Option<Input> + 'static) {
        let time = self.workers[worker].synced.max(self.now + self.up_to(4));
        self.workers[worker].synced = time;
        self.at(time, move |world| {
            if world.workers[worker].machine.is_some() {
                let input = write(world);
                world.feed_worker(worker, input);
            }
        });
    }

    fn obey(&mut self, worker: usize, command: Command) {
        let this = &mut self.workers[worker];
        match command {
            Command::Send(_) => unreachable!(),
            Command::HangUp => {
                self.checker.saw("a worker refuses an earlier leader");
                this.link.into_iter().for_each(|link| self.disconnect_worker(worker, link));
            }
            Command::Greet(fence) => {
                let link = this.link;
                self.sync(worker, move |world| {
                    let this = &mut world.workers[worker];
                    this.disk.fence = fence.unwrap_or(this.disk.fence);
                    (this.link == link).then(|| Input::Greeting(this.holdings()))
                });
            }
            Command::Pass(order) => self.pass(worker, order),
            Command::Execute(job) => self.execute(worker, job),
            Command::Accept(job) => {
                let attempt = job.attempt;
                self.checker.accepted(attempt, this.id, this.disk.fence);
                this.accepting.insert(attempt, job);
                self.sync(worker, move |world| {
                    world.workers[worker].disk.attempts.insert(attempt, None);
                    Some(Input::Accepted(attempt, Ok(())))
                });
            }
            Command::Proceed(attempt, _) => {
                let job = this.accepting.remove(&attempt).unwrap();
                self.execute(worker, job);
            }
            Command::Record(completion, _) => self.sync(worker, move |world| {
                let attempt = completion.attempt;
                world.workers[worker].disk.attempts.insert(attempt, Some(completion));
                Some(Input::Recorded(attempt))
            }),
            Command::Release(attempts) => self.sync(worker, move |world| {
                for attempt in attempts {
                    if let Some(Some(result)) = world.workers[worker].disk.attempts.remove(&attempt) {
                        world.trace(|| format!("worker {worker} drops {attempt}"));
                        world.check_dropped(&result);
                    }
                }
                None
            }),
            Command::End => self.sync(worker, move |world| {
                // A process that ends with no leader to tell cannot vouch for what it never got.
                world.checker.is_excused |= world.checker.leaders_lost > 0;
                // Its data directory is not lost, and gets a worker again.
                world.stop_worker(worker);
                world.add_worker(world.workers[worker].disk.clone());
                None
            }),
        }
    }

    fn pass(&mut self, worker: usize, order: ToWorker) {
        let this = &mut self.workers[worker];
        match order {
            ToWorker::OpenProvider { run, provider: id, .. } => {
                this.providers.insert((run, id));
                let opened =
                    FromWorker::Opened { run, provider: provider(id.index()), opening: Opening::Open };
                self.after(1, move |world| world.feed_worker(worker, [Input::News(opened)]));
            }
            ToWorker::CloseProvider { run, provider } => drop(this.providers.remove(&(run, provider))),
            ToWorker::ClosePhase(run) | ToWorker::CloseRun(run) => {
                this.providers.retain(|(of, _)| *of != run);
                this.ephemerals.remove(&run);
            }
            ToWorker::Kill(run) => self.crash_plugins(worker, Some(run)),
            _ => {}
        }
    }

    /// Of one run, or of all.
    pub fn crash_plugins(&mut self, worker: usize, run: Option<RunId>) {
        let running = self.workers[worker].running.iter_mut();
        let doomed = running.filter(|(attempt, _)| run.is_none_or(|run| attempt.run == run));
        let doomed: Vec<_> = doomed.map(|(attempt, response)| (*attempt, *response = lost()).0).collect();
        doomed.into_iter().for_each(|attempt| self.after(0, move |world| world.finish(worker, attempt)));
    }

    fn execute(&mut self, worker: usize, Job { attempt, call, .. }: Job) {
        let fresh = Value::number(self.up_to(u64::from(u32::MAX)));
        let ephemerals = &mut self.workers[worker].ephemerals;
        let response = match &call {
            Call::OpenEphemeral { is_in_use, .. } => Response::new(match ephemerals.get(&attempt.run) {
                Some(value) => Outcome::StillOpen(value.clone()),
                None if *is_in_use => Outcome::Done,
                None => Outcome::Value(ephemerals.entry(attempt.run).or_insert(fresh).clone()),
            }),
            Call::CloseEphemeral { .. } => {
                ephemerals.remove(&attempt.run);
                Response::new(Outcome::Done)
            }
            Call::Apply(_) | Call::Provision(_) => self.change_the_world(worker, attempt, &call),
            _ => Response::new(Outcome::Done),
        };
        self.workers[worker].running.insert(attempt, response);
        let is_small = self.jobs[&attempt.run].instances.len() < 100;
        let length =
            self.up_to(if attempt.task.is_change() && is_small && self.is_stormy() { 900 } else { 20 });
        self.after(length, move |world| world.finish(worker, attempt));
    }

    fn finish(&mut self, worker: usize, attempt: Attempt) {
        if let Some(response) = self.workers[worker].running.remove(&attempt) {
            if attempt.task.is_change() {
                self.trace(|| format!("worker {worker} ends {attempt}: {:?}", response.outcome));
            }
            self.checker.stopped(attempt);
            self.feed_worker(worker, [Input::Executed(Completion { attempt, response, files: Vec::new() })]);
        }
    }
}

impl Worker {
    fn holdings(&self) -> Holdings {
        let mut providers = BTreeMap::<_, Vec<_>>::new();
        self.providers
            .iter()
            .for_each(|(run, id)| providers.entry(*run).or_default().push(provider(id.index())));
        Holdings {
            providers: providers.into_iter().collect(),
            homes: self.ephemerals.keys().copied().collect(),
        }
    }
}
