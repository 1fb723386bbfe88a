//! The engine within one process: the dispatcher and a worker on one actix thread, joined in memory.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use actix::{Addr, System};
use jiff::Timestamp;
use nigari_backend::{LockInfo, StateLocation, StateStore};
use nigari_encryption::Encryption;
use nigari_functions::Disk;
use nigari_graph::{Fence, RunId};
use nigari_planner::Host;
use nigari_proto::cluster::{Link, RunContext, WorkerLink, Workspace};
use nigari_scheduler::{Rules, Timing};
use nigari_state::State;
use nigari_store::Journal;
use nigari_value::{Diagnostic, Diagnostics};

use crate::book::lock;
use crate::cluster::{Phase, RunSummary, state_key};
use crate::custody::{Custody, Ending, Storage};
use crate::dispatcher::{Audience, Connect, Dispatcher, Inherited, Order, Orders, Resign};
use crate::driver::{self, Mission, Session};
use crate::handle::Signal;
use crate::job::policy;
use crate::recovery::{Archive, Bystander, Claim, Locking, Receipt, Shelf};
use crate::remote_state::Backends;
use crate::rescue::rescue;
use crate::{Applied, Event, Job, LastApply, Report, Run, Timeline, Verdict};

/// A coordinator and its one worker, for any number of runs. When it and they have all been dropped, the last to go
/// waits until the worker's plugins have stopped.
#[derive(Clone)]
pub struct Machine {
    dispatcher: Addr<Dispatcher>,
    runtime: tokio::runtime::Handle,
    _actors: Arc<Actors>,
}

struct Actors {
    dispatcher: Addr<Dispatcher>,
    _thread: Joined,
}

/// A thread that is waited for when this is dropped.
struct Joined(Option<JoinHandle<()>>);

impl Machine {
    /// Starts the actors. `worker` runs beside them until its link closes.
    pub fn start<F: Future + 'static>(
        worker: impl FnOnce(WorkerLink) -> F + Send + 'static,
    ) -> Result<Self, Diagnostic> {
        let (started, handles) = crossbeam_channel::bounded(1);
        let actors =
            thread::Builder::new().name("actors".into()).stack_size(crate::ACTOR_STACK).spawn(move || {
                System::new().block_on(async {
                    let dispatcher = Dispatcher::launch(Fence::default(), Timing::default(), None);
                    let (near, far) = Link::pair();
                    dispatcher.do_send(Connect(near));
                    started.send((dispatcher, tokio::runtime::Handle::current())).ok();
                    // However the worker ends, the dispatcher goes with this system, so no run waits for it.
                    worker(far).await;
                });
            });
        let _thread = Joined(Some(actors.map_err(cannot_start)?));
        let (dispatcher, runtime): (Addr<Dispatcher>, _) = handles.recv().map_err(cannot_start)?;
        let _actors = Arc::new(Actors { dispatcher: dispatcher.clone(), _thread });
        Ok(Self { dispatcher, runtime, _actors })
    }

    /// Runs a job. Its journal goes on `shelf`; `others` are looked at for what earlier runs left.
    /// An apply leaves its [`LastApply`] in `own_folder`.
    pub fn run(
        self,
        mut job: Job,
        shelf: Arc<dyn Shelf>,
        others: Vec<Box<dyn Archive>>,
        own_folder: PathBuf,
    ) -> Result<Run, Diagnostic> {
        let run = RunId::random();
        let origin = job.origin(None)?;
        let (info, state) = (job.lock_info(run), state_key(&job.state)?);
        let custody = Arc::new(LocalCustody {
            run,
            store: Mutex::new(job.open_state()?),
            info: info.clone(),
            locking: job.locking,
            location: job.state.clone(),
            shelf,
            others,
            dir: job.dir.clone(),
        });
        let (sender, events) = crossbeam_channel::unbounded();
        let timeline = Arc::new(Mutex::new(Timeline::default()));
        let recorded = timeline.clone();
        let audience: Audience = Arc::new(move |batch| {
            let (mut timeline, now) = (lock(&recorded), Timestamp::now());
            batch.iter().for_each(|event| timeline.record(event, now));
            sender.send(batch).ok();
        });
        let session = self.open(run, job.rules.clone(), audience, &job.dir, job.max_providers)?;
        let thread = driver::spawn(move || {
            let pursue = |host: &Host| {
                Mission { session: &session, custody, host, inputs: &job.inputs, goal: &job.goal, origin }
                    .pursue(None)
            };
            let encryption = &job.state.backend.encryption;
            // Here a run loses its dispatcher only to a panic.
            let report = driver::guarded(|| with_host(&session, &job.dir, encryption, pursue))
                .ok()
                .flatten()
                .unwrap_or_else(|| {
                    session.report(driver::internal_error().into());
                    Report { verdict: Verdict::Failed, applied: None }
                });
            let (verdict, applied) = (report.verdict, report.applied.as_ref().map(Applied::counts));
            session.announce(Event::Finished(Box::new(report)));
            if applied.is_some() {
                let run = RunSummary {
                    id: run,
                    state,
                    pool: job.rules.pool.clone(),
                    lock: info,
                    phase: Phase::Ended {
                        at: Timestamp::now(),
                        report: Box::new(Report { verdict, applied }),
                    },
                    progress: None,
                    takeovers: 0,
                    uncollected: false,
                    facts: nigari_facts::RunFacts { kind: Some(job.goal.kind()), ..Default::default() },
                    group: job.rules.group.clone(),
                };
                let timeline = std::mem::take(&mut *lock(&timeline));
                if let Err(error) = (LastApply { run, timeline }).write(&own_folder, &encryption.state) {
                    tracing::warn!(%error, "the run's timeline was not kept");
                }
            }
        });
        let thread = Joined(Some(thread.map_err(cannot_start)?));
        let dispatcher = self.dispatcher.clone();
        let control = Arc::new(move |signal: Signal| dispatcher.do_send(Orders(run, vec![signal.into()])));
        Ok(Run { events, control, runtime: self.runtime.clone(), _engine: Box::new((self, thread)) })
    }

    /// Lends the worker to one of the planner's other entry points, on a stack that is large enough.
    pub fn lend<T: Send>(
        self,
        dir: &Path,
        rules: Rules,
        work: impl FnOnce(&Host) -> T + Send,
    ) -> Result<T, Diagnostic> {
        let session = self.open(RunId::random(), rules, Arc::new(drop), dir, None)?;
        thread::scope(|scope| {
            let lent = thread::Builder::new().stack_size(nigari_planner::STACK_SIZE).spawn_scoped(
                scope,
                move || {
                    let result = with_host(&session, dir, &Encryption::default(), work);
                    session.close(true);
                    result
                },
            );
            let outcome = lent.map_err(cannot_start)?.join();
            outcome.map_err(|_| driver::internal_error())
        })
    }

    fn open(
        &self,
        run: RunId,
        rules: Rules,
        audience: Audience,
        dir: &Path,
        max_providers: Option<u32>,
    ) -> Result<Session, Diagnostic> {
        let session =
            Session::open(run, self.dispatcher.clone(), policy(rules)?, audience, Inherited::default());
        let context = RunContext {
            run,
            workspace: Workspace::InPlace(dir.to_owned()),
            env: Vec::new(),
            max_providers,
            is_encrypted: false,
        };
        session.order(Order::Context(Arc::new(context)));
        Ok(session)
    }
}

impl Drop for Actors {
    fn drop(&mut self) {
        self.dispatcher.do_send(Resign);
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            // A panic has been printed, and reported as the run's failure.
            thread.join().ok();
        }
    }
}

fn with_host<T>(session: &Session, dir: &Path, encryption: &Encryption, work: impl FnOnce(&Host) -> T) -> T {
    let files = Disk::new(dir);
    let remote_states = Backends { files: &files, client_env: None, encryption };
    work(&Host { workers: session, files: &files, remote_states: &remote_states })
}

fn cannot_start(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("The engine cannot start", cause.to_string())
}

struct LocalCustody {
    run: RunId,
    store: Mutex<Box<dyn StateStore>>,
    info: LockInfo,
    locking: Locking,
    location: StateLocation,
    shelf: Arc<dyn Shelf>,
    others: Vec<Box<dyn Archive>>,
    dir: PathBuf,
}

impl Custody for LocalCustody {
    fn acquire(&self, bystander: &dyn Bystander) -> Result<State, Diagnostic> {
        let mut archives: Vec<&dyn Archive> = vec![&*self.shelf];
        archives.extend(self.others.iter().map(Box::as_ref));
        let claim = Claim { info: &self.info, locking: self.locking, archives: &archives, bystander };
        self.shelf.enrol(self.run, &claim)?;
        claim.take(&mut **lock(&self.store))
    }

    fn write(&self, state: &State) -> nigari_backend::Result<()> {
        lock(&self.store).write(state)
    }

    fn is_outdated(&self) -> bool {
        lock(&self.store).is_outdated()
    }

    fn open_journal(&self) -> Result<Journal, Diagnostic> {
        self.shelf.open_journal(self.run)
    }

    fn journal_place(&self) -> String {
        self.shelf.place()
    }

    fn is_apart_from_journal(&self) -> bool {
        !(self.location.is_local() && self.shelf.is_on_this_machine())
    }

    fn release(&self, ending: Ending) -> Diagnostics {
        let mut problems = Diagnostics::new();
        if let Storage::Refused(state) = &ending.storage {
            problems.push(rescue(state, &self.location, &self.dir));
        }
        let tidied = match lock(&self.store).unlock() {
            Ok(()) if matches!(ending.storage, Storage::Saved) => {
                self.shelf.discard(Receipt { run: self.run, late: Vec::new() })
            }
            Ok(()) => Ok(()),
            Err(cause) => Err(crate::custody::still_locked(&cause)),
        };
        problems.extend(tidied.err().map(|error| Diagnostic::warning(error.summary, error.detail)));
        problems
    }
}

#[cfg(test)]
mod tests {
    use nigari_backend::{BackendConfig, DEFAULT_WORKSPACE};
    use nigari_config::{Config, LoadOptions};
    use nigari_graph::PlanOptions;

    use super::*;
    use crate::Goal;
    use crate::recovery::DiskShelf;

    #[test]
    fn a_worker_that_panics_fails_the_run() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path();
        std::fs::write(dir.join("main.tf"), r#"resource "terraform_data" "a" {}"#).unwrap();
        let config = Config::load(dir, &dir.join(".terraform"), &LoadOptions::default()).value.unwrap();
        let state = BackendConfig::implied(dir).unwrap().locate(DEFAULT_WORKSPACE);
        let shelf = Arc::new(DiskShelf::new(dir, &state).unwrap());
        let inputs = nigari_planner::Inputs {
            snapshot: Arc::new(config.snapshot.clone()),
            config: Arc::new(config),
            variables: Default::default(),
            plugins: Vec::new(),
            workspace: DEFAULT_WORKSPACE.into(),
            cwd: dir.display().to_string(),
        };
        let job = Job {
            goal: Goal::Plan(PlanOptions::default()),
            inputs,
            state,
            locking: Locking::Skip,
            rules: Rules::default(),
            max_providers: None,
            dir: dir.to_owned(),
            held: None,
        };
        let (started, running) = tokio::sync::oneshot::channel();
        let machine = Machine::start(|link| async move {
            running.await.ok();
            drop(link);
            panic!("as the test intends");
        });
        let run = machine.unwrap().run(job, shelf, Vec::new(), dir.to_owned()).unwrap();
        started.send(()).unwrap();
        let verdict = run.events.iter().flatten().find_map(|event| match event {
            Event::Finished(report) => Some(report.verdict),
            _ => None,
        });
        assert_eq!(verdict, Some(Verdict::Failed));
    }
}
