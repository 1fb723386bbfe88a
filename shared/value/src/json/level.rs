//! Splits JSON one level at a time into raw texts, which keeps numbers exact.

use std::borrow::Cow;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_bytes::Bytes;
use serde_json::value::RawValue;

use crate::PathError;

pub(super) type Members<'a> = Vec<(Cow<'a, str>, &'a RawValue)>;

/// One level of a JSON document.
pub(super) enum Level<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    Array(Vec<&'a RawValue>),
    /// In order, repeated keys included.
    Object(Members<'a>),
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, PathError> {
    serde_json::from_str(text).map_err(invalid_json)
}

pub(super) fn split(raw: &RawValue) -> Result<Level<'_>, PathError> {
    let text = raw.get();
    Ok(match text.bytes().next() {
        Some(b'n') => Level::Null,
        Some(first @ (b't' | b'f')) => Level::Bool(first == b't'),
        Some(b'"') => Level::String(parse::<Quoted>(text)?.repair()),
        Some(b'[') => Level::Array(parse(text)?),
        Some(b'{') => Level::Object(
            serde_json::Deserializer::from_str(text).deserialize_map(InOrder).map_err(invalid_json)?,
        ),
        _ => Level::Number(text),
    })
}

fn invalid_json(error: serde_json::Error) -> PathError {
    PathError::new(format!("invalid JSON: {error}"))
}

struct InOrder;

impl<'a> Visitor<'a> for InOrder {
    type Value = Members<'a>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, member)) = object.next_entry::<Quoted, _>()? {
            members.push((key.repair(), member));
        }
        Ok(members)
    }
}

/// A string's bytes, which are borrowed unless it has escapes.
#[derive(Deserialize)]
#[serde(transparent)]
struct Quoted<'a>(#[serde(borrow, with = "serde_bytes")] Cow<'a, Bytes>);

impl<'a> Quoted<'a> {
    /// JSON can escape half of a surrogate pair, which is no character. Read as bytes, it is three invalid ones.
    fn repair(self) -> Cow<'a, str> {
        match self.0 {
            Cow::Borrowed(bytes) if let Ok(text) = str::from_utf8(bytes) => Cow::Borrowed(text),
            bytes => bytes
                .utf8_chunks()
                .flat_map(|chunk| [chunk.valid(), if chunk.invalid() == [0xed] { "\u{fffd}" } else { "" }])
                .collect(),
        }
    }
}
