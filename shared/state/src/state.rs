//! The whole state, indexed so that a block's or a module's resources are found without a scan.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use nigari_value::Value;
use nigari_value::addr::{
    AbsResource, ConfigResource, DeposedKey, InstanceAddr, ModuleInstance, ProviderInstanceAddr,
};
use serde::{Deserialize, Serialize};

use crate::{CheckResult, Instance, Notes, Object, ResourceState, UnknownFields};

/// A state. Clones share their resources until one of them changes.
///
/// The default is the state of a workspace that has none yet: no lineage, serial 0.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// Names one history of snapshots; empty until the first is written.
    pub lineage: String,
    pub serial: u64,
    pub outputs: BTreeMap<String, Output>,
    pub check_results: Arc<[CheckResult]>,
    pub notes: Notes,
    pub unknown_fields: UnknownFields,
    resources: Arc<BTreeMap<AbsResource, Arc<ResourceState>>>,
    index: Arc<Index>,
}

/// An output of the root module.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Known and without marks.
    pub value: Value,
    pub sensitive: bool,
    pub deprecated: Option<String>,
}

impl std::fmt::Debug for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.sensitive { f.write_str("(sensitive)") } else { self.value.fmt(f) }
    }
}

#[derive(Clone, Debug, Default)]
struct Index {
    by_block: BTreeMap<ConfigResource, BTreeSet<AbsResource>>,
    /// Keyed by the module's address as text: that is the file's order, and descendants share a prefix.
    by_module: BTreeMap<String, BTreeSet<AbsResource>>,
}

impl State {
    /// An empty state with a new lineage.
    pub fn with_new_lineage() -> Self {
        let mut state = Self::default();
        state.ensure_lineage();
        state
    }

    /// Starts a lineage if there is none yet.
    pub fn ensure_lineage(&mut self) {
        if self.lineage.is_empty() {
            self.lineage = uuid::Uuid::new_v4().to_string();
        }
    }

    /// Whether it holds no resource, output or doubt, nor a note of a run that may have created anything.
    pub fn is_empty(&self) -> bool {
        self.resources.is_empty()
            && self.outputs.is_empty()
            && self.notes.doubts.is_empty()
            && self.notes.unfinished.as_ref().is_none_or(|note| note.next.is_empty() && !note.detached)
    }

    /// Whether the two differ at most in lineage and serial.
    pub fn same_content(&self, other: &Self) -> bool {
        self.outputs == other.outputs
            && self.check_results == other.check_results
            && self.notes == other.notes
            && self.unknown_fields == other.unknown_fields
            && self.resources.len() == other.resources.len()
            && self.resources.iter().zip(other.resources.iter()).all(|((a_addr, a), (b_addr, b))| {
                a_addr == b_addr && (Arc::ptr_eq(a, b) || a.same_content(b))
            })
    }

    /// Makes this the snapshot that follows `stored`: the same lineage (or a new one), and the next serial if
    /// the content differs. Returns whether it does.
    pub fn follow(&mut self, stored: &Self) -> bool {
        if !stored.lineage.is_empty() {
            self.lineage.clone_from(&stored.lineage);
        }
        self.ensure_lineage();
        let changed = !self.same_content(stored);
        self.serial = stored.serial.saturating_add(u64::from(changed));
        changed
    }

    pub fn resource(&self, addr: &AbsResource) -> Option<&ResourceState> {
        self.resources.get(addr).map(Arc::as_ref)
    }

    pub fn instance(&self, addr: &InstanceAddr) -> Option<&Instance> {
        self.resource(&addr.abs_resource())?.instances.get(&addr.key)
    }

    /// The deposed object with this key, or the current one for `None`.
    pub fn object(&self, addr: &InstanceAddr, deposed: Option<&DeposedKey>) -> Option<&Arc<Object>> {
        self.instance(addr)?.object(deposed)
    }

    /// Every resource, in the order of addresses.
    pub fn resources(&self) -> impl Iterator<Item = (&AbsResource, &ResourceState)> {
        self.resources.iter().map(|(addr, resource)| (addr, resource.as_ref()))
    }

    /// Every instance, in the order of addresses.
    pub fn instances(&self) -> impl Iterator<Item = (InstanceAddr, &Instance)> {
        self.resources.keys().flat_map(|addr| self.instances_of(addr))
    }

    /// The instances of one resource, in the order of keys.
    pub fn instances_of<'a>(
        &'a self,
        addr: &AbsResource,
    ) -> impl Iterator<Item = (InstanceAddr, &'a Instance)> + use<'a> {
        self.resources.get_key_value(addr).into_iter().flat_map(|(addr, resource)| {
            resource.instances.iter().map(|(key, instance)| (addr.instance(key.clone()), instance))
        })
    }

    /// Every block that has a resource here.
    pub fn blocks(&self) -> impl Iterator<Item = &ConfigResource> {
        self.index.by_block.keys()
    }

    /// The resources of one block, across all instances of its module.
    pub fn resources_of<'a>(
        &'a self,
        block: &ConfigResource,
    ) -> impl Iterator<Item = (&'a AbsResource, &'a ResourceState)> + use<'a> {
        self.look_up(self.index.by_block.get(block).into_iter().flatten())
    }

    /// The resources directly in one module instance.
    pub fn resources_in<'a>(
        &'a self,
        module: &ModuleInstance,
    ) -> impl Iterator<Item = (&'a AbsResource, &'a ResourceState)> + use<'a> {
        self.look_up(self.index.by_module.get(&module.to_string()).into_iter().flatten())
    }

    /// The resources in one module instance and in all its descendants.
    pub fn resources_under<'a>(
        &'a self,
        module: &ModuleInstance,
    ) -> impl Iterator<Item = (&'a AbsResource, &'a ResourceState)> + use<'a> {
        let prefix = if module.is_root() { "module.".to_owned() } else { format!("{module}.") };
        let descendants = self
            .index
            .by_module
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded))
            .take_while(move |(name, _)| name.starts_with(&prefix))
            .flat_map(|(_, resources)| resources);
        self.resources_in(module).chain(self.look_up(descendants))
    }

    /// Every module instance that directly holds a resource, sorted as text.
    pub fn modules(&self) -> impl Iterator<Item = &ModuleInstance> {
        self.index.by_module.values().filter_map(|resources| Some(&resources.first()?.module))
    }

    fn look_up<'a, I: Iterator<Item = &'a AbsResource>>(
        &'a self,
        addrs: I,
    ) -> impl Iterator<Item = (&'a AbsResource, &'a ResourceState)> + use<'a, I> {
        addrs.filter_map(|addr| Some((addr, self.resource(addr)?)))
    }

    /// Stores a whole resource in place of any other at that address.
    pub fn put_resource(&mut self, addr: AbsResource, mut resource: ResourceState) {
        resource.instances.retain(|_, instance| !instance.is_empty());
        if resource.instances.is_empty() {
            self.take_resource(&addr);
        } else if Arc::make_mut(&mut self.resources).insert(addr.clone(), Arc::new(resource)).is_none() {
            let index = Arc::make_mut(&mut self.index);
            index.by_block.entry(addr.config()).or_default().insert(addr.clone());
            index.by_module.entry(addr.module.to_string()).or_default().insert(addr);
        }
    }

    /// Removes a whole resource.
    pub fn take_resource(&mut self, addr: &AbsResource) -> Option<ResourceState> {
        self.resources.get(addr)?;
        let resource = Arc::make_mut(&mut self.resources).remove(addr)?;
        let index = Arc::make_mut(&mut self.index);
        unlist(&mut index.by_block, &addr.config(), addr);
        unlist(&mut index.by_module, &addr.module.to_string(), addr);
        Some(Arc::unwrap_or_clone(resource))
    }

    /// Stores a whole instance in place of any other at that address.
    pub fn put_instance(&mut self, addr: &InstanceAddr, instance: Instance) {
        let provider = instance.provider.clone();
        self.upsert_instance(addr, &provider, |slot| *slot = instance);
    }

    /// Removes a whole instance, deposed objects included.
    pub fn take_instance(&mut self, addr: &InstanceAddr) -> Option<Instance> {
        self.update_instance(addr, |instance| {
            let empty = Instance::without_objects(instance.provider.clone());
            std::mem::replace(instance, empty)
        })
    }

    /// Changes an instance, which is created first if need be. `change` must leave an object in it.
    pub(crate) fn upsert_instance(
        &mut self,
        addr: &InstanceAddr,
        provider: &ProviderInstanceAddr,
        change: impl FnOnce(&mut Instance),
    ) {
        let resource_addr = addr.abs_resource();
        let fill = |resource: &mut ResourceState| {
            resource.provider.clone_from(&provider.config);
            let instance = resource
                .instances
                .entry(addr.key.clone())
                .or_insert_with(|| Instance::without_objects(provider.clone()));
            instance.provider.clone_from(provider);
            change(instance);
        };
        match Arc::make_mut(&mut self.resources).get_mut(&resource_addr) {
            Some(resource) => fill(Arc::make_mut(resource)),
            None => {
                let mut resource = ResourceState {
                    provider: provider.config.clone(),
                    instances: BTreeMap::new(),
                    unknown_fields: UnknownFields::default(),
                };
                fill(&mut resource);
                self.put_resource(resource_addr, resource);
            }
        }
    }

    /// Changes an instance if it exists, and drops whatever that leaves empty.
    pub(crate) fn update_instance<T>(
        &mut self,
        addr: &InstanceAddr,
        change: impl FnOnce(&mut Instance) -> T,
    ) -> Option<T> {
        let resource_addr = addr.abs_resource();
        let resource = Arc::make_mut(Arc::make_mut(&mut self.resources).get_mut(&resource_addr)?);
        let instance = resource.instances.get_mut(&addr.key)?;
        let result = change(instance);
        if instance.is_empty() {
            resource.instances.remove(&addr.key);
            if resource.instances.is_empty() {
                self.take_resource(&resource_addr);
            }
        }
        Some(result)
    }
}

fn unlist<K: Ord>(index: &mut BTreeMap<K, BTreeSet<AbsResource>>, key: &K, addr: &AbsResource) {
    if let Some(resources) = index.get_mut(key) {
        resources.remove(addr);
        if resources.is_empty() {
            index.remove(key);
        }
    }
}
