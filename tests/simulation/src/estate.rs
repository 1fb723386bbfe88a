//! A state with its configuration, and the jobs that are run on it.

use std::sync::Arc;

use nigari_backend::LockInfo;
use nigari_graph::RunId;
use nigari_scheduler::Rules;
use nigari_state::{Attributes, Edit, Object, Status};
use nigari_store::MemoryStore;
use nigari_value::addr::{
    DeposedKey, InstanceAddr, InstanceKey, ProviderConfigAddr, ProviderInstanceAddr, ProviderSource,
};
use rand::RngExt;

use crate::backend::Backend;
use crate::world::{Millis, Rng, World};

/// The first two keep to one process, the third is spread by a flag, and the last has no remote objects.
pub const PROVIDERS: [&str; 4] = ["alpha", "beta", "wide", "null"];
pub const LIMITED: usize = 0;
const NO_REMOTE_OBJECTS: usize = 3;
/// More creates than a state's first note names.
const MANY: usize = 280;

pub struct Estate {
    pub instances: Arc<[Instance]>,
    pub backend: Backend,
    /// Their disks. A state file has one.
    pub checkouts: Vec<MemoryStore>,
}

pub struct Instance {
    pub addr: InstanceAddr,
    /// An index into [`PROVIDERS`].
    pub provider: usize,
    pub on_change: OnChange,
    pub is_provisioned: bool,
    pub uses_ephemeral: bool,
    /// The earlier instances that it waits for.
    pub after: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnChange {
    Update,
    Replace,
    CreateBeforeDestroy,
}

pub struct Job {
    pub run: RunId,
    pub estate: usize,
    pub instances: Arc<[Instance]>,
    /// The version that each instance is to have, if it is to exist.
    pub wanted: Vec<Option<u8>>,
    /// The instance whose change is answered with an error.
    pub failing: Option<usize>,
    pub rules: Rules,
    pub lock: LockInfo,
    pub checkout: usize,
    pub is_local: bool,
    pub manner: Manner,
}

/// How a job's user and its configuration behave. The default is without any trouble.
#[derive(Debug, Default)]
pub struct Manner {
    pub only_plans: bool,
    /// The answer that the user gives, if the run asks.
    pub answer: Option<bool>,
    pub has_secrets: bool,
    pub detaches: bool,
    /// How many there are, and after how long.
    pub interrupts: (u32, Millis),
    pub killed_after: Option<Millis>,
    /// Its plan takes its coordinator down.
    pub is_poison: bool,
}

impl Estate {
    pub fn random(number: usize, rng: &mut Rng) -> Self {
        let count = if number == 0 && rng.random_ratio(1, 300) { MANY } else { rng.random_range(2..8) };
        let instance = |index: usize| {
            let provider = rng.random_range(if count == MANY { 0..3 } else { 0..4 });
            Instance {
                addr: format!("{}_thing.it[{index}]", PROVIDERS[provider]).parse().unwrap(),
                provider,
                on_change: [OnChange::Update, OnChange::Replace, OnChange::CreateBeforeDestroy]
                    [rng.random_range(0..3)],
                is_provisioned: rng.random_bool(0.15),
                uses_ephemeral: provider == 1,
                after: (0..index).filter(|_| rng.random_ratio(1, index as u32 + 1)).collect(),
            }
        };
        let (instances, backend) = ((0..count).map(instance).collect(), Backend::default());
        let is_file = rng.random_bool(0.4);
        backend.bucket().is_file = is_file;
        let checkouts =
            std::iter::repeat_with(MemoryStore::default).take(if is_file { 1 } else { 2 }).collect();
        Self { instances, backend, checkouts }
    }

    pub fn is_file(&self) -> bool {
        self.backend.bucket().is_file
    }
}

impl World {
    /// A job that wants most instances, and has no trouble.
    pub fn new_job(&mut self, estate: usize) -> Job {
        let (instances, rng) = (self.estates[estate].instances.clone(), &mut self.rng);
        let share =
            if instances.len() == MANY { 1.0 } else { [0.0, 0.7, 0.9, 1.0, 1.0][rng.random_range(0..5)] };
        let limits =
            rng.random_bool(0.3).then(|| format!("{}={}", PROVIDERS[LIMITED], rng.random_range(1..3)));
        let rules = Rules {
            parallelism: rng
                .random_bool(0.3)
                .then(|| rng.random_range(1..5))
                .filter(|_| instances.len() < MANY),
            limits: limits
                .iter()
                .filter(|_| instances.len() < MANY)
                .map(|limit| limit.parse().unwrap())
                .collect(),
            spread: vec![PROVIDERS[2].parse().unwrap()],
            snapshot_every: Some(std::time::Duration::from_millis(300)),
            ..Rules::default()
        };
        self.checker.jobs += 1;
        let run = RunId(self.checker.jobs);
        Job {
            run,
            estate,
            wanted: instances
                .iter()
                .map(|_| rng.random_bool(share).then(|| rng.random_range(0..2)))
                .collect(),
            instances,
            failing: None,
            rules,
            lock: LockInfo { id: run.to_string(), ..LockInfo::default() },
            checkout: rng.random_range(0..self.estates[estate].checkouts.len()),
            is_local: false,
            manner: Manner::default(),
        }
    }
}

impl Instance {
    pub fn has_remote_objects(&self) -> bool {
        self.provider != NO_REMOTE_OBJECTS
    }

    pub fn put(&self, object: Arc<Object>, deposed: Option<DeposedKey>, depose: Option<DeposedKey>) -> Edit {
        Edit::Put { addr: self.addr.clone(), deposed, provider: provider(self.provider), object, depose }
    }
}

pub fn provider(index: usize) -> ProviderInstanceAddr {
    ProviderConfigAddr::root_default(ProviderSource::implied(PROVIDERS[index])).instance(InstanceKey::None)
}

pub fn object(id: usize, version: u8, status: Status) -> Arc<Object> {
    let mut object = Object::from_json(format!(r#"{{"id":"{id}"}}"#).into(), 0);
    (object.private, object.status) = (vec![version], status);
    object.into()
}

/// Its place in the cloud.
pub fn id_of(object: &Object) -> usize {
    let Attributes::Json(json) = &object.attributes else { unreachable!() };
    json.split('"').nth(3).unwrap().parse().unwrap()
}

pub fn version_of(object: &Object) -> u8 {
    object.private[0]
}
