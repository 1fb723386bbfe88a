//! The moves that a configuration asks for, in so many words or by changing a block's `count`.

use nigari_config::{Config, Endpoint, Module, Moved, Repetition};
use nigari_state::State;
use nigari_value::Span;
use nigari_value::addr::{InstanceAddr, InstanceKey, ModuleInstance, ModulePath, ModuleStep};

use super::pattern::{Name, Pattern, PatternTree, Segment};

/// Both ends are of one kind: modules or resources, and whole blocks or single instances.
#[derive(Debug)]
pub(super) struct Statement {
    /// The module that declares it. It holds in every instance of that module, and both patterns start there.
    pub module: ModulePath,
    pub from: Pattern,
    pub to: Pattern,
    pub span: Span,
}

impl Statement {
    /// The move of a block in `module` between two addresses relative to it.
    pub fn new(module: &ModulePath, mut from: Vec<Segment>, mut to: Vec<Segment>, span: &Span) -> Self {
        // Only if neither end has a key does the move take all instances along.
        if let (Some(from), Some(to)) = (from.last_mut(), to.last_mut())
            && from.key == Some(InstanceKey::None)
            && to.key == Some(InstanceKey::None)
        {
            (from.key, to.key) = (None, None);
        }
        let base =
            || module.steps().iter().map(|name| Segment { name: Name::Module(name.clone()), key: None });
        let absolute = |steps| Pattern(base().chain(steps).collect());
        Self { module: module.clone(), from: absolute(from), to: absolute(to), span: span.clone() }
    }

    /// Where a module instance goes that `from` selects, or that holds a resource which it selects.
    pub fn module_destination(&self, module: &ModuleInstance) -> ModuleInstance {
        let steps = module.steps();
        let base = self.module.steps().len();
        let mut moved: Vec<ModuleStep> = steps.iter().take(base).cloned().collect();
        moved.extend(self.to.module_steps().skip(base));
        if self.from.resource().is_none() {
            let mut rest = steps.iter().skip(self.from.len() - 1);
            if let (Some(call), Some(last), true) = (rest.next(), moved.last_mut(), self.from.is_whole()) {
                last.key = call.key.clone();
            }
            moved.extend(rest.cloned());
        }
        moved.into_iter().collect()
    }

    /// Where an instance goes that `from` selects.
    pub fn destination(&self, addr: &InstanceAddr) -> InstanceAddr {
        let module = self.module_destination(&addr.module);
        match self.to.resource() {
            Some(resource) => InstanceAddr {
                module,
                resource: resource.clone(),
                key: self.to.key().unwrap_or(&addr.key).clone(),
            },
            None => InstanceAddr { module, ..addr.clone() },
        }
    }

    /// Whether it only gives module instances other keys.
    pub fn is_module_reindex(&self) -> bool {
        self.from.resource().is_none()
            && !self.from.is_whole()
            && self.from.module_path() == self.to.module_path()
    }
}

/// The statements of all `moved` blocks.
pub(super) fn explicit(config: &Config) -> Vec<Statement> {
    let statement = |module: &Module, block: &Moved| {
        Statement::new(&module.path, steps(&block.from), steps(&block.to), &block.span)
    };
    config
        .modules
        .iter()
        .flat_map(|module| module.moved.iter().map(move |block| statement(module, block)))
        .collect()
}

fn steps(endpoint: &Endpoint) -> Vec<Segment> {
    let modules = endpoint.module.iter().map(|(name, key)| (Name::Module(name.clone()), key));
    let resource = endpoint.resource.iter().map(|(resource, key)| (Name::Resource(resource.clone()), key));
    modules.chain(resource).map(|(name, key)| Segment { name, key: Some(key.clone()) }).collect()
}

/// Moves between `[0]` and no key, for blocks that no explicit statement mentions.
pub(super) fn implied(config: &Config, state: &State, explicit: &[Statement]) -> Vec<Statement> {
    let mut mentioned = PatternTree::default();
    for statement in explicit {
        mentioned.insert(&statement.from, ());
        mentioned.insert(&statement.to, ());
    }
    let is_mentioned = |pattern: &Pattern| {
        let nodes = mentioned.along(pattern).pop().unwrap_or_default();
        nodes.iter().any(|node| !node.values.is_empty() || node.has_resources())
    };
    let statement =
        |from: Pattern, to: Pattern, span: &Span| Statement::new(&ModulePath::root(), from.0, to.0, span);

    let mut statements = Vec::new();
    for instance in state.modules() {
        if let Some(call) = config.module(&instance.path()).and_then(|module| config.call_of(module.id))
            && let Some((old, new)) = implied_keys(&call.repetition)
            && let (Some(parent), Some(step)) = (instance.parent(), instance.last())
            && step.key == old
            && !is_mentioned(&Pattern::of_module(instance))
        {
            let to = Pattern::of_module(&parent.child(step.name.clone(), new));
            statements.push(statement(Pattern::of_module(instance), to, &call.span));
        }
    }
    for block in state.blocks() {
        let declared = config.module(&block.module).and_then(|module| module.resources.get(&block.resource));
        let Some(declared) = declared else { continue };
        let Some((old, new)) = implied_keys(&declared.repetition) else { continue };
        for (addr, resource) in state.resources_of(block) {
            if resource.instances.contains_key(&old) && !is_mentioned(&Pattern::of_resource(addr, None)) {
                let [from, to] = [&old, &new].map(|key| Pattern::of_resource(addr, Some(key.clone())));
                statements.push(statement(from, to, &declared.span));
            }
        }
    }
    statements
}

/// The key that an instance of such a block would have had before, and the one that it has now.
fn implied_keys(repetition: &Repetition) -> Option<(InstanceKey, InstanceKey)> {
    match repetition {
        Repetition::Count(_) => Some((InstanceKey::None, InstanceKey::Int(0))),
        Repetition::Single | Repetition::Enabled(_) => Some((InstanceKey::Int(0), InstanceKey::None)),
        Repetition::ForEach(_) => None,
    }
}
