//! Values, types and paths as JSON, and the masks that say which parts are unknown or sensitive.

use std::fmt::Display;

use nigari_value::addr::InstanceKey;
use nigari_value::{Kind, Path, PathStep, Type, Value};
use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::guide::Guide;

/// A value without its unknown parts: an unknown entry is left out, and an unknown element is null.
pub struct Known(pub Value);

struct KnownRef<'a>(&'a Value);

impl Serialize for Known {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        KnownRef(&self.0).serialize(serializer)
    }
}

impl Serialize for KnownRef<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.kind() {
            Kind::Null(_) | Kind::Unknown(_) => serializer.serialize_unit(),
            Kind::Bool(value) => serializer.serialize_bool(*value),
            Kind::Number(number) => match number.to_i64() {
                Some(whole) => serializer.serialize_i64(whole),
                None => raw(number.to_string(), serializer),
            },
            Kind::String(text) => serializer.serialize_str(text),
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => {
                serializer.collect_seq(items.iter().map(KnownRef))
            }
            Kind::Map(entries) | Kind::Object(entries) => {
                let known = entries.iter().filter(|(_, value)| value.is_known());
                serializer.collect_map(known.map(|(name, value)| (name, KnownRef(value))))
            }
        }
    }
}

fn raw<S: Serializer>(json: String, serializer: S) -> Result<S::Ok, S::Error> {
    RawValue::from_string(json).map_err(S::Error::custom)?.serialize(serializer)
}

/// A value's shape with `true` at each part that the mask is about. Entries that are `false` are left out.
pub(super) enum Mask<'a> {
    Constant(bool),
    Empty,
    Unknown(&'a Value),
    Sensitive(&'a Value, Guide<'a>),
}

impl<'a> Mask<'a> {
    /// The mask as one boolean, unless it has parts.
    fn as_bool(&self) -> Option<bool> {
        let has_parts =
            |value: &Value| !value.is_null() && (value.ty().is_sequence() || value.ty().is_mapping());
        match *self {
            Self::Constant(flag) => Some(flag),
            Self::Empty => None,
            Self::Unknown(value) if value.is_unknown() => Some(true),
            Self::Sensitive(value, _) if value.is_sensitive() => Some(true),
            Self::Unknown(value) | Self::Sensitive(value, _) => (!has_parts(value)).then_some(false),
        }
    }

    fn part(&self, name: Option<&str>, value: &'a Value) -> Self {
        match (self, name) {
            (Self::Sensitive(_, guide), Some(name)) if guide.hides(name) => Self::Constant(true),
            (Self::Sensitive(_, guide), Some(name)) => Self::Sensitive(value, guide.entry(name)),
            (Self::Sensitive(_, guide), None) => Self::Sensitive(value, guide.item()),
            _ => Self::Unknown(value),
        }
    }
}

impl Serialize for Mask<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Some(flag) = self.as_bool() {
            return serializer.serialize_bool(flag);
        }
        let entries = match *self {
            Self::Unknown(value) | Self::Sensitive(value, _) if value.ty().is_sequence() => {
                return serializer.collect_seq(value.values().map(|item| self.part(None, item)));
            }
            Self::Unknown(value) | Self::Sensitive(value, _) => value.as_entries().unwrap_or_default(),
            Self::Constant(_) | Self::Empty => &[],
        };
        let parts = entries.iter().map(|(name, value)| (name, self.part(Some(name), value)));
        serializer.collect_map(parts.filter(|(_, part)| part.as_bool() != Some(false)))
    }
}

pub(super) struct TypeJson<'a>(pub &'a Type);

impl Serialize for TypeJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        raw(nigari_value::json::encode_type(self.0), serializer)
    }
}

/// A path as an array of names and positions.
pub(super) fn path(path: &Path) -> Known {
    Known(Value::tuple(path.iter().map(|step| match step {
        PathStep::Attr(name) | PathStep::Key(name) => Value::string(name.clone()),
        PathStep::Index(index) => Value::number(*index),
        PathStep::Element(element) => element.clone(),
    })))
}

pub(super) fn key(key: &InstanceKey) -> Option<Known> {
    key.to_value().map(Known)
}

/// A string that is written as it is formatted, without being built first.
pub(super) struct Shown<T>(pub T);

impl<T: Display> Serialize for Shown<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
