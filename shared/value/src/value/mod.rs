//! Immutable, shared values: how they are built and read.

mod container;
mod derived;
mod equality;
mod format;
mod set;
mod tree;
mod wire;

use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

pub use self::container::{Entries, Items};
pub use self::derived::Derivation;
use crate::text::normalize;
use crate::types::sort_entries;
use crate::{Marks, Number, Refinements, Type};

/// Cheap to clone. `==` compares structure, types, refinements and marks; [`Value::equals`] is the language's
/// operator. Accessors ignore marks: the caller carries them to whatever it derives.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Value {
    kind: Kind,
    marks: Marks,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Null(Type),
    Unknown(Unknown),
    Bool(bool),
    Number(Number),
    String(ArcStr),
    List(Items),
    /// Distinct and in iteration order. Elements carry no marks: the set has them all.
    Set(Items),
    Tuple(Items),
    Map(Entries),
    Object(Entries),
}

/// A value that only applying will tell.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unknown {
    ty: Type,
    refinements: Option<Arc<Refinements>>,
}

impl Unknown {
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    pub fn refinements(&self) -> &Refinements {
        static NONE: Refinements = Refinements::NONE;
        self.refinements.as_deref().unwrap_or(&NONE)
    }
}

impl Value {
    /// An unknown value of an unknown type.
    pub const DYNAMIC: Value = Value::unknown(Type::Dynamic);
    /// The literal `null`.
    pub const NULL: Value = Value::null(Type::Dynamic);

    const fn of(kind: Kind) -> Self {
        Self { kind, marks: Marks::NONE }
    }

    pub const fn null(ty: Type) -> Self {
        Self::of(Kind::Null(ty))
    }

    pub const fn unknown(ty: Type) -> Self {
        Self::of(Kind::Unknown(Unknown { ty, refinements: None }))
    }

    /// An unknown value with the refinements that suit its type. Where they leave one possibility, such as a
    /// list of no elements, the result is known.
    pub fn refined(ty: Type, given: Refinements) -> Self {
        let mut kept = Refinements { not_null: given.not_null, ..Refinements::NONE };
        match &ty {
            Type::Dynamic => return Self::DYNAMIC,
            Type::String => kept.prefix = given.prefix,
            Type::Number => {
                kept.lower = given.lower.filter(|bound| bound.value.is_finite());
                kept.upper = given.upper.filter(|bound| bound.value.is_finite());
            }
            Type::List(_) | Type::Set(_) | Type::Map(_) => {
                (kept.min_length, kept.max_length) = (given.min_length, given.max_length);
            }
            Type::Bool | Type::Tuple(_) | Type::Object(_) => {}
        }
        Self::only_possibility(&ty, &kept).unwrap_or_else(|| {
            Self::of(Kind::Unknown(Unknown {
                ty,
                refinements: (kept != Refinements::NONE).then(|| Arc::new(kept)),
            }))
        })
    }

    fn only_possibility(ty: &Type, refinements: &Refinements) -> Option<Self> {
        /// A provider's promise of a length must not be able to exhaust memory.
        const MAX_SPELLED_OUT: usize = 1 << 20;
        if !refinements.not_null {
            return None;
        }
        if let (Some(lower), Some(upper)) = (&refinements.lower, &refinements.upper) {
            return (lower == upper && lower.inclusive).then(|| Self::number(lower.value.clone()));
        }
        let length = refinements.max_length.filter(|max| *max == refinements.min_length)?;
        let element = ty.element()?.clone();
        let unknowns = std::iter::repeat_n(Self::unknown(element.clone()), length);
        match (ty, length) {
            (Type::List(_), ..=MAX_SPELLED_OUT) => Some(Self::list(element, unknowns)),
            (Type::Set(_), 0 | 1) => Some(Self::set(element, unknowns)),
            (Type::Map(_), 0) => Some(Self::map::<ArcStr>(element, [])),
            _ => None,
        }
    }

    /// Adds promises to an unknown value; a known one is unchanged.
    #[must_use]
    pub fn refine(self, change: impl FnOnce(&mut Refinements)) -> Self {
        let Kind::Unknown(unknown) = &self.kind else { return self };
        let mut refinements = unknown.refinements().clone();
        change(&mut refinements);
        Self::refined(unknown.ty.clone(), refinements).with_marks(self.marks)
    }

    #[must_use]
    pub fn refine_not_null(self) -> Self {
        self.refine(|refinements| refinements.not_null = true)
    }

    pub const fn bool(value: bool) -> Self {
        Self::of(Kind::Bool(value))
    }

    pub fn number(number: impl Into<Number>) -> Self {
        Self::of(Kind::Number(number.into()))
    }

    /// Normalises the text.
    pub fn string(text: impl Into<ArcStr>) -> Self {
        Self::of(Kind::String(normalize(text.into())))
    }

    /// The items must have one type. Where `element` says `any`, that type replaces it. For items of mixed types,
    /// [`convert`](crate::convert) a tuple.
    pub fn list(element: Type, items: impl IntoIterator<Item = Value>) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        let element = settle_element(element, &mut items, |item| item);
        Self::of(Kind::List(Items::new(items, Some(Type::list(element)))))
    }

    /// As [`Value::list`]; sorts, drops duplicates, and lifts the items' marks to the set.
    pub fn set(element: Type, items: impl IntoIterator<Item = Value>) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        let element = settle_element(element, &mut items, |item| item);
        let marks = items.iter().map(Self::deep_marks).collect();
        let items = set::arrange(items.iter().map(Self::unmarked_deep));
        Self { kind: Kind::Set(Items::new(items, Some(Type::set(element)))), marks }
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Self {
        Self::of(Kind::Tuple(Items::new(items.into_iter().collect(), None)))
    }

    /// As [`Value::list`]. Entries may come in any order; of equal keys the last wins.
    pub fn map<K: Into<ArcStr>>(element: Type, entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        let mut entries = sorted(entries);
        let element = settle_element(element, &mut entries, |(_, item)| item);
        Self::of(Kind::Map(Entries::new(entries, Some(Type::map(element)))))
    }

    /// Attributes may come in any order; of equal names the last wins.
    pub fn object<K: Into<ArcStr>>(attributes: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::of(Kind::Object(Entries::new(sorted(attributes), None)))
    }

    /// An object from one value for each of the type's attributes, in their order. It shares the type where
    /// that is exact, which saves each of a resource's instances its own copy.
    pub fn object_of(ty: &Type, values: impl IntoIterator<Item = Value>) -> Self {
        let attributes = ty.as_object().map(|object| object.attributes()).unwrap_or_default();
        let entries: Vec<_> = attributes.iter().map(|(name, _)| name.clone()).zip(values).collect();
        let exact = ty.as_object().is_some_and(|object| object.optional().is_empty())
            && attributes
                .iter()
                .zip(&entries)
                .all(|((_, ty), (_, value))| !ty.is_dynamic() && value.ty() == ty);
        Self::of(Kind::Object(Entries::new(entries, exact.then(|| ty.clone()))))
    }

    pub fn empty_object() -> Self {
        Self::object::<ArcStr>([])
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn ty(&self) -> &Type {
        match &self.kind {
            Kind::Null(ty) | Kind::Unknown(Unknown { ty, .. }) => ty,
            Kind::Bool(_) => &Type::Bool,
            Kind::Number(_) => &Type::Number,
            Kind::String(_) => &Type::String,
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => items.ty(),
            Kind::Map(entries) | Kind::Object(entries) => entries.ty(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null(_))
    }

    /// True also of a null, and of a container that holds unknowns.
    pub fn is_known(&self) -> bool {
        !self.is_unknown()
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.kind, Kind::Unknown(_))
    }

    /// Whether nothing in it is unknown. O(1).
    pub fn is_wholly_known(&self) -> bool {
        self.is_known() && !self.summary().has_unknown
    }

    /// Whether it is not null and will not turn out to be.
    pub fn is_never_null(&self) -> bool {
        self.refinements().map_or(!self.is_null(), |refinements| refinements.not_null)
    }

    /// `Some` for an unknown value.
    pub fn refinements(&self) -> Option<&Refinements> {
        if let Kind::Unknown(unknown) = &self.kind { Some(unknown.refinements()) } else { None }
    }

    /// How many containers deep it is, or could be by its type. O(1).
    pub fn depth(&self) -> usize {
        self.summary().depth.into()
    }

    /// About how many bytes it would take if none of its parts were shared, as in a message or a file. O(1).
    pub fn weight(&self) -> usize {
        let summary = self.summary();
        let parts = (summary.size as usize).saturating_mul(size_of::<Self>());
        self.as_str().map_or(parts.saturating_add(summary.text), str::len)
    }

    fn summary(&self) -> container::Summary {
        match &self.kind {
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => items.summary(),
            Kind::Map(entries) | Kind::Object(entries) => entries.summary(),
            Kind::Null(ty) | Kind::Unknown(Unknown { ty, .. }) => container::Summary::of_type(ty),
            Kind::Bool(_) | Kind::Number(_) | Kind::String(_) => container::Summary::default(),
        }
    }

    /// Its own marks, without those of its parts.
    pub fn marks(&self) -> Marks {
        self.marks
    }

    /// Its own marks and those of all its parts. O(1).
    pub fn deep_marks(&self) -> Marks {
        self.marks | self.summary().marks
    }

    /// Whether the value itself is marked sensitive; see also [`Value::deep_marks`].
    pub fn is_sensitive(&self) -> bool {
        self.marks.is_sensitive()
    }

    /// Adds marks.
    #[must_use]
    pub fn with_marks(mut self, marks: Marks) -> Self {
        self.marks |= marks;
        self
    }

    /// Splits off its own marks; those of its parts stay.
    pub fn unmark(self) -> (Value, Marks) {
        (Self::of(self.kind), self.marks)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Kind::Bool(value) = self.kind { Some(value) } else { None }
    }

    pub fn as_number(&self) -> Option<&Number> {
        if let Kind::Number(number) = &self.kind { Some(number) } else { None }
    }

    /// A whole number that fits.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.to_i64()
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_arcstr().map(ArcStr::as_str)
    }

    pub fn as_arcstr(&self) -> Option<&ArcStr> {
        if let Kind::String(text) = &self.kind { Some(text) } else { None }
    }

    /// The elements of a list, set or tuple.
    pub fn as_items(&self) -> Option<&[Value]> {
        if let Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) = &self.kind {
            Some(items)
        } else {
            None
        }
    }

    /// The entries of a map or object, sorted by key.
    pub fn as_entries(&self) -> Option<&[(ArcStr, Value)]> {
        if let Kind::Map(entries) | Kind::Object(entries) = &self.kind { Some(entries) } else { None }
    }

    /// An object's attribute or a map's element.
    pub fn get_attr(&self, name: &str) -> Option<&Value> {
        if let Kind::Map(entries) | Kind::Object(entries) = &self.kind { entries.get(name) } else { None }
    }

    /// The values directly inside any container; nothing for other values.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        let entries = self.as_entries().unwrap_or_default();
        self.as_items().unwrap_or_default().iter().chain(entries.iter().map(|(_, value)| value))
    }

    /// Keys and values as `for` sees them: positions, names, or for a set the elements themselves.
    pub fn iter(&self) -> impl Iterator<Item = (Value, &Value)> {
        let is_set = matches!(self.kind, Kind::Set(_));
        let items = self.as_items().unwrap_or_default().iter().enumerate();
        let entries = self.as_entries().unwrap_or_default().iter();
        items
            .map(move |(index, item)| (if is_set { item.clone() } else { Self::number(index) }, item))
            .chain(entries.map(|(key, value)| (Self::of(Kind::String(key.clone())), value)))
    }

    /// How many values are directly inside; 0 unless it is a known container.
    pub fn len(&self) -> usize {
        self.as_items().map(<[_]>::len).or(self.as_entries().map(<[_]>::len)).unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The least and greatest length that a container may turn out to have. Unknown elements of a set may turn
    /// out to be equal.
    pub fn length_bounds(&self) -> (usize, Option<usize>) {
        let exactly = |length| (length, Some(length));
        match &self.kind {
            Kind::Unknown(unknown) => match &unknown.ty {
                Type::Tuple(elements) => exactly(elements.len()),
                Type::Object(object) => exactly(object.len()),
                _ => (unknown.refinements().min_length, unknown.refinements().max_length),
            },
            Kind::Set(items) if !self.is_wholly_known() => (1, Some(items.len())),
            _ => exactly(self.len()),
        }
    }
}

fn sorted<K: Into<ArcStr>>(entries: impl IntoIterator<Item = (K, Value)>) -> Vec<(ArcStr, Value)> {
    let mut entries = entries.into_iter().map(|(key, value)| (normalize(key.into()), value)).collect();
    sort_entries(&mut entries);
    entries
}

/// Finds a collection's element type, and gives it to the nulls and unknowns that have none.
fn settle_element<T>(declared: Type, items: &mut [T], value: impl Fn(&mut T) -> &mut Value) -> Type {
    let found = items.iter_mut().map(|item| value(item).ty()).find(|ty| !ty.is_dynamic());
    let element = found.cloned().unwrap_or(declared);
    for item in items {
        if let Kind::Null(ty @ Type::Dynamic) | Kind::Unknown(Unknown { ty: ty @ Type::Dynamic, .. }) =
            &mut value(item).kind
        {
            *ty = element.clone();
        }
    }
    element
}

macro_rules! value_from {
    ($constructor:ident: $($source:ty),*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$constructor(source)
            }
        }
    )*};
}

value_from!(bool: bool);
value_from!(number: Number, i32, i64, u64, usize);
value_from!(string: &str, String, ArcStr, &ArcStr);
