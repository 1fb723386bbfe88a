//! What is done for one root when the machine says so: its lock, its plan and its apply. Each blocks a thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crossbeam_channel::Receiver;
use nigari_backend::StateLocation;
use nigari_coordinator::{Applied, Goal, check_origin};
use nigari_encryption::Label;
use nigari_graph::{Action, Origin, Pending, Plan, PlannedOutputs};
use nigari_planner::Inputs;
use nigari_roots::{Direction, Proposal, RootId};
use nigari_state::State;

use super::locks::Lock;
use super::report::Row;
use super::saved::SavedPlan;
use super::spool::Spool;
use super::{Estate, Request, Root, outputs};
use crate::backend::{self, StateArgs};
use crate::configuration::{self, Directory};
use crate::engine::{Engine, Job, Loan, Run};
use crate::error::{Error, OrFail, Result};
use crate::flags::{LockArgs, PlanningArgs};
use crate::follow::{Presentation, follow_root};

/// How long a coordinator waits for a lock that the command has to release first.
const HANDOVER: Duration = Duration::from_secs(30);

pub(super) struct Jobs<'a> {
    pub estate: &'a Estate,
    pub request: &'a Request<'a>,
    pub direction: Direction,
    pub converges: bool,
    pub saved: Option<Saved<'a>>,
    pub engine: Engine,
    pub spool: Spool,
    pub slots: Vec<Mutex<Slot>>,
}

#[derive(Clone, Copy)]
pub(super) struct Saved<'a> {
    pub file: &'a SavedPlan,
    /// They may only repeat what it was made with.
    pub flags: &'a PlanningArgs,
}

/// All that is remembered of a root between its jobs.
#[derive(Default)]
pub(super) struct Slot {
    pub row: Row,
    pub lock: Option<Lock>,
    /// Between its plan and its apply, if they are not the stored ones.
    pub outputs: Option<PlannedOutputs>,
    /// Between its plan and its apply, for the roots that come after it.
    pub pending: Option<Pending>,
    /// Its plan changes no object, and only outputs that it does not know, such as a timestamp.
    pub is_at_rest: bool,
    /// In how many rounds it has been applied.
    pub applies: u16,
    /// Something encrypted as its state will be, while there is none to try a reader's keys on.
    pub sample: Option<Vec<u8>>,
    /// Its last apply has left out an output that its plan had.
    pub has_lost_output: bool,
    pub has_early_reads: bool,
}

impl Jobs<'_> {
    pub fn slot(&self, id: RootId) -> MutexGuard<'_, Slot> {
        self.slots[id].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn root(&self, id: RootId) -> &Root {
        &self.estate.roots[id].root
    }

    pub fn lock(&self, id: RootId, may_wait: bool, interrupts: &Receiver<()>) -> Result {
        if self.slot(id).lock.is_some() {
            return Ok(());
        }
        // A cluster's run has released it in an earlier round. To wait for it with later ones in hand could deadlock.
        let roots = &self.estate.roots;
        for later in self.estate.links.roots().filter(|&other| roots[other].place > roots[id].place) {
            self.unlock(later)?;
        }
        let root @ Root { context, variables, .. } = self.root(id);
        let saved = self.saved.map(|saved| saved.file.plan(id, root)).transpose()?;
        let location = match &saved {
            Some((_, encryption)) => {
                let mut location = backend::initialised(context, &StateArgs::default())?;
                location.backend.encryption = encryption.clone();
                location
            }
            None => {
                root.check_backend()?;
                backend::load_and_locate(context, variables, &StateArgs::default())?
            }
        };
        location.check_executes_locally().or_fail("The backend cannot be used")?;
        let given = self.request.run.lock;
        let locking =
            LockArgs { lock_timeout: if may_wait { given.lock_timeout } else { Duration::ZERO }, ..given };
        let redis = self.engine.redis(context, &location, &self.request.run.execution)?;
        let (lock, stored) =
            Lock::take(context, location.clone(), locking.into(), redis, &self.engine, interrupts)?;
        self.slot(id).lock = Some(lock);
        saved.map_or(Ok(()), |(plan, _)| self.admit(id, &plan, &location, &stored))
    }

    /// Makes every check that the root's own run would make before its first change.
    fn admit(&self, id: RootId, plan: &Plan, location: &StateLocation, stored: &State) -> Result {
        let Root { context, variables, .. } = self.root(id);
        let now = Origin {
            workspace: location.workspace.clone(),
            backend: location.name_in_plan().or_fail("The backend cannot be used")?,
            pool: self.request.run.execution.pool.clone(),
            lineage: Some(stored.lineage.clone()).filter(|lineage| !lineage.is_empty()),
            serial: stored.serial,
        };
        check_origin(plan, &now)?;
        self.saved.map_or(Ok(()), |saved| saved.flags.check_against(&plan.options))?;
        let inputs = configuration::load_saved(context, plan, variables)?;
        crate::encryption::require_if_planned(&inputs.config, &location.backend.encryption)?;
        crate::encryption::rehearse(&location.backend.encryption)?;
        nigari_planner::check_applicable(plan, &inputs)?;
        self.slot(id).row = Row::of(plan);
        self.slot(id).has_early_reads = !plan.early_reads.is_empty();
        self.spool.put(id, plan)
    }

    pub fn unlock(&self, id: RootId) -> Result {
        let lock = self.slot(id).lock.take();
        lock.map_or(Ok(()), Lock::release)
    }

    pub fn plan(&self, id: RootId, interrupts: &Receiver<()>) -> Result<Proposal> {
        // Its readers are planned even if it fails, since they may have errors of their own.
        self.slot(id).outputs = Some(PlannedOutputs::UNKNOWN);
        self.slot(id).pending = Some(Pending::Changed);
        let root @ Root { context, variables, .. } = self.root(id);
        root.check_backend()?;
        let directory = Directory::open_to_plan(context, variables, false)?;
        let (state, inputs) = (directory.locate(context, &StateArgs::default())?, directory.load(context)?);
        drop(directory);
        self.check_keys(id, &state)?;
        let cipher = state.backend.encryption.state.clone();
        let goal = Goal::Plan(self.options(id));
        let plan = self.make_plan(id, inputs, goal, state, self.request.presentation, interrupts);
        let plan = plan.inspect_err(|_| self.warn_of_missing_outputs(id))?;
        self.spool.put(id, &plan)?;
        let needs_sample = cipher.encrypts() && plan.origin.lineage.is_none() && self.is_read(id);
        let sample = needs_sample.then(|| cipher.encrypt(b"{}".to_vec(), Label::default()));
        let sample = sample.transpose().or_fail("The state cannot be encrypted")?;
        let mut slot = self.slot(id);
        slot.sample = sample;
        slot.row = Row { applied: slot.row.applied, ..Row::of(&plan) };
        slot.outputs = PlannedOutputs::of(&plan);
        (slot.pending, slot.has_early_reads) = (plan.pending(), !plan.early_reads.is_empty());
        slot.is_at_rest = slot.pending.is_none()
            && plan.outputs.iter().all(|it| it.action == Action::NoOp || !it.after.is_wholly_known());
        Ok(Proposal { has_changes: plan.has_changes() })
    }

    pub fn make_plan(
        &self,
        id: RootId,
        inputs: Inputs,
        goal: Goal,
        state: StateLocation,
        presentation: Presentation,
        interrupts: &Receiver<()>,
    ) -> Result<Arc<Plan>> {
        let (mut held, mut lock) =
            (self.slot(id).lock.as_ref().map(|lock| lock.lend("plan")), self.request.run.lock);
        if held.is_some() && self.is_opened_by_coordinator(&state) {
            (held, lock.lock) = (None, false);
        }
        let run = self.start(id, Job { inputs, goal, state, lock }, held)?;
        let ending =
            follow_root(&self.root(id).context.ui, run, presentation, None, false, interrupts, || ())?;
        ending.plan.filter(|_| ending.succeeded).ok_or(Error::REPORTED)
    }

    /// Returns what it leaves deferred. The lock stays with the command, unless a coordinator has had it.
    pub fn apply(
        &self,
        id: RootId,
        fresher: Option<Arc<Plan>>,
        interrupts: &Receiver<()>,
    ) -> Result<Vec<String>> {
        let (Root { context, variables, .. }, approved) = (self.root(id), Arc::new(self.spool.get(id)?));
        let plan = fresher.unwrap_or_else(|| approved.clone());
        let inputs = configuration::load_saved(context, &plan, variables)?;
        let lock = self.slot(id).lock.take().ok_or_else(no_lock)?;
        let is_offered = self.is_opened_by_coordinator(&lock.location);
        let is_handed_over = is_offered && self.request.run.lock.lock && !lock.can_be_adopted();
        let outcome = self.apply_under(id, &lock, is_handed_over, &plan, inputs, interrupts);
        {
            let mut slot = self.slot(id);
            (slot.outputs, slot.pending, slot.applies) = (None, None, slot.applies.saturating_add(1));
        }
        match (self.engine.cluster().filter(|_| is_offered), &outcome) {
            (None, _) => self.slot(id).lock = Some(lock),
            (Some(_), Ok(_)) => lock.disown()?,
            (Some(client), Err(_)) => {
                let archive = client.archive(&lock.location)?;
                let released = if is_handed_over { lock.release() } else { lock.reclaim(&archive) };
                if let Err(Error::Diagnostics(more)) = released {
                    context.ui.diagnostics(&more);
                }
            }
        }
        let applied = outcome?;
        if self.is_read(id) {
            outputs::check(&approved, &applied)?;
            self.slot(id).has_lost_output = outputs::has_lost_one(&approved, &applied);
        }
        Ok(plan
            .deferred
            .iter()
            .map(|deferred| deferred.address.clone())
            .chain(self.stale_links(id))
            .collect())
    }

    fn apply_under(
        &self,
        id: RootId,
        lock: &Lock,
        is_handed_over: bool,
        plan: &Arc<Plan>,
        inputs: Inputs,
        interrupts: &Receiver<()>,
    ) -> Result<Applied> {
        let mut is_offered = self.is_opened_by_coordinator(&lock.location);
        let (mut loan, mut locking) = (lock.lend("apply"), self.request.run.lock);
        if is_handed_over {
            (loan.handover, locking.lock_timeout) =
                (Some(lock.handover()), locking.lock_timeout.max(HANDOVER));
        }
        let (goal, state) = (Goal::ApplySaved(plan.clone()), lock.location.clone());
        let run = self.start(id, Job { inputs, goal, state, lock: locking }, Some(loan))?;
        let is_under_way = || {
            if std::mem::take(&mut is_offered) {
                // It is tried again when the run has ended.
                lock.disown().ok();
            }
        };
        let ui = &self.root(id).context.ui;
        let ending = follow_root(
            ui,
            run,
            self.request.presentation,
            Some(plan),
            self.saved.is_none(),
            interrupts,
            is_under_way,
        )?;
        let applied = ending.applied.unwrap_or_default();
        self.slot(id).row.add(&applied);
        if ending.succeeded { Ok(applied) } else { Err(Error::REPORTED) }
    }

    fn is_opened_by_coordinator(&self, state: &StateLocation) -> bool {
        self.engine.cluster().is_some() && !state.is_local()
    }

    fn start(&self, id: RootId, mut job: Job, held: Option<Loan>) -> Result<Run> {
        let Root { context, path, .. } = self.root(id);
        job.inputs.cwd = context.dir.to_string_lossy().into_owned();
        let mut execution = self.request.run.execution.clone();
        execution.include.iter_mut().for_each(|path| *path = self.request.context.dir.join(&*path));
        // A coordinator reads a state file from the bundle. An empty one is only somebody's lock.
        let files = self.linked_files(id, &job.goal).into_iter();
        execution.include.extend(files.filter(|file| file.metadata().is_ok_and(|it| it.len() > 0)));
        self.engine.start(context, path, job, held, &execution)
    }
}

pub(super) fn no_lock() -> Error {
    Error::new("Internal error", "The root has no lock.")
}
