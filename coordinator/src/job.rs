//! What a command asks a run to do.

use std::path::PathBuf;

use nigari_backend::{LockInfo, StateLocation, StateStore};
use nigari_graph::{Origin, RunId};
use nigari_planner::Inputs;
use nigari_run::recovery::Locking;
use nigari_run::{Goal, unusable};
use nigari_scheduler::Rules;
use nigari_value::Diagnostic;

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
    pub held: Option<Held>,
}

/// A state that the caller has locked already, as `-all` does with every root's before it changes any.
pub struct Held {
    /// The run takes its lock under this, and so a coordinator adopts the caller's.
    pub info: LockInfo,
    /// What this process uses in place of opening the state. Locking and unlocking it do nothing.
    pub store: Box<dyn StateStore>,
}

impl Job {
    /// What the state's lock says of this run.
    pub fn lock_info(&self, run: RunId) -> LockInfo {
        if let Some(held) = &self.held {
            return held.info.clone();
        }
        let operation = if matches!(self.goal, Goal::Plan(_)) { "plan" } else { "apply" };
        LockInfo { info: format!("run {run}"), ..LockInfo::new(operation) }
    }

    /// The state, for use in this process. Call it once, and after [`Self::lock_info`].
    pub fn open_state(&mut self) -> Result<Box<dyn StateStore>, Diagnostic> {
        self.held.take().map_or_else(|| self.state.open().map_err(unusable), |held| Ok(held.store))
    }

    /// Where its plans are made.
    pub fn origin(&self, pool: Option<String>) -> Result<Origin, Diagnostic> {
        let backend = self.state.name_in_plan().map_err(unusable)?;
        Ok(Origin { workspace: self.state.workspace.clone(), backend, pool, lineage: None, serial: 0 })
    }
}
