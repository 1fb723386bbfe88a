//! What a run and its evaluator say to each other. The evaluator is the planner on a thread of its own, since
//! expressions may take any amount of time. Both directions are batched.

mod execution;
mod undone;

use std::sync::Arc;

use nigari_graph::{OpId, Outcome, Plan, PlanOptions, ProviderId, ProviderSetup, Request, Response, Task};
use nigari_proto::cluster::FileChange;
use nigari_scheduler::{Cause, Demand, Forecast, Record, Route, Summary, Workload};
use nigari_state::State;
use nigari_value::{Diagnostic, Diagnostics};
use serde::{Deserialize, Serialize};

pub use self::execution::{Applier, Execution, Outlet};
use crate::wire::Secrets;
use crate::{Applied, Event, Step};

/// Each is answered by an [`Order::Done`]: with what it names, or with [`Evaluated::Failed`].
pub enum Work {
    /// On a cluster, first of all: unpack the bundle and load the configuration. `Loaded`.
    Load(Secrets),
    /// `Planned`.
    Plan(State, PlanOptions),
    /// `Prepared`.
    Prepare(Round),
    /// Answer for the operations of the prepared plan. `Executed`.
    Execute,
    /// Evaluate the outputs and checks into this state. `Concluded`.
    Conclude(State),
}

/// A plan to apply.
pub struct Round {
    pub number: u16,
    pub plan: Arc<Plan>,
    /// What earlier leaders journaled.
    pub records: Vec<Record>,
    /// What the earlier rounds did.
    pub applied: Applied,
}

pub enum Evaluated {
    Loaded,
    Planned(Box<Plan>, Diagnostics),
    Prepared(Forecast),
    Executed { succeeded: bool, applied: Box<Applied> },
    Concluded(Box<State>, Diagnostics),
    Failed(Diagnostics),
}

/// What an evaluator is told.
pub enum Inbound {
    Work(Box<Work>),
    Evaluate(OpId),
    Response(Task, Arc<Response>),
    Abandoned {
        task: Task,
        cause: Cause,
        worker: Option<Arc<str>>,
        last_words: Option<Arc<Response>>,
    },
    Files(Written),
    Executing(Box<Summary>),
    Executed(Box<Summary>),
    Interrupted,
    /// To be answered by [`Order::Pong`] as soon as the evaluator waits for anything.
    Ping,
}

/// What an evaluator asks for.
pub enum Order {
    Call {
        call: u64,
        route: Route,
        request: Classified,
    },
    /// The operation needs no worker, or no longer.
    Ended {
        operation: OpId,
        succeeded: bool,
    },
    Needs {
        task: Task,
        operation: OpId,
        request: Classified,
    },
    Execute {
        round: u16,
        workload: Workload,
    },
    OpenProvider {
        setup: Arc<ProviderSetup>,
        route: Route,
    },
    CloseProvider(ProviderId),
    ClosePhase,
    Journal(Record),
    Announce(Event),
    /// Interrupts the run because it cannot go on.
    Fail(Diagnostic),
    Pong,
    Done(Evaluated),
}

/// A request, with what the evaluator has worked out about it.
pub struct Classified {
    pub(crate) request: Request,
    pub(crate) demand: Demand,
    pub(crate) step: Option<Arc<Step>>,
}

impl From<Request> for Classified {
    fn from(request: Request) -> Self {
        Self { demand: Demand::of(&request), step: Step::of(&request.call), request }
    }
}

/// Files that one call changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Written {
    /// The id of the worker that has them already, if any does.
    pub by: Arc<str>,
    pub changes: Arc<[FileChange]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interruption {
    ByUser,
    ByFailure,
}

impl Inbound {
    pub fn task(&self) -> Option<Task> {
        match self {
            Self::Response(task, _) | Self::Abandoned { task, .. } => Some(*task),
            _ => None,
        }
    }

    /// A task's response, which is made up if no worker gave one.
    pub fn into_response(self) -> Option<(Task, Response)> {
        match self {
            Self::Response(task, response) | Self::Abandoned { task, last_words: Some(response), .. } => {
                let mut response = Arc::unwrap_or_clone(response);
                if let Outcome::StillOpen(value) = &response.outcome {
                    response.outcome = Outcome::Value(value.clone());
                }
                Some((task, response))
            }
            Self::Abandoned { task, cause, worker, last_words: None } => {
                let worker = worker.unwrap_or_default();
                let detail = match cause {
                    Cause::Cancelled => return Some((task, cancelled())),
                    Cause::WorkerLost(_) => {
                        format!(
                            "The worker {worker} was restarted, or stayed away for longer than its grace."
                        )
                    }
                    Cause::Interrupted(_) => {
                        format!("The worker {worker} or its provider died during the call.")
                    }
                };
                let error = Diagnostic::error("A call was never answered", detail);
                Some((task, Response { outcome: Outcome::Lost, ..Response::failure(error) }))
            }
            _ => None,
        }
    }
}

/// The response to a call that an interrupt has kept from being made.
pub fn cancelled() -> Response {
    Response::failure(Diagnostic::error("The run was interrupted", "A call to a provider was not made."))
}
