//! The endpoints of moves: absolute addresses in which a key may stand for all keys.

use std::collections::BTreeMap;
use std::fmt;

use nigari_state::State;
use nigari_value::ArcStr;
use nigari_value::addr::{
    AbsResource, ConfigResource, InstanceAddr, InstanceKey, ModuleInstance, ModulePath, ModuleStep, Resource,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Name {
    Module(ArcStr),
    Resource(Resource),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Segment {
    pub name: Name,
    /// `None` stands for every instance.
    pub key: Option<InstanceKey>,
}

impl Segment {
    pub fn module(step: &ModuleStep) -> Self {
        Self { name: Name::Module(step.name.clone()), key: Some(step.key.clone()) }
    }

    fn admits(&self, key: &InstanceKey) -> bool {
        self.key.as_ref().is_none_or(|own| own == key)
    }
}

/// Module steps, and perhaps a resource as the last step.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pattern(pub Vec<Segment>);

impl Pattern {
    pub fn of_module(module: &ModuleInstance) -> Self {
        Self(module.steps().iter().map(Segment::module).collect())
    }

    pub fn of_resource(addr: &AbsResource, key: Option<InstanceKey>) -> Self {
        let mut pattern = Self::of_module(&addr.module);
        pattern.0.push(Segment { name: Name::Resource(addr.resource.clone()), key });
        pattern
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The last step's key, unless the pattern is a whole block.
    pub fn key(&self) -> Option<&InstanceKey> {
        self.0.last()?.key.as_ref()
    }

    /// Whether it is a whole resource or module call, rather than one instance.
    pub fn is_whole(&self) -> bool {
        self.key().is_none()
    }

    pub fn resource(&self) -> Option<&Resource> {
        match &self.0.last()?.name {
            Name::Resource(resource) => Some(resource),
            Name::Module(_) => None,
        }
    }

    /// The module steps, with no key in place of "every instance".
    pub fn module_steps(&self) -> impl Iterator<Item = ModuleStep> {
        self.0.iter().filter_map(|step| match &step.name {
            Name::Module(name) => {
                Some(ModuleStep { name: name.clone(), key: step.key.clone().unwrap_or_default() })
            }
            Name::Resource(_) => None,
        })
    }

    pub fn module_path(&self) -> ModulePath {
        self.module_steps().map(|step| step.name).collect()
    }

    /// The pattern within one instance of the module that declares it.
    pub fn within(&self, module: &ModuleInstance) -> Self {
        let own = self.0.iter().skip(module.steps().len()).cloned();
        Self(module.steps().iter().map(Segment::module).chain(own).collect())
    }

    fn contains_resource(&self, module: &ModuleInstance, resource: &Resource) -> bool {
        let depth = self.len() - usize::from(self.resource().is_some());
        let deep_enough = match self.resource() {
            Some(own) => own == resource && module.steps().len() == depth,
            None => module.steps().len() >= depth,
        };
        deep_enough
            && self.0.iter().zip(module.steps()).all(|(own, step)| {
                matches!(&own.name, Name::Module(name) if *name == step.name) && own.admits(&step.key)
            })
    }

    pub fn contains(&self, addr: &InstanceAddr) -> bool {
        self.contains_resource(&addr.module, &addr.resource)
            && (self.resource().is_none() || self.0.last().is_some_and(|step| step.admits(&addr.key)))
    }

    /// The resources in the state that the pattern selects, wholly or in part.
    pub fn resources(&self, state: &State) -> Vec<AbsResource> {
        let module: ModuleInstance = self.module_steps().collect();
        let is_one_module = self.0.iter().take(module.steps().len()).all(|step| step.key.is_some());
        let path = module.path();
        let candidates: Vec<&AbsResource> = match self.resource().cloned() {
            Some(resource) if is_one_module => {
                let addr = AbsResource { module, resource };
                return state.resource(&addr).is_some().then_some(addr).into_iter().collect();
            }
            Some(resource) => {
                state.resources_of(&ConfigResource { module: path, resource }).map(|(a, _)| a).collect()
            }
            None if is_one_module => state.resources_under(&module).map(|(addr, _)| addr).collect(),
            None => {
                let blocks = state.blocks().filter(|block| block.module.starts_with(&path));
                blocks.flat_map(|block| state.resources_of(block)).map(|(addr, _)| addr).collect()
            }
        };
        candidates
            .into_iter()
            .filter(|addr| self.contains_resource(&addr.module, &addr.resource))
            .cloned()
            .collect()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            f.write_str(if position == 0 { "" } else { "." })?;
            match &step.name {
                Name::Module(name) => write!(f, "module.{name}")?,
                Name::Resource(resource) => resource.fmt(f)?,
            }
            step.key.iter().try_for_each(|key| key.fmt(f))?;
        }
        Ok(())
    }
}

/// Values filed under patterns, so that thousands of moves need not be compared in pairs.
pub(super) struct PatternTree<T> {
    pub values: Vec<T>,
    children: BTreeMap<Name, BTreeMap<Option<InstanceKey>, Self>>,
}

impl<T> Default for PatternTree<T> {
    fn default() -> Self {
        Self { values: Vec::new(), children: BTreeMap::new() }
    }
}

impl<T> PatternTree<T> {
    pub fn insert(&mut self, pattern: &Pattern, value: T) {
        let node = pattern.0.iter().fold(self, |node, step| {
            node.children.entry(step.name.clone()).or_default().entry(step.key.clone()).or_default()
        });
        node.values.push(value);
    }

    /// For each step of `pattern`, the nodes whose patterns can name the same thing as the steps up to there.
    pub fn along(&self, pattern: &Pattern) -> Vec<Vec<&Self>> {
        let mut levels: Vec<Vec<&Self>> = Vec::new();
        for step in &pattern.0 {
            let mut level = Vec::new();
            let root = [self];
            let parents = levels.last().map_or(root.as_slice(), Vec::as_slice);
            for by_key in parents.iter().filter_map(|node| node.children.get(&step.name)) {
                match &step.key {
                    None => level.extend(by_key.values()),
                    key => level.extend(by_key.get(&None).into_iter().chain(by_key.get(key))),
                }
            }
            levels.push(level);
        }
        levels
    }

    /// Whether a pattern names a resource directly in this module.
    pub fn has_resources(&self) -> bool {
        matches!(self.children.last_key_value(), Some((Name::Resource(_), _)))
    }
}
