//! Numbers the provider instances of a configuration, and loads their schemas.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use nigari_config::Config;
use nigari_graph::{Call, Outcome, ProviderId, ProviderSetup, Request, Schemas, TypeSelection};
use nigari_state::State;
use nigari_value::addr::{InstanceKey, Mode, ProviderConfigAddr, ProviderInstanceAddr, ProviderSource};
use nigari_value::{Diagnostic, Diagnostics};

use crate::errors::{cancelled, unexpected_answer};
use crate::{Host, Inputs};

/// Which types of each provider to load the schemas of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchemaScope {
    /// Those that the configuration or the state has.
    InUse,
    All,
}

pub(crate) struct Providers {
    pub configs: BTreeSet<ProviderConfigAddr>,
    /// Indexed by [`ProviderId`].
    pub instances: Vec<ProviderInstanceAddr>,
    ids: HashMap<ProviderInstanceAddr, ProviderId>,
    /// For each installed provider, an instance without configuration. Their ids follow the others'.
    bare: BTreeMap<ProviderSource, Arc<ProviderSetup>>,
}

impl Providers {
    /// `stored` are the configurations that a state names. Of those that are no longer written, only a
    /// default one can be made up: it is empty.
    pub fn new<'a>(inputs: &Inputs, stored: impl Iterator<Item = &'a ProviderConfigAddr>) -> Self {
        let mut configs: BTreeSet<_> =
            stored.filter(|addr| addr.module.is_root() && addr.alias.is_none()).cloned().collect();
        for module in &inputs.config.modules {
            configs.extend(module.providers.values().map(|block| block.addr.clone()));
            configs.extend(module.resources.values().map(|resource| resource.provider.config.clone()));
        }
        let mut instances = Vec::new();
        for addr in &configs {
            let each = inputs.config.provider_block(addr).and_then(|block| block.for_each.as_ref());
            match each.and_then(|each| each.instances.as_ref()) {
                Some(all) => {
                    instances.extend(all.iter().map(|(key, _)| addr.instance(InstanceKey::Str(key.clone()))))
                }
                None => instances.push(addr.instance(InstanceKey::None)),
            }
        }
        let plugins = inputs.plugins.iter().map(|plugin| (plugin.source.clone(), Some(plugin.clone())));
        let bare = (instances.len() as u32..).zip(plugins.chain([(ProviderSource::builtin(), None)]));
        let bare = bare.map(|(id, (source, plugin))| {
            let addr = ProviderConfigAddr::root_default(source.clone()).instance(InstanceKey::None);
            (
                source,
                Arc::new(ProviderSetup {
                    id: ProviderId(id),
                    addr,
                    plugin,
                    config: None,
                    allow_deferral: false,
                    meets_ephemerals: false,
                    has_late_users: false,
                    mocks: None,
                }),
            )
        });
        let ids = instances.iter().cloned().zip((0..).map(ProviderId)).collect();
        Self { configs, bare: bare.collect(), instances, ids }
    }

    pub fn id(&self, addr: &ProviderInstanceAddr) -> Option<ProviderId> {
        self.ids.get(addr).copied()
    }

    pub fn instances_of<'p>(
        &'p self,
        config: &'p ProviderConfigAddr,
    ) -> impl Iterator<Item = ProviderId> + 'p {
        let first = self.instances.partition_point(|instance| instance.config < *config);
        let own = self.instances.iter().skip(first).take_while(move |instance| instance.config == *config);
        (first as u32..).zip(own).map(|(id, _)| ProviderId(id))
    }

    pub fn bare(&self, source: &ProviderSource) -> Result<&Arc<ProviderSetup>, Diagnostic> {
        self.bare.get(source).ok_or_else(|| {
            Diagnostic::error("Provider is not installed", format!("Run `nigari init` to install {source}."))
        })
    }

    pub fn load_schemas(
        &self,
        inputs: &Inputs,
        state: &State,
        scope: SchemaScope,
        host: &Host,
    ) -> (Schemas, Diagnostics) {
        let mut diagnostics = Diagnostics::new();
        let (mut sources, mut requests) = (Vec::new(), Vec::new());
        for (source, types) in types_in_use(inputs, state) {
            let Some(setup) = diagnostics.take(self.bare(&inputs.config.adopt(&source))) else { continue };
            let selection = match scope {
                SchemaScope::InUse => TypeSelection::Only(types.into_iter().collect()),
                SchemaScope::All => TypeSelection::All,
            };
            requests.push(Request { provider: Some(setup.clone()), call: Call::Schema(selection) });
            sources.push(source);
        }
        let mut schemas = Schemas::new();
        let Some(responses) = host.call_all(requests) else { return (schemas, cancelled().into()) };
        for (source, response) in sources.into_iter().zip(responses) {
            match response.outcome {
                Outcome::Schema(schema) => drop(schemas.insert(source, schema)),
                _ if response.diagnostics.has_errors() => {}
                _ => diagnostics.push(unexpected_answer()),
            }
            diagnostics.extend(response.diagnostics);
        }
        (schemas, diagnostics)
    }
}

fn types_in_use(inputs: &Inputs, state: &State) -> BTreeMap<ProviderSource, BTreeSet<(Mode, String)>> {
    let mut types: BTreeMap<_, BTreeSet<_>> =
        inputs.config.providers().into_keys().map(|source| (source, BTreeSet::new())).collect();
    let written = inputs.config.modules.iter().flat_map(|module| module.resources.values());
    let written = written.map(|block| (&block.provider.config, &block.addr));
    let stored = state.resources().map(|(addr, resource)| (&resource.provider, &addr.resource));
    for (provider, resource) in written.chain(stored) {
        types.entry(provider.source.clone()).or_default().insert((resource.mode, resource.kind.to_string()));
    }
    types
}

/// Hands the objects that Terraform's providers made to their namesakes in the registry in use.
pub(crate) fn adopt(config: &Config, state: &mut State) {
    let mut adopted = BTreeMap::new();
    for (addr, resource) in state.clone().resources() {
        let stored = &resource.provider.source;
        let source = adopted.entry(stored.clone()).or_insert_with(|| config.adopt(stored));
        if source != stored {
            let mut resource = resource.clone();
            resource.provider.source = source.clone();
            resource
                .instances
                .values_mut()
                .for_each(|instance| instance.provider.config.source = source.clone());
            state.put_resource(addr.clone(), resource);
        }
    }
}

pub fn schemas(inputs: &Inputs, state: &State, scope: SchemaScope, host: &Host) -> (Schemas, Diagnostics) {
    Providers::new(inputs, std::iter::empty()).load_schemas(inputs, state, scope, host)
}
