//! What the scheduler asks for.

use nigari_graph::{Attempt, OpId, RunId, Task, WorkerId};
use nigari_value::addr::ProviderInstanceAddr;

use crate::Summary;

/// Something to do. Commands must be begun in the order given.
#[derive(Debug)]
pub enum Command {
    /// Hand a ready operation to the planner, and answer with `Stepped`.
    Evaluate { run: RunId, operation: OpId },
    /// Append the record for this entry to the attempt's journal. `Journaled` follows once it is durable.
    Journal { attempt: Attempt, entry: Entry, mark: Mark },
    /// Send the task's request, which is needed until its `Deliver` or `Abandon`, since it may be sent again.
    Dispatch { worker: WorkerId, attempt: Attempt },
    /// Have the worker start and configure a provider instance, and pass its answer on as `Opened`.
    Open { run: RunId, worker: WorkerId, provider: ProviderInstanceAddr },
    /// Give the attempt's response to whoever asked for it; for an operation, answer with `Stepped`. After a
    /// takeover a change's response may have come with an earlier event.
    Deliver { attempt: Attempt },
    /// The task will get no response. An operation has failed with that: no `Stepped` is due.
    Abandon { run: RunId, task: Task, cause: Cause },
    /// Write the ledger as it is now to the backend, and answer with `Saved` or `SaveFailed`.
    Snapshot { run: RunId },
    /// The worker may drop the results of these changes.
    Release { worker: WorkerId, attempts: Vec<Attempt> },
    /// The result or the interruption of a change whose run has ended. Keep a result that the run is owed,
    /// and release it either way. After `Close` it may name an earlier event's result, which came too late
    /// for the last snapshot.
    Late { worker: WorkerId, attempt: Attempt },
    /// The worker's grace has run out, or it left with nothing in hand.
    Forget { worker: WorkerId },
    /// Every operation of the graph has ended, and no attempt is out.
    Executed { run: RunId, summary: Box<Summary> },
}

/// Numbers a run's `Journal` commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(pub u64);

/// What the journal is to say of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A slot on this worker waits until the entry is durable, so it should be synced at once.
    Started(WorkerId),
    /// With the response of the event in hand. It may follow `Lost`, and then no `Deliver` follows.
    Completed,
    /// Its worker is gone: a create is now in doubt, unless a result still comes.
    Lost,
    /// Its worker will never know the result: a create is in doubt for good. It may follow `Lost`.
    Interrupted,
    /// It did not happen, or may safely happen again. It may follow `Lost`, and then ends the doubt.
    Withdrawn,
}

/// Why a task gets no response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The run was cancelled before the task started.
    Cancelled,
    /// The worker was restarted, or stayed away past its grace.
    WorkerLost(WorkerId),
    /// The plugin died under it.
    Interrupted(WorkerId),
}
