//! Turns the bytes of a state file into a [`State`].

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use nigari_value::addr::{
    AbsResource, ConfigResource, InstanceKey, Mode, ModuleInstance, ProviderInstanceAddr, Resource,
};
use nigari_value::json;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::layout::{CheckRecord, FileRecord, ObjectRecord, OutputRecord, ResourceRecord};
use super::record::{Record, Text, compact};
use super::{VERSION, legacy, notes, paths};
use crate::{Attributes, Identity, Instance, Object, Output, ResourceState, State, Status};

/// Why bytes are not a state that nigari can use.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a valid state file: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("it is not UTF-8 text ({0}); a shell's redirection may have saved it as UTF-16")]
    Encoding(#[from] std::str::Utf8Error),
    #[error("it has no \"version\", so it is not a state file")]
    NoVersion,
    #[error("it is in version {0} of the state format, and nigari reads only versions 1 to 4")]
    NewerVersion(u64),
    #[error("it is encrypted")]
    Encrypted,
    #[error("a newer nigari left notes in it (version {0}); use that release")]
    NotesVersion(u64),
    #[error("{place} is invalid: {cause}")]
    Invalid { place: String, cause: String },
}

/// Reads a state file.
pub fn read(bytes: &[u8]) -> Result<State, ReadError> {
    let text = std::str::from_utf8(bytes)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let Record { known: file, unknown } = match serde_json::from_str::<Record<FileRecord>>(text) {
        Ok(record) if record.known.version == VERSION => record,
        other if version(text)? == VERSION => other?,
        _ => return read(legacy::upgrade(text)?.as_bytes()),
    };

    let mut state = State::default();
    state.lineage = file.lineage;
    state.serial = file.serial;
    state.unknown_fields = unknown;
    state.check_results = file.check_results.into_iter().filter_map(CheckRecord::into_result).collect();
    state.notes = file.nigari.map(notes::decode).transpose()?.unwrap_or_default();
    for (name, record) in file.outputs {
        let output = output(record)
            .map_err(|cause| ReadError::Invalid { place: format!("the output {name:?}"), cause })?;
        state.outputs.insert(name, output);
    }
    let mut shared = Shared::default();
    for (position, record) in file.resources.into_iter().enumerate() {
        let addr = resource_addr(&record.known)
            .map_err(|cause| ReadError::Invalid { place: format!("resources[{position}]"), cause })?;
        add_resource(&mut state, &addr, record, &mut shared)
            .map_err(|cause| ReadError::Invalid { place: format!("the resource {addr}"), cause })?;
    }
    Ok(state)
}

/// Its error names the format of a file that cannot be read, which says more than a complaint about one field.
fn version(text: &str) -> Result<u64, ReadError> {
    #[derive(Deserialize)]
    #[serde(expecting = "a JSON object")]
    struct Header {
        version: Option<u64>,
        encryption_version: Option<IgnoredAny>,
    }
    match serde_json::from_str(text)? {
        Header { encryption_version: Some(_), .. } => Err(ReadError::Encrypted),
        Header { version: None | Some(0), .. } => Err(ReadError::NoVersion),
        Header { version: Some(version @ ..=VERSION), .. } => Ok(version),
        Header { version: Some(version), .. } => Err(ReadError::NewerVersion(version)),
    }
}

pub(super) fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| format!("{text:?}: {error}"))
}

fn output(record: OutputRecord) -> Result<Output, String> {
    let ty = json::decode_type(record.r#type.get()).map_err(|error| error.to_string())?;
    let value = json::decode(record.value.get(), &ty).map_err(|error| error.to_string())?;
    Ok(Output { value, sensitive: record.sensitive, deprecated: record.deprecated })
}

fn resource_addr(record: &ResourceRecord) -> Result<AbsResource, String> {
    let mode = match &*record.mode.0 {
        "managed" => Mode::Managed,
        "data" => Mode::Data,
        other => return Err(format!("the mode {other:?} is neither \"managed\" nor \"data\"")),
    };
    if record.r#type.0.is_empty() || record.name.0.is_empty() {
        return Err("it needs a \"type\" and a \"name\"".to_owned());
    }
    let module = if record.module.0.is_empty() { ModuleInstance::root() } else { parse(&record.module.0)? };
    let resource = Resource { mode, kind: (&*record.r#type.0).into(), name: (&*record.name.0).into() };
    Ok(AbsResource { module, resource })
}

fn add_resource<'a>(
    state: &mut State,
    addr: &AbsResource,
    record: Record<ResourceRecord<'a>>,
    shared: &mut Shared<'a>,
) -> Result<(), String> {
    // A file edited by hand may list one resource twice.
    let mut instances = state.take_resource(addr).map_or_else(BTreeMap::new, |earlier| earlier.instances);
    let mut config = None;
    for object_record in record.known.instances {
        let fields = &object_record.known;
        let key = instance_key(fields.index_key.as_ref())?;
        let deposed = (!fields.deposed.0.is_empty()).then(|| parse(&fields.deposed.0)).transpose()?;
        let provider = shared.provider(if fields.provider.0.is_empty() {
            &record.known.provider
        } else {
            &fields.provider
        })?;
        if *config.get_or_insert_with(|| provider.config.clone()) != provider.config {
            return Err("its instances name different provider configurations".to_owned());
        }
        let object = Arc::new(object(object_record, shared)?);
        let instance = instances.entry(key.clone()).or_insert_with(|| Instance::without_objects(provider));
        let earlier = match deposed {
            Some(deposed) => instance.deposed.insert(deposed, object),
            None => instance.current.replace(object),
        };
        if earlier.is_some() {
            return Err(format!("{} is listed twice", addr.instance(key)));
        }
    }
    if let Some(provider) = config.or_else(|| Some(instances.values().next()?.provider.config.clone())) {
        state.put_resource(
            addr.clone(),
            ResourceState { provider, instances, unknown_fields: record.unknown },
        );
    }
    Ok(())
}

fn instance_key(json: Option<&serde_json::Value>) -> Result<InstanceKey, String> {
    match json {
        None => Ok(InstanceKey::None),
        Some(serde_json::Value::String(key)) => Ok(InstanceKey::Str(key.into())),
        Some(other) => serde_json::from_value(other.clone())
            .map(InstanceKey::Int)
            .map_err(|_| format!("the index_key {other} is neither a string nor an index")),
    }
}

fn object<'a>(record: Record<ObjectRecord<'a>>, shared: &mut Shared<'a>) -> Result<Object, String> {
    let Record { known: record, unknown } = record;
    Ok(Object {
        status: match &*record.status.0 {
            "" => Status::Ready,
            "tainted" => Status::Tainted,
            other => return Err(format!("the status {other:?} is unknown")),
        },
        schema_version: record.schema_version,
        attributes: match (record.attributes, record.attributes_flat) {
            (Some(json), _) => Attributes::Json(compact(json).into()),
            (None, Some(flat)) => Attributes::Flat(flat),
            (None, None) => Attributes::Json(arcstr::literal!("{}")),
        },
        sensitive_paths: record
            .sensitive_attributes
            .iter()
            .map(|steps| paths::decode(steps))
            .collect::<Result<_, _>>()
            .map_err(|cause| format!("in sensitive_attributes: {cause}"))?,
        private: BASE64_STANDARD
            .decode(&*record.private.0)
            .map_err(|error| format!("\"private\" is not base64: {error}"))?,
        identity: record.identity.map(|json| Identity {
            schema_version: record.identity_schema_version,
            json: compact(json).into(),
        }),
        dependencies: record
            .dependencies
            .map(|json| shared.dependencies(json))
            .transpose()?
            .unwrap_or_default(),
        create_before_destroy: record.create_before_destroy,
        unknown_fields: unknown,
    })
}

/// What repeats from object to object, parsed once and then shared.
#[derive(Default)]
struct Shared<'a> {
    providers: HashMap<String, ProviderInstanceAddr>,
    lists: HashMap<&'a str, Arc<[ConfigResource]>>,
    blocks: HashMap<std::borrow::Cow<'a, str>, ConfigResource>,
}

impl<'a> Shared<'a> {
    fn provider(&mut self, Text(text): &Text) -> Result<ProviderInstanceAddr, String> {
        if let Some(provider) = self.providers.get(&**text) {
            return Ok(provider.clone());
        }
        if text.is_empty() {
            return Err("it names no provider".to_owned());
        }
        let provider: ProviderInstanceAddr =
            parse(&qualify_legacy_provider(text).unwrap_or(text.to_string()))?;
        self.providers.insert(text.to_string(), provider.clone());
        Ok(provider)
    }

    fn dependencies(&mut self, json: &'a RawValue) -> Result<Arc<[ConfigResource]>, String> {
        if let Some(list) = self.lists.get(json.get()) {
            return Ok(list.clone());
        }
        let names: Vec<Text<'a>> =
            serde_json::from_str(json.get()).map_err(|_| "\"dependencies\" is not a list of strings")?;
        let list: Arc<[ConfigResource]> =
            names.into_iter().map(|name| self.block(name)).collect::<Result<_, _>>()?;
        self.lists.insert(json.get(), list.clone());
        Ok(list)
    }

    fn block(&mut self, Text(name): Text<'a>) -> Result<ConfigResource, String> {
        if let Some(block) = self.blocks.get(&name) {
            return Ok(block.clone());
        }
        // Older releases recorded module instance keys here.
        let block = parse::<AbsResource>(&name)?.config();
        self.blocks.insert(name, block.clone());
        Ok(block)
    }
}

/// Terraform 0.12 wrote `provider.aws.alias`. Such a provider is in the namespace `-` until
/// `state replace-provider` gives it a real one.
fn qualify_legacy_provider(text: &str) -> Option<String> {
    if text.contains("provider[") {
        return None;
    }
    let (module, rest) = text.rsplit_once("provider.")?;
    let rest = rest.trim();
    let (name, alias) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let namespace = if name == "terraform" { "terraform.io/builtin" } else { "registry.opentofu.org/-" };
    Some(format!("{module}provider[\"{namespace}/{name}\"]{alias}"))
}
