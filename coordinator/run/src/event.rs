//! What a run tells whoever follows it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nigari_graph::{Plan, RunId};
use nigari_state::Output;
use nigari_value::Diagnostics;
use nigari_value::addr::{DeposedKey, InstanceAddr};
use serde::{Deserialize, Serialize};

/// A follower that reconnects may miss a `Began` or an `Ended`, but nothing else.
#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    /// A sentence for the user about the run itself: a recovery, a wait, an interrupt.
    Notice(String),
    /// A worker has taken a step. `key` pairs it with its `Ended`; a step that is sent again repeats it.
    Began {
        key: u64,
        step: Arc<Step>,
        worker: Arc<str>,
    },
    /// `id` is that of the resulting object, unless it is sensitive.
    Ended {
        key: u64,
        step: Arc<Step>,
        succeeded: bool,
        id: Option<String>,
        id_key: IdKey,
        elapsed: Duration,
    },
    /// A line that a provisioner printed.
    Output {
        step: Arc<Step>,
        line: String,
    },
    /// How far the apply is, a few times a second.
    Progress(Progress),
    /// Why the apply has taken as long as it has, every few seconds.
    Pace(Pace),
    Diagnostics(Diagnostics),
    /// A plan to show or save, once a round, and never for a saved plan. If it `awaits_approval`,
    /// the run goes no further without an answer.
    Planned {
        round: u16,
        plan: Arc<Plan>,
        awaits_approval: bool,
    },
    /// The last event. The state is written and unlocked, and the run's files are in place.
    Finished(Box<Report>),
    /// The last event with `-detach`: the run goes on without this client.
    Detached(RunId),
}

/// What a user can say to a run.
#[derive(Clone, Copy)]
pub enum Signal {
    Interrupt,
    Answer { round: u16, approved: bool },
}

/// Something that a worker does to one resource instance.
#[derive(Debug, Serialize, Deserialize)]
pub struct Step {
    pub addr: InstanceAddr,
    pub deposed: Option<DeposedKey>,
    pub activity: Activity,
    /// The id of the object as it was, unless it is sensitive.
    pub id: Option<String>,
    #[serde(default)]
    pub id_key: IdKey,
}

/// The attribute that serves as an object's id.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum IdKey {
    #[default]
    Id,
    /// For a type that has no `id`.
    Name,
}

impl IdKey {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Id => "id",
            Self::Name => "name",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    Refresh,
    Import,
    Read,
    Open,
    Close,
    Create,
    Update,
    Delete,
    /// With the provisioner's name.
    Provision(String),
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Refresh => "refresh",
            Self::Import => "import",
            Self::Read => "read",
            Self::Open => "open",
            Self::Close => "close",
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Provision(provisioner) => provisioner,
        })
    }
}

/// Counts of the execution graph's operations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub total: u64,
    pub ended: u64,
    pub running: u64,
    pub queued: u64,
    /// What holds the run back now, in words.
    pub waiting_for: String,
}

/// How a run ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub verdict: Verdict,
    /// Present once an apply has begun, whatever became of it.
    pub applied: Option<Applied>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Succeeded,
    /// Diagnostics have said why.
    Failed,
    /// The plan was not approved.
    Declined,
    Interrupted,
}

/// What an apply did, over all its rounds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Applied {
    pub added: u64,
    pub changed: u64,
    pub destroyed: u64,
    pub imported: u64,
    pub forgotten: u64,
    /// How many blocks or instances the last round left for a later one.
    pub deferred: u64,
    pub outputs: BTreeMap<String, Output>,
    /// Of the last round.
    pub pace: Pace,
    /// Changes that failed, and failures that belong to no change, such as a provider's or an output's.
    #[serde(default)]
    pub failed: u64,
    /// Changes that a failure held back, or that were cancelled.
    #[serde(default)]
    pub skipped: u64,
}

impl Applied {
    /// All but the outputs, which are values, and the pace, which is large.
    pub fn counts(&self) -> Self {
        Self { outputs: BTreeMap::new(), pace: Pace::default(), ..*self }
    }
}

/// Why an apply took as long as it did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pace {
    pub elapsed: Duration,
    /// Each operation in words, with how long it took.
    pub critical_path: Vec<(String, Duration)>,
    /// The longest first.
    pub limits: Vec<Limitation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limitation {
    pub what: String,
    pub lasted: Duration,
    /// Names the flag that would help.
    pub advice: Option<String>,
}
