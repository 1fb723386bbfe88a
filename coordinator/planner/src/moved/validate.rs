//! The checks of `moved` blocks that need to know which instances the configuration declares.

use foldhash::HashMap;
use nigari_config::Config;
use nigari_value::addr::{InstanceAddr, ModuleInstance, ModulePath};
use nigari_value::{Diagnostic, Diagnostics};

use super::pattern::{Pattern, PatternTree};
use super::statement::{self, Statement};

/// What the plan found by expanding blocks. One that it did not expand has no instances.
pub trait Declared {
    /// The instances of a module; for the root module, the root itself.
    fn module_instances(&self, module: &ModulePath) -> Vec<ModuleInstance>;
    /// True for the root.
    fn has_module_instance(&self, module: &ModuleInstance) -> bool;
    fn has_instance(&self, addr: &InstanceAddr) -> bool;
}

/// Reports moves from something that is still declared, to the same address, and that contradict each other.
pub fn validate(config: &Config, declared: &dyn Declared) -> Diagnostics {
    let mut seen = Seen::default();
    let mut diagnostics = Diagnostics::new();
    for Statement { module, from, to, span } in statement::explicit(config) {
        // One mistake in a module would otherwise be reported for each of its instances.
        let problem = declared.module_instances(&module).iter().find_map(|instance| {
            let (from, to) = (from.within(instance), to.within(instance));
            if from == to {
                let detail = format!("This block moves {from} to the address that it has already.");
                Some(Diagnostic::error("A moved block moves nothing", detail))
            } else if is_declared(&from, config, declared) {
                let detail =
                    format!("This block moves {from} to {to}, but the configuration still declares {from}.");
                Some(Diagnostic::error("A moved object is still declared", detail))
            } else {
                seen.add(from, to)
                    .map(|detail| Diagnostic::error("Two moved blocks contradict each other", detail))
            }
        });
        diagnostics.extend(problem.map(|problem| problem.at(&span)));
    }
    diagnostics
}

/// Reports `moved` blocks whose destination is also that of a move which a change of `count` implies.
pub(super) fn contested(explicit: &[Statement], implied: &[Statement]) -> Diagnostics {
    let mut destinations = PatternTree::default();
    for statement in explicit.iter().filter(|statement| !statement.to.is_whole()) {
        destinations.insert(&statement.to, statement);
    }
    let rival = |Statement { from, to, .. }: &Statement| {
        let block = *destinations.along(to).pop()?.iter().find_map(|node| node.values.first())?;
        let detail = format!(
            "This block moves {} to {to}, where {from} belongs too now that its count has changed. \
             Add a moved block that says where {from} goes.",
            block.from
        );
        Some(Diagnostic::error("Two objects move to one address", detail).at(&block.span))
    };
    implied.iter().filter_map(rival).collect()
}

#[derive(Default)]
struct Seen {
    destinations: HashMap<Pattern, Pattern>,
    sources: HashMap<Pattern, Pattern>,
}

impl Seen {
    /// Adds a move, and describes how it contradicts an earlier one.
    fn add(&mut self, from: Pattern, to: Pattern) -> Option<String> {
        let destination = self.destinations.entry(from.clone()).or_insert_with(|| to.clone());
        if *destination != to {
            return Some(format!("This block moves {from} to {to}, and another moves it to {destination}."));
        }
        let source = self.sources.entry(to.clone()).or_insert_with(|| from.clone());
        (*source != from)
            .then(|| format!("This block moves {from} to {to}, and another moves {source} there."))
    }
}

fn is_declared(pattern: &Pattern, config: &Config, declared: &dyn Declared) -> bool {
    let module: ModuleInstance = pattern.module_steps().collect();
    let Some(block) = config.module(&module.path()) else { return false };
    match (pattern.resource(), pattern.key()) {
        (Some(resource), Some(key)) => {
            declared.has_instance(&InstanceAddr { module, resource: resource.clone(), key: key.clone() })
        }
        (Some(resource), None) => {
            block.resources.get(resource).is_some() && declared.has_module_instance(&module)
        }
        (None, Some(_)) => declared.has_module_instance(&module),
        (None, None) => module.parent().is_some_and(|parent| declared.has_module_instance(&parent)),
    }
}
