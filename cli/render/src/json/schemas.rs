//! Provider schemas, as `providers schema -json` prints them.

use std::collections::BTreeMap;
use std::sync::Arc;

use nigari_graph::Schemas;
use nigari_value::ArcStr;
use nigari_value::schema::{
    Attribute, Block, Description, FunctionSignature, Markup, NestedBlock, Nesting, Parameter,
    ProviderSchema, ResourceSchema,
};
use serde::Serialize;

use super::value::{TypeJson, is_default};
use crate::Error;

type Table<'a, T> = BTreeMap<&'a ArcStr, T>;

pub fn schemas(schemas: &Schemas) -> Result<Vec<u8>, Error> {
    #[derive(Serialize)]
    struct All<'a> {
        format_version: &'static str,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        provider_schemas: BTreeMap<String, ProviderJson<'a>>,
    }
    let providers = schemas.iter().map(|(source, schema)| (source.to_string(), provider(schema)));
    Ok(serde_json::to_vec(&All { format_version: "1.0", provider_schemas: providers.collect() })?)
}

fn table<'a, T, J>(items: &'a BTreeMap<ArcStr, T>, convert: impl Fn(&'a T) -> J) -> Table<'a, J> {
    items.iter().map(|(name, item)| (name, convert(item))).collect()
}

#[derive(Serialize)]
struct ProviderJson<'a> {
    provider: Versioned<'a>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    resource_schemas: Table<'a, Versioned<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    data_source_schemas: Table<'a, Versioned<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    ephemeral_resource_schemas: Table<'a, Versioned<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    functions: Table<'a, FunctionJson<'a>>,
}

fn provider(schema: &ProviderSchema) -> ProviderJson<'_> {
    ProviderJson {
        provider: Versioned { version: 0, block: block(&schema.provider) },
        resource_schemas: table(&schema.resources, versioned),
        data_source_schemas: table(&schema.data_sources, versioned),
        ephemeral_resource_schemas: table(&schema.ephemeral_resources, versioned),
        functions: table(&schema.functions, |signature| function(signature)),
    }
}

#[derive(Serialize)]
struct Versioned<'a> {
    version: u64,
    block: BlockJson<'a>,
}

fn versioned(schema: &Arc<ResourceSchema>) -> Versioned<'_> {
    Versioned { version: schema.version, block: block(&schema.block) }
}

#[derive(Serialize)]
struct About<'a> {
    #[serde(skip_serializing_if = "is_default")]
    description: &'a str,
    description_kind: &'static str,
    #[serde(skip_serializing_if = "is_default")]
    deprecated: bool,
}

fn about(description: &Description, deprecated: bool) -> About<'_> {
    let description_kind = match description.markup {
        Markup::Plain => "plain",
        Markup::Markdown => "markdown",
    };
    About { description: &description.text, description_kind, deprecated }
}

#[derive(Serialize)]
struct BlockJson<'a> {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: Table<'a, AttributeJson<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    block_types: Table<'a, NestedBlockJson<'a>>,
    #[serde(flatten)]
    about: About<'a>,
}

fn block(block: &Block) -> BlockJson<'_> {
    BlockJson {
        attributes: table(&block.attributes, attribute),
        block_types: table(&block.blocks, nested_block),
        about: about(&block.description, block.deprecated),
    }
}

#[derive(Serialize)]
struct NestedBlockJson<'a> {
    nesting_mode: &'static str,
    block: BlockJson<'a>,
    #[serde(skip_serializing_if = "is_default")]
    min_items: u64,
    #[serde(skip_serializing_if = "is_default")]
    max_items: u64,
}

fn nested_block(nested: &NestedBlock) -> NestedBlockJson<'_> {
    let NestedBlock { min_items, max_items, .. } = *nested;
    NestedBlockJson {
        nesting_mode: nesting_mode(nested.nesting),
        block: block(&nested.block),
        min_items,
        max_items,
    }
}

fn nesting_mode(nesting: Nesting) -> &'static str {
    match nesting {
        Nesting::Single => "single",
        Nesting::Group => "group",
        Nesting::List => "list",
        Nesting::Set => "set",
        Nesting::Map => "map",
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Contents<'a> {
    Type(TypeJson<'a>),
    NestedType { attributes: Table<'a, AttributeJson<'a>>, nesting_mode: &'static str },
}

#[derive(Serialize)]
struct AttributeJson<'a> {
    #[serde(flatten)]
    contents: Contents<'a>,
    #[serde(flatten)]
    about: About<'a>,
    /// Those that are set.
    #[serde(flatten)]
    flags: BTreeMap<&'static str, bool>,
}

fn attribute(schema: &Attribute) -> AttributeJson<'_> {
    let contents = match &schema.nested {
        None => Contents::Type(TypeJson(&schema.ty)),
        Some(nested) => Contents::NestedType {
            attributes: table(&nested.block.attributes, attribute),
            nesting_mode: nesting_mode(nested.nesting),
        },
    };
    let flags = [
        ("required", schema.required),
        ("optional", schema.optional),
        ("computed", schema.computed),
        ("sensitive", schema.sensitive),
        ("write_only", schema.write_only),
    ];
    let flags = flags.into_iter().filter(|(_, set)| *set).collect();
    AttributeJson { contents, about: about(&schema.description, schema.deprecated), flags }
}

/// What `metadata functions -json` prints: each function by its name, and again under `core::`.
pub fn functions(signatures: &BTreeMap<&str, FunctionSignature>) -> Result<Vec<u8>, Error> {
    #[derive(Serialize)]
    struct Functions<'a> {
        format_version: &'static str,
        function_signatures: BTreeMap<String, FunctionJson<'a>>,
    }
    let entries = signatures.iter().flat_map(|(name, signature)| {
        ["", "core::"].map(|namespace| (format!("{namespace}{name}"), function(signature)))
    });
    Ok(serde_json::to_vec(&Functions { format_version: "1.0", function_signatures: entries.collect() })?)
}

#[derive(Serialize)]
struct FunctionJson<'a> {
    description: &'a str,
    summary: &'a str,
    return_type: TypeJson<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parameters: Vec<ParameterJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variadic_parameter: Option<ParameterJson<'a>>,
}

fn function(signature: &FunctionSignature) -> FunctionJson<'_> {
    FunctionJson {
        description: &signature.description.text,
        summary: &signature.summary,
        return_type: TypeJson(&signature.return_type),
        parameters: signature.parameters.iter().map(parameter).collect(),
        variadic_parameter: signature.variadic.as_ref().map(parameter),
    }
}

#[derive(Serialize)]
struct ParameterJson<'a> {
    name: &'a str,
    description: &'a str,
    #[serde(rename = "type")]
    ty: TypeJson<'a>,
    #[serde(skip_serializing_if = "is_default")]
    is_nullable: bool,
}

fn parameter(parameter: &Parameter) -> ParameterJson<'_> {
    ParameterJson {
        name: &parameter.name,
        description: &parameter.description.text,
        ty: TypeJson(&parameter.ty),
        is_nullable: parameter.allow_null,
    }
}
