//! What a run is waiting for, and why it took as long as it did.

use std::fmt;
use std::time::Duration;

use nigari_graph::{Attempt, OpId, WorkerId};

/// A run at this moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The operations of the graph being executed; none while planning.
    pub total: usize,
    pub ended: usize,
    pub running: usize,
    /// Calls that are ready for a worker.
    pub queued: usize,
    pub waiting_for: Constraint,
}

/// The execution of a graph, at its end or so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Applies and provisioners that succeeded.
    pub succeeded: usize,
    /// Operations of any kind that failed.
    pub failed: usize,
    /// Applies and provisioners that a failure held back, or that were cancelled.
    pub skipped: usize,
    pub cancelled: bool,
    pub elapsed: Duration,
    /// The calls along the chain of operations that ended last.
    pub critical_path: Vec<PathStep>,
    /// For how long each constraint kept more from starting, the longest first.
    pub limited_by: Vec<(Constraint, Duration)>,
    /// Unanswered changes whose `Started` entries the store has lost, and whose operations were not reached
    /// again. Their doubts have to be made from the plan.
    pub unrecorded: Vec<(Attempt, WorkerId)>,
}

/// Its times count from the start of the execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathStep {
    pub operation: OpId,
    pub began: Duration,
    pub ended: Duration,
}

/// What keeps a run from starting more.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Constraint {
    /// Nothing else is ready.
    Dependencies,
    Parallelism(u32),
    Slots,
    NoWorker {
        pool: String,
    },
    Limit {
        pattern: String,
    },
    Rate {
        pattern: String,
    },
    /// One process takes all the calls or changes of a provider instance. `pattern` selects it.
    ProviderProcess {
        pattern: String,
    },
    HomeWorker,
    Store,
    /// A new leader waits for the workers to say what they hold.
    Takeover,
    /// There is no room for another provider process.
    MaxProviders,
}

impl Constraint {
    /// What would help, where something would.
    pub fn advice(&self) -> Option<String> {
        match self {
            Self::Parallelism(_) => Some("raise -parallelism".to_owned()),
            Self::Slots => Some("add workers, or raise their -slots".to_owned()),
            Self::NoWorker { pool } => Some(format!("start one with `nigari worker -pool={pool}`")),
            Self::Limit { pattern } => Some(format!("raise -limit={pattern}")),
            Self::Rate { pattern } => Some(format!("raise -rate={pattern}")),
            Self::ProviderProcess { pattern } => {
                Some(format!("pass -spread={pattern} if its changes are safe to make from several processes"))
            }
            Self::HomeWorker => Some("raise the workers' -slots".to_owned()),
            Self::MaxProviders => Some("raise -max-providers, or add memory".to_owned()),
            Self::Dependencies | Self::Store | Self::Takeover => None,
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dependencies => f.write_str("dependencies"),
            Self::Parallelism(most) => write!(f, "the parallelism of {most}"),
            Self::Slots => f.write_str("the workers' slots"),
            Self::NoWorker { pool } => write!(f, "a worker in the pool \"{pool}\""),
            Self::Limit { pattern } => write!(f, "the limit on {pattern}"),
            Self::Rate { pattern } => write!(f, "the rate of {pattern}"),
            Self::ProviderProcess { pattern } => {
                write!(f, "the one process of {pattern}")
            }
            Self::HomeWorker => {
                f.write_str("the home worker, which has the run's files and ephemeral resources")
            }
            Self::MaxProviders => f.write_str("room for another provider process"),
            Self::Store => f.write_str("the store that holds the journal"),
            Self::Takeover => f.write_str("the workers' reports to the new coordinator"),
        }
    }
}
