//! What a run did, when and where: the part of its events that a viewer may see.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use nigari_value::{Diagnostic, Severity};
use serde::{Deserialize, Serialize};

use crate::{Event, Pace, Report, Step, doubt};

const MAX_STEPS: usize = 250_000;
const MAX_PROBLEMS: usize = 1_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// In the order in which they ended, so that a reader can ask for only the new ones.
    pub ended: Vec<Timing>,
    pub running: BTreeMap<u64, Timing>,
    pub problems: Vec<Problem>,
    /// Of an apply, as far as it has come.
    pub pace: Option<Pace>,
}

/// One step of a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Timing {
    pub step: Arc<Step>,
    pub worker: Arc<str>,
    pub began: Timestamp,
    /// When it ended and whether it succeeded; `None` while it runs.
    pub ended: Option<(Timestamp, bool)>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Problem {
    /// Without its detail, which may quote values.
    Error {
        address: Option<String>,
        summary: String,
    },
    Doubt {
        address: String,
    },
}

impl Problem {
    fn of(error: &Diagnostic) -> Self {
        match doubt::subject(error) {
            Some(address) => Self::Doubt { address: address.to_owned() },
            None => Self::Error { address: error.address.clone(), summary: error.summary.clone() },
        }
    }
}

impl Timeline {
    pub(crate) fn record(&mut self, event: &Event, now: Timestamp) {
        match event {
            Event::Began { key, step, worker } => {
                let timing = Timing { step: step.clone(), worker: worker.clone(), began: now, ended: None };
                self.running.insert(*key, timing);
            }
            Event::Ended { key, succeeded, .. } => {
                if let Some(timing) = self.running.remove(key).filter(|_| self.ended.len() < MAX_STEPS) {
                    self.ended.push(Timing { ended: Some((now, *succeeded)), ..timing });
                }
            }
            Event::Diagnostics(diagnostics) => {
                let errors = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
                for problem in errors.map(Problem::of) {
                    // Doubts come last, and no number of errors may crowd them out.
                    if self.problems.len() < MAX_PROBLEMS || matches!(problem, Problem::Doubt { .. }) {
                        self.problems.push(problem);
                    }
                }
            }
            Event::Pace(pace) => self.pace = Some(pace.clone()),
            _ => {}
        }
    }

    pub(crate) fn ending_with(self, report: &Report) -> Self {
        Self { pace: report.applied.as_ref().map(|done| done.pace.clone()), ..self }
    }

    /// Those that have ended, and then those that run.
    pub fn steps(&self) -> impl Iterator<Item = &Timing> {
        self.ended.iter().chain(self.running.values())
    }

    /// A copy without the first `seen` steps that ended.
    pub(crate) fn since(&self, seen: usize) -> Self {
        Self {
            ended: self.ended.get(seen..).unwrap_or_default().to_vec(),
            running: self.running.clone(),
            problems: self.problems.clone(),
            pace: self.pace.clone(),
        }
    }
}
