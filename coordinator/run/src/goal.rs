//! What a run is asked to do.

use std::sync::Arc;

use jiff::Timestamp;
use nigari_facts::{Kind, RunFacts, Source};
use nigari_graph::{Origin, Plan, PlanOptions};
use nigari_scheduler::{Policy, Rules};
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

/// How far a run goes.
#[derive(Clone, Serialize, Deserialize)]
pub enum Goal {
    /// Plans, and changes nothing.
    Plan(PlanOptions),
    /// Plans, and applies the plan once it is approved.
    Apply { options: PlanOptions, approval: Approval, rounds: Rounds },
    /// Applies a saved plan, unless it is stale.
    ApplySaved(Arc<Plan>),
}

impl Goal {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Plan(options) => Kind::new(options.mode, false),
            Self::Apply { options, .. } => Kind::new(options.mode, true),
            Self::ApplySaved(plan) => Kind::new(plan.options.mode, true),
        }
    }

    /// Of a run that has just been submitted. If it will not ask, its submitter has approved it.
    pub(crate) fn facts(&self, submitter: &str, source: Source, now: Timestamp) -> RunFacts {
        let is_approved = matches!(self, Self::Apply { approval: Approval::Given, .. } | Self::ApplySaved(_));
        let approval = nigari_facts::Approval { by: submitter.to_owned(), at: now, round: None };
        RunFacts {
            kind: Some(self.kind()),
            submitter: Some(submitter.to_owned()),
            submitted: Some(now),
            source: source.vetted(),
            approvals: Vec::from_iter(is_approved.then_some(approval)),
            ..RunFacts::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Approval {
    /// A plan that changes something waits for an answer.
    Ask,
    Given,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rounds {
    One,
    /// Repeats plan, approval and apply while a round defers something and makes progress.
    Converge,
}

/// Refuses a saved plan that was made for anything but the state as it is `now`.
pub fn check_origin(plan: &Plan, now: &Origin) -> Result<(), Diagnostic> {
    let then = &plan.origin;
    let (summary, why) = if plan.errored {
        ("The saved plan is incomplete", "Planning failed, so it can be shown but not applied.".to_owned())
    } else if then.workspace != now.workspace {
        (
            "The saved plan is for another workspace",
            format!("It was made in {:?}, and this is {:?}.", then.workspace, now.workspace),
        )
    } else if !nigari_backend::StateLocation::is_same_name(&then.backend, &now.backend) {
        (
            "The saved plan is for another backend",
            format!("It was made for {}, and this directory uses {}.", then.backend, now.backend),
        )
    } else if let (Some(then), Some(now)) = (&then.pool, &now.pool)
        && then != now
    {
        (
            "The saved plan is for another pool",
            format!("It was made by the pool {then:?}, whose credentials may differ from those of {now:?}."),
        )
    } else if then.lineage.is_some() && then.lineage != now.lineage {
        ("Saved plan is stale", "It was made from a state of another lineage.".to_owned())
    } else if then.serial != now.serial {
        (
            "Saved plan is stale",
            format!("The state has gone from serial {} to {} since.", then.serial, now.serial),
        )
    } else {
        return Ok(());
    };
    Err(Diagnostic::error(summary, format!("{why} Make a new plan.")))
}

pub fn unusable(cause: nigari_backend::Error) -> Diagnostic {
    Diagnostic::error("The backend cannot be used", cause.to_string())
}

pub fn policy(rules: Rules) -> Result<Arc<Policy>, Diagnostic> {
    Policy::new(rules).map(Arc::new).map_err(|cause| Diagnostic::error("Invalid pattern", cause.to_string()))
}
