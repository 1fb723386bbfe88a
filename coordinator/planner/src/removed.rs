//! `removed` blocks: what happens to the objects of a resource or module that is no longer declared.

use nigari_config::{Config, Module, Removed};
use nigari_value::addr::{InstanceAddr, ModulePath};
use nigari_value::{Diagnostic, Diagnostics};

/// A `removed` block, and the module in whose scope its provisioners are evaluated.
#[derive(Clone, Copy)]
pub struct Removal<'a> {
    pub block: &'a Removed,
    pub module: &'a Module,
}

/// The blocks that cover an instance: those of the root module in their order, and then each inner module's.
fn statements_for<'a>(config: &'a Config, addr: &InstanceAddr) -> Vec<Removal<'a>> {
    let (mut module, mut below, mut found) = (config.root(), addr.module.steps(), Vec::new());
    loop {
        let covers = |Removed { from, .. }: &&Removed| {
            let on_path = from.module.len() <= below.len()
                && from.module.iter().zip(below).all(|((name, _), step)| *name == step.name);
            on_path
                && (from.resource.as_ref()).is_none_or(|(resource, _)| {
                    *resource == addr.resource && from.module.len() == below.len()
                })
        };
        found.extend(module.removed.iter().filter(covers).map(|block| Removal { block, module }));
        let child =
            below.split_first().and_then(|(step, rest)| Some((module.children.get(&step.name)?, rest)));
        let Some((&child, rest)) = child else { return found };
        (module, below) = (&config[child], rest);
    }
}

/// Whether a covered instance leaves the state and stays in the world. Where blocks overlap, the last decides.
pub fn forgets(config: &Config, addr: &InstanceAddr) -> Option<bool> {
    statements_for(config, addr).last().map(|removal| !removal.block.destroy)
}

/// The block whose provisioners run when an instance is deleted. Where blocks overlap, that is the first.
pub fn provisioning<'a>(config: &'a Config, addr: &InstanceAddr) -> Option<Removal<'a>> {
    statements_for(config, addr).first().copied()
}

/// Reports each `removed` block whose subject is still declared.
pub fn validate(config: &Config) -> Diagnostics {
    let blocks =
        config.modules.iter().flat_map(|module| module.removed.iter().map(move |block| (module, block)));
    blocks.filter_map(|(module, block)| still_declared(config, module, block)).collect()
}

fn still_declared(config: &Config, module: &Module, block: &Removed) -> Option<Diagnostic> {
    let relative: ModulePath = block.from.module.iter().map(|(name, _)| name.clone()).collect();
    let target = config.module(&module.path.join(&relative))?;
    let name = match &block.from.resource {
        Some((resource, _)) => {
            target.resources.get(resource)?;
            nigari_value::addr::ConfigResource { module: target.path.clone(), resource: resource.clone() }
                .to_string()
        }
        None => target.path.to_string(),
    };
    let detail =
        format!("This block says that {name} is gone. Delete its declaration, or delete this block.");
    Some(Diagnostic::error("A removed object is still declared", detail).at(&block.span))
}
