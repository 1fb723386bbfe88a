//! Rewrites a state of Terraform 0.11 or older, in version 1, 2 or 3 of the format, as one in version 4.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{ReadError, VERSION};

#[derive(Deserialize)]
struct OldState {
    version: u64,
    serial: Option<u64>,
    lineage: Option<String>,
    modules: Option<Vec<OldModule>>,
}

#[derive(Deserialize)]
struct OldModule {
    /// It begins with "root".
    path: Option<Vec<String>>,
    outputs: Option<Map<String, Value>>,
    /// By `TYPE.NAME`, perhaps with `data.` before it and an index after it.
    resources: Option<BTreeMap<String, OldInstance>>,
}

#[derive(Deserialize)]
struct OldInstance {
    provider: Option<String>,
    primary: Option<OldObject>,
    deposed: Option<Vec<OldObject>>,
}

#[derive(Deserialize)]
struct OldObject {
    id: Option<String>,
    attributes: Option<BTreeMap<String, String>>,
    meta: Option<Map<String, Value>>,
    tainted: Option<bool>,
}

pub(super) fn upgrade(text: &str) -> Result<String, ReadError> {
    let OldState { version, serial, lineage, modules } = serde_json::from_str(text)?;
    let (mut outputs, mut resources) = (Map::new(), Vec::new());
    for module in modules.into_iter().flatten() {
        let calls: Vec<_> =
            module.path.iter().flatten().skip(1).map(|name| format!("module.{name}")).collect();
        for (name, old) in module.outputs.into_iter().flatten().filter(|_| calls.is_empty()) {
            let value = if version == 1 { &old } else { &old["value"] };
            let sensitive = old["sensitive"] == true;
            outputs.insert(
                name,
                json!({ "value": value, "type": type_of(value, true), "sensitive": sensitive }),
            );
        }
        for (key, instance) in module.resources.into_iter().flatten() {
            let cause = "it is not the address of a resource instance".to_owned();
            let upgraded = resource(&calls, &key, instance, version);
            resources.push(upgraded.ok_or(ReadError::Invalid { place: format!("the key {key:?}"), cause })?);
        }
    }
    let state = json!({ "version": VERSION, "serial": serial, "lineage": lineage, "outputs": outputs, "resources": resources });
    Ok(state.to_string())
}

/// A resource with this one instance. The reader joins those that have the same address.
fn resource(calls: &[String], key: &str, instance: OldInstance, version: u64) -> Option<Value> {
    let words: Vec<_> = key.split('.').collect();
    let (mode, kind, name, index) = match words[..] {
        ["data", kind, name, ref index @ ..] => ("data", kind, name, index),
        [kind, name, ref index @ ..] => ("managed", kind, name, index),
        _ => return None,
    };
    let index = match index {
        [] => None,
        [index] => Some(index.parse::<u64>().ok()?),
        _ => return None,
    };
    let provider = match instance.provider.filter(|provider| !provider.is_empty()) {
        Some(whole) if whole.contains("provider.") => whole,
        local => {
            let local = local.as_deref().or(kind.split('_').next())?;
            [calls, &[format!("provider.{local}")]].concat().join(".")
        }
    };
    let deposed =
        (1..).map(|number: u32| format!("{number:08x}")).zip(instance.deposed.into_iter().flatten());
    let objects = instance.primary.map(|current| (String::new(), current)).into_iter().chain(deposed);
    let objects: Vec<_> = objects.map(|(deposed, old)| object(old, index, &deposed, version)).collect();
    Some(
        json!({ "module": calls.join("."), "mode": mode, "type": kind, "name": name, "provider": provider, "instances": objects }),
    )
}

fn object(old: OldObject, index: Option<u64>, deposed: &str, version: u64) -> Value {
    let (mut attributes, mut meta) = (old.attributes.unwrap_or_default(), old.meta.unwrap_or_default());
    if version < 3 {
        tell_maps_from_lists(&mut attributes);
    }
    if let Some(id) = old.id.filter(|id| !id.is_empty() && attributes.get("id").is_none_or(String::is_empty))
    {
        attributes.insert("id".to_owned(), id);
    }
    let schema_version = meta
        .remove("schema_version")
        .and_then(|number| number.as_u64().or_else(|| number.as_str()?.parse().ok()));
    json!({
        "index_key": index,
        "deposed": deposed,
        "status": (old.tainted == Some(true)).then_some("tainted"),
        "schema_version": schema_version,
        "attributes_flat": attributes,
        "private": (!meta.is_empty()).then(|| BASE64_STANDARD.encode(Value::Object(meta).to_string())),
    })
}

/// Before version 3 every collection's length was under `#`. Since then a map's is under `%`, and an empty one, which
/// could be either, has none.
fn tell_maps_from_lists(attributes: &mut BTreeMap<String, String>) {
    let lengths: Vec<_> = attributes.keys().filter(|key| key.ends_with(".#")).cloned().collect();
    for key in lengths {
        let (Some(prefix), Some(length)) = (key.strip_suffix('#'), attributes.remove(&key)) else { continue };
        let inside = attributes
            .range(prefix.to_owned()..)
            .map_while(|(key, _)| key.strip_prefix(prefix)?.split('.').next());
        if let Some(is_list) = inside.map(|step| step.parse::<i64>().is_ok()).reduce(|all, one| all && one) {
            attributes.insert(format!("{prefix}{}", if is_list { '#' } else { '%' }), length);
        }
    }
}

/// The old language had only lists and maps, so with `collects` parts of one type make a collection.
fn type_of(value: &Value, collects: bool) -> Value {
    let (parts, collection, structure): (Vec<_>, _, _) = match value {
        Value::Null => return json!("dynamic"),
        Value::Bool(_) => return json!("bool"),
        Value::Number(_) => return json!("number"),
        Value::String(_) => return json!("string"),
        Value::Array(items) => (items.iter().collect(), "list", "tuple"),
        Value::Object(entries) => (entries.values().collect(), "map", "object"),
    };
    let types: Vec<_> = parts.iter().map(|part| type_of(part, false)).collect();
    match (parts.first(), value.as_object()) {
        (Some(first), _) if collects && types.windows(2).all(|pair| pair[0] == pair[1]) => {
            json!([collection, type_of(first, true)])
        }
        (_, Some(entries)) => json!([structure, entries.keys().cloned().zip(types).collect::<Map<_, _>>()]),
        (_, None) => json!([structure, types]),
    }
}
