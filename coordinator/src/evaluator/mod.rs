//! A run's evaluator: the planner on a thread of its own, doing the work that the run's life gives it.

mod files;
mod memory;
mod priority;
mod remote_state;
mod session;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use actix::Addr;
use crossbeam_channel::{Receiver, Sender};
use nigari_config::Config;
use nigari_encryption::Encryption;
use nigari_functions::Disk;
use nigari_graph::RunId;
use nigari_planner::{Applier, Host, Inputs};
use nigari_run::evaluation::{Evaluated, Execution, Inbound, Order, Outlet, Round, Work};
use nigari_run::internal_error;
use nigari_run::wire::{Secrets, Spec};
use nigari_scheduler::Policy;
use nigari_value::{Diagnostic, Diagnostics};

use self::files::BundleFiles;
pub use self::memory::{Budget, Metered};
use self::priority::Priority;
use self::remote_state::Backends;
use self::session::Session;
use crate::actors::CoordinatorActor;
use crate::cluster::Blobs;

/// The actor's end. Dropping it ends the evaluator.
pub(crate) struct Evaluator {
    inbox: Sender<Vec<Inbound>>,
    is_stopped: Arc<AtomicBool>,
    priority: Arc<Priority>,
}

/// The thread's end.
pub(crate) struct Line {
    run: RunId,
    policy: Arc<Policy>,
    actor: Addr<CoordinatorActor>,
    inbox: Receiver<Vec<Inbound>>,
    is_stopped: Arc<AtomicBool>,
    priority: Arc<Priority>,
}

pub(crate) fn connect(run: RunId, policy: Arc<Policy>, actor: Addr<CoordinatorActor>) -> (Evaluator, Line) {
    let ((sender, inbox), is_stopped) = (crossbeam_channel::unbounded(), Arc::<AtomicBool>::default());
    let priority = Arc::<Priority>::default();
    (
        Evaluator { inbox: sender, is_stopped: is_stopped.clone(), priority: priority.clone() },
        Line { run, policy, actor, inbox, is_stopped, priority },
    )
}

impl Evaluator {
    pub fn send(&self, batch: Vec<Inbound>) {
        self.inbox.send(batch).ok();
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

impl Drop for Evaluator {
    fn drop(&mut self) {
        if self.is_stopped.swap(true, Ordering::Relaxed) {
            self.priority.lower();
        }
    }
}

pub(crate) fn thread() -> std::thread::Builder {
    std::thread::Builder::new().name("run".into()).stack_size(nigari_planner::STACK_SIZE)
}

pub(crate) fn cannot_start(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("The engine cannot start", cause.to_string())
}

impl Line {
    /// For a run without a cluster, in the folder `dir`.
    pub fn serve_here(self, inputs: Inputs, dir: PathBuf, encryption: Encryption) -> Result<(), Diagnostic> {
        let serve = move || {
            let session = Session::open(self, None);
            with_disk(&session, &dir, &encryption, |host| work(&session, &inputs, host));
        };
        thread().spawn(serve).map(drop).map_err(cannot_start)
    }

    /// Gives one of the planner's other entry points a host, on this thread.
    pub fn lend<T>(self, dir: &Path, work: impl FnOnce(&Host) -> T) -> T {
        let session = Session::open(self, None);
        let outcome = with_disk(&session, dir, &Encryption::default(), work);
        session.answer(Evaluated::Loaded);
        session.next_work();
        outcome
    }

    /// It rebuilds the job from its bundle and its secrets.
    pub fn serve_cluster(self, spec: Arc<Spec>, blobs: Arc<Blobs>, budget: Budget) -> Result<(), Diagnostic> {
        let serve = move || {
            let (_pinned, session) = (blobs.pin(&spec), Session::open(self, Some(budget)));
            let Some(Work::Load(secrets)) = session.next_work() else { return };
            let loaded =
                guarded(|| load(&session, &spec, &secrets, &blobs)).unwrap_or_else(|error| Err(error.into()));
            let (inputs, files) = match loaded {
                Ok(loaded) => loaded,
                Err(diagnostics) => return session.answer(Evaluated::Failed(diagnostics)),
            };
            let (files, encryption) = (&*files, &secrets.confined_encryption());
            let backends = Backends { files, client_env: Some(&secrets.env), encryption };
            session.answer(Evaluated::Loaded);
            work(&session, &inputs, &Host { workers: &session, files, remote_states: &backends });
        };
        thread().spawn(serve).map(drop).map_err(cannot_start)
    }
}

fn with_disk<T>(session: &Session, dir: &Path, encryption: &Encryption, work: impl FnOnce(&Host) -> T) -> T {
    let files = Disk::new(dir);
    let remote_states = Backends { files: &files, client_env: None, encryption };
    work(&Host { workers: session, files: &files, remote_states: &remote_states })
}

fn load(
    session: &Session,
    spec: &Spec,
    secrets: &Secrets,
    blobs: &Blobs,
) -> Result<(Inputs, Rc<BundleFiles>), Diagnostics> {
    let files = Rc::new(BundleFiles::unpack(blobs, spec)?);
    session.pass_files_to(files.clone());
    let variables: BTreeMap<_, _> =
        spec.variables.clone().into_iter().chain(secrets.variables.clone()).collect();
    let given = nigari_config::Inputs::from_values(
        variables.iter().map(|(name, value)| (name.into(), value.clone())),
    );
    let loaded = Config::from_snapshot(&spec.config, &given);
    let inputs = Inputs {
        config: Arc::new(loaded.value.ok_or(loaded.diagnostics)?),
        snapshot: spec.config.clone(),
        variables,
        plugins: spec.plugins.clone(),
        workspace: spec.origin.workspace.clone(),
        cwd: spec.places.cwd.clone(),
    };
    Ok((inputs, files))
}

/// Turns a panic into an error, so that it fails a run and never hangs one.
fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| internal_error())
}

/// Returns when the run has closed.
fn work(session: &Session, inputs: &Inputs, host: &Host) {
    while let Some(work) = session.next_work() {
        let evaluated = guarded(|| match work {
            Work::Plan(state, options) => match nigari_planner::plan(inputs, state, options, host) {
                (Some(plan), diagnostics) => Some(Evaluated::Planned(plan.into(), diagnostics)),
                (None, diagnostics) => Some(Evaluated::Failed(diagnostics)),
            },
            Work::Prepare(round) => apply(session, inputs, host, round),
            Work::Load(_) | Work::Execute | Work::Conclude(_) => None,
        });
        session
            .answer(evaluated.ok().flatten().unwrap_or_else(|| Evaluated::Failed(internal_error().into())));
    }
}

/// Answers all of a round's work but the last.
fn apply(session: &Session, inputs: &Inputs, host: &Host, round: Round) -> Option<Evaluated> {
    let plan = round.plan.clone();
    let applier = match Applier::new(&plan, inputs, host) {
        Ok(applier) => applier,
        Err(diagnostics) => return Some(Evaluated::Failed(diagnostics)),
    };
    session.answer(Evaluated::Prepared(round.forecast(&inputs.plugins)));
    let Work::Execute = session.next_work()? else { return None };
    let mut execution = Execution::begin(round, applier, session, &inputs.plugins, session.policy());
    let executed = loop {
        let batch = match session.next()? {
            Inbound::Evaluate(operation) if execution.applier.calls_providers(operation) => {
                let ready = [vec![operation], session.take_evaluations()].concat();
                guarded(|| execution.applier.prefetch(&ready))
                    .unwrap_or_else(|error| session.order(Order::Fail(error)));
                ready.into_iter().map(Inbound::Evaluate).collect()
            }
            inbound => vec![inbound],
        };
        if let Some(executed) = batch.into_iter().find_map(|inbound| step(session, &mut execution, inbound)) {
            break executed;
        }
    };
    session.answer(executed);
    let Work::Conclude(mut state) = session.next_work()? else { return None };
    let diagnostics = execution.applier.conclude(&mut state);
    Some(Evaluated::Concluded(state.into(), diagnostics))
}

/// A panic fails its operation and the run, so that the operations that are running can still end and be saved.
fn step(
    session: &Session,
    execution: &mut Execution<Applier, &Session>,
    inbound: Inbound,
) -> Option<Evaluated> {
    let (awaited, is_last) = match &inbound {
        Inbound::Evaluate(operation) => (Some(*operation), false),
        Inbound::Response(task, _) => (task.operation(), false),
        other => (None, matches!(other, Inbound::Executed(_))),
    };
    guarded(|| execution.handle(inbound)).unwrap_or_else(|error| {
        session.order(Order::Fail(error));
        awaited.into_iter().for_each(|operation| session.order(Order::Ended { operation, succeeded: false }));
        is_last.then(|| Evaluated::Failed(Diagnostics::new()))
    })
}
