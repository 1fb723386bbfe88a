//! Stands in for the planner, whose evaluation blocks a thread: it makes real plans and calls from a [`Job`].

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use nigari_graph::{
    Action, ApplyCall, Call, Change, ChangeId, EphemeralId, EphemeralInstance, GraphBuilder, Half, OpId,
    Operation, Outcome, Plan, PlanOptions, Proposal, ProviderId, ProviderSetup, ProvisionCall, Record,
    Request, Response, Write,
};
use nigari_planner::{Ending, Impure, Step};
use nigari_run::evaluation::{Applier, Order, Outlet};
use nigari_scheduler::Policy;
use nigari_state::{Edit, Object, State, Status};
use nigari_value::addr::{DeposedKey, InstanceAddr};
use nigari_value::{Marks, Value};

use crate::checker::Checker;
use crate::estate::{Instance, Job, OnChange, PROVIDERS, id_of, object, provider, version_of};
use crate::evaluator::Orders;

const EPHEMERAL_PROVIDER: ProviderId = ProviderId(1);

/// Instances in doubt, and those that wait for them, are left as they are.
pub fn plan(job: &Job, mut state: State, options: PlanOptions, cloud: &Checker) -> Plan {
    let (mut changes, mut builder) = (Vec::new(), GraphBuilder::default());
    let closes: Vec<_> = (0..4).map(|id| builder.add(Operation::CloseProvider(ProviderId(id)))).collect();
    let (mut ends, mut held_back, mut ephemeral) = (Vec::<Option<OpId>>::new(), Vec::new(), None);
    for (instance, wanted) in job.instances.iter().zip(&job.wanted) {
        refresh(instance, &mut state, cloud);
        let is_held_back =
            state.notes.doubts.contains_key(&instance.addr) || instance.after.iter().any(|&it| held_back[it]);
        held_back.push(is_held_back);
        let mut last = builder.join(instance.after.iter().filter_map(|&earlier| ends[earlier]).collect());
        for change in decide(instance, *wanted, &state).into_iter().filter(|_| !is_held_back) {
            for operation in operations(ChangeId(changes.len() as u32), change.action, instance) {
                let id = builder.add(operation);
                last.replace(id).into_iter().for_each(|before| builder.order(before, id));
                builder.order(id, closes[instance.provider]);
                if instance.uses_ephemeral && matches!(operation, Operation::Apply(_, Half::Put)) {
                    let ends =
                        [Operation::OpenEphemeral(EphemeralId(0)), Operation::CloseEphemeral(EphemeralId(0))];
                    let [open, close] = *ephemeral.get_or_insert_with(|| ends.map(|it| builder.add(it)));
                    let provider = closes[EPHEMERAL_PROVIDER.index()];
                    [(open, id), (id, close), (close, provider)]
                        .into_iter()
                        .for_each(|(a, b)| builder.order(a, b));
                }
            }
            changes.push(Arc::new(change));
        }
        ends.push(last);
    }
    let secret = EphemeralInstance { addr: ephemeral_addr(), provider: EPHEMERAL_PROVIDER };
    Plan {
        options,
        prior_state: state,
        providers: (0..PROVIDERS.len()).map(provider).collect(),
        ephemerals: Vec::from_iter(ephemeral.map(|_| secret)),
        changes,
        graph: builder.finish().unwrap(),
        ..Plan::default()
    }
}

fn ephemeral_addr() -> InstanceAddr {
    "ephemeral.beta_secret.it".parse().unwrap()
}

fn refresh(instance: &Instance, state: &mut State, cloud: &Checker) {
    let stored = state.instance(&instance.addr).filter(|_| instance.has_remote_objects()).cloned();
    for (deposed, known) in stored.iter().flat_map(|stored| stored.objects()) {
        let (id, deposed) = (id_of(known), deposed.map(|key| key.to_owned()));
        state.apply(&match cloud.objects[id].version {
            Some(version) => instance.put(object(id, version, known.status), deposed, None),
            None => Edit::Remove { addr: instance.addr.clone(), deposed },
        });
    }
}

fn decide(instance: &Instance, wanted: Option<u8>, state: &State) -> Vec<Change> {
    let change = |action, deposed| Change {
        addr: instance.addr.clone(),
        previous_addr: None,
        deposed,
        provider: ProviderId(instance.provider as u32),
        action,
        reason: None,
        before: Value::NULL,
        after: Value::NULL,
        replace_paths: Vec::new(),
        private: Vec::from_iter(wanted),
        settled: true,
        importing: None,
        depose_as: (100..)
            .map(DeposedKey)
            .find(|key| state.object(&instance.addr, Some(key)).is_none())
            .filter(|_| action == Action::CreateThenDelete),
        import_identity: None,
    };
    let action = match (state.object(&instance.addr, None), wanted, instance.on_change) {
        (None, None, _) => None,
        (None, Some(_), _) => Some(Action::Create),
        (Some(_), None, _) => Some(Action::Delete),
        (Some(it), Some(version), _) if it.status == Status::Ready && version_of(it) == version => None,
        (Some(it), _, OnChange::Update) if it.status == Status::Ready => Some(Action::Update),
        (Some(_), _, OnChange::CreateBeforeDestroy) => Some(Action::CreateThenDelete),
        (Some(_), ..) => Some(Action::DeleteThenCreate),
    };
    let deposed = state.instance(&instance.addr).into_iter().flat_map(|it| it.deposed.keys());
    let deposed = deposed.map(|key| change(Action::Delete, Some(*key)));
    action.map(|action| change(action, None)).into_iter().chain(deposed).collect()
}

fn operations(id: ChangeId, action: Action, instance: &Instance) -> Vec<Operation> {
    let provision =
        (instance.is_provisioned && action.creates()).then_some(Operation::Provision(id, Half::Put, 0));
    let put = [Operation::FinalPlan(id), Operation::Apply(id, Half::Put)].into_iter().chain(provision);
    let delete = [Operation::Apply(id, Half::Delete)];
    match action {
        Action::Delete => delete.into(),
        Action::DeleteThenCreate => delete.into_iter().chain(put).collect(),
        Action::CreateThenDelete => put.chain(delete).collect(),
        _ => put.collect(),
    }
}

pub fn instance_of<'a>(job: &'a Job, addr: &InstanceAddr) -> (usize, &'a Instance) {
    job.instances.iter().enumerate().find(|(_, instance)| instance.addr == *addr).unwrap()
}

/// Opens each provider instance with its first request.
pub struct Providers {
    pub policy: Arc<Policy>,
    pub orders: Orders,
    pub open: BTreeMap<ProviderId, Arc<ProviderSetup>>,
}

impl Providers {
    pub fn request(&mut self, id: ProviderId, call: Call) -> Request {
        let setup = self.open.entry(id).or_insert_with(|| {
            let setup = Arc::new(ProviderSetup {
                id,
                addr: provider(id.index()),
                plugin: None,
                config: Some(Value::NULL),
                allow_deferral: false,
                meets_ephemerals: id == EPHEMERAL_PROVIDER,
                has_late_users: false,
                mocks: None,
            });
            let route = self.policy.route(Some((&setup.addr, setup.traits())), None);
            self.orders.order(Order::OpenProvider { setup: setup.clone(), route });
            setup
        });
        Request { provider: Some(setup.clone()), call }
    }
}

pub fn harmless_call() -> Call {
    Call::ValidateProvider { config: Value::NULL }
}

pub struct JobApplier {
    pub job: Rc<Job>,
    pub plan: Arc<Plan>,
    pub providers: Providers,
    /// Whether each operation that has ended succeeded, and the object that it made.
    pub ended: BTreeMap<OpId, bool>,
    pub made: BTreeMap<ChangeId, Arc<Object>>,
    pub secret: Value,
}

impl JobApplier {
    fn write(&self, change: &Change, half: Half, instance: &Instance) -> Write {
        let prior = || self.plan.prior_state.object(&change.addr, change.deposed.as_ref()).unwrap().clone();
        let config = if instance.uses_ephemeral { self.secret.clone() } else { Value::NULL };
        let (before, private) = (Value::NULL, change.private.clone());
        let (action, after, replace_paths) = (change.action, Value::NULL, Vec::new());
        let planned = Proposal {
            action,
            before: Value::NULL,
            after,
            replace_paths,
            private,
            identity: None,
            settled: true,
        };
        let create_before_destroy = instance.on_change == OnChange::CreateBeforeDestroy;
        let record = Record { dependencies: Arc::default(), create_before_destroy, skip_destroy: false };
        match (half, action) {
            (Half::Delete, _) => Write::Delete {
                prior: prior(),
                before,
                deposed: change.deposed.or(change.depose_as),
                private: Vec::new(),
            },
            (Half::Put, Action::Update) => Write::Update { prior: prior(), before, config, planned, record },
            _ => Write::Create {
                config,
                planned,
                record,
                depose: change.depose_as,
                tainted: instance.is_provisioned,
            },
        }
    }

    fn note(&mut self, operation: OpId, edits: &[Edit]) {
        if let (Some(Operation::Apply(id, Half::Put)), [Edit::Put { object, .. }]) =
            (self.plan.graph.get(operation), edits)
        {
            self.made.insert(id, object.clone());
        }
    }
}

impl Applier for JobApplier {
    fn start(&mut self, id: OpId) -> Step {
        let operation = self.plan.graph.get(id).unwrap();
        if let Some(&succeeded) = self.ended.get(&id) {
            return Step::Done(Response::new(if succeeded { Outcome::Done } else { Outcome::Failed }));
        }
        let change = operation.change().and_then(|id| self.plan.change(id));
        let change = change.map(|change| (change, instance_of(&self.job, &change.addr).1));
        let call = match (operation, change) {
            (Operation::OpenEphemeral(_), _) => {
                Call::OpenEphemeral { addr: ephemeral_addr(), config: Value::NULL, is_in_use: false }
            }
            (Operation::CloseEphemeral(_), _) => Call::CloseEphemeral { addr: ephemeral_addr() },
            (Operation::FinalPlan(_), _) => harmless_call(),
            (Operation::Apply(_, half), Some((change, instance))) => {
                let write = self.write(change, half, instance);
                Call::Apply(Box::new(ApplyCall { addr: change.addr.clone(), write, provider_meta: None }))
            }
            (Operation::Provision(id, ..), Some((change, instance))) => {
                let made = &self.made[&id];
                let call = ProvisionCall {
                    addr: change.addr.clone(),
                    provisioner: "local-exec".into(),
                    config: Value::NULL,
                    connection: Value::NULL,
                    continue_on_failure: false,
                    on_success: vec![instance.put(
                        object(id_of(made), version_of(made), Status::Ready),
                        None,
                        None,
                    )],
                };
                return Step::Call(Request { provider: None, call: Call::Provision(call.into()) });
            }
            _ => return Step::Done(Response::new(Outcome::Done)),
        };
        Step::Call(self.providers.request(self.plan.provider_of(operation).unwrap(), call))
    }

    fn finish(&mut self, operation: OpId, response: Response) -> Ending {
        self.note(operation, &response.edits);
        if let Outcome::Value(secret) = &response.outcome {
            self.secret = secret.clone().with_marks(Marks::EPHEMERAL);
        }
        Ending { succeeded: response.succeeded(), diagnostics: response.diagnostics }
    }

    fn restore(&mut self, operation: OpId, succeeded: bool, edits: &[Edit]) {
        self.note(operation, edits);
        self.ended.insert(operation, succeeded);
    }

    fn take_impure(&mut self) -> Vec<Impure> {
        Vec::new()
    }

    fn restore_impure(&mut self, _: Impure) {}
}
