//! What a command asks a run to do.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use nigari_backend::{LockInfo, StateLocation};
use nigari_facts::{Kind, RunFacts, Source};
use nigari_graph::{Origin, Plan, PlanOptions, RunId};
use nigari_planner::Inputs;
use nigari_scheduler::{Policy, Rules};
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::recovery::Locking;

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
    pub(crate) fn kind(&self) -> Kind {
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

/// All that a run needs, wherever it will run.
pub struct Job {
    pub goal: Goal,
    pub inputs: Inputs,
    pub state: StateLocation,
    pub locking: Locking,
    pub rules: Rules,
    pub max_providers: Option<u32>,
    /// The root module's folder, absolute.
    pub dir: PathBuf,
}

impl Job {
    /// What the state's lock says of this run.
    pub fn lock_info(&self, run: RunId) -> LockInfo {
        let operation = if matches!(self.goal, Goal::Plan(_)) { "plan" } else { "apply" };
        LockInfo { info: format!("run {run}"), ..LockInfo::new(operation) }
    }

    /// Where its plans are made.
    pub fn origin(&self, pool: Option<String>) -> Result<Origin, Diagnostic> {
        let backend = self.state.name_in_plan().map_err(unusable)?;
        Ok(Origin { workspace: self.state.workspace.clone(), backend, pool, lineage: None, serial: 0 })
    }
}

pub fn unusable(cause: nigari_backend::Error) -> Diagnostic {
    Diagnostic::error("The backend cannot be used", cause.to_string())
}

pub(crate) fn policy(rules: Rules) -> Result<Arc<Policy>, Diagnostic> {
    Policy::new(rules).map(Arc::new).map_err(|cause| Diagnostic::error("Invalid pattern", cause.to_string()))
}
