//! What the planner is given, and its only ways out: to workers, to files and to other states.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use nigari_cache::Cache;
use nigari_config::{Config, Snapshot};
use nigari_functions::Files;
use nigari_graph::{Plugin, ProviderId, ProviderSetup, Request, Response, Traits};
use nigari_state::State;
use nigari_value::Value;
use nigari_value::addr::{InstanceAddr, ProviderSource};

/// Pairs an answer with its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

/// Carries calls to providers. Only the planner's own thread uses it.
pub trait Workers {
    /// Never blocks. Requests may be buffered until the next `receive`.
    fn send(&self, ticket: Ticket, request: Request);
    /// Blocks for the answer to any request that was sent. `None` once the run is cancelled.
    fn receive(&self) -> Option<(Ticket, Response)>;
    /// Blocks for the answer to this request.
    fn call(&self, request: Request) -> Response;
    /// Blocks for the answers to all these requests, which it gives in their order.
    fn call_together(&self, requests: Vec<Request>) -> Vec<Response> {
        requests.into_iter().map(|request| self.call(request)).collect()
    }
    /// The phase has work for this provider instance, so it is to log in now. It comes before its first request.
    fn open(&self, _provider: &Arc<ProviderSetup>) {}
    /// No more calls will come for this provider instance. The end of a phase closes all the others.
    fn close(&self, provider: ProviderId);
    /// Closes every provider instance, so that the next calls may configure them anew.
    fn end_phase(&self);
    /// Tells the run's followers of a data source that was read without a worker.
    fn note_read(&self, _addr: &InstanceAddr, _succeeded: bool, _elapsed: Duration) {}
    /// Where plans remember what these workers have answered.
    fn cache(&self) -> Option<Cache> {
        None
    }
}

/// Reads the states that `terraform_remote_state` names.
pub trait RemoteStates: Send + Sync {
    /// `reader` is the data source, by which its encryption is chosen.
    fn read(
        &self,
        reader: &InstanceAddr,
        backend: &str,
        config: &Value,
        workspace: &str,
    ) -> Result<Option<State>, String>;
}

pub struct Host<'a> {
    pub workers: &'a dyn Workers,
    pub files: &'a dyn Files,
    pub remote_states: &'a dyn RemoteStates,
}

#[derive(Clone)]
pub struct Inputs {
    pub config: Arc<Config>,
    /// What `config` was loaded from.
    pub snapshot: Arc<Snapshot>,
    /// The root variables that were given: parsed, and not yet converted to their types.
    pub variables: BTreeMap<String, Value>,
    pub plugins: Vec<Arc<Plugin>>,
    pub workspace: String,
    /// The value of `path.cwd`: the directory that the user was in, before any `-chdir`.
    pub cwd: String,
}

impl Inputs {
    /// The same variables and plugins for another configuration.
    pub fn with_config(&self, config: Config) -> Self {
        Self { snapshot: Arc::new(config.snapshot.clone()), config: Arc::new(config), ..self.clone() }
    }

    pub fn traits(&self, source: &ProviderSource) -> &Traits {
        Plugin::traits_among(&self.plugins, source)
    }
}

impl Host<'_> {
    /// Makes all these calls at once. `None` if the run was cancelled meanwhile.
    pub(crate) fn call_all(&self, requests: Vec<Request>) -> Option<Vec<Response>> {
        let count = requests.len();
        (0..).zip(requests).for_each(|(number, request)| self.workers.send(Ticket(number), request));
        let mut answers = (0..count).map(|_| self.workers.receive()).collect::<Option<Vec<_>>>()?;
        answers.sort_by_key(|(ticket, _)| ticket.0);
        Some(answers.into_iter().map(|(_, response)| response).collect())
    }
}
