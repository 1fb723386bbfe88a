//! A self-describing serde form of values, for our own messages and files. It keeps marks, refinements and the
//! precision of numbers.

use std::borrow::Cow;
use std::cell::Cell;

use arcstr::ArcStr;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Kind, MAX_DEPTH, Marks, Number, PathError, Type, Unknown, Value};

/// A collection names its element type only when it has no element to tell it.
#[derive(Serialize, Deserialize)]
enum Wire<'a> {
    #[serde(rename = "0")]
    Null(Type),
    #[serde(rename = "?")]
    Unknown(Unknown),
    #[serde(rename = "b")]
    Bool(bool),
    #[serde(rename = "n")]
    Number(Number),
    #[serde(rename = "s")]
    String(ArcStr),
    #[serde(rename = "L")]
    List(Option<Type>, Cow<'a, [Value]>),
    #[serde(rename = "S")]
    Set(Option<Type>, Cow<'a, [Value]>),
    #[serde(rename = "T")]
    Tuple(Cow<'a, [Value]>),
    #[serde(rename = "M")]
    Map(Option<Type>, Cow<'a, [(ArcStr, Value)]>),
    #[serde(rename = "O")]
    Object(Cow<'a, [(ArcStr, Value)]>),
    #[serde(rename = "!")]
    Marked(Marks, Value),
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let element = || self.ty().element().filter(|_| self.is_empty()).cloned();
        let wire = match self.kind() {
            _ if !self.marks().is_empty() => Wire::Marked(self.marks(), self.clone().unmark().0),
            Kind::Null(ty) => Wire::Null(ty.clone()),
            Kind::Unknown(unknown) => Wire::Unknown(unknown.clone()),
            Kind::Bool(value) => Wire::Bool(*value),
            Kind::Number(number) => Wire::Number(number.clone()),
            Kind::String(text) => Wire::String(text.clone()),
            Kind::List(items) => Wire::List(element(), Cow::Borrowed(items)),
            Kind::Set(items) => Wire::Set(element(), Cow::Borrowed(items)),
            Kind::Tuple(items) => Wire::Tuple(Cow::Borrowed(items)),
            Kind::Map(entries) => Wire::Map(element(), Cow::Borrowed(entries)),
            Kind::Object(entries) => Wire::Object(Cow::Borrowed(entries)),
        };
        wire.serialize(serializer)
    }
}

thread_local! {
    /// How many values are being read on this thread, one inside the other.
    static OPEN: Cell<usize> = const { Cell::new(0) };
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Marks add a level to each container and to the innermost value.
        if OPEN.get() > 2 * MAX_DEPTH + 1 {
            return Err(de::Error::custom(PathError::too_deep()));
        }
        OPEN.set(OPEN.get() + 1);
        let wire = Wire::deserialize(deserializer);
        OPEN.set(OPEN.get() - 1);
        wire.map(Self::from)
    }
}

impl From<Wire<'_>> for Value {
    fn from(wire: Wire<'_>) -> Self {
        let or_any = |element: Option<Type>| element.unwrap_or(Type::Dynamic);
        match wire {
            Wire::Null(ty) => Self::null(ty),
            Wire::Unknown(unknown) => Self::of(Kind::Unknown(unknown)),
            Wire::Bool(value) => Self::bool(value),
            Wire::Number(number) => Self::number(number),
            Wire::String(text) => Self::string(text),
            Wire::List(element, items) => Self::list(or_any(element), items.into_owned()),
            Wire::Set(element, items) => Self::set(or_any(element), items.into_owned()),
            Wire::Tuple(items) => Self::tuple(items.into_owned()),
            Wire::Map(element, entries) => Self::map(or_any(element), entries.into_owned()),
            Wire::Object(entries) => Self::object(entries.into_owned()),
            Wire::Marked(marks, value) => value.with_marks(marks),
        }
    }
}
