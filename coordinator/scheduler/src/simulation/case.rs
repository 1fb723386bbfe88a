//! A random run: its instances, their graph, and its flags.

use std::collections::BTreeSet;
use std::sync::Arc;

use nigari_graph::{Attempt, ChangeId, Graph, GraphBuilder, Half, Operation, ProviderId};
use nigari_state::{Doubt, Edit, Object, State};
use nigari_value::addr::{
    InstanceAddr, InstanceKey, ProviderConfigAddr, ProviderInstanceAddr, ProviderSource,
};
use rand::RngExt;

use super::world::Rng;
use crate::{Policy, Route, Rules, Workload};

/// The first two keep to one process, the third is spread by a flag, and the last has no remote objects.
pub const PROVIDERS: [&str; 4] = ["alpha", "beta", "wide", "null"];
pub const PRIOR_SERIAL: u64 = 1;
pub const LIMITED: &str = "alpha";
pub const RATED: &str = "wide";
pub const RATE_MILLIS: u64 = 125;

pub struct Instance {
    pub addr: InstanceAddr,
    pub provider: &'static str,
    pub half: Half,
    pub provisioned: bool,
    /// Its apply is answered with an error.
    pub fails: bool,
    /// The earlier instances that it waits for.
    pub after: BTreeSet<usize>,
}

pub struct Case {
    pub instances: Vec<Instance>,
    pub graph: Graph,
    pub policy: Arc<Policy>,
    pub max_providers: Option<u32>,
}

impl Case {
    pub fn random(rng: &mut Rng) -> Self {
        let instance = |index: usize| {
            let provider = PROVIDERS[rng.random_range(0..PROVIDERS.len())];
            let half = if rng.random_bool(0.2) { Half::Delete } else { Half::Put };
            Instance {
                addr: format!("{provider}_thing.it[{index}]").parse().unwrap(),
                provider,
                half,
                provisioned: half == Half::Put && rng.random_bool(0.15),
                fails: rng.random_bool(0.04),
                after: (0..index).filter(|_| rng.random_ratio(1, index as u32 + 1)).collect(),
            }
        };
        let instances: Vec<_> = (0..16).map(instance).collect();
        let rules = Rules {
            pool: String::new(),
            snapshot_every: None,
            group: None,
            parallelism: rng.random_bool(0.4).then(|| rng.random_range(1..6)),
            limits: Vec::from_iter(
                rng.random_range(0..3_u32)
                    .checked_sub(1)
                    .map(|n| format!("{LIMITED}={}", n + 1).parse().unwrap()),
            ),
            rates: Vec::from_iter(
                rng.random_bool(0.3).then(|| format!("{RATED}={}/s", 1000 / RATE_MILLIS).parse().unwrap()),
            ),
            spread: vec!["wide".parse().unwrap()],
        };
        let (policy, max_providers) =
            (Arc::new(Policy::new(rules).unwrap()), rng.random_bool(0.3).then_some(1));
        Self { graph: graph(&instances), instances, policy, max_providers }
    }

    pub fn instance(&self, operation: Operation) -> Option<&Instance> {
        Some(&self.instances[operation.change()?.index()])
    }

    pub fn workload(&self) -> Workload {
        Workload::new(self.graph.clone(), |operation| {
            let instance = self.instance(operation)?;
            Some(match operation {
                Operation::Provision(..) => self.policy.route(None, Some(&instance.addr)),
                _ => route(&self.policy, instance.provider),
            })
        })
    }

    pub fn prior_state(&self) -> State {
        let mut state = State::default();
        (state.lineage, state.serial) = ("lineage".into(), PRIOR_SERIAL);
        for instance in self.instances.iter().filter(|instance| instance.half == Half::Delete) {
            state.apply(&instance.put("prior"));
        }
        state
    }
}

impl Instance {
    pub fn has_remote_objects(&self) -> bool {
        self.provider != "null"
    }

    pub fn put(&self, id: &str) -> Edit {
        let (addr, provider) = (self.addr.clone(), provider(self.provider));
        Edit::Put { addr, deposed: None, provider, object: Arc::new(object(id)), depose: None }
    }
}

pub fn object(id: &str) -> Object {
    Object::from_json(format!(r#"{{"id":"{id}"}}"#).into(), 0)
}

pub fn doubt(addr: &InstanceAddr, provider_name: &str, attempt: Attempt) -> Box<Doubt> {
    Box::new(Doubt {
        addr: addr.clone(),
        provider: provider(provider_name),
        attempt: attempt.to_string(),
        run: attempt.run.to_string(),
        worker: String::new(),
        time: Default::default(),
        planned: Default::default(),
        depose: None,
        dependencies: Arc::default(),
        create_before_destroy: false,
    })
}

pub fn route(policy: &Policy, name: &str) -> Route {
    let addr = provider(name);
    policy.route(Some((&addr, nigari_graph::TraitTable::built_in().of(&addr.config.source))), None)
}

pub fn provider(name: &str) -> ProviderInstanceAddr {
    ProviderConfigAddr::root_default(ProviderSource::implied(name)).instance(InstanceKey::None)
}

pub fn graph(instances: &[Instance]) -> Graph {
    let mut builder = GraphBuilder::default();
    let closes = [0, 1, 2, 3].map(|index| builder.add(Operation::CloseProvider(ProviderId(index))));
    let mut ends = Vec::new();
    for (index, instance) in instances.iter().enumerate() {
        let change = ChangeId(index as u32);
        let planning = [Operation::Desired(change), Operation::FinalPlan(change)];
        let planning = planning.into_iter().filter(|_| instance.half == Half::Put);
        let provision = instance.provisioned.then_some(Operation::Provision(change, Half::Put, 0));
        let mut last = builder.join(instance.after.iter().map(|&earlier| ends[earlier]).collect());
        for operation in planning.chain([Operation::Apply(change, instance.half)]).chain(provision) {
            let id = builder.add(operation);
            if let Some(before) = last.replace(id) {
                builder.order(before, id);
            }
        }
        let provider = PROVIDERS.iter().position(|name| *name == instance.provider).unwrap();
        builder.order(last.unwrap(), closes[provider]);
        ends.extend(last);
    }
    builder.finish().unwrap()
}
