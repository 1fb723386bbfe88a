//! The arguments of a key provider or a method, converted to the types that it declares.

use std::ops::RangeInclusive;

use nigari_value::{Type, Value, convert, did_you_mean};
use serde::{Deserialize, Serialize};

/// An object type from groups of names that share a type.
pub(crate) fn schema(groups: &[(Type, &[&str])]) -> Type {
    Type::object(groups.iter().flat_map(|(ty, names)| names.iter().map(move |name| (*name, ty.clone()))))
}

/// An object with the arguments that were given.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Arguments(pub Value);

impl Arguments {
    pub fn new(given: &Value, schema: &Type) -> Result<Self, String> {
        typed(&given.unmarked_deep(), schema, "").map(Self)
    }

    /// The name may be dotted.
    pub fn get(&self, name: &str) -> Option<&Value> {
        name.split('.').try_fold(&self.0, Value::get_attr).filter(|value| !value.is_null())
    }

    /// An empty string counts as none.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn required(&self, name: &str) -> Result<&str, String> {
        self.text(name).ok_or_else(|| missing(name))
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)?.as_bool()
    }

    pub fn count(&self, name: &str, default: Option<u32>, range: RangeInclusive<u32>) -> Result<u32, String> {
        let Some(given) = self.get(name) else { return default.ok_or_else(|| missing(name)) };
        let count = given.as_i64().and_then(|number| u32::try_from(number).ok());
        count.filter(|count| range.contains(count)).ok_or_else(|| {
            format!("{name:?} must be a whole number from {} to {}", range.start(), range.end())
        })
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        let items = self.get(name).and_then(Value::as_items).unwrap_or_default();
        items.iter().map(|item| item.as_str().unwrap_or_default().to_owned()).collect()
    }

    /// A list of numbers, which is how a configuration spells bytes.
    pub fn bytes(&self, name: &str) -> Result<Vec<u8>, String> {
        let items = self.get(name).and_then(Value::as_items).unwrap_or_default();
        let bytes: Option<_> = items.iter().map(|item| u8::try_from(item.as_i64()?).ok()).collect();
        bytes.ok_or_else(|| format!("{name:?} must be a list of numbers from 0 to 255"))
    }

    /// A program and its arguments.
    pub fn command(&self, name: &str) -> Result<Vec<String>, String> {
        Some(self.texts(name))
            .filter(|words| words.first().is_some_and(|program| !program.is_empty()))
            .ok_or_else(|| format!("{name:?} must be a list that begins with a program"))
    }
}

fn missing(name: &str) -> String {
    format!("the argument {name:?} is required")
}

fn typed(value: &Value, ty: &Type, name: &str) -> Result<Value, String> {
    let (Some(known), Some(given)) = (ty.as_object(), value.as_entries()) else {
        return convert(value, ty).map_err(|error| format!("{name:?} is invalid: {error}"));
    };
    let mut attributes = Vec::new();
    for (key, value) in given {
        let path = if name.is_empty() { key.to_string() } else { format!("{name}.{key}") };
        let Some(ty) = known.get(key) else {
            let hint = did_you_mean(key, known.iter().map(|(key, _)| key));
            return Err(format!("there is no argument {path:?}.{hint}"));
        };
        attributes.push((key.clone(), typed(value, ty, &path)?));
    }
    Ok(Value::object(attributes))
}
