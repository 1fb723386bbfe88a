//! Reads a JSON object in one pass, and keeps the fields that we do not know.
//!
//! serde's `flatten` would buffer every field, and cannot borrow raw JSON.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::UnknownFields;

/// The known fields of an object.
pub(super) trait Fields<'de>: Default {
    /// Takes the value of the field `name` from `map`, or returns false if there is no such field.
    fn take<A: MapAccess<'de>>(&mut self, name: &str, map: &mut A) -> Result<bool, A::Error>;
}

/// Declares a struct of [`Fields`], each named as in the file. A missing or null field has its default.
macro_rules! fields {
    ($name:ident<$a:lifetime> { $($field:ident: $ty:ty,)* }) => {
        #[derive(Default)]
        pub(super) struct $name<$a> { $(pub $field: $ty,)* }

        impl<$a> $crate::file::record::Fields<$a> for $name<$a> {
            fn take<A>(&mut self, name: &str, map: &mut A) -> Result<bool, A::Error>
            where
                A: serde::de::MapAccess<$a>,
            {
                $(if name == stringify!($field).trim_start_matches("r#") {
                    self.$field = map.next_value::<Option<$ty>>()?.unwrap_or_default();
                    return Ok(true);
                })*
                Ok(false)
            }
        }
    };
}
pub(super) use fields;

pub(super) struct Record<T> {
    pub known: T,
    pub unknown: UnknownFields,
}

/// A string that is borrowed from the file unless it has escapes.
#[derive(Default, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'de, T: Fields<'de>> Deserialize<'de> for Record<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RecordVisitor(PhantomData))
    }
}

struct RecordVisitor<T>(PhantomData<T>);

impl<'de, T: Fields<'de>> Visitor<'de> for RecordVisitor<T> {
    type Value = Record<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut record = Record { known: T::default(), unknown: UnknownFields::default() };
        while let Some(Text(name)) = map.next_key()? {
            if !record.known.take(&name, &mut map)? {
                record.unknown.0.push((name.into_owned(), compact(map.next_value()?).into_owned()));
            }
        }
        Ok(record)
    }
}

/// The JSON without white space between tokens, so that equal content is equal text.
pub(super) fn compact(json: &RawValue) -> Cow<'_, str> {
    let text = json.get();
    let mut kept = String::new();
    let mut start = 0;
    let (mut in_string, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if !in_string && byte.is_ascii_whitespace() => {
                kept.push_str(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    if start == 0 { Cow::Borrowed(text) } else { Cow::Owned(kept + &text[start..]) }
}
