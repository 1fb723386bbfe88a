//! One remote object as last seen. Its attributes stay JSON text until somebody needs them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arcstr::ArcStr;
use nigari_value::addr::ConfigResource;
use nigari_value::schema::ResourceSchema;
use nigari_value::{Path, Value, json};
use serde::{Deserialize, Serialize};

/// It stays among an object's unknown fields, which is where the journals of earlier releases have it.
const SKIP_DESTROY: &str = "skip_destroy";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub status: Status,
    /// The version of the resource type's schema that the attributes follow.
    pub schema_version: u64,
    pub attributes: Attributes,
    pub sensitive_paths: Vec<Path>,
    /// The provider's own data, passed back to it with every call.
    #[serde(with = "serde_bytes")]
    pub private: Vec<u8>,
    pub identity: Option<Identity>,
    /// Sorted, transitive, and shared by the instances of a block.
    pub dependencies: Arc<[ConfigResource]>,
    pub create_before_destroy: bool,
    pub unknown_fields: UnknownFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Ready,
    /// Created only in part, or marked by a user: the next plan replaces it.
    Tainted,
}

/// An object's attributes, in the form that a provider's upgrade call takes.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attributes {
    /// JSON without white space.
    Json(ArcStr),
    /// The dotted keys of Terraform 0.11 and older.
    Flat(BTreeMap<String, String>),
}

/// The attributes that identify an object for good, for resource types that have any.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub schema_version: u64,
    pub json: ArcStr,
}

/// Fields that a newer tool wrote, by name and as JSON. They are written back unchanged.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownFields(pub(crate) Vec<(String, String)>);

/// Why an object and a value could not be turned into one another.
#[derive(Debug, thiserror::Error)]
pub enum ObjectError {
    #[error("the object is in the flat format of Terraform 0.11; a refresh upgrades it")]
    Flat,
    #[error("the object follows version {stored} of its schema, and the provider has version {current}")]
    SchemaVersion { stored: u64, current: u64 },
    #[error("the attributes do not fit the provider's schema: {0}")]
    Attributes(String),
}

impl Object {
    /// A ready object with no dependencies, which holds `value` and remembers its sensitive parts.
    ///
    /// Unknown parts are stored as null, since a failed apply may leave some.
    pub fn encode(value: &Value, schema: &ResourceSchema) -> Result<Self, ObjectError> {
        let sensitive_paths = value.sensitive_paths();
        let text = json::encode(&value.unmarked_deep().unknown_as_null(), schema.block.implied_type())
            .map_err(|error| ObjectError::Attributes(error.to_string()))?;
        Ok(Self { sensitive_paths, ..Self::from_json(text.into(), schema.version) })
    }

    /// A ready object with these attributes and nothing else.
    pub fn from_json(attributes: ArcStr, schema_version: u64) -> Self {
        Self {
            status: Status::Ready,
            schema_version,
            attributes: Attributes::Json(attributes),
            sensitive_paths: Vec::new(),
            private: Vec::new(),
            identity: None,
            dependencies: Arc::default(),
            create_before_destroy: false,
            unknown_fields: UnknownFields::default(),
        }
    }

    /// This object after a refresh or an update: other attributes, and all the rest kept.
    pub fn with_value(&self, value: &Value, schema: &ResourceSchema) -> Result<Self, ObjectError> {
        let Self { schema_version, attributes, sensitive_paths, .. } = Self::encode(value, schema)?;
        Ok(Self { schema_version, attributes, sensitive_paths, ..self.clone() })
    }

    /// The attributes as a value, with the sensitive paths marked. The object must be upgraded already.
    pub fn decode(&self, schema: &ResourceSchema) -> Result<Value, ObjectError> {
        let Attributes::Json(text) = &self.attributes else { return Err(ObjectError::Flat) };
        if self.schema_version != schema.version {
            return Err(ObjectError::SchemaVersion { stored: self.schema_version, current: schema.version });
        }
        let value = json::decode(text, schema.block.implied_type())
            .map_err(|error| ObjectError::Attributes(error.to_string()))?;
        Ok(self.mark(value))
    }

    /// Whether its block had `destroy = false`, so that it is forgotten and never deleted.
    pub fn skips_destroy(&self) -> bool {
        self.unknown_fields.0.iter().any(|(name, json)| name == SKIP_DESTROY && json == "true")
    }

    #[must_use]
    pub fn with_skip_destroy(mut self, skips: bool) -> Self {
        self.unknown_fields.0.retain(|(name, _)| name != SKIP_DESTROY);
        self.unknown_fields.0.extend(skips.then(|| (SKIP_DESTROY.to_owned(), "true".to_owned())));
        self
    }

    /// Marks this object's sensitive paths in `value`, such as the one that a provider's upgrade returned.
    pub fn mark(&self, value: Value) -> Value {
        value.mark_sensitive(&self.sensitive_paths)
    }
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Json(text) => write!(f, "({} bytes of JSON)", text.len()),
            Self::Flat(map) => write!(f, "({} flat attributes)", map.len()),
        }
    }
}

impl fmt::Debug for UnknownFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
