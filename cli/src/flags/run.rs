//! The flags of every command that starts a run, and the starting of it.

use clap::Args;
use nigari_coordinator::Goal;
use nigari_graph::{PlanMode, PlanOptions};

use super::{ExecutionArgs, InputArgs, LockArgs, SecretArgs, VarArgs};
use crate::backend::StateArgs;
use crate::configuration::{self, Directory};
use crate::context::Context;
use crate::engine::{self, Job, Run};
use crate::error::Result;
use crate::follow::{Presentation, Purpose};

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub variables: VarArgs,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub lock: LockArgs,
    #[command(flatten)]
    pub state: StateArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

impl RunArgs {
    pub fn present(&self, context: &Context, purpose: Purpose, secrets: SecretArgs) -> Presentation {
        // Then the run's id is all that a script should find there.
        context.ui.warn_on_stdout(!self.execution.detach);
        Presentation::new(context, purpose, secrets, self.input)
    }

    /// Starts a run that plans the working directory.
    pub fn start(&self, context: &Context, presentation: Presentation, goal: Goal) -> Result<Run> {
        if let Goal::Plan(PlanOptions { mode: PlanMode::Normal, .. })
        | Goal::Apply { options: PlanOptions { mode: PlanMode::Normal, .. }, .. } = goal
        {
            configuration::require_files(context)?;
        }
        context.ui.postpone_warnings();
        let directory = Directory::open_to_plan(context, &self.variables, presentation.may_ask)?;
        let state = directory.locate(context, &self.state)?;
        engine::start(
            context,
            Job { inputs: directory.load(context)?, goal, state, lock: self.lock },
            &self.execution,
        )
    }
}
