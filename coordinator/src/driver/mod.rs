//! A run from its lock to its release, as straight-line code on a thread of its own.

mod apply;
mod execution;
mod note;
mod session;
mod undone;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{io, thread};

use nigari_graph::{Origin, PlanOptions};
use nigari_planner::{Host, Inputs};
use nigari_scheduler::Record;
use nigari_state::State;
use nigari_value::{Diagnostic, Diagnostics};

pub(crate) use self::session::Session;
use crate::book::Book;
use crate::custody::{Checkpoint, Custody};
use crate::dispatcher::{Inbound, Interruption, Order};
use crate::job::check_origin;
use crate::snapshot::Snapshots;
use crate::{Applied, Approval, Event, Goal, Report, Rounds};

/// Starts a thread with the stack that evaluation needs.
pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<thread::JoinHandle<()>> {
    thread::Builder::new().name("run".into()).stack_size(nigari_planner::STACK_SIZE).spawn(work)
}

/// Turns a panic into an error, so that it fails a run and never hangs one.
pub(crate) fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Diagnostic> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| internal_error())
}

pub(crate) fn internal_error() -> Diagnostic {
    let detail = "nigari has a bug, and the panic's message tells where. Please report it. What the run did is in \
                  the state, or in the journal for the next command to recover.";
    Diagnostic::error("Internal error", detail)
}

/// Why a run does not reach its goal.
pub(crate) enum Halt {
    /// With what has not been reported yet.
    Failed(Diagnostics),
    Declined,
    Interrupted,
    /// The dispatcher has gone. All stays as it is, for a takeover or a recovery.
    Deposed,
}

impl From<Diagnostic> for Halt {
    fn from(error: Diagnostic) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Interruption> for Halt {
    fn from(why: Interruption) -> Self {
        match why {
            Interruption::ByUser => Self::Interrupted,
            Interruption::ByFailure => Self::Failed(Diagnostics::new()),
        }
    }
}

/// Where an earlier leader left a run.
pub(crate) struct Resumption {
    pub checkpoint: Checkpoint,
    pub journal: Option<(Arc<Book>, Vec<Record>)>,
}

/// What stays the same through a run.
pub(crate) struct Mission<'a> {
    pub session: &'a Session,
    pub custody: Arc<dyn Custody>,
    pub host: &'a Host<'a>,
    pub inputs: &'a Inputs,
    pub goal: &'a Goal,
    /// Without lineage and serial, which the stored state gives.
    pub origin: Origin,
}

struct Driver<'a> {
    mission: &'a Mission<'a>,
    session: &'a Session,
    /// As it was when the lock was taken, or last written without a journal.
    stored: State,
    snapshots: Option<Snapshots>,
    /// A state that the backend refused before there was a journal.
    unsaved: Option<State>,
    applied: Option<Applied>,
    /// Whether the scheduler still counts on this thread to answer for operations.
    executing: bool,
    /// Whether the journal may have attempts of an earlier leader that have not been waited for.
    inherited: bool,
}

impl Mission<'_> {
    /// Runs to the end, short of the last event. `None` if the run was taken from this process.
    pub fn pursue(&self, resumption: Option<Resumption>) -> Option<Report> {
        let session = self.session;
        let _span = session.span.enter();
        let inherited = resumption.as_ref().is_some_and(|resumption| resumption.journal.is_some());
        let mut driver = Driver {
            mission: self,
            session,
            stored: State::default(),
            snapshots: None,
            unsaved: None,
            applied: None,
            executing: false,
            inherited,
        };
        let outcome = guarded(|| driver.drive(resumption)).unwrap_or_else(|error| {
            session.order(Order::Fail(error));
            driver.wind_down()
        });
        let report = driver.put_away(session.verdict_of(outcome)?)?;
        session.span.record("succeeded", report.verdict != crate::Verdict::Failed);
        Some(report)
    }
}

impl Driver<'_> {
    fn drive(&mut self, resumption: Option<Resumption>) -> Result<(), Halt> {
        let acquired = self.mission.custody.acquire(self.session);
        self.stored = acquired.map_err(|error| self.session.check().err().unwrap_or(error.into()))?;
        let (mut checkpoint, mut records) = match resumption {
            Some(Resumption { checkpoint, journal }) => {
                self.applied.clone_from(&checkpoint.applied);
                (checkpoint, journal.map(|(book, records)| self.reopen(book).map(|()| records)).transpose()?)
            }
            None => (self.first_plan()?, None),
        };
        let mut deferrals = BTreeSet::new();
        loop {
            self.present(&mut checkpoint)?;
            if matches!(self.mission.goal, Goal::Plan(_)) {
                return Ok(());
            }
            self.apply(&checkpoint, &records.take().unwrap_or_default())?;
            let plan = &checkpoint.plan;
            if plan.deferred.is_empty()
                || !matches!(self.mission.goal, Goal::Apply { rounds: Rounds::Converge, .. })
            {
                return Ok(());
            }
            let deferred: Vec<_> = plan.deferred.iter().map(|deferred| deferred.address.clone()).collect();
            let round = checkpoint.round.checked_add(1);
            let Some(round) = round.filter(|_| plan.has_changes() && deferrals.insert(deferred.clone()))
            else {
                let detail = format!("The last round came no closer to these:\n  {}", deferred.join("\n  "));
                return Err(Diagnostic::error("The apply does not converge", detail).into());
            };
            let mut options = plan.options.clone();
            options
                .replace
                .retain(|addr| plan.changes.binary_search_by(|change| change.addr.cmp(addr)).is_err());
            checkpoint = self.plan(round, options)?;
        }
    }

    fn first_plan(&mut self) -> Result<Checkpoint, Halt> {
        match self.mission.goal {
            Goal::Plan(options) | Goal::Apply { options, .. } => self.plan(0, options.clone()),
            Goal::ApplySaved(plan) => {
                check_origin(plan, &self.origin())?;
                let warnings = Diagnostics::new();
                self.remember(Checkpoint {
                    round: 0,
                    plan: plan.clone(),
                    warnings,
                    approved: true,
                    applied: None,
                })
            }
        }
    }

    fn origin(&self) -> Origin {
        let lineage = Some(self.stored.lineage.clone()).filter(|lineage| !lineage.is_empty());
        Origin { lineage, serial: self.stored.serial, ..self.mission.origin.clone() }
    }

    fn plan(&mut self, round: u16, options: PlanOptions) -> Result<Checkpoint, Halt> {
        let Mission { inputs, host, goal, .. } = self.mission;
        let state = self.with_ledger(|ledger| ledger.state().clone()).unwrap_or_else(|| self.stored.clone());
        let (plan, diagnostics) = nigari_planner::plan(inputs, state, options, host);
        self.session.order(Order::ClosePhase);
        self.session.check()?;
        let Some(mut plan) = plan else { return Err(Halt::Failed(diagnostics)) };
        plan.origin = self.origin();
        if plan.errored || diagnostics.has_errors() {
            self.session.announce(Event::Planned { round, plan: Arc::new(plan), awaits_approval: false });
            return Err(Halt::Failed(diagnostics));
        }
        let approved = !(matches!(goal, Goal::Apply { approval: Approval::Ask, .. }) && plan.has_changes());
        let (plan, applied) = (Arc::new(plan), self.applied.clone());
        self.remember(Checkpoint { round, plan, warnings: diagnostics, approved, applied })
    }

    fn remember(&self, checkpoint: Checkpoint) -> Result<Checkpoint, Halt> {
        self.mission.custody.checkpoint(&checkpoint)?;
        Ok(checkpoint)
    }

    /// Shows a plan, and returns once it may be applied.
    fn present(&self, checkpoint: &mut Checkpoint) -> Result<(), Halt> {
        let Checkpoint { round, ref plan, approved, .. } = *checkpoint;
        if !matches!(self.mission.goal, Goal::ApplySaved(_)) {
            let mut events = vec![Event::Planned { round, plan: plan.clone(), awaits_approval: !approved }];
            events.extend(
                Some(checkpoint.warnings.clone()).filter(|all| !all.is_empty()).map(Event::Diagnostics),
            );
            self.session.announce_all(events);
        }
        while !checkpoint.approved {
            match self.session.next()? {
                Inbound::Answer { round: answered, approved: true } if answered == round => {
                    checkpoint.approved = true;
                    self.mission.custody.checkpoint(checkpoint)?;
                }
                Inbound::Answer { round: answered, .. } if answered == round => return Err(Halt::Declined),
                Inbound::Interrupted(why) => return Err(why.into()),
                _ => {}
            }
        }
        Ok(())
    }
}
