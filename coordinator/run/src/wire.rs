//! What clients and a coordinator say to each other.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use nigari_backend::{LockInfo, StateLocation};
use nigari_config::Snapshot;
use nigari_encryption::Encryption;
use nigari_facts::{RunFacts, Source};
use nigari_graph::{Origin, Plan, Plugin, RunId, WorkerId};
use nigari_planner::Inputs;
use nigari_proto::cluster::{Bundle, Digest};
use nigari_scheduler::{LateResult, Rules};
use nigari_state::State;
use nigari_value::Value;
use serde::{Deserialize, Serialize};

use crate::evaluation::Written;
use crate::recovery::{Inspection, Locking, Receipt};
use crate::{Event, Goal, Progress, Report, Timeline};

/// A job as a coordinator keeps it, encrypted, for whoever takes the run over.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub goal: Goal,
    pub config: Arc<Snapshot>,
    /// Without the ephemeral ones.
    pub variables: BTreeMap<String, Value>,
    pub plugins: Vec<Arc<Plugin>>,
    pub origin: Origin,
    /// `None` for a state file, which the client keeps.
    pub backend: Option<StateLocation>,
    pub locking: Locking,
    pub rules: Rules,
    pub max_providers: Option<u32>,
    pub bundle: Bundle,
    pub places: Places,
    /// Whether the state is.
    #[serde(default)]
    pub is_encrypted: bool,
}

/// Paths as the client sees them, all absolute.
#[derive(Clone, Serialize, Deserialize)]
pub struct Places {
    /// The root module's folder.
    pub dir: PathBuf,
    /// Where the command was started.
    pub cwd: String,
    /// `cwd` without its links.
    pub real_cwd: PathBuf,
    pub home: Option<PathBuf>,
    /// The files and folders that the bundle holds.
    pub bundled: Vec<PathBuf>,
}

/// What is never stored, and so has to come again from a client after a takeover.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Secrets {
    /// The ephemeral variables.
    pub variables: BTreeMap<String, Value>,
    /// What `-pass-env` names.
    pub env: BTreeMap<String, String>,
    /// The ciphers that the coordinator needs, if it needs any, with the keys that the client has fetched.
    #[serde(default)]
    pub encryption: Option<Box<Encryption>>,
}

impl Secrets {
    /// The ephemeral variables among those given, and the others.
    pub fn split(inputs: &Inputs) -> (BTreeMap<String, Value>, BTreeMap<String, Value>) {
        let declared = &inputs.config.root().variables;
        let is_ephemeral = |name: &str| declared.get(name).is_some_and(|variable| variable.ephemeral);
        inputs.variables.clone().into_iter().partition(|(name, _)| is_ephemeral(name))
    }

    /// The ciphers, as a coordinator may use them.
    pub fn confined_encryption(&self) -> Encryption {
        self.encryption.as_deref().cloned().unwrap_or_default().confined(&self.env)
    }

    /// Each one's name: `var.NAME`, `$NAME`, or that of the keys.
    pub(crate) fn names(&self) -> Vec<String> {
        let variables = self.variables.keys().map(|name| format!("var.{name}"));
        let keys = self.encryption.as_ref().map(|_| "the encryption keys".to_owned());
        variables.chain(self.env.keys().map(|name| format!("${name}"))).chain(keys).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct NewRun {
    pub spec: Spec,
    pub state_key: String,
    pub lock: LockInfo,
    /// The content of a state file.
    pub state: Option<State>,
    #[serde(default)]
    pub source: Source,
}

#[derive(Serialize, Deserialize)]
pub enum FromClient {
    /// Opens the conversation. `new` starts the run, unless it has been started already.
    Join {
        run: RunId,
        new: Option<Arc<NewRun>>,
        secrets: Secrets,
        role: Role,
    },
    /// How many times the user has interrupted, so that a repeat changes nothing.
    Interrupts(u32),
    Answer {
        round: u16,
        approved: bool,
    },
    /// Answers `Snapshot`, with the reason if it was not written.
    Saved {
        version: u64,
        refusal: Option<String>,
    },
    /// Answers `Parting`.
    Collected,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It is in the run's directory and holds the lock of any state file: it gets snapshots and files.
    Keeper,
    Onlooker,
}

#[derive(Serialize, Deserialize)]
pub enum ToClient {
    Joined,
    Event(Event),
    /// For the state file, which the run found with `base` as its lineage and serial.
    Snapshot {
        version: u64,
        base: (String, u64),
        state: State,
    },
    /// What the run leaves for its directory: changed files, and a state that its backend refused.
    Parting {
        files: RunFiles,
        rescue: Option<State>,
    },
}

/// The files that a run has changed, and what tells a client which of its own the run has seen.
#[derive(Default, Serialize, Deserialize)]
pub struct RunFiles {
    pub written: Vec<Written>,
    pub bundled: Vec<PathBuf>,
    /// When the bundle was made, by its client's clock.
    pub packed: Timestamp,
    /// The names of the ephemeral variables that it was given.
    pub ephemeral: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Question {
    ClusterStatus,
    Runs,
    Timeline(RunId),
    /// Which of these blobs does the leader lack?
    Missing(Vec<Digest>),
    /// Raises the number of the run's interrupts by one.
    Cancel(RunId),
    Inspect {
        state_key: String,
    },
    Discard(Receipt),
    /// What do workers hold of a run of which the cluster has no record?
    Strays(RunId),
    // The dashboard's.
    Run(RunId),
    /// A timeline without the first `seen` steps that ended.
    Steps {
        run: RunId,
        seen: usize,
    },
    Plan(RunId),
    Approve {
        run: RunId,
        round: u16,
    },
    /// What files wait from the runs on this state that the caller, as the user `who`, has started in `dir`?
    Files {
        state_key: String,
        who: String,
        dir: PathBuf,
    },
    /// The run's files are in its directory.
    Fetched(RunId),
    /// The command of this group lives, and holds these locks: `is_all`, or besides those that it has named before.
    Holding {
        group: RunId,
        locks: Vec<HeldLock>,
        is_all: bool,
    },
}

/// A backend's lock that a command of many roots holds until that root's turn comes.
#[derive(Clone, Serialize, Deserialize)]
pub struct HeldLock {
    pub state_key: String,
    pub id: String,
    /// Stands for it as an ended run.
    pub marker: RunId,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    ClusterStatus(ClusterStatus),
    Runs(Vec<RunSummary>),
    Timeline(Box<Timeline>),
    Missing(Vec<Digest>),
    Inspection(Inspection),
    Done,
    Strays(Vec<LateResult>),
    Plan(Option<PlanView>),
    /// The oldest first.
    Files(Vec<(RunId, RunFiles)>),
}

/// A run's latest plan.
#[derive(Serialize, Deserialize)]
pub enum PlanView {
    /// With its round.
    Whole(u16, Arc<Plan>),
    /// See [`Environment::describe`](crate::Environment::describe).
    Described(Bytes),
}

/// The workers of a cluster, and the work that waits for them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub workers: Vec<WorkerSummary>,
    /// By pool.
    pub queue_depths: BTreeMap<String, u64>,
}

/// A connected worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerSummary {
    pub id: WorkerId,
    pub name: String,
    pub pool: String,
    pub slots: u32,
    pub busy: u32,
    pub draining: bool,
    pub connected_for: Duration,
    /// Why it takes no work, if it cannot.
    pub unfit: Option<String>,
}

/// A run as a viewer may see it.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunSummary {
    pub id: RunId,
    /// Its state's name across the cluster.
    pub state: String,
    pub pool: String,
    /// Who submitted it, when, and for what.
    pub lock: LockInfo,
    pub phase: Phase,
    pub progress: Option<Progress>,
    pub takeovers: u32,
    /// Whether it has results that no state holds yet, or files that no client has fetched.
    pub uncollected: bool,
    #[serde(default)]
    pub facts: RunFacts,
    /// If it is one root of many.
    #[serde(default)]
    pub group: Option<nigari_scheduler::Group>,
    #[serde(default)]
    pub holds_lock: bool,
    /// Whether what the store kept of it may lack results.
    #[serde(default)]
    pub is_incomplete: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Phase {
    WaitingForLock,
    Planning,
    AwaitingApproval,
    Applying,
    /// Its report has no outputs.
    Ended {
        at: Timestamp,
        report: Box<Report>,
    },
}
