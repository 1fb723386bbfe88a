//! The people of one estate: they run jobs through the faults, and then do what `docs/failures.md` tells them.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::{Either, join_all, select};
use nigari_backend::{LockInfo, StateStore};
use nigari_graph::Origin;
use nigari_proto::cluster::{RunContext, Workspace};
use nigari_run::recovery::{Archive, Inspection, Receipt, Results};
use nigari_run::wire::{Phase, Question};
use nigari_run::{Coordinator, Event, Input, LocalRun, Signal, Verdict};
use nigari_state::{State, Status, UnfinishedRun};
use nigari_value::addr::DeposedKey;

use crate::checker::holds;
use crate::coordinator::Node;
use crate::estate::{Estate, Job, object};
use crate::evaluator::Evaluator;
use crate::world::{CALM, GRACE, Sim, World};

pub async fn work(sim: Sim, estate: usize) {
    let count = sim.world().up_to(2) + 1;
    join_all((0..count).map(|number| troubled_job(&sim, estate, number))).await;
    // By then every fault is over.
    let left = (CALM + 2 * GRACE).saturating_sub(sim.world().now);
    sim.sleep(left).await;
    await_quiet(&sim).await;
    if sim.world().weather.is_lossy {
        // The command that finds a loss has the workers asked again, and the next takes in what they bring.
        recover(&sim, estate).await.0.unlock().unwrap();
        sim.sleep(100).await;
    }
    let (mut store, state) = recover(&sim, estate).await;
    sim.world().check_recovered(estate, &state);
    let resolved = sim.world().resolve(estate, state);
    store.write(&resolved).unwrap();
    store.unlock().unwrap();
    let job = Rc::new(sim.world().new_job(estate));
    sim.world().jobs.insert(job.run, job.clone());
    assert_eq!(sim.submit(&job).await, Some(Verdict::Succeeded), "the last apply fails");
    sim.world().check_converged(&job);
}

async fn troubled_job(sim: &Sim, estate: usize, number: u64) {
    let delay = sim.world().up_to(3000 * number + 500);
    sim.sleep(delay).await;
    let mut job = sim.world().new_job(estate);
    sim.world().add_trouble(&mut job);
    let job = Rc::new(job);
    sim.world().jobs.insert(job.run, job.clone());
    sim.world().trace(|| format!("run {} on {estate}, local {}: {:?}", job.run, job.is_local, job.manner));
    let command = async { if job.is_local { run_locally(sim, &job).await } else { sim.submit(&job).await } };
    let killing = async {
        match job.manner.killed_after {
            Some(delay) => sim.sleep(delay).await,
            None => std::future::pending().await,
        }
    };
    let verdict = match select(pin!(command), pin!(killing)).await {
        Either::Left((verdict, _)) => verdict,
        Either::Right(_) => None,
    };
    let mut world = sim.world();
    world.checker.departed.insert(job.run);
    match verdict {
        Some(Verdict::Succeeded) if !job.manner.only_plans => world.check_success(&job),
        Some(_) => {}
        None if job.is_local => world.clean_up_after(&job),
        None => {}
    }
}

/// Ends the process when it is dropped.
struct Process<'a>(&'a Sim, usize, usize, &'a Job);

impl Drop for Process<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let mut world = self.0.world();
            world.check_stores();
            world.checker.living_locks.remove(&self.3.lock.id);
            world.crash(self.1);
            world.stop_worker(self.2);
        }
    }
}

async fn run_locally(sim: &Sim, job: &Rc<Job>) -> Option<Verdict> {
    let (node, worker) = sim.world().start_command(job);
    let _process = Process(sim, node, worker, job);
    loop {
        let events = sim
            .until(|world| Some(std::mem::take(&mut world.nodes[node].events)).filter(|it| !it.is_empty()));
        for event in events.await {
            sim.world().hear(job.run, &event);
            match (event, job.manner.answer) {
                (Event::Finished(report), _) => return Some(report.verdict),
                (Event::Planned { round, awaits_approval: true, .. }, Some(approved)) => {
                    sim.world().feed(node, 0, Input::Signal(job.run, Signal::Answer { round, approved }));
                }
                _ => {}
            }
        }
    }
}

impl World {
    /// Returns its node and its worker.
    fn start_command(&mut self, job: &Rc<Job>) -> (usize, usize) {
        let (run, estate) = (job.run, &self.estates[job.estate]);
        let policy = nigari_run::policy(job.rules.clone()).unwrap();
        let mut node = Node::default();
        node.machine = Some(Coordinator::local());
        node.evaluators.insert(run, Evaluator::new(job.clone(), policy.clone()));
        node.backends.insert(run, (Rc::new(Some(estate.backend.open()).into()), 0));
        let checkout = Arc::new(self.checkout(job.estate, job.checkout, &job.lock.id));
        let (workspace, env) = (Workspace::InPlace(Default::default()), Vec::new());
        let start = LocalRun {
            context: Arc::new(RunContext { run, workspace, env, max_providers: None, is_encrypted: false }),
            policy,
            goal: job.goal(),
            origin: Origin::default(),
            lock: job.lock.clone(),
            locking: job.locking(),
            has_state_file: estate.is_file(),
            journals: checkout.clone(),
            others: Vec::new(),
            directory: checkout,
        };
        self.nodes.push(node);
        self.checker.living_locks.insert(job.lock.id.clone());
        let node = self.nodes.len() - 1;
        let worker = self.start_worker(Default::default(), Some(node));
        self.dial(worker);
        self.feed(node, 0, Input::Start(start.into()));
        for _ in 0..job.manner.interrupts.0 {
            self.after(job.manner.interrupts.1, move |world| {
                world.feed(node, 0, Input::Signal(run, Signal::Interrupt))
            });
        }
        (node, worker)
    }

    /// A CI job that is killed may take its disk with it, and somebody then forces its lock.
    fn clean_up_after(&mut self, job: &Job) {
        let others = self
            .jobs
            .values()
            .any(|it| it.estate == job.estate && self.checker.living_locks.contains(&it.lock.id));
        if !others && self.chance(0.4) {
            self.trace(|| format!("the journal of run {} is lost", job.run));
            self.estates[job.estate].checkouts[job.checkout] = Default::default();
        }
        if self.chance(0.5) {
            self.estates[job.estate].backend.bucket().lock.take_if(|lock| lock.id == job.lock.id);
        }
    }

    /// Drops the note of a detached run that the error names. Its user then has to look at the whole cloud.
    fn free_file(&mut self, estate: usize, error: &str) {
        let Estate { backend, instances, .. } = &self.estates[estate];
        let is_named = |note: &mut UnfinishedRun| note.detached && error.contains(&note.run);
        if backend
            .bucket()
            .state
            .as_mut()
            .and_then(|state| state.notes.unfinished.take_if(is_named))
            .is_some()
        {
            self.checker.listed.extend(instances.iter().map(|instance| (estate, instance.addr.clone())));
        }
    }

    /// As `nigari resolve` and `import` would, for one who has looked at the cloud.
    fn resolve(&self, estate: usize, mut state: State) -> State {
        let stored = self.estates[estate].backend.bucket().state.clone().unwrap_or_default();
        state.notes.doubts.clear();
        for (id, index, version) in self.checker.living(estate) {
            let instance = &self.estates[estate].instances[index];
            if !holds(&state, &instance.addr, id) {
                let depose = state.object(&instance.addr, None).map(|_| DeposedKey(1000 + id as u32));
                state.apply(&instance.put(object(id, version, Status::Ready), None, depose));
            }
        }
        state.follow(&stored);
        state
    }
}

/// A run whose client has gone with its secrets waits for them, until it is cancelled.
async fn await_quiet(sim: &Sim) {
    let mut quiet_for = 0;
    while quiet_for < 2 {
        let runs = sim.runs().await;
        quiet_for += 1;
        for run in runs.into_iter().filter(|run| !matches!(run.phase, Phase::Ended { .. })) {
            quiet_for = 0;
            let has_secrets = sim.world().jobs[&run.id].manner.has_secrets;
            if has_secrets && run.takeovers > 0 && sim.world().checker.departed.contains(&run.id) {
                sim.world().checker.is_excused = true;
                sim.ask(|| Question::Cancel(run.id)).await;
            }
        }
        sim.sleep(1500).await;
    }
}

/// Runs a command in each checkout. Where none gets the state, it forces the lock or discards what does not fit.
async fn recover(sim: &Sim, estate: usize) -> (Box<dyn StateStore>, State) {
    let info = LockInfo { id: format!("f{estate}"), ..LockInfo::default() };
    let (checkouts, backend) = {
        let world = sim.world();
        (world.estates[estate].checkouts.len(), world.estates[estate].backend.clone())
    };
    for round in 0..8 {
        let mut claimed = Vec::new();
        for checkout in 0..checkouts {
            let claim = sim.claim(estate, checkout, &info).await;
            if let Err(error) = &claim {
                if error.summary != "Error acquiring the state lock" {
                    sim.world().check_excused(&error.summary);
                    discard(sim, estate, checkout, &error.detail).await;
                } else if round > 0 {
                    sim.world().check_excused("a lock that is left");
                    backend.bucket().lock = None;
                }
            }
            claimed.extend(claim.ok());
        }
        if claimed.len() == checkouts {
            return claimed.pop().unwrap();
        }
    }
    panic!("the state cannot be recovered")
}

/// As `nigari runs discard` does, for the run that an error names.
async fn discard(sim: &Sim, estate: usize, checkout: usize, error: &str) {
    let cluster = sim.consult(estate).await;
    let disk = sim.world().checkout(estate, checkout, "discard");
    for archive in [&disk as &dyn Archive, &cluster] {
        let Ok(Inspection::Free(found)) = archive.inspect() else { continue };
        for left in found.into_iter().filter(|left| error.contains(&left.run.to_string())) {
            sim.world().trace(|| format!("run {} is discarded: {:?}", left.run, left.objects().values()));
            sim.world().checker.saw("a run that is discarded");
            sim.world().checker.discarded.insert(left.run);
            sim.world().checker.listed.extend(left.objects().into_keys().map(|addr| (estate, addr)));
            let late = left.late.iter().filter(|_| !matches!(left.results, Results::Damaged(_)));
            archive.discard(Receipt { run: left.run, late: late.map(|it| it.attempt).collect() }).unwrap();
        }
    }
    drop(disk);
    sim.world().free_file(estate, error);
    sim.send_receipts(cluster).await;
}
