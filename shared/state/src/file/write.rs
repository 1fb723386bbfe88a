//! Streams a [`State`] out as a state file, in OpenTofu's order and without white space.

use std::collections::hash_map::Entry;
use std::io::{self, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use nigari_value::addr::{AbsResource, ConfigResource, DeposedKey, InstanceKey, Mode};
use nigari_value::json;
use serde::Serialize;

use super::layout::CheckRecord;
use super::{TERRAFORM_VERSION, VERSION, notes, paths};
use crate::{Attributes, Object, Output, ResourceState, State, Status, UnknownFields};

/// The state's file as bytes.
pub fn to_vec(state: &State) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(state, &mut bytes)?;
    Ok(bytes)
}

/// Writes the state's file in many small pieces: give it a buffered writer.
pub fn write(state: &State, mut out: impl Write) -> io::Result<()> {
    let mut file = Container::object(&mut out)?;
    file.field("version", &VERSION)?;
    file.field("terraform_version", TERRAFORM_VERSION)?;
    file.field("serial", &state.serial)?;
    file.field("lineage", &state.lineage)?;

    let mut outputs = Container::object(file.key("outputs")?)?;
    for (name, output) in &state.outputs {
        write_output(outputs.key(name)?, output)?;
    }
    outputs.end()?;

    let mut names = Names::default();
    let mut resources = Container::array(file.key("resources")?)?;
    for module in state.modules() {
        let mut in_module: Vec<_> =
            state.resources_in(module).filter(|(addr, _)| addr.resource.mode != Mode::Ephemeral).collect();
        in_module.sort_by_key(|(AbsResource { resource, .. }, _)| {
            (resource.mode == Mode::Managed, &resource.kind, &resource.name)
        });
        for (addr, resource) in in_module {
            write_resource(resources.element()?, addr, resource, &mut names)?;
        }
    }
    resources.end()?;

    let checks: Vec<_> = state.check_results.iter().map(CheckRecord::new).collect();
    file.field("check_results", &(!checks.is_empty()).then_some(checks))?;
    file.unknown(&state.unknown_fields)?;
    if !state.notes.is_empty() {
        file.field("nigari", &notes::encode(&state.notes))?;
    }
    file.end()?;
    out.write_all(b"\n")
}

fn write_output(out: &mut impl Write, output: &Output) -> io::Result<()> {
    let ty = output.value.ty();
    let mut record = Container::object(out)?;
    record.raw("value", &json::encode(&output.value, ty).map_err(io::Error::other)?)?;
    record.raw("type", &json::encode_type(ty))?;
    if output.sensitive {
        record.field("sensitive", &true)?;
    }
    if let Some(message) = &output.deprecated {
        record.field("deprecated", message)?;
    }
    record.end()
}

fn write_resource<'a>(
    out: &mut impl Write,
    addr: &AbsResource,
    resource: &'a ResourceState,
    names: &mut Names<'a>,
) -> io::Result<()> {
    let mut record = Container::object(out)?;
    if !addr.module.is_root() {
        record.field("module", &addr.module.to_string())?;
    }
    record.field("mode", if addr.resource.mode == Mode::Data { "data" } else { "managed" })?;
    record.field("type", &addr.resource.kind)?;
    record.field("name", &addr.resource.name)?;
    let keyed = resource.instances.values().any(|instance| instance.provider.key != InstanceKey::None);
    if !keyed {
        record.field("provider", &resource.provider.to_string())?;
    }
    let mut objects = Container::array(record.key("instances")?)?;
    for (key, instance) in &resource.instances {
        let provider = keyed.then(|| format!("{}{}", resource.provider, instance.provider.key));
        for (deposed, object) in instance.objects() {
            let place = Holder { key, deposed, provider: provider.as_deref() };
            write_object(objects.element()?, place, object, names)?;
        }
    }
    objects.end()?;
    record.unknown(&resource.unknown_fields)?;
    record.end()
}

/// What an object's record says about the instance that holds it.
struct Holder<'a> {
    key: &'a InstanceKey,
    deposed: Option<&'a DeposedKey>,
    provider: Option<&'a str>,
}

fn write_object<'a>(
    out: &mut impl Write,
    place: Holder,
    object: &'a Object,
    names: &mut Names<'a>,
) -> io::Result<()> {
    let mut record = Container::object(out)?;
    match place.key {
        InstanceKey::None => {}
        InstanceKey::Int(index) => record.field("index_key", index)?,
        InstanceKey::Str(key) => record.field("index_key", key)?,
    }
    if object.status == Status::Tainted {
        record.field("status", "tainted")?;
    }
    if let Some(deposed) = place.deposed {
        record.field("deposed", &deposed.to_string())?;
    }
    if let Some(provider) = place.provider {
        record.field("provider", provider)?;
    }
    record.field("schema_version", &object.schema_version)?;
    match &object.attributes {
        Attributes::Json(json) => record.raw("attributes", json)?,
        Attributes::Flat(flat) => record.field("attributes_flat", flat)?,
    }
    let sensitive = object.sensitive_paths.iter().map(paths::encode).collect::<io::Result<Vec<_>>>()?;
    record.field("sensitive_attributes", &sensitive)?;
    if let Some(identity) = &object.identity {
        record.field("identity_schema_version", &identity.schema_version)?;
        record.raw("identity", &identity.json)?;
    }
    if !object.private.is_empty() {
        record.field("private", &BASE64_STANDARD.encode(&object.private))?;
    }
    if !object.dependencies.is_empty() {
        record.raw("dependencies", names.list(&object.dependencies)?)?;
    }
    if object.create_before_destroy {
        record.field("create_before_destroy", &true)?;
    }
    record.unknown(&object.unknown_fields)?;
    record.end()
}

/// Dependency lists as JSON. They are most of a large file, so each name is formatted once, and so is a list
/// that neighbouring objects share.
#[derive(Default)]
struct Names<'a> {
    blocks: HashMap<&'a ConfigResource, String>,
    latest: Option<&'a Arc<[ConfigResource]>>,
    latest_json: String,
}

impl<'a> Names<'a> {
    fn list(&mut self, list: &'a Arc<[ConfigResource]>) -> io::Result<&str> {
        if !self.latest.is_some_and(|latest| Arc::ptr_eq(latest, list)) {
            self.latest = Some(list);
            self.latest_json.clear();
            for block in list.iter() {
                self.latest_json.push(if self.latest_json.is_empty() { '[' } else { ',' });
                self.latest_json.push_str(match self.blocks.entry(block) {
                    Entry::Occupied(name) => name.into_mut(),
                    Entry::Vacant(slot) => slot.insert(serde_json::to_string(&block.to_string())?),
                });
            }
            self.latest_json.push(']');
        }
        Ok(&self.latest_json)
    }
}

/// An open JSON object or array. Unlike serde's, it takes raw JSON without parsing it again.
struct Container<'a, W> {
    out: &'a mut W,
    separator: &'static [u8],
    closer: &'static [u8],
}

impl<'a, W: Write> Container<'a, W> {
    fn object(out: &'a mut W) -> io::Result<Self> {
        out.write_all(b"{")?;
        Ok(Self { out, separator: b"", closer: b"}" })
    }

    fn array(out: &'a mut W) -> io::Result<Self> {
        out.write_all(b"[")?;
        Ok(Self { out, separator: b"", closer: b"]" })
    }

    fn element(&mut self) -> io::Result<&mut W> {
        self.out.write_all(std::mem::replace(&mut self.separator, b","))?;
        Ok(self.out)
    }

    fn key(&mut self, name: &str) -> io::Result<&mut W> {
        serde_json::to_writer(self.element()?, name)?;
        self.out.write_all(b":")?;
        Ok(self.out)
    }

    fn field(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
        Ok(serde_json::to_writer(self.key(name)?, value)?)
    }

    fn raw(&mut self, name: &str, json: &str) -> io::Result<()> {
        self.key(name)?.write_all(json.as_bytes())
    }

    fn unknown(&mut self, fields: &UnknownFields) -> io::Result<()> {
        fields.0.iter().try_for_each(|(name, json)| self.raw(name, json))
    }

    fn end(self) -> io::Result<()> {
        self.out.write_all(self.closer)
    }
}
