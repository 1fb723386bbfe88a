//! What providers say about their configuration, resources and functions.

mod block;
mod coerce;

use std::collections::BTreeMap;
use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

pub use self::block::{Attribute, Block, NestedBlock, NestedType, Nesting};
use crate::Type;
use crate::addr::Mode;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProviderSchema {
    pub provider: Arc<Block>,
    pub provider_meta: Option<Arc<Block>>,
    pub resources: BTreeMap<ArcStr, Arc<ResourceSchema>>,
    pub data_sources: BTreeMap<ArcStr, Arc<ResourceSchema>>,
    pub ephemeral_resources: BTreeMap<ArcStr, Arc<ResourceSchema>>,
    pub functions: BTreeMap<ArcStr, Arc<FunctionSignature>>,
    pub capabilities: Capabilities,
}

impl ProviderSchema {
    pub fn of_mode(&self, mode: Mode) -> &BTreeMap<ArcStr, Arc<ResourceSchema>> {
        match mode {
            Mode::Managed => &self.resources,
            Mode::Data => &self.data_sources,
            Mode::Ephemeral => &self.ephemeral_resources,
        }
    }

    pub fn resource(&self, mode: Mode, kind: &str) -> Option<&Arc<ResourceSchema>> {
        self.of_mode(mode).get(kind)
    }
}

/// The optional parts of the plugin protocol that a provider supports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    /// It wants to be asked to plan a deletion.
    pub plan_destroy: bool,
    /// A process works without having been asked for its schema.
    pub get_provider_schema_optional: bool,
    pub move_resource_state: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceSchema {
    pub version: u64,
    pub block: Arc<Block>,
    pub identity: Option<IdentitySchema>,
}

/// The attributes that identify a remote object. `required` and `optional` say what an import needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IdentitySchema {
    pub version: u64,
    pub block: Arc<Block>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionSignature {
    pub parameters: Vec<Parameter>,
    pub variadic: Option<Parameter>,
    pub return_type: Type,
    pub summary: String,
    pub description: Description,
    pub deprecation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: ArcStr,
    pub ty: Type,
    pub allow_null: bool,
    pub allow_unknown: bool,
    pub description: Description,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub text: ArcStr,
    pub markup: Markup,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Markup {
    #[default]
    Plain,
    Markdown,
}
