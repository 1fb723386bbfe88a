//! A run from its lock to its release: recover, plan, approve, apply, end. It is the same with and without a cluster;
//! all that differs is behind [`Persistence`].

mod apply;
mod end;
mod local;
mod persistence;
mod snapshots;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Origin, PlanOptions};
use nigari_state::State;
use nigari_value::{Diagnostic, Diagnostics};

pub use self::local::{Directory, LocalRun};
pub(crate) use self::local::{lend, start};
pub(crate) use self::persistence::{Checkpoint, Ending, Persistence, Storage, still_locked};
use self::snapshots::Snapshots;
use crate::evaluation::{Evaluated, Inbound, Interruption, Order, Work};
use crate::live::Driven;
use crate::recovery::Waiting;
use crate::task::beside;
use crate::{Applied, Approval, Command, Event, Goal, Report, Rounds, Verdict, check_origin};

/// How long workers have to kill a run's providers, and to say what became of their calls.
const KILL_TAKES: Duration = Duration::from_secs(5);
/// How long an evaluator has to notice that it is to stop.
const STOP_TAKES: Duration = Duration::from_secs(2);

pub fn internal_error() -> Diagnostic {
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
}

impl From<Diagnostic> for Halt {
    fn from(error: Diagnostic) -> Self {
        Self::Failed(error.into())
    }
}

struct Life<'a, P> {
    run: &'a Driven,
    persistence: &'a P,
    snapshots: &'a Snapshots<'a, P>,
    goal: &'a Goal,
    /// Without lineage and serial, which the stored state gives.
    origin: &'a Origin,
    /// As it was when the lock was taken, or last written without a journal.
    stored: State,
    /// A state that the backend refused before there was a journal.
    unsaved: Option<State>,
    applied: Option<Applied>,
    /// Whether an earlier leader may have sent changes that have not been waited for.
    inherited: bool,
}

/// Drives a run that is open with the dispatcher to its end, short of the last event. A run that is taken over goes
/// on from its `checkpoint`.
pub(crate) async fn live(
    run: &Driven,
    persistence: &impl Persistence,
    goal: &Goal,
    origin: &Origin,
    checkpoint: Option<Checkpoint>,
) -> Report {
    let snapshots = &Snapshots::new(run, persistence);
    let inherited = persistence.may_have_applied();
    let (stored, unsaved, applied) = (State::default(), None, None);
    let mut life = Life { run, persistence, snapshots, goal, origin, stored, unsaved, applied, inherited };
    let whole = async {
        let verdict = match life.drive(checkpoint).await {
            Ok(()) => Verdict::Succeeded,
            Err(Halt::Declined) => Verdict::Declined,
            Err(Halt::Interrupted) => Verdict::Interrupted,
            Err(Halt::Failed(diagnostics)) => {
                run.report(diagnostics);
                Verdict::Failed
            }
        };
        life.end(verdict).await
    };
    let report = beside(beside(whole, snapshots.keep_up()), run.give_up_after_kill()).await;
    run.live.span.record("succeeded", report.verdict != Verdict::Failed);
    report
}

impl<P: Persistence> Life<'_, P> {
    async fn drive(&mut self, checkpoint: Option<Checkpoint>) -> Result<(), Halt> {
        self.persistence.prepare().await?;
        let acquired = self.persistence.acquire().await;
        self.stored = acquired.map_err(|error| self.run.check().err().unwrap_or(error.into()))?;
        self.inherited = self.run.live.journal.borrow().is_open();
        let has_written = self.stored.notes.is_of_unfinished(self.run.live.id);
        let mut checkpoint = match checkpoint {
            Some(checkpoint) if checkpoint.approved || !has_written || checkpoint.round > 0 => checkpoint,
            None if !has_written => self.first_plan().await?,
            // The operations of a new plan would have other numbers than those that workers hold results of.
            _ => {
                self.inherited = true;
                return Err(apply::lost_journal().into());
            }
        };
        if self.applied.is_none() {
            self.applied.clone_from(&checkpoint.applied);
        }
        let mut records = self.reopen()?;
        let mut deferrals = BTreeSet::new();
        loop {
            self.present(&mut checkpoint).await?;
            if matches!(self.goal, Goal::Plan(_)) {
                return Ok(());
            }
            self.apply(&checkpoint, std::mem::take(&mut records)).await?;
            let plan = &checkpoint.plan;
            if plan.deferred.is_empty() || !matches!(self.goal, Goal::Apply { rounds: Rounds::Converge, .. })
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
            checkpoint = self.plan(round, options).await?;
        }
    }

    async fn first_plan(&mut self) -> Result<Checkpoint, Halt> {
        match self.goal {
            Goal::Plan(options) | Goal::Apply { options, .. } => self.plan(0, options.clone()).await,
            Goal::ApplySaved(plan) => {
                check_origin(plan, &self.origin())?;
                let (plan, warnings) = (plan.clone(), Diagnostics::new());
                self.remember(Checkpoint { round: 0, plan, warnings, approved: true, applied: None }).await
            }
        }
    }

    fn origin(&self) -> Origin {
        let lineage = Some(self.stored.lineage.clone()).filter(|lineage| !lineage.is_empty());
        Origin { lineage, serial: self.stored.serial, ..self.origin.clone() }
    }

    async fn plan(&mut self, round: u16, options: PlanOptions) -> Result<Checkpoint, Halt> {
        let state = self.working_state().unwrap_or_else(|| self.stored.clone());
        let evaluated = self.run.evaluate_unless_interrupted(Work::Plan(state, options)).await;
        self.run.order(Order::ClosePhase);
        let Evaluated::Planned(mut plan, diagnostics) = evaluated? else {
            return Err(internal_error().into());
        };
        plan.origin = self.origin();
        let plan = Arc::<nigari_graph::Plan>::from(plan);
        if plan.errored || diagnostics.has_errors() {
            self.run.announce(Event::Planned { round, plan, awaits_approval: false });
            return Err(Halt::Failed(diagnostics));
        }
        let approved =
            !(matches!(self.goal, Goal::Apply { approval: Approval::Ask, .. }) && plan.has_changes());
        self.remember(Checkpoint {
            round,
            plan,
            warnings: diagnostics,
            approved,
            applied: self.applied.clone(),
        })
        .await
    }

    async fn remember(&self, checkpoint: Checkpoint) -> Result<Checkpoint, Halt> {
        self.persistence.checkpoint(&checkpoint).await?;
        Ok(checkpoint)
    }

    /// Shows a plan, and returns once it may be applied.
    async fn present(&self, checkpoint: &mut Checkpoint) -> Result<(), Halt> {
        let Checkpoint { round, ref plan, approved, .. } = *checkpoint;
        if !matches!(self.goal, Goal::ApplySaved(_)) {
            self.run.announce(Event::Planned { round, plan: plan.clone(), awaits_approval: !approved });
            self.run.report(checkpoint.warnings.clone());
        }
        if approved {
            return Ok(());
        }
        let live = &self.run.live;
        let answer = || live.answer.get().filter(|(answered, _)| *answered == round).map(|(_, yes)| yes);
        let (time_left, timeout) =
            self.persistence.approval_timeout().unwrap_or((Duration::MAX, Duration::MAX));
        self.run.cx.within(time_left, || answer().is_some() || live.is_interrupted()).await;
        self.run.check()?;
        match answer() {
            Some(true) => checkpoint.approved = true,
            Some(false) => return Err(Halt::Declined),
            None => return Err(unanswered(timeout).into()),
        }
        Ok(self.persistence.checkpoint(checkpoint).await?)
    }

    fn working_state(&self) -> Option<State> {
        Some(self.run.live.journal.borrow().ledger.as_ref()?.state().clone())
    }
}

fn unanswered(timeout: Duration) -> Diagnostic {
    let detail = format!(
        "Nobody answered within {}, which is the coordinator's -approval-timeout. The plan was not applied, and the \
         state's lock is released.",
        humantime::format_duration(timeout)
    );
    Diagnostic::error("The approval has expired", detail)
}

impl Driven {
    /// Fails if the run has been interrupted.
    pub fn check(&self) -> Result<(), Halt> {
        match self.live.interruption.get() {
            None => Ok(()),
            Some(Interruption::ByUser) => Err(Halt::Interrupted),
            Some(Interruption::ByFailure) => Err(Halt::Failed(Diagnostics::new())),
        }
    }

    fn order(&self, order: Order) {
        self.cx.dispatcher().obey(self.live.id, order);
    }

    /// For work that has to be finished though the run is interrupted, unless it gives up.
    pub async fn evaluate(&self, work: Work) -> Result<Evaluated, Halt> {
        self.evaluate_until(work, || self.live.has_given_up.get()).await
    }

    async fn evaluate_unless_interrupted(&self, work: Work) -> Result<Evaluated, Halt> {
        self.check()?;
        let evaluated = self.evaluate_until(work, || self.live.is_interrupted()).await;
        self.check().and(evaluated)
    }

    async fn evaluate_until(&self, work: Work, is_unwanted: impl Fn() -> bool) -> Result<Evaluated, Halt> {
        let (cx, live) = (&self.cx, &self.live);
        cx.dispatcher().pass(live.id, Inbound::Work(work.into()));
        let mut stopped = None;
        let outcome = || {
            if stopped.is_none() && is_unwanted() {
                cx.command(Command::StopEvaluating(live.id));
                stopped = Some(self.now());
            }
            let is_overdue = || stopped.is_some_and(|since| cx.has_passed(STOP_TAKES, since));
            live.evaluated.take().map(Some).or_else(|| is_overdue().then_some(None))
        };
        match cx.until(outcome).await {
            Some(Evaluated::Failed(diagnostics)) => Err(Halt::Failed(diagnostics)),
            Some(evaluated) => Ok(evaluated),
            None => Err(self.check().err().unwrap_or(Halt::Interrupted)),
        }
    }

    /// A last interrupt ends the run even if a worker or the evaluator does not answer.
    async fn give_up_after_kill(&self) {
        let (cx, live) = (&self.cx, &self.live);
        cx.when(|| live.killed.get().is_some_and(|since| cx.has_passed(KILL_TAKES, since))).await;
        live.has_given_up.set(true);
        cx.dispatcher().feed(nigari_scheduler::Event::GiveUp { run: live.id });
    }
}
