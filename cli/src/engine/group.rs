//! One engine for the runs of many roots, so that they share its workers and its limits.

use std::sync::Arc;

use nigari_backend::StateLocation;
use nigari_client::{Client, Handover, Presence};
use nigari_coordinator::recovery::RedisJournals;
use nigari_coordinator::{Held, Machine};
use nigari_graph::RunId;
use nigari_scheduler::Group;

use super::{DEFAULT_PARALLELISM, Job, Run, journals};
use crate::context::Context;
use crate::error::Result;
use crate::flags::{DEFAULT_POOL, ExecutionArgs};

/// Each has a thread, a plan in memory and its own providers' processes.
const MOST_ROOTS_AT_ONCE: u32 = 32;

pub struct Engine {
    pub id: RunId,
    machine: Option<Machine>,
    client: Option<Client>,
    pub presence: Option<Arc<Presence>>,
    /// How many roots may be in progress.
    pub width: usize,
}

/// A root's lock, for one of its runs.
pub struct Loan {
    pub held: Held,
    /// Under `-redis`, with the state's lease.
    pub redis: Option<Arc<RedisJournals>>,
    /// For a lock that a coordinator cannot adopt.
    pub handover: Option<Handover>,
}

/// What makes a run one of them. The default makes it a run of its own.
#[derive(Default)]
pub(super) struct Membership {
    pub group: Option<Group>,
    pub loan: Option<Loan>,
    pub machine: Option<Machine>,
    pub client: Option<Client>,
}

impl Engine {
    pub fn new(execution: &ExecutionArgs) -> Result<Self> {
        let (client, parallelism) =
            (execution.cluster.client_if_any()?, execution.rules(DEFAULT_POOL).parallelism);
        let slots =
            parallelism.unwrap_or(if client.is_some() { MOST_ROOTS_AT_ONCE } else { DEFAULT_PARALLELISM });
        let machine =
            client.is_none().then(|| super::machine(slots, nigari_worker::Roots::Many)).transpose()?;
        let room = execution.max_providers.filter(|_| client.is_none()).map_or(u32::MAX, u32::from);
        let id = RunId::random();
        let presence = client.clone().map(|client| Presence::start(client, id)).transpose()?.map(Arc::new);
        Ok(Self { id, machine, client, presence, width: slots.min(room).min(MOST_ROOTS_AT_ONCE) as usize })
    }

    pub fn cluster(&self) -> Option<&Client> {
        self.client.as_ref()
    }

    /// Whether to wait for a cluster that goes away.
    pub fn set_patient(&self, is_patient: bool) {
        self.client.iter().for_each(|client| client.set_patient(is_patient));
    }

    /// Interrupts are the caller's to pass on.
    pub fn start(
        &self,
        context: &Context,
        root: &str,
        job: Job,
        loan: Option<Loan>,
        execution: &ExecutionArgs,
    ) -> Result<Run> {
        let group = Some(Group { id: self.id, root: root.to_owned() });
        let membership =
            Membership { group, loan, machine: self.machine.clone(), client: self.client.clone() };
        super::launch(context, job, execution, membership)
    }

    /// Where a root's runs keep their journals under `-redis`.
    pub fn redis(
        &self,
        context: &Context,
        state: &StateLocation,
        execution: &ExecutionArgs,
    ) -> Result<Option<RedisJournals>> {
        match self.client {
            Some(_) => Ok(None),
            None => journals::in_redis(context, execution.redis.as_deref(), state),
        }
    }
}
