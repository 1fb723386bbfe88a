//! Plans, the execution graph, and the calls that pass between a coordinator and its workers.

mod call;
mod change;
mod graph;
mod ids;
mod operation;
mod plan;
mod planned_state;
mod provider;
mod refresh;
mod response;
pub mod saved;
pub mod stored;
mod traits;

pub use call::{
    ApplyCall, Call, Desired, FinalPlanCall, Goal, IgnoreChanges, PlanCall, Prior, ProvisionCall, ReadCall,
    Record, Request, TypeSelection, Write,
};
pub use change::{Action, Change, DeferralReason, Deferred, OutputChange, Reason};
pub use graph::{Cycle, Graph, GraphBuilder};
pub use ids::{Attempt, Fence, RunId, Task, WorkerId};
pub use operation::{ChangeId, EphemeralId, Half, OpId, Operation, ValueId};
pub use plan::{
    Dependencies, EphemeralInstance, Origin, Plan, PlanMode, PlanOptions, Schemas, ValueInstance,
};
pub use planned_state::{Pending, PlannedOutputs, PlannedState};
pub use provider::{Listener, Opening, Plugin, ProviderId, ProviderSetup, Reattach};
pub use refresh::{Coverage, Refresh};
pub use response::{Companion, Found, Outcome, Planned, Proposal, Refreshed, Response};
pub use traits::{TraitTable, Traits};
