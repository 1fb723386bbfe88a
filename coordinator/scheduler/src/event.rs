//! What the scheduler is told.

use std::sync::Arc;

use nigari_graph::{Attempt, OpId, Opening, RunId, WorkerId};
use nigari_value::addr::ProviderInstanceAddr;

use crate::{Demand, History, Mark, Policy, Route, Workload};

/// Something that happened. An event about a run that is not open, or that comes too late to matter, is harmless.
#[derive(Debug)]
pub enum Event {
    /// A run begins, or is taken over with its `history`. A new leader opens every unfinished run before it
    /// lets a worker join; otherwise their results would count as late.
    Open {
        run: RunId,
        policy: Arc<Policy>,
        history: History,
    },
    /// A call outside any graph, which must be safe to repeat. It ends in `Deliver` or `Abandon`.
    Call {
        run: RunId,
        call: u64,
        route: Route,
        demand: Demand,
    },
    /// Executes a graph, and ends in `Executed`. Rounds count from 0.
    Execute {
        run: RunId,
        round: u16,
        workload: Workload,
    },
    /// The answer to `Evaluate`, and to a `Deliver` for an operation.
    Stepped {
        run: RunId,
        operation: OpId,
        step: Evaluation,
    },
    /// The run is to have at most this many provider processes on each worker.
    MaxProviders {
        run: RunId,
        most: u32,
    },
    /// The configuration of the route's provider instance is known, and the phase has work for it.
    OpenProvider {
        run: RunId,
        route: Route,
        meets_ephemerals: bool,
    },
    /// The answer to `Open`. A worker that joins tells of the processes that it has in this way too.
    Opened {
        run: RunId,
        worker: WorkerId,
        provider: ProviderInstanceAddr,
        opening: Opening,
    },
    CloseProvider {
        run: RunId,
        provider: ProviderInstanceAddr,
    },
    /// All the run's provider processes are stopped.
    ClosePhase {
        run: RunId,
    },
    /// A kill may follow within seconds, so snapshots are taken as often as they can be.
    Hurry {
        run: RunId,
    },
    /// Nothing more starts but the operations that close something; what runs is waited for.
    Cancel {
        run: RunId,
    },
    /// A cancelled run waits no longer: its attempts are lost, though they keep their slots, and its graph has ended.
    GiveUp {
        run: RunId,
    },
    /// The run is over. The workers keep its results unless its last snapshot was `saved`.
    Close {
        run: RunId,
        saved: bool,
    },

    /// The run's journal is durable up to and including the entry with this mark.
    Journaled {
        run: RunId,
        mark: Mark,
    },
    /// The answer to `Snapshot`.
    Saved {
        run: RunId,
    },
    /// The other answer to `Snapshot`: it is asked for again later.
    SaveFailed {
        run: RunId,
    },
    /// The store does not answer: nothing starts, and no worker's grace runs out.
    StoreAway,
    StoreBack,

    /// A worker has connected and raised its fence. It `holds` the attempts that it runs or has a result for,
    /// and will take no dispatch from an earlier connection. It sends its results again after this.
    Joined {
        worker: WorkerId,
        pool: String,
        slots: u32,
        holds: Vec<Attempt>,
    },
    /// As `Joined`, for a worker whose id other processes may have had. It is sent nothing, and what it does not hold
    /// may still have begun.
    JoinedToDeliver {
        worker: WorkerId,
        pool: String,
        slots: u32,
        holds: Vec<Attempt>,
    },
    /// A new process has started on this worker's data directory, and has sent the results that it found there.
    /// The directory may be a copy, so this worker only loses its grace, and what it was sent stays unknown.
    Replaced {
        worker: WorkerId,
    },
    /// It holds ephemeral resources of the run open, from before it joined.
    Home {
        run: RunId,
        worker: WorkerId,
    },
    /// It finishes what it has been sent, and is to be sent no more.
    Draining {
        worker: WorkerId,
    },
    /// Its connection ended or fell silent.
    Away {
        worker: WorkerId,
    },
    /// It sent the result of an attempt, be it success or failure.
    Answered {
        worker: WorkerId,
        attempt: Attempt,
    },
    /// It has not begun an attempt that it was sent, and never will.
    Declined {
        worker: WorkerId,
        attempt: Attempt,
    },
    /// It will never know the result: the plugin crashed, or an earlier process had the attempt.
    Interrupted {
        worker: WorkerId,
        attempt: Attempt,
    },

    /// The time given by [`Scheduler::deadline`](crate::Scheduler::deadline) has come.
    Tick,
}

/// Where an operation stands after the planner has worked on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evaluation {
    Succeeded,
    Failed,
    /// It needs a worker.
    Call(Demand),
}
