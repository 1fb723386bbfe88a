//! The engine within one process: the coordinator and a worker on one actix thread, joined in memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use actix::{Actor, Addr, System};
use jiff::Timestamp;
use nigari_backend::StateLocation;
use nigari_facts::RunFacts;
use nigari_graph::RunId;
use nigari_planner::Host;
use nigari_proto::cluster::{Link, RunContext, WorkerLink, Workspace};
use nigari_run::recovery::{Archive, JournalStore};
use nigari_run::wire::{Phase, RunSummary};
use nigari_run::{
    Applied, Coordinator, Directory, Input, LocalRun, Report, Timeline, internal_error, policy,
};
use nigari_scheduler::Rules;
use nigari_state::State;
use nigari_value::Diagnostic;

use crate::actors::{Arrival, Audience, CoordinatorActor, Enlist, Feed, Stop};
use crate::cluster::state_key;
use crate::evaluator::{self, cannot_start};
use crate::{Job, LastApply, Run, rescue};

/// A coordinator and its one worker, for any number of runs. When it and they have all been dropped, the last to go
/// waits until the worker's plugins have stopped.
#[derive(Clone)]
pub struct Machine(Arc<Actors>);

struct Actors {
    coordinator: Addr<CoordinatorActor>,
    runtime: tokio::runtime::Handle,
    thread: Option<JoinHandle<()>>,
}

/// A run's working directory.
struct Folder {
    dir: PathBuf,
    own_folder: PathBuf,
    state: StateLocation,
    summary: RunSummary,
}

impl Machine {
    /// Starts the actors. `worker` runs beside them until its link closes.
    pub fn start<F: Future + 'static>(
        worker: impl FnOnce(WorkerLink) -> F + Send + 'static,
    ) -> Result<Self, Diagnostic> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime =
            runtime.thread_stack_size(crate::ACTOR_STACK).enable_all().build().map_err(cannot_start)?;
        let ((started, address), handle) = (crossbeam_channel::bounded(1), runtime.handle().clone());
        let serve = async move || {
            let coordinator = CoordinatorActor::new(Coordinator::local(), None).start();
            let (near, far) = Link::pair();
            coordinator.do_send(Arrival::Worker(near));
            started.send(coordinator).ok();
            // However the worker ends, the coordinator goes with this system, so no run waits for it.
            worker(far).await;
        };
        let actors = thread::Builder::new().name("actors".into()).stack_size(crate::ACTOR_STACK);
        let thread = actors
            .spawn(move || System::with_tokio_rt(|| runtime).block_on(serve()))
            .map_err(cannot_start)?;
        let coordinator = address.recv().map_err(cannot_start)?;
        Ok(Self(Arc::new(Actors { coordinator, runtime: handle, thread: Some(thread) })))
    }

    /// Runs a job. Its journal goes into `journals`; `others` are looked at for what earlier runs left.
    /// An apply leaves its [`LastApply`] in `own_folder`.
    pub fn run(
        self,
        mut job: Job,
        journals: Arc<dyn JournalStore>,
        others: Vec<Box<dyn Archive>>,
        own_folder: PathBuf,
    ) -> Result<Run, Diagnostic> {
        let (run, coordinator) = (RunId::random(), self.0.coordinator.clone());
        let (origin, lock, policy) = (job.origin(None)?, job.lock_info(run), policy(job.rules.clone())?);
        let backend = Some(job.open_state()?);
        let summary = RunSummary {
            id: run,
            state: state_key(&job.state)?,
            pool: job.rules.pool,
            lock: lock.clone(),
            phase: Phase::WaitingForLock,
            progress: None,
            takeovers: 0,
            uncollected: false,
            facts: RunFacts { kind: Some(job.goal.kind()), ..RunFacts::default() },
            group: job.rules.group,
            holds_lock: false,
            is_incomplete: false,
        };
        let (evaluator, line) = evaluator::connect(run, policy.clone(), coordinator.clone());
        line.serve_here(job.inputs, job.dir.clone(), job.state.backend.encryption.clone())?;
        let (sender, events) = crossbeam_channel::unbounded();
        coordinator.do_send(Enlist { run, evaluator, backend, audience: Some(Audience::new(sender)) });
        coordinator.do_send(Feed(Input::Start(Box::new(LocalRun {
            context: context(run, &job.dir, job.max_providers),
            policy,
            goal: job.goal,
            origin,
            lock,
            locking: job.locking,
            has_state_file: job.state.is_local(),
            journals,
            others: others.into_iter().map(Arc::from).collect(),
            directory: Arc::new(Folder { dir: job.dir, own_folder, state: job.state, summary }),
        }))));
        let control = Arc::new(move |signal| coordinator.do_send(Feed(Input::Signal(run, signal))));
        Ok(Run { events, control, runtime: self.0.runtime.clone(), _engine: Box::new(self) })
    }

    /// Lends the worker to one of the planner's other entry points, on a stack that is large enough.
    pub fn lend<T: Send>(
        self,
        dir: &Path,
        rules: Rules,
        work: impl FnOnce(&Host) -> T + Send,
    ) -> Result<T, Diagnostic> {
        let (run, policy, coordinator) = (RunId::random(), policy(rules)?, &self.0.coordinator);
        let (evaluator, line) = evaluator::connect(run, policy.clone(), coordinator.clone());
        coordinator.do_send(Enlist { run, evaluator, backend: None, audience: None });
        coordinator.do_send(Feed(Input::Lend(context(run, dir, None), policy)));
        thread::scope(|scope| {
            let lent = evaluator::thread().spawn_scoped(scope, || line.lend(dir, work));
            lent.map_err(cannot_start)?.join().map_err(|_| internal_error())
        })
    }
}

fn context(run: RunId, dir: &Path, max_providers: Option<u32>) -> Arc<RunContext> {
    let workspace = Workspace::InPlace(dir.to_owned());
    Arc::new(RunContext { run, workspace, env: Vec::new(), max_providers, is_encrypted: false })
}

impl Drop for Actors {
    fn drop(&mut self) {
        self.coordinator.do_send(Stop);
        // A panic has been printed, and reported as the runs' failure.
        self.thread.take().map(JoinHandle::join);
    }
}

impl Directory for Folder {
    fn rescue(&self, state: &State) -> Diagnostic {
        rescue(state, &self.state, &self.dir)
    }

    fn remember(&self, report: Report, timeline: Timeline) {
        let report = Box::new(Report { applied: report.applied.as_ref().map(Applied::counts), ..report });
        let run = RunSummary { phase: Phase::Ended { at: Timestamp::now(), report }, ..self.summary.clone() };
        if let Err(error) =
            (LastApply { run, timeline }).write(&self.own_folder, &self.state.backend.encryption.state)
        {
            tracing::warn!(%error, "the run's timeline was not kept");
        }
    }
}

#[cfg(test)]
mod tests {
    use nigari_backend::{BackendConfig, DEFAULT_WORKSPACE};
    use nigari_config::{Config, LoadOptions};
    use nigari_graph::PlanOptions;

    use super::*;
    use crate::recovery::{DiskJournals, Locking};
    use crate::{Event, Goal, Verdict};

    #[test]
    fn a_worker_that_panics_fails_the_run() {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path();
        std::fs::write(dir.join("main.tf"), r#"resource "terraform_data" "a" {}"#).unwrap();
        let config = Config::load(dir, &dir.join(".terraform"), &LoadOptions::default()).value.unwrap();
        let state = BackendConfig::implied(dir).unwrap().locate(DEFAULT_WORKSPACE);
        let journals = Arc::new(DiskJournals::new(dir, &state).unwrap());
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
        let run = machine.unwrap().run(job, journals, Vec::new(), dir.to_owned()).unwrap();
        started.send(()).unwrap();
        let verdict = run.events.iter().flatten().find_map(|event| match event {
            Event::Finished(report) => Some(report.verdict),
            _ => None,
        });
        assert_eq!(verdict, Some(Verdict::Failed));
    }
}
