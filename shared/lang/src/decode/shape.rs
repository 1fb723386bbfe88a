//! What a body may contain, as a provider's schema or an object type says.

use nigari_value::Type;
use nigari_value::schema::{self, Nesting};

use crate::body::DYNAMIC;

#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    Schema(&'a schema::Block),
    /// An object type, each attribute of which is an optional argument.
    Element(&'a Type),
}

impl<'a> Shape<'a> {
    pub fn schema(self) -> Option<&'a schema::Block> {
        match self {
            Self::Schema(schema) => Some(schema),
            Self::Element(_) => None,
        }
    }

    pub fn ty(self) -> &'a Type {
        match self {
            Self::Schema(schema) => schema.implied_type(),
            Self::Element(ty) => ty,
        }
    }

    pub fn position(self, name: &str) -> Option<usize> {
        self.ty().as_object()?.position(name)
    }

    /// Of both arguments and blocks.
    pub fn names(self) -> impl Iterator<Item = &'a str> {
        self.ty().as_object().into_iter().flat_map(|object| object.iter()).map(|(name, _)| name.as_str())
    }

    pub fn has_block(self, name: &str) -> bool {
        self.schema().is_some_and(|schema| schema.blocks.contains_key(name))
    }

    pub fn has_argument(self, name: &str) -> bool {
        self.position(name).is_some() && !self.has_block(name)
    }

    /// The type that an argument is converted to.
    pub fn constraint(self, name: &str) -> Option<Type> {
        match self {
            Self::Schema(schema) => schema.attributes.get(name).map(schema::Attribute::constraint),
            Self::Element(ty) => ty.attribute(name).cloned(),
        }
    }
}

/// The number of labels, if the name is a type of block.
pub(crate) fn label_count(schema: Option<&schema::Block>, name: &str) -> Option<usize> {
    if name == DYNAMIC && schema.is_none_or(|schema| !schema.attributes.contains_key(name)) {
        return Some(1);
    }
    schema?.blocks.get(name).map(|nested| usize::from(nested.nesting == Nesting::Map))
}

/// Whether the schema uses only what the legacy SDK can express. A schema does not name its SDK.
pub(super) fn fits_legacy_sdk(schema: &schema::Block) -> bool {
    let fits = |ty: &Type| match (ty, ty.element()) {
        (Type::Object(_) | Type::Tuple(_), _) | (Type::Map(_), Some(Type::Object(_))) => false,
        (_, element) => element.and_then(Type::element).is_none_or(Type::is_primitive),
    };
    schema.attributes.values().all(|attribute| attribute.nested.is_none() && fits(&attribute.ty))
        && schema.blocks.values().all(|nested| fits_legacy_sdk(&nested.block))
}
