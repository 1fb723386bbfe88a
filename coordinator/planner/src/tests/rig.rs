//! A configuration on disk, a provider in memory, and a driver that applies a graph in any order it allows.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use nigari_config::{Config, LoadOptions, Locator, ModuleRequest, Registry};
use nigari_functions::Disk;
use nigari_graph::{
    Action, ApplyCall, Call, DeferralReason, Found, Goal, OpId, Outcome, Plan, PlanCall, PlanOptions,
    Planned, Prior, Proposal, ProviderId, Refreshed, Request, Response, Write,
};
use nigari_state::{Edit, Object, State};
use nigari_value::addr::ProviderInstanceAddr;
use nigari_value::schema::{Attribute, Block, ProviderSchema, ResourceSchema};
use nigari_value::{Diagnostic, Diagnostics, Type, Value};

use crate::{Applier, Host, Impure, Inputs, RemoteStates, Step, Ticket, Workers};

/// Serves `terraform_data` with a string `input`, a `key` that forces replacement, and an `id` made of its address
/// and key. It defers an object whose input is `defer`.
#[derive(Default)]
pub struct Provider {
    answers: RefCell<VecDeque<(Ticket, Response)>>,
    /// Such as `create terraform_data.a[0]`, in order.
    pub events: RefCell<Vec<String>>,
    pub refused: Option<String>,
}

fn schema() -> ResourceSchema {
    let optional = || Attribute::optional(Type::String);
    let block = Block::new(
        [("id", Attribute::computed(Type::String)), ("input", optional()), ("key", optional())],
        [],
    );
    ResourceSchema { version: 0, block: Arc::new(block), identity: None }
}

fn propose(before: Value, config: Option<&Value>) -> Proposal {
    let differs = |name| config.and_then(|config| config.get_attr(name)) != before.get_attr(name);
    let fresh = |config: &Value| config.with_attr("id", Value::unknown(Type::String));
    let (action, after) = match (config, before.get_attr("id")) {
        (None, _) => (Action::Delete, Value::null(before.ty().clone())),
        (Some(config), None) => (Action::Create, fresh(config)),
        (Some(config), _) if differs("key") => (Action::DeleteThenCreate, fresh(config)),
        (Some(config), Some(id)) => {
            (if differs("input") { Action::Update } else { Action::NoOp }, config.with_attr("id", id.clone()))
        }
    };
    Proposal {
        action,
        before,
        after,
        replace_paths: Vec::new(),
        private: Vec::new(),
        identity: None,
        settled: false,
    }
}

impl Provider {
    fn plan(call: PlanCall) -> Outcome {
        let prior = match call.prior {
            Prior::Stored(object) => Some(Found { value: object.decode(&schema()).unwrap(), object }),
            _ => None,
        };
        let before = prior.as_ref().map_or(Value::NULL, |found| found.value.clone());
        let proposal = match call.goal {
            Goal::Configure { desired, .. } if desired.config.get_attr("input") == Some(&"defer".into()) => {
                return Outcome::Deferred(DeferralReason::AbsentPrerequisite);
            }
            Goal::Configure { desired, .. } => Some(propose(before, Some(&desired.config))),
            Goal::Delete => Some(propose(before, None)),
            Goal::Keep => None,
        };
        Outcome::Planned(Box::new(Planned {
            prior,
            refreshed: Refreshed::Same,
            proposal,
            companions: Vec::new(),
        }))
    }

    fn apply(&self, ApplyCall { addr, write, .. }: ApplyCall, provider: ProviderInstanceAddr) -> Response {
        let put = |after: Value, record: nigari_graph::Record, depose| {
            let id = format!("{addr}/{}", after.get_attr("key").and_then(Value::as_str).unwrap_or_default());
            let value = after.with_attr("id", id.into());
            assert!(value.is_wholly_known(), "{addr} was applied with unknown arguments");
            let object = Object::encode(&value, &schema()).unwrap();
            let object = Arc::new(Object {
                dependencies: record.dependencies,
                create_before_destroy: record.create_before_destroy,
                ..object
            });
            Edit::Put { addr: addr.clone(), deposed: None, provider, object, depose }
        };
        let (verb, edit) = match write {
            Write::Create { planned, record, depose, .. } => ("create", put(planned.after, record, depose)),
            Write::Update { planned, record, .. } => ("update", put(planned.after, record, None)),
            Write::Delete { deposed, .. } => ("delete", Edit::Remove { addr: addr.clone(), deposed }),
        };
        let event = format!("{verb} {addr}");
        if self.refused.as_ref() == Some(&event) {
            return Response::failure(Diagnostic::error("Refused", event));
        }
        self.events.borrow_mut().push(event);
        Response { edits: vec![edit], ..Response::new(Outcome::Done) }
    }
}

impl Workers for Provider {
    fn send(&self, ticket: Ticket, request: Request) {
        self.answers.borrow_mut().push_back((ticket, self.call(request)));
    }

    fn receive(&self) -> Option<(Ticket, Response)> {
        self.answers.borrow_mut().pop_back()
    }

    fn call(&self, request: Request) -> Response {
        Response::new(match request.call {
            Call::Schema(_) => {
                let resources = BTreeMap::from([("terraform_data".into(), Arc::new(schema()))]);
                Outcome::Schema(Arc::new(ProviderSchema { resources, ..ProviderSchema::default() }))
            }
            Call::Plan(call) => Self::plan(*call),
            Call::FinalPlan(call) => {
                let before = call.prior.map_or(Value::NULL, |_| call.reviewed.before.clone());
                Outcome::Proposed(Box::new(propose(before, Some(&call.desired.config))))
            }
            Call::Apply(call) => return self.apply(*call, request.provider.unwrap().addr.clone()),
            _ => Outcome::Done,
        })
    }

    fn close(&self, _: ProviderId) {}

    fn end_phase(&self) {}
}

struct NoRemoteStates;

impl RemoteStates for NoRemoteStates {
    fn read(
        &self,
        _: &nigari_value::addr::InstanceAddr,
        _: &str,
        _: &Value,
        _: &str,
    ) -> Result<Option<State>, String> {
        Ok(None)
    }
}

/// Every call is to the folder `m`.
struct OneModule;

impl Locator for OneModule {
    fn locate(&mut self, requests: &[ModuleRequest<'_>], _: Registry) -> Vec<Result<String, Diagnostic>> {
        requests.iter().map(|_| Ok("m".to_owned())).collect()
    }
}

/// What a coordinator would have journaled.
#[derive(Default)]
pub struct Journal {
    pub results: Vec<(OpId, Vec<Edit>)>,
    pub impure: Vec<Impure>,
}

#[derive(Default)]
pub struct Rig {
    pub provider: Provider,
    pub state: State,
    pub options: PlanOptions,
    /// The text of the module `./m`.
    pub module: String,
    /// Picks among the ready operations.
    pub seed: u64,
    pub journal: Journal,
    inputs: Option<Inputs>,
}

impl Rig {
    fn with_host<T>(&self, work: impl FnOnce(&Inputs, &Host) -> T) -> T {
        work(
            self.inputs.as_ref().unwrap(),
            &Host { workers: &self.provider, files: &Disk::new("/"), remote_states: &NoRemoteStates },
        )
    }

    pub fn try_plan(&mut self, text: &str) -> (Option<Plan>, Diagnostics) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("m")).unwrap();
        std::fs::write(folder.path().join("main.tf"), text).unwrap();
        std::fs::write(folder.path().join("m/main.tf"), &self.module).unwrap();
        let loaded = Config::install(folder.path(), &mut OneModule, &LoadOptions::default());
        assert!(!loaded.diagnostics.has_errors(), "{}\n{text}", loaded.diagnostics);
        let config = Arc::new(loaded.value.unwrap());
        let (snapshot, workspace, cwd) =
            (Arc::new(config.snapshot.clone()), "default".to_owned(), "/".to_owned());
        self.inputs = Some(Inputs {
            config,
            snapshot,
            variables: BTreeMap::new(),
            plugins: Vec::new(),
            workspace,
            cwd,
        });
        self.journal = Journal::default();
        self.with_host(|inputs, host| crate::plan(inputs, self.state.clone(), self.options.clone(), host))
    }

    /// The plan as it comes back from a file.
    pub fn plan(&mut self, text: &str) -> Plan {
        let (plan, diagnostics) = self.try_plan(text);
        assert!(!diagnostics.has_errors(), "{diagnostics}\n{text}");
        nigari_graph::saved::decode(&nigari_graph::saved::encode(&plan.unwrap()).unwrap()).unwrap()
    }

    /// Plans and applies, and returns the provider's events.
    pub fn apply(&mut self, text: &str) -> Vec<String> {
        let plan = self.plan(text);
        self.resume(&plan, usize::MAX)
    }

    /// Goes on from the journal with a new applier, which dies once the journal has `limit` results.
    pub fn resume(&mut self, plan: &Plan, limit: usize) -> Vec<String> {
        let (mut journal, mut state, mut seed) =
            (std::mem::take(&mut self.journal), plan.prior_state.clone(), self.seed);
        self.with_host(|inputs, host| {
            let mut applier = Applier::new(plan, inputs, host).unwrap();
            journal.results.iter().for_each(|(op, edits)| applier.restore(*op, true, edits));
            journal.impure.iter().for_each(|result| applier.restore_impure(result.clone()));
            let mut waiting = plan.graph.predecessor_counts();
            let mut ready: Vec<_> = plan.graph.ids().filter(|op| waiting[op.index()] == 0).collect();
            while !ready.is_empty() && journal.results.len() < limit {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                let op = ready.swap_remove((seed >> 33) as usize % ready.len());
                let response = match applier.start(op) {
                    Step::Done(response) => {
                        assert!(response.succeeded(), "{}", response.diagnostics);
                        response
                    }
                    Step::Call(request) => {
                        let response = self.provider.call(request);
                        applier.finish(op, response.clone());
                        response
                    }
                };
                journal.impure.extend(applier.take_impure());
                for &next in plan.graph.successors(op).iter().filter(|_| response.succeeded()) {
                    waiting[next.index()] -= 1;
                    ready.extend((waiting[next.index()] == 0).then_some(next));
                }
                journal.results.extend((!response.edits.is_empty()).then_some((op, response.edits)));
            }
            journal.results.iter().flat_map(|(_, edits)| edits).for_each(|edit| state.apply(edit));
            let diagnostics = applier.conclude(&mut state);
            assert!(!diagnostics.has_errors(), "{diagnostics}");
        });
        (self.journal, self.state) = (journal, state);
        self.provider.events.take()
    }

    pub fn input(&self, addr: &str) -> Value {
        let object = self.state.object(&addr.parse().unwrap(), None).unwrap();
        object.decode(&schema()).unwrap().get_attr("input").unwrap().clone()
    }
}
