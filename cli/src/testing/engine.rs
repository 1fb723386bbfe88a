//! A state that only the test knows, and the jobs that plan and change it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use crossbeam_channel::{at, never, select};
use nigari_backend::{BackendConfig, DEFAULT_WORKSPACE, StateLocation};
use nigari_coordinator::{Event, Goal, Verdict};
use nigari_graph::Plan;
use nigari_planner::Inputs;
use nigari_state::State;
use nigari_value::{Diagnostic, Diagnostics};
use tempfile::TempDir;

use super::Session;
use crate::engine;
use crate::error::{Error, OrFail, Result};

/// How long providers get to stop after a second interrupt.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// It is in a private temporary folder with its journal, which outlives a process that is killed.
pub(super) struct Scratch {
    folder: TempDir,
    location: StateLocation,
}

/// What a job came to.
#[derive(Default)]
pub(super) struct Outcome {
    pub plan: Option<Arc<Plan>>,
    pub diagnostics: Diagnostics,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        const SUMMARY: &str = "Cannot make a folder for the test's state";
        let mut builder = tempfile::Builder::new();
        builder.prefix("nigari-test-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.tempdir().or_fail(SUMMARY)?;
        let location = BackendConfig::implied(folder.path()).or_fail(SUMMARY)?.locate(DEFAULT_WORKSPACE);
        Ok(Self { folder, location })
    }

    pub fn read(&self) -> Result<State> {
        const SUMMARY: &str = "Cannot read the test's state";
        match self.location.file().map(fs::read) {
            Some(Ok(bytes)) if !bytes.is_empty() => nigari_state::file::read(&bytes).or_fail(SUMMARY),
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => Err(error).or_fail(SUMMARY),
            _ => Ok(State::default()),
        }
    }

    /// Leaves the folder on the disk.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }

    /// A job that does not succeed has an error among its diagnostics.
    pub fn perform(&self, session: &Session<'_>, inputs: &Inputs, goal: Goal) -> Outcome {
        let mut outcome = Outcome::default();
        let followed = self.follow(session, inputs, goal, &mut outcome);
        let unexplained = match followed {
            Ok(Some(Verdict::Succeeded)) => return outcome,
            Err(Error::Diagnostics(errors)) => errors,
            _ if outcome.diagnostics.has_errors() => return outcome,
            _ => Diagnostic::error("Test interrupted", "The run was stopped before its end.").into(),
        };
        outcome.diagnostics.extend(unexplained);
        outcome
    }

    fn follow(
        &self,
        session: &Session<'_>,
        inputs: &Inputs,
        goal: Goal,
        outcome: &mut Outcome,
    ) -> Result<Option<Verdict>> {
        if session.interrupts.is_cancelled() {
            return Ok(None);
        }
        let run = engine::start_aside(
            session.context,
            inputs.clone(),
            goal,
            self.location.clone(),
            self.folder.path(),
        )?;
        let (mut cancelled, mut deadline) = (session.interrupts.cancelled.clone(), never());
        loop {
            select! {
                recv(cancelled) -> _ => {
                    (cancelled, deadline) = (never(), at(Instant::now() + LAST_WAIT));
                    // The first interrupt of a run only lets what is running finish.
                    run.supervise(|interrupt| async move { (0..2).for_each(|_| interrupt()) });
                }
                recv(deadline) -> _ => {
                    // Dropping it would wait for the providers.
                    mem::forget(run);
                    return Ok(None);
                }
                recv(run.events) -> events => {
                    let Ok(events) = events else { return Ok(None) };
                    for event in events {
                        match event {
                            Event::Planned { plan, .. } => outcome.plan = Some(plan),
                            Event::Diagnostics(diagnostics) => outcome.diagnostics.extend(diagnostics),
                            Event::Finished(report) => return Ok(Some(report.verdict)),
                            _ => {}
                        }
                    }
                }
            }
        }
    }
}
