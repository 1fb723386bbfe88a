//! What a coordinator and a worker say to each other.
//!
//! A conversation opens with [`ToWorker::Lead`], which the worker answers with
//! [`FromWorker::Hello`]. All that follows on that link is under that fence. On each new link the
//! coordinator sends a run's context and a provider's setup again before the first call that needs
//! them, so a worker need store neither.

use std::path::PathBuf;
use std::sync::Arc;

use nigari_graph::{Attempt, Call, Fence, Opening, ProviderId, ProviderSetup, Response, RunId, WorkerId};
use nigari_value::addr::ProviderInstanceAddr;
use serde::{Deserialize, Serialize};

use super::{Bundle, Digest, FileChange, Link};

/// A worker's end of its link to the leader.
pub type WorkerLink = Link<FromWorker, ToWorker>;

#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    /// A worker that has seen a higher fence drops the link. Any other stores this one, stops
    /// listening to every earlier link, and only then says hello.
    Lead(Fence),
    /// Introduces a run. A repeat changes nothing.
    OpenRun(Arc<RunContext>),
    /// How to start a provider instance. Later messages use it in place of any earlier setup with its id.
    Provider { run: RunId, setup: Arc<ProviderSetup> },
    /// Files that the run's home worker changed. They are in place before any later dispatch starts.
    Files { run: RunId, changes: Arc<[FileChange]> },
    /// Sent only to a free slot. A repeat of an attempt that was accepted is ignored.
    Dispatch { attempt: Attempt, provider: Option<ProviderId>, call: Call },
    /// These results are safe in a state, so the outbox may forget them.
    Release(Vec<Attempt>),
    /// Asks the run's providers and provisioners to stop early. Their results are still delivered.
    Stop(RunId),
    /// The provider instance has had its last call of this phase.
    CloseProvider { run: RunId, provider: ProviderId },
    /// Closes all the run's providers, whose ids start again in its next phase.
    ClosePhase(RunId),
    /// Closes the run's providers and removes its files, once its running attempts have finished.
    CloseRun(RunId),
    /// The leader lacks this provider binary, as after a takeover. A worker that has it stores it there.
    Wanted(Digest),
    /// Answers [`FromWorker::Draining`]: no dispatch follows this message.
    Drained,
    /// Starts and configures a provider instance ahead of its calls; [`FromWorker::Opened`] answers. With `spread`
    /// the user has allowed it more processes.
    OpenProvider { run: RunId, provider: ProviderId, spread: bool },
    /// Kills the run's plugins, after [`ToWorker::Stop`] has not ended their calls.
    Kill(RunId),
    /// Only Redis has these results so far. The outbox keeps them, but a drain need not wait for their release.
    Keep(Vec<Attempt>),
    /// This run's state file may have got this serial, or any if it is the highest. A new leader hears it back, in case Redis has
    /// lost that and the client has gone.
    Witness(RunId, u64),
    /// Asks for all that the outbox holds of a run once more, since Redis may have lost it.
    Resend(RunId),
}

#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    Hello(Hello),
    /// A change's result is sent again in every hello until it is released. An attempt that died
    /// with its plugin, or with an earlier process on this data directory, has the outcome `Lost`.
    Completed(Completion),
    /// A line that a provisioner printed.
    Output {
        attempt: Attempt,
        line: String,
    },
    /// The worker wants no more work. It exits when it has had [`ToWorker::Drained`], runs nothing,
    /// and all in its outbox has been released or is only to be kept.
    Draining,
    /// There is none for an instance that was closed first.
    Opened {
        run: RunId,
        provider: ProviderInstanceAddr,
        opening: Opening,
    },
    /// It cannot work, for this reason, and declines all that it is sent. Once it can, it opens a new link.
    Unfit(String),
    /// It has not begun the attempt and never will, so another worker may.
    Declined(Attempt),
}

/// Who a worker is and what it holds.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub worker: WorkerId,
    /// For people: the host's name and the process id.
    pub name: String,
    pub pool: String,
    pub slots: u32,
    /// Attempts that are running now.
    pub running: Vec<Attempt>,
    /// Every result in the outbox that has not been released.
    pub finished: Vec<Completion>,
    /// The provider instances that it has a configured process for, so that a new leader starts no second one.
    pub providers: Vec<(RunId, Vec<ProviderInstanceAddr>)>,
    /// The runs for which it holds an ephemeral resource open.
    pub homes: Vec<RunId>,
    /// The earlier processes on its data directory, or on the one that this is a copy of. Only its first hello has them.
    /// A worker that shares its id with them names itself, and is then not believed about what it never got.
    pub predecessors: Vec<WorkerId>,
    /// The latest of each [`ToWorker::Witness`].
    pub witnessed: Vec<(RunId, u64)>,
}

/// The result of an attempt.
#[derive(Clone, Serialize, Deserialize)]
pub struct Completion {
    pub attempt: Attempt,
    pub response: Response,
    /// What changed under the run's bundle since this worker last reported it.
    pub files: Vec<FileChange>,
}

/// What a worker needs to know about a run. It holds secrets, and is never stored.
#[derive(Serialize, Deserialize)]
pub struct RunContext {
    pub run: RunId,
    pub workspace: Workspace,
    /// Added to the environment of the run's plugins and provisioners.
    pub env: Vec<(String, String)>,
    /// The run's own soft cap on plugin processes; the lower of this and the worker's holds.
    pub max_providers: Option<u32>,
    /// Whether its state is encrypted, so that its results must be too while they wait on a worker's disk.
    pub is_encrypted: bool,
}

/// Where a run's plugins and provisioners work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Workspace {
    /// Without a cluster: the user's own folder, with provider binaries where `init` put them.
    InPlace(PathBuf),
    /// On a cluster: a bundle to fetch and unpack, with provider binaries fetched by checksum.
    Bundle(Bundle),
}
