//! What a schema says about each part of a value, for walking the two side by side.

use nigari_value::Value;
use nigari_value::schema::{Block, Nesting};

#[derive(Clone, Copy)]
pub(crate) enum Guide<'a> {
    /// No schema gives the type: an output, an attribute of any type, or JSON in a string.
    Untyped,
    /// Inside an attribute that has a type.
    Typed,
    /// One object of a block or a nested attribute.
    Object(&'a Block),
    /// A list, set or map of such objects.
    Objects(&'a Block),
}

impl<'a> Guide<'a> {
    pub fn nested(nesting: Nesting, block: &'a Block) -> Self {
        if nesting.is_single() { Self::Object(block) } else { Self::Objects(block) }
    }

    /// The guide for an attribute, or for a map's element.
    pub fn entry(self, name: &str) -> Self {
        let Self::Object(block) = self else { return self.item() };
        match (block.nested(name), block.attributes.get(name)) {
            (Some((nesting, inner)), _) => Self::nested(nesting, inner),
            (None, Some(attribute)) if !attribute.ty.is_dynamic() => Self::Typed,
            (None, _) => Self::Untyped,
        }
    }

    /// The guide for an element of a collection.
    pub fn item(self) -> Self {
        match self {
            Self::Objects(block) => Self::Object(block),
            Self::Untyped => Self::Untyped,
            Self::Typed | Self::Object(_) => Self::Typed,
        }
    }

    /// Whether the schema calls this attribute sensitive, whatever its value's marks.
    pub fn hides(self, name: &str) -> bool {
        matches!(self, Self::Object(block) if block.attributes.get(name).is_some_and(|found| found.sensitive))
    }
}

/// Whether a value's own marks forbid showing it.
pub(crate) fn is_secret(value: &Value) -> bool {
    !value.marks().is_empty()
}
