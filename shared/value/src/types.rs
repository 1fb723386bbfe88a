//! Types, which also serve as type constraints.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize, Serializer};

use crate::text::{is_identifier, quote};

/// Cheap to clone. Displays as a type expression, such as `list(string)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// `any` in a constraint; in a value, a type that is not known yet.
    Dynamic,
    Bool,
    Number,
    String,
    List(Arc<Type>),
    Set(Arc<Type>),
    Map(Arc<Type>),
    Tuple(Arc<TupleType>),
    Object(Arc<ObjectType>),
}

/// How large a type is when it is spelled out. Its parts are shared, so that may be far more than it takes in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub depth: u16,
    pub bytes: usize,
}

impl Extent {
    fn around<'a>(parts: impl IntoIterator<Item = &'a Type>) -> Self {
        parts.into_iter().map(Type::extent).fold(Self { depth: 1, bytes: 0 }, |so_far, part| Self {
            depth: so_far.depth.max(part.depth.saturating_add(1)),
            bytes: so_far.bytes.saturating_add(part.bytes).saturating_add(size_of::<Type>()),
        })
    }
}

/// Element types. Dereferences to a slice.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Vec<Type>")]
pub struct TupleType {
    elements: Vec<Type>,
    extent: Extent,
}

impl From<Vec<Type>> for TupleType {
    fn from(elements: Vec<Type>) -> Self {
        Self { extent: Extent::around(&elements), elements }
    }
}

impl Deref for TupleType {
    type Target = [Type];

    fn deref(&self) -> &[Type] {
        &self.elements
    }
}

impl Serialize for TupleType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.elements.serialize(serializer)
    }
}

/// Attribute types, sorted by name. Only a constraint has optional attributes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Unmeasured")]
pub struct ObjectType {
    attributes: Vec<(ArcStr, Type)>,
    optional: Vec<ArcStr>,
    #[serde(skip)]
    extent: Extent,
}

#[derive(Deserialize)]
struct Unmeasured {
    attributes: Vec<(ArcStr, Type)>,
    optional: Vec<ArcStr>,
}

impl From<Unmeasured> for ObjectType {
    fn from(Unmeasured { attributes, optional }: Unmeasured) -> Self {
        let mut extent = Extent::around(attributes.iter().map(|(_, ty)| ty));
        extent.bytes =
            attributes.iter().map(|(name, _)| name.len()).fold(extent.bytes, usize::saturating_add);
        Self { attributes, optional, extent }
    }
}

impl ObjectType {
    pub fn attributes(&self) -> &[(ArcStr, Type)] {
        &self.attributes
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&ArcStr, &Type)> {
        self.attributes.iter().map(|(name, ty)| (name, ty))
    }

    pub fn get(&self, name: &str) -> Option<&Type> {
        self.position(name).map(|at| &self.attributes[at].1)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.attributes.binary_search_by(|(other, _)| other.as_str().cmp(name)).ok()
    }

    pub fn optional(&self) -> &[ArcStr] {
        &self.optional
    }

    pub fn is_optional(&self, name: &str) -> bool {
        self.optional.binary_search_by(|other| other.as_str().cmp(name)).is_ok()
    }

    pub fn len(&self) -> usize {
        self.attributes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.attributes.is_empty()
    }

    pub(crate) fn same_names(&self, other: &Self) -> bool {
        self.iter().map(|(name, _)| name).eq(other.iter().map(|(name, _)| name))
    }
}

/// Sorts by key; of equal keys the last stays.
pub(crate) fn sort_entries<T>(entries: &mut Vec<(ArcStr, T)>) {
    if !entries.is_sorted_by(|a, b| a.0 < b.0) {
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
    }
}

impl Type {
    pub fn list(element: Type) -> Self {
        Self::List(Arc::new(element))
    }

    pub fn set(element: Type) -> Self {
        Self::Set(Arc::new(element))
    }

    pub fn map(element: Type) -> Self {
        Self::Map(Arc::new(element))
    }

    pub fn tuple(elements: impl IntoIterator<Item = Type>) -> Self {
        Self::Tuple(Arc::new(Vec::from_iter(elements).into()))
    }

    pub fn object<K: Into<ArcStr>>(attributes: impl IntoIterator<Item = (K, Type)>) -> Self {
        Self::object_with_optional(attributes, [])
    }

    pub fn object_with_optional<K: Into<ArcStr>>(
        attributes: impl IntoIterator<Item = (K, Type)>,
        optional: impl IntoIterator<Item = ArcStr>,
    ) -> Self {
        let mut attributes = attributes.into_iter().map(|(name, ty)| (name.into(), ty)).collect();
        sort_entries(&mut attributes);
        let mut optional: Vec<_> = optional.into_iter().collect();
        optional.sort();
        optional.dedup();
        Self::Object(Arc::new(Unmeasured { attributes, optional }.into()))
    }

    pub(crate) fn extent(&self) -> Extent {
        match self {
            Self::Dynamic | Self::Bool | Self::Number | Self::String => Extent::default(),
            Self::List(element) | Self::Set(element) | Self::Map(element) => Extent::around([&**element]),
            Self::Tuple(tuple) => tuple.extent,
            Self::Object(object) => object.extent,
        }
    }

    pub fn is_dynamic(&self) -> bool {
        matches!(self, Self::Dynamic)
    }

    pub fn is_primitive(&self) -> bool {
        matches!(self, Self::Bool | Self::Number | Self::String)
    }

    /// A list, set or map.
    pub fn is_collection(&self) -> bool {
        self.element().is_some()
    }

    /// A list, set or tuple.
    pub fn is_sequence(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_) | Self::Tuple(_))
    }

    /// A map or object.
    pub fn is_mapping(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Object(_))
    }

    /// The element type of a list, set or map.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Self::List(element) | Self::Set(element) | Self::Map(element) => Some(element),
            _ => None,
        }
    }

    pub fn as_object(&self) -> Option<&ObjectType> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    pub fn as_tuple(&self) -> Option<&[Type]> {
        if let Self::Tuple(elements) = self { Some(elements) } else { None }
    }

    /// The type of an object's attribute.
    pub fn attribute(&self, name: &str) -> Option<&Type> {
        self.as_object()?.get(name)
    }

    /// The types directly inside this one.
    pub fn children(&self) -> impl Iterator<Item = &Type> {
        let attributes = self.as_object().map(ObjectType::attributes).unwrap_or_default();
        let elements = self.as_tuple().unwrap_or_default();
        self.element().into_iter().chain(elements).chain(attributes.iter().map(|(_, ty)| ty))
    }

    /// Whether `Dynamic` occurs at any depth.
    pub fn has_dynamic(&self) -> bool {
        self.is_dynamic() || self.children().any(Self::has_dynamic)
    }

    fn has_optional(&self) -> bool {
        self.as_object().is_some_and(|object| !object.optional.is_empty())
            || self.children().any(Self::has_optional)
    }

    /// The type that a value has once it is converted to this constraint.
    #[must_use]
    pub fn without_optional(&self) -> Type {
        match self {
            _ if !self.has_optional() => self.clone(),
            Self::Tuple(elements) => Self::tuple(elements.iter().map(Self::without_optional)),
            Self::Object(object) => {
                Self::object(object.iter().map(|(name, ty)| (name, ty.without_optional())))
            }
            _ => self.map_element(Self::without_optional),
        }
    }

    /// The same kind of collection with another element type; any other type is unchanged.
    pub(crate) fn map_element(&self, change: impl FnOnce(&Type) -> Type) -> Type {
        match self {
            Self::List(element) => Self::list(change(element)),
            Self::Set(element) => Self::set(change(element)),
            Self::Map(element) => Self::map(change(element)),
            _ => self.clone(),
        }
    }

    /// Whether this is `constraint`, but for the places where that says `any`.
    pub fn conforms_to(&self, constraint: &Type) -> bool {
        match (self, constraint) {
            (_, Self::Dynamic) => true,
            (Self::List(a), Self::List(b)) | (Self::Set(a), Self::Set(b)) | (Self::Map(a), Self::Map(b)) => {
                a.conforms_to(b)
            }
            (Self::Tuple(a), Self::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.conforms_to(b))
            }
            (Self::Object(a), Self::Object(b)) => {
                a.same_names(b) && a.iter().zip(b.iter()).all(|((_, a), (_, b))| a.conforms_to(b))
            }
            _ => self == constraint,
        }
    }

    /// A short name for messages, such as "list of string" or "object".
    pub fn friendly_name(&self) -> String {
        match self {
            Self::Dynamic => "any type".into(),
            Self::Bool | Self::Number | Self::String => self.to_string(),
            Self::List(element) => format!("list of {}", element.friendly_name()),
            Self::Set(element) => format!("set of {}", element.friendly_name()),
            Self::Map(element) => format!("map of {}", element.friendly_name()),
            Self::Tuple(_) => "tuple".into(),
            Self::Object(_) => "object".into(),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dynamic => f.write_str("any"),
            Self::Bool => f.write_str("bool"),
            Self::Number => f.write_str("number"),
            Self::String => f.write_str("string"),
            Self::List(element) => write!(f, "list({element})"),
            Self::Set(element) => write!(f, "set({element})"),
            Self::Map(element) => write!(f, "map({element})"),
            Self::Tuple(elements) => {
                let elements: Vec<_> = elements.iter().map(Self::to_string).collect();
                write!(f, "tuple([{}])", elements.join(", "))
            }
            Self::Object(object) => {
                let attribute = |(name, ty): (&ArcStr, &Type)| {
                    let key = if is_identifier(name) { name.to_string() } else { quote(name) };
                    if object.is_optional(name) {
                        format!("{key} = optional({ty})")
                    } else {
                        format!("{key} = {ty}")
                    }
                };
                write!(f, "object({{{}}})", object.iter().map(attribute).collect::<Vec<_>>().join(", "))
            }
        }
    }
}
