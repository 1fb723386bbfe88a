//! A provider's schemas, each decoded when it is first needed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use nigari_graph::TypeSelection;
use nigari_proto::plugin as pb;
use nigari_value::addr::Mode;
use nigari_value::schema::{
    Attribute, Block, Capabilities, Description, FunctionSignature, IdentitySchema, Markup, NestedBlock,
    Nesting, Parameter, ProviderSchema, ResourceSchema,
};
use nigari_value::{ArcStr, MAX_DEPTH, Type, json};
use prost::Message;

use super::method::Protocol;

pub(super) type Functions = BTreeMap<ArcStr, Arc<FunctionSignature>>;
type Encoded = std::collections::HashMap<String, Bytes>;
type Decoded = HashMap<String, Arc<ResourceSchema>>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SchemaError {
    #[error("{0}")]
    Message(#[from] prost::DecodeError),
    #[error("a type is invalid: {0}")]
    Type(String),
    #[error("{0:?} has no valid nesting")]
    Nesting(String),
    #[error("attributes are nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
}

pub(crate) struct Catalog {
    /// All but the resource types.
    pub base: ProviderSchema,
    protocol: Protocol,
    types: [(Encoded, RefCell<Decoded>); 3],
    identities: std::collections::HashMap<String, pb::IdentitySchema>,
}

impl Catalog {
    pub fn new(kept: pb::KeptSchemas) -> Result<Self, SchemaError> {
        let protocol = if kept.protocol == 5 { Protocol::V5 } else { Protocol::V6 };
        let reply = kept.schemas.unwrap_or_default();
        let features = reply.features.unwrap_or_default();
        let own = |schema: pb::Schema| block(schema.block.unwrap_or_default(), protocol).map(Arc::new);
        let base = ProviderSchema {
            provider: own(reply.provider.unwrap_or_default())?,
            provider_meta: reply
                .provider_meta
                .filter(|schema| schema.block.is_some())
                .map(own)
                .transpose()?,
            functions: functions(reply.functions)?,
            capabilities: Capabilities {
                plan_destroy: features.plan_destroy,
                get_provider_schema_optional: features.schema_optional,
                move_resource_state: features.move_state,
            },
            ..Default::default()
        };
        let types = [reply.managed, reply.data, reply.ephemeral].map(|encoded| (encoded, RefCell::default()));
        Ok(Self { base, protocol, types, identities: kept.identities })
    }

    fn of_mode(&self, mode: Mode) -> &(Encoded, RefCell<Decoded>) {
        let [managed, data, ephemeral] = &self.types;
        match mode {
            Mode::Managed => managed,
            Mode::Data => data,
            Mode::Ephemeral => ephemeral,
        }
    }

    pub fn resource(&self, mode: Mode, kind: &str) -> Result<Option<Arc<ResourceSchema>>, SchemaError> {
        let (encoded, decoded) = self.of_mode(mode);
        if let Some(schema) = decoded.borrow().get(kind) {
            return Ok(Some(schema.clone()));
        }
        let Some(bytes) = encoded.get(kind) else { return Ok(None) };
        let schema = pb::Schema::decode(bytes.clone())?;
        let schema = Arc::new(ResourceSchema {
            version: schema.version.unsigned_abs(),
            block: Arc::new(block(schema.block.unwrap_or_default(), self.protocol)?),
            identity: self
                .identities
                .get(kind)
                .filter(|_| mode == Mode::Managed)
                .map(identity)
                .transpose()?,
        });
        decoded.borrow_mut().insert(kind.to_owned(), schema.clone());
        Ok(Some(schema))
    }

    pub fn select(&self, selection: &TypeSelection) -> Result<ProviderSchema, SchemaError> {
        let selected = |mode| {
            let kinds: Vec<&String> = match selection {
                TypeSelection::All => self.of_mode(mode).0.keys().collect(),
                TypeSelection::Functions => Vec::new(),
                TypeSelection::Only(types) => {
                    types.iter().filter(|(of, _)| *of == mode).map(|(_, kind)| kind).collect()
                }
            };
            let mut schemas = BTreeMap::new();
            for kind in kinds {
                schemas.extend(self.resource(mode, kind)?.map(|schema| (ArcStr::from(kind), schema)));
            }
            Ok::<_, SchemaError>(schemas)
        };
        Ok(ProviderSchema {
            resources: selected(Mode::Managed)?,
            data_sources: selected(Mode::Data)?,
            ephemeral_resources: selected(Mode::Ephemeral)?,
            ..self.base.clone()
        })
    }
}

fn block(wire: pb::Block, protocol: Protocol) -> Result<Block, SchemaError> {
    let mut decoded = attributes(wire.attributes, protocol, 0)?;
    decoded.description = description(wire.description, wire.markup);
    decoded.deprecated = wire.deprecated;
    for inner in wire.blocks {
        let nested = NestedBlock {
            nesting: nesting(inner.nesting, &inner.name)?,
            block: Arc::new(block(inner.block.unwrap_or_default(), protocol)?),
            min_items: inner.min_items.unsigned_abs(),
            max_items: inner.max_items.unsigned_abs(),
        };
        decoded.blocks.insert(inner.name.into(), nested);
    }
    Ok(decoded)
}

fn attributes(encoded: Vec<Bytes>, protocol: Protocol, depth: usize) -> Result<Block, SchemaError> {
    if depth > MAX_DEPTH {
        return Err(SchemaError::TooDeep);
    }
    let mut block = Block::default();
    for bytes in encoded {
        let wire = pb::Attribute::decode(bytes.clone())?;
        let pb::AttributeTail6 { nested, write_only } = match protocol {
            Protocol::V5 => {
                pb::AttributeTail6 { nested: None, write_only: pb::AttributeTail5::decode(bytes)?.write_only }
            }
            Protocol::V6 => pb::AttributeTail6::decode(bytes)?,
        };
        let typed = match nested {
            Some(inner) => Attribute::nested(
                nesting(inner.nesting, &wire.name)?,
                attributes(inner.attributes, protocol, depth + 1)?,
            ),
            None => Attribute::new(ty(&wire.type_json)?),
        };
        let pb::Attribute { required, optional, computed, sensitive, deprecated, .. } = wire;
        let description = description(wire.description, wire.markup);
        let attribute = Attribute {
            required,
            optional,
            computed,
            sensitive,
            write_only,
            deprecated,
            description,
            ..typed
        };
        block.attributes.insert(wire.name.into(), attribute);
    }
    Ok(block)
}

fn identity(wire: &pb::IdentitySchema) -> Result<IdentitySchema, SchemaError> {
    let mut block = Block::default();
    for each in &wire.attributes {
        let description = Description { text: each.description.as_str().into(), markup: Markup::Plain };
        let attribute = Attribute {
            required: each.required,
            optional: each.optional,
            description,
            ..Attribute::new(ty(&each.type_json)?)
        };
        block.attributes.insert(each.name.as_str().into(), attribute);
    }
    Ok(IdentitySchema { version: wire.version.unsigned_abs(), block: Arc::new(block) })
}

pub(super) fn functions(
    wire: std::collections::HashMap<String, pb::Function>,
) -> Result<Functions, SchemaError> {
    wire.into_iter().map(|(name, each)| Ok((name.into(), Arc::new(function(each)?)))).collect()
}

fn function(wire: pb::Function) -> Result<FunctionSignature, SchemaError> {
    let parameter = |each: pb::Parameter| {
        Ok::<_, SchemaError>(Parameter {
            name: each.name.into(),
            ty: ty(&each.type_json)?,
            allow_null: each.allow_null,
            allow_unknown: each.allow_unknown,
            description: description(each.description, each.markup),
        })
    };
    Ok(FunctionSignature {
        parameters: wire.parameters.into_iter().map(parameter).collect::<Result<_, _>>()?,
        variadic: wire.variadic.map(parameter).transpose()?,
        return_type: ty(&wire.returns.unwrap_or_default().type_json)?,
        summary: wire.summary,
        description: description(wire.description, wire.markup),
        deprecation: Some(wire.deprecation).filter(|message| !message.is_empty()),
    })
}

fn ty(text: &[u8]) -> Result<Type, SchemaError> {
    json::decode_type(&String::from_utf8_lossy(text)).map_err(|error| SchemaError::Type(error.to_string()))
}

fn nesting(number: i32, name: &str) -> Result<Nesting, SchemaError> {
    match pb::Nesting::try_from(number) {
        Ok(pb::Nesting::Single) => Ok(Nesting::Single),
        Ok(pb::Nesting::List) => Ok(Nesting::List),
        Ok(pb::Nesting::Set) => Ok(Nesting::Set),
        Ok(pb::Nesting::Map) => Ok(Nesting::Map),
        Ok(pb::Nesting::Group) => Ok(Nesting::Group),
        Ok(pb::Nesting::Unset) | Err(_) => Err(SchemaError::Nesting(name.to_owned())),
    }
}

fn description(text: String, markup: i32) -> Description {
    let markup = if markup == pb::Markup::Markdown as i32 { Markup::Markdown } else { Markup::Plain };
    Description { text: text.into(), markup }
}
