//! A state, its outputs, and the tree of modules that a plan's `planned_values` shares with it.

use std::collections::BTreeMap;

use nigari_graph::Schemas;
use nigari_state::file::TERRAFORM_VERSION;
use nigari_state::{CheckResult, Output, State, Status};
use nigari_value::Value;
use nigari_value::addr::{ConfigResource, DeposedKey, InstanceAddr, ModuleInstance, ProviderSource};
use nigari_value::schema::ResourceSchema;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::checks::{self, CheckJson};
use super::value::{Known, Mask, Shown, TypeJson, key};
use crate::guide::Guide;
use crate::{Error, objects};

/// What `show -json` prints for a state.
pub fn state(state: &State, schemas: &Schemas) -> Result<Vec<u8>, Error> {
    Ok(serde_json::to_vec(&StateJson::new(state, schemas, &state.check_results)?)?)
}

/// What `output -json` prints.
pub fn outputs(outputs: &BTreeMap<String, Output>) -> impl Serialize {
    output_table(outputs)
}

fn output_table(outputs: &BTreeMap<String, Output>) -> BTreeMap<&str, OutputJson<'_>> {
    outputs.iter().map(|(name, output)| (name.as_str(), OutputJson::from(output))).collect()
}

#[derive(Serialize)]
pub(super) struct StateJson<'a> {
    format_version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    terraform_version: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Values<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<CheckJson>,
}

impl<'a> StateJson<'a> {
    pub fn new(state: &'a State, schemas: &'a Schemas, results: &[CheckResult]) -> Result<Self, Error> {
        let mut json =
            Self { format_version: "1.0", terraform_version: None, values: None, checks: Vec::new() };
        if state.is_empty() {
            return Ok(json);
        }
        let mut root_module = ModuleJson::default();
        for (addr, instance) in state.instances() {
            for decoded in objects::decode(&addr, instance, schemas)? {
                root_module.insert(ResourceJson {
                    addr: addr.clone(),
                    provider: &instance.provider.config.source,
                    schema: decoded.schema,
                    value: decoded.value,
                    dependencies: &decoded.object.dependencies,
                    status: decoded.object.status,
                    deposed: decoded.deposed,
                });
            }
        }
        json.terraform_version = Some(TERRAFORM_VERSION);
        json.values = Some(Values { outputs: output_table(&state.outputs), root_module });
        json.checks = checks::checks(results);
        Ok(json)
    }
}

#[derive(Serialize)]
pub(super) struct Values<'a> {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<&'a str, OutputJson<'a>>,
    pub root_module: ModuleJson<'a>,
}

#[derive(Serialize)]
pub(super) struct OutputJson<'a> {
    sensitive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    deprecated: Option<&'a str>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    ty: Option<TypeJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Known>,
}

impl<'a> OutputJson<'a> {
    /// An output that is not wholly known has neither a value nor a type.
    pub fn new(value: &'a Value, sensitive: bool) -> Self {
        let known = value.is_wholly_known().then_some(value);
        let ty = known.map(|value| TypeJson(value.ty()));
        Self { sensitive, deprecated: None, ty, value: known.cloned().map(Known) }
    }
}

impl<'a> From<&'a Output> for OutputJson<'a> {
    fn from(output: &'a Output) -> Self {
        Self { deprecated: output.deprecated.as_deref(), ..Self::new(&output.value, output.sensitive) }
    }
}

#[derive(Default, Serialize)]
pub(super) struct ModuleJson<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resources: Vec<ResourceJson<'a>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    address: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty", serialize_with = "without_keys")]
    child_modules: BTreeMap<String, ModuleJson<'a>>,
}

fn without_keys<S: Serializer>(modules: &BTreeMap<String, ModuleJson>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(modules.values())
}

impl<'a> ModuleJson<'a> {
    /// Puts the resource into its module below this root, making the modules on the way.
    pub fn insert(&mut self, resource: ResourceJson<'a>) {
        let mut module = self;
        let mut addr = ModuleInstance::root();
        for step in resource.addr.module.steps() {
            addr = addr.child(step.name.clone(), step.key.clone());
            let child = module.child_modules.entry(addr.to_string());
            module = child.or_insert_with_key(|address| Self { address: address.clone(), ..Self::default() });
        }
        module.resources.push(resource);
    }
}

pub(super) struct ResourceJson<'a> {
    pub addr: InstanceAddr,
    pub provider: &'a ProviderSource,
    pub schema: &'a ResourceSchema,
    pub value: Value,
    pub dependencies: &'a [ConfigResource],
    pub status: Status,
    pub deposed: Option<DeposedKey>,
}

impl Serialize for ResourceJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        identify(&mut map, &self.addr, self.provider)?;
        map.serialize_entry("schema_version", &self.schema.version)?;
        if self.value.values().any(Value::is_known) {
            map.serialize_entry("values", &Known(self.value.clone()))?;
        }
        map.serialize_entry(
            "sensitive_values",
            &Mask::Sensitive(&self.value, Guide::Object(&self.schema.block)),
        )?;
        if !self.dependencies.is_empty() {
            map.serialize_entry("depends_on", &self.dependencies.iter().map(Shown).collect::<Vec<_>>())?;
        }
        if self.status == Status::Tainted {
            map.serialize_entry("tainted", &true)?;
        }
        if let Some(deposed) = self.deposed {
            map.serialize_entry("deposed_key", &Shown(deposed))?;
        }
        map.end()
    }
}

/// Writes the entries that name a resource instance, in states and in changes alike.
pub(super) fn identify<M: SerializeMap>(
    map: &mut M,
    addr: &InstanceAddr,
    provider: &ProviderSource,
) -> Result<(), M::Error> {
    map.serialize_entry("address", &Shown(addr))?;
    map.serialize_entry("mode", addr.resource.mode.as_str())?;
    map.serialize_entry("type", &addr.resource.kind)?;
    map.serialize_entry("name", &addr.resource.name)?;
    if let Some(index) = key(&addr.key) {
        map.serialize_entry("index", &index)?;
    }
    map.serialize_entry("provider_name", &Shown(provider))
}
