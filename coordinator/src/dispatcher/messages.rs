//! What the dispatcher is told, and what it tells a run's thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix::Message;
use crossbeam_channel::Sender;
use nigari_graph::{Attempt, OpId, ProviderId, ProviderSetup, Request, Response, RunId, Task, WorkerId};
use nigari_proto::cluster::{Digest, FileChange, FromWorker, Link, RunContext, ToWorker};
use nigari_scheduler::{Cause, Demand, History, Policy, Route, Summary, Workload};
use nigari_value::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::book::Book;
use crate::handle::Signal;
use crate::snapshot::Snapshots;
use crate::{Event, Step};

/// Whoever follows a run. It must not block.
pub(crate) type Audience = Arc<dyn Fn(Vec<Event>) + Send + Sync>;

/// Makes a run known, before its thread starts.
pub(crate) struct Open {
    pub run: RunId,
    pub policy: Arc<Policy>,
    pub inbox: Sender<Vec<Inbound>>,
    pub audience: Audience,
    pub span: tracing::Span,
    pub inherited: Inherited,
}

impl Message for Open {
    type Result = ();
}

/// What a run that is taken over did under earlier leaders.
#[derive(Default)]
pub(crate) struct Inherited {
    pub book: Option<Arc<Book>>,
    pub history: History,
    pub files: Vec<Written>,
}

/// Files that one call changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Written {
    /// The id of the worker that has them already, if any does.
    pub by: Arc<str>,
    pub changes: Arc<[FileChange]>,
}

/// A batch of orders about one run.
pub(crate) struct Orders(pub RunId, pub Vec<Order>);

impl Message for Orders {
    type Result = ();
}

pub(crate) enum Order {
    /// What workers are told about the run. It comes before any call.
    Context(Arc<RunContext>),
    Call {
        call: u64,
        route: Route,
        work: Work,
    },
    /// The operation needs no worker, or no longer.
    Ended {
        operation: OpId,
        succeeded: bool,
    },
    Needs {
        task: Task,
        operation: OpId,
        work: Work,
    },
    /// Where changes are journaled and saved from now on.
    Keep(Snapshots),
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
    /// The first lets what runs finish; the second stops the providers; the third kills them.
    Interrupt,
    /// Interrupts the run because it cannot go on.
    Fail(Diagnostic),
    Answer {
        round: u16,
        approved: bool,
    },
    Close {
        saved: bool,
    },
}

/// A request, with what the run's thread has worked out about it.
pub(crate) struct Work {
    pub request: Request,
    pub demand: Demand,
    pub step: Option<Arc<Step>>,
}

/// What a run's thread is told.
pub(crate) enum Inbound {
    Evaluate(OpId),
    Response(Task, Arc<Response>),
    Abandoned { task: Task, cause: Cause, worker: Option<Arc<str>>, last_words: Option<Arc<Response>> },
    Files(Written),
    Executing(Box<Summary>),
    Executed(Box<Summary>),
    Interrupted(Interruption),
    Answer { round: u16, approved: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interruption {
    ByUser,
    ByFailure,
}

/// A worker has connected.
pub(crate) struct Connect(pub Link<ToWorker, FromWorker>);

impl Message for Connect {
    type Result = ();
}

/// The results of ended runs.
pub(crate) enum Aftermath {
    /// It holds only these attempts, so any other that it was given never began.
    Returned { worker: WorkerId, holds: Vec<Attempt> },
    /// Without a response, the attempt never began. Answer with [`Recorded`].
    Late { worker: WorkerId, attempt: Attempt, response: Option<Arc<Response>> },
}

pub(crate) struct Recorded {
    pub worker: WorkerId,
    pub attempt: Attempt,
    /// Whether a state may still need the result, so that the worker keeps it until it is [`Collected`].
    pub is_needed: bool,
}

impl Message for Recorded {
    type Result = ();
}

/// No state needs the results of an ended run any more, but for some.
pub(crate) struct Collected {
    pub run: RunId,
    pub except: Vec<Attempt>,
}

impl Message for Collected {
    type Result = ();
}

/// A worker needs a blob that this coordinator lacks, and that another worker may have.
pub(crate) struct Want(pub Digest);

impl Message for Want {
    type Result = ();
}

/// Ends the dispatcher, and with it every link and every run's thread.
pub(crate) struct Resign;

impl Message for Resign {
    type Result = ();
}

pub(crate) struct TakeCensus;

impl Message for TakeCensus {
    type Result = Census;
}

/// The workers of a cluster, and the work that waits for them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Census {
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

impl From<Signal> for Order {
    fn from(signal: Signal) -> Self {
        match signal {
            Signal::Interrupt => Self::Interrupt,
            Signal::Answer { round, approved } => Self::Answer { round, approved },
        }
    }
}
