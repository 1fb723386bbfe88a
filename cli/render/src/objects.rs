//! Finds the schemas of a plan's changes, and decodes a state's objects with theirs.

use nigari_graph::{Change, Plan, Schemas};
use nigari_state::{Instance, Object};
use nigari_value::Value;
use nigari_value::addr::{self, DeposedKey, InstanceAddr, ProviderSource};
use nigari_value::schema::ResourceSchema;

use crate::Error;

pub(crate) fn schema_of<'a>(
    schemas: &'a Schemas,
    provider: &ProviderSource,
    resource: &addr::Resource,
) -> Result<&'a ResourceSchema, Error> {
    let found = schemas.get(provider).and_then(|schema| schema.resource(resource.mode, &resource.kind));
    found.map(AsRef::as_ref).ok_or_else(|| Error::NoSchema(resource.to_string()))
}

/// The provider and the schema of a change's resource.
pub(crate) fn type_of<'a>(
    plan: &'a Plan,
    change: &Change,
) -> Result<(&'a ProviderSource, &'a ResourceSchema), Error> {
    let provider = plan.provider(change.provider).ok_or_else(|| Error::NoSchema(change.addr.to_string()))?;
    let source = &provider.config.source;
    Ok((source, schema_of(&plan.schemas, source, &change.addr.resource)?))
}

/// An object of a state, with its attributes decoded and marked.
pub(crate) struct Decoded<'a> {
    pub deposed: Option<DeposedKey>,
    pub object: &'a Object,
    pub schema: &'a ResourceSchema,
    pub value: Value,
}

/// The instance's current object, then its deposed ones.
pub(crate) fn decode<'a>(
    addr: &InstanceAddr,
    instance: &'a Instance,
    schemas: &'a Schemas,
) -> Result<Vec<Decoded<'a>>, Error> {
    let schema = schema_of(schemas, &instance.provider.config.source, &addr.resource)?;
    let objects = instance.objects().map(|(deposed, object)| {
        let value = object.decode(schema).map_err(|cause| match (object.schema_version, schema.version) {
            (stored, current) if stored == current => Error::Object { addr: addr.to_string(), cause },
            (stored, current) => Error::SchemaVersion { addr: addr.to_string(), stored, current },
        })?;
        Ok(Decoded { deposed: deposed.copied(), object, schema, value })
    });
    objects.collect()
}
