//! Wires a coordinator to workers: one in this process, or a cluster's.

mod credentials;
mod group;
mod journals;
mod signals;
mod state;

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;

use nigari_backend::StateLocation;
use nigari_client::{Client, Handover, Submission};
pub use nigari_coordinator::Run;
use nigari_coordinator::recovery::{DiskJournals, Locking, RedisJournals};
use nigari_coordinator::{Goal, Machine};
use nigari_graph::Schemas;
use nigari_planner::{Host, Inputs, SchemaScope};
use nigari_state::State;
use nigari_worker::Roots;

use self::group::Membership;
pub use self::group::{Engine, Loan};
pub use self::journals::{Journals, own_folder, redis_key};
pub use self::signals::{catch_interrupts, on_interrupts};
pub use self::state::{hold_state, hold_state_in, read_notes, read_state, read_state_in, unlock_run};
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::{DEFAULT_POOL, ExecutionArgs, LockArgs};

/// Without a cluster, unless `-parallelism` says otherwise.
const DEFAULT_PARALLELISM: u32 = 10;

/// What a command wants run.
pub struct Job {
    pub inputs: Inputs,
    pub goal: Goal,
    pub state: StateLocation,
    pub lock: LockArgs,
}

/// Starts a run, on the cluster if one is named. From here on, Ctrl-C interrupts the run.
pub fn start(context: &Context, job: Job, execution: &ExecutionArgs) -> Result<Run> {
    launch(context, job, execution, Membership::default()).inspect(catch_interrupts)
}

fn launch(context: &Context, job: Job, execution: &ExecutionArgs, membership: Membership) -> Result<Run> {
    let Membership { group, loan, machine, client } = membership;
    let (held, redis, handover) =
        loan.map_or((None, None, None), |it| (Some(it.held), it.redis, it.handover));
    job.state.check_executes_locally().or_fail("The backend cannot be used")?;
    crate::encryption::rehearse(&job.state.backend.encryption)?;
    let planned_in = match &job.goal {
        Goal::ApplySaved(plan) => plan.origin.pool.as_deref(),
        _ => None,
    };
    let mut rules = execution.rules(execution.pool.as_deref().or(planned_in).unwrap_or(DEFAULT_POOL));
    rules.snapshot_every = crate::backend::persist_interval()?;
    rules.group = group;
    let job = nigari_coordinator::Job {
        goal: job.goal,
        inputs: job.inputs,
        state: job.state,
        locking: job.lock.into(),
        rules,
        max_providers: execution.max_providers.map(NonZeroU32::get),
        dir: context.dir.clone(),
        held,
    };
    match client.map_or_else(|| execution.cluster.client_if_any(), |shared| Ok(Some(shared)))? {
        Some(client) => on_cluster(context, &client, job, execution, handover),
        None => on_this_machine(context, job, execution, machine, redis),
    }
}

fn on_cluster(
    context: &Context,
    client: &Client,
    job: nigari_coordinator::Job,
    execution: &ExecutionArgs,
    handover: Option<Handover>,
) -> Result<Run> {
    if execution.redis.is_some() {
        return Err(Error::conflict("A cluster keeps the journal in its own Redis: drop -redis."));
    }
    if let Some(running) = job.inputs.plugins.iter().find(|plugin| plugin.reattach.is_some()) {
        let detail =
            format!("It names {}, which the workers cannot reach. Run without a cluster.", running.source);
        return Err(Error::new("TF_REATTACH_PROVIDERS does not work on a cluster", detail));
    }
    let mut include =
        [execution.include.clone(), nigari_settings::Settings::find(&job.dir)?.include].concat();
    let listed = std::env::var_os("NIGARI_INCLUDE").unwrap_or_default();
    include.extend(std::env::split_paths(&listed).flat_map(std::path::absolute));
    let (env, globs) = (execution.pass_env.variables()?, execution.pass_env.globs()?);
    let is_decided = |name: &str| globs.iter().any(|set| set.is_match(name));
    context.ui.diagnostics(&credentials::left_behind(&job, &env, &include, is_decided).into_iter().collect());
    let submission = Submission {
        include,
        data_dir: context.data_dir.clone(),
        env,
        detach: execution.detach,
        archives: vec![Box::new(journals::on_disk(context, &job.state)?)],
        handover,
    };
    Ok(client.submit(job, submission)?)
}

fn on_this_machine(
    context: &Context,
    mut job: nigari_coordinator::Job,
    execution: &ExecutionArgs,
    shared: Option<Machine>,
    leased: Option<Arc<RedisJournals>>,
) -> Result<Run> {
    let needs_cluster = |what: &str| {
        Error::new("No cluster to use", format!("{what} needs -coordinator=URL or NIGARI_COORDINATOR."))
    };
    if execution.detach {
        return Err(needs_cluster("-detach"));
    }
    if job.rules.pool != DEFAULT_POOL {
        return Err(needs_cluster(&format!("The pool {:?}", job.rules.pool)));
    }
    let disk = journals::on_disk(context, &job.state)?;
    let redis = match leased {
        None => journals::in_redis(context, execution.redis.as_deref(), &job.state)?.map(Arc::new),
        leased => leased,
    };
    job.dir = context.named_dir();
    let slots = *job.rules.parallelism.get_or_insert(DEFAULT_PARALLELISM);
    let machine = shared.map_or_else(|| machine(slots, Roots::One), Ok)?;
    Ok(match redis {
        Some(redis) => machine.run(job, redis, vec![Box::new(disk)], own_folder(context))?,
        None => machine.run(job, Arc::new(disk), Vec::new(), own_folder(context))?,
    })
}

/// Starts a run on this machine for a state that nobody else uses, with its journal in `folder`. Interrupts are
/// the caller's to pass on.
pub fn start_aside(
    context: &Context,
    inputs: Inputs,
    goal: Goal,
    state: StateLocation,
    folder: &Path,
) -> Result<Run> {
    let journals = Arc::new(DiskJournals::new(folder, &state)?);
    let mut rules = ExecutionArgs::default().rules(DEFAULT_POOL);
    rules.parallelism = Some(DEFAULT_PARALLELISM);
    let (locking, dir) = (Locking::Skip, context.named_dir());
    let job =
        nigari_coordinator::Job { goal, inputs, state, locking, rules, max_providers: None, dir, held: None };
    Ok(machine(DEFAULT_PARALLELISM, Roots::One)?.run(job, journals, Vec::new(), folder.to_owned())?)
}

fn machine(slots: u32, roots: Roots) -> Result<Machine> {
    Ok(Machine::start(move |link| nigari_worker::serve_local(slots, roots, link))?)
}

/// Lends a worker in this process to the planner's entry points that make no run.
pub fn with_host<T: Send>(context: &Context, work: impl FnOnce(&Host) -> T + Send) -> Result<T> {
    let rules = ExecutionArgs::default().rules(DEFAULT_POOL);
    Ok(machine(DEFAULT_PARALLELISM, Roots::One)?.lend(&context.named_dir(), rules, work)?)
}

/// Asks the providers of the configuration and the state for their schemas.
pub fn schemas(context: &Context, inputs: &Inputs, state: &State, scope: SchemaScope) -> Result<Schemas> {
    let (schemas, diagnostics) =
        with_host(context, |host| nigari_planner::schemas(inputs, state, scope, host))?;
    context.ui.check(&diagnostics).map(|()| schemas)
}
