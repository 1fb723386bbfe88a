//! The `provider_config` table of a configuration, and the key under which a resource finds its entry.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use nigari_config::{Config, Constraints, LocalProvider, Module};
use nigari_graph::Schemas;
use nigari_value::addr::ProviderSource;
use serde::Serialize;

use super::expression::{self, BodyJson};

#[derive(Serialize)]
pub(super) struct ProviderJson {
    name: String,
    full_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    alias: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version_constraint: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    module_address: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    expressions: BodyJson,
}

/// One entry for each provider configuration that a module does not get from its parent.
pub(super) fn table(config: &Config, schemas: &Schemas) -> BTreeMap<String, ProviderJson> {
    let mut table = BTreeMap::new();
    for module in &config.modules {
        let defaults =
            module.provider_sources.keys().map(|name| LocalProvider { name: name.clone(), alias: None });
        let locals: BTreeSet<_> = defaults.chain(module.providers.keys().cloned()).collect();
        for local in locals.iter().filter(|local| passed_from(config, module, local).is_none()) {
            let Some(source) = module.provider_sources.get(&local.name) else { continue };
            let body = module.providers.get(local).zip(schemas.get(source));
            let entry = ProviderJson {
                name: local.name.to_string(),
                full_name: source.to_string(),
                alias: local.alias.as_ref().map(ToString::to_string),
                version_constraint: constraints(module, source),
                module_address: module.path.to_string(),
                expressions: body
                    .map(|(block, schema)| expression::body(&block.body, &schema.provider))
                    .unwrap_or_default(),
            };
            table.insert(key(config, module, local), entry);
        }
        // A provider that has only other local names gets an entry under its own too.
        let renamed = module
            .provider_sources
            .values()
            .filter(|source| !module.provider_sources.contains_key(&*source.name));
        for source in
            renamed.filter(|source| !module.parent.is_some_and(|parent| has_entry(&config[parent], source)))
        {
            let entry = ProviderJson {
                name: source.name.to_string(),
                full_name: source.to_string(),
                alias: None,
                version_constraint: None,
                module_address: module.path.to_string(),
                expressions: BodyJson::default(),
            };
            table.entry(qualified(module, &source.name)).or_insert(entry);
        }
    }
    table
}

pub(super) fn key(config: &Config, module: &Module, local: &LocalProvider) -> String {
    match passed_from(config, module, local) {
        Some((parent, local)) => key(config, parent, local),
        None => qualified(module, local),
    }
}

fn qualified(module: &Module, name: impl Display) -> String {
    if module.path.is_root() { name.to_string() } else { format!("{}:{name}", module.path) }
}

/// Whether a module's entry under a provider's own name is for that provider.
fn has_entry(module: &Module, source: &ProviderSource) -> bool {
    let sources = &module.provider_sources;
    sources
        .get(&*source.name)
        .map_or_else(|| sources.values().any(|other| other == source), |named| named == source)
}

/// The parent and its name for a configuration that it passes down or lets the module inherit.
fn passed_from<'a>(
    config: &'a Config,
    module: &Module,
    local: &'a LocalProvider,
) -> Option<(&'a Module, &'a LocalProvider)> {
    // A block of its own gives a module an entry, even an empty one for a configuration that is passed.
    let parent = &config[module.parent.filter(|_| !module.providers.contains_key(local))?];
    if let Some(passed) =
        config.call_of(module.id)?.providers.iter().find(|passed| passed.in_child.local == *local)
    {
        return Some((parent, &passed.in_parent.local));
    }
    let inherits = local.alias.is_none()
        && parent.provider_sources.get(&local.name) == module.provider_sources.get(&local.name);
    inherits.then_some((parent, local))
}

fn constraints(module: &Module, source: &ProviderSource) -> Option<String> {
    let required = module
        .required_providers
        .values()
        .filter(|entry| entry.source == *source)
        .map(|entry| &entry.version);
    let in_blocks =
        module.providers.values().filter(|block| block.addr.source == *source).map(|block| &block.version);
    let all = required.chain(in_blocks).flatten().cloned().reduce(|mut all: Constraints, more| {
        all.add(&more);
        all
    });
    all.map(|all| all.to_string())
}
