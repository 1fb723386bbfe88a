//! The shared storage of containers, which remembers its type and what is inside it.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use arcstr::ArcStr;

use super::derived::Derived;
use crate::{Marks, Type, Value};

/// Facts about everything inside a container.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    pub marks: Marks,
    pub has_unknown: bool,
    pub depth: u16,
    /// How many values are inside, at any depth.
    pub size: u32,
    /// The bytes of their strings and keys, and of the types that they do not spell out.
    pub text: usize,
}

impl Summary {
    /// For a null, an unknown or an empty collection, whose type may be of any size.
    pub fn of_type(ty: &Type) -> Self {
        let extent = ty.extent();
        Self { depth: extent.depth, text: extent.bytes, ..Self::default() }
    }

    fn of<'a>(values: impl Iterator<Item = &'a Value>) -> Self {
        values.fold(Self { depth: 1, ..Self::default() }, |so_far, value| {
            let inner = value.summary();
            Self {
                marks: so_far.marks | value.marks | inner.marks,
                has_unknown: so_far.has_unknown || inner.has_unknown || value.is_unknown(),
                depth: so_far.depth.max(inner.depth.saturating_add(1)),
                size: so_far.size.saturating_add(inner.size).saturating_add(1),
                text: so_far
                    .text
                    .saturating_add(inner.text)
                    .saturating_add(value.as_str().map_or(0, str::len)),
            }
        })
    }
}

struct Storage<T> {
    contents: Box<[T]>,
    summary: Summary,
    /// Set from the start for a collection, and on demand for a tuple or object.
    ty: OnceLock<Type>,
    derived: Derived,
}

impl<T> Storage<T> {
    fn new(contents: Vec<T>, summary: Summary, ty: Option<Type>) -> Arc<Self> {
        Arc::new(Self {
            summary: ty.as_ref().filter(|_| contents.is_empty()).map_or(summary, Summary::of_type),
            contents: contents.into(),
            ty: ty.map_or_else(OnceLock::new, OnceLock::from),
            derived: Derived::default(),
        })
    }
}

impl<T: Eq> PartialEq for Storage<T> {
    /// Contents imply the type, unless there are none.
    fn eq(&self, other: &Self) -> bool {
        let element = |storage: &Self| storage.ty.get().and_then(Type::element).cloned();
        self.contents == other.contents && (!self.contents.is_empty() || element(self) == element(other))
    }
}

impl<T: Eq> Eq for Storage<T> {}

impl<T: Hash> Hash for Storage<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.contents.hash(state);
    }
}

/// The elements of a list, set or tuple. Dereferences to a slice.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Items(Arc<Storage<Value>>);

impl Items {
    pub(super) fn new(items: Vec<Value>, ty: Option<Type>) -> Self {
        let summary = Summary::of(items.iter());
        Self(Storage::new(items, summary, ty))
    }

    pub(super) fn ty(&self) -> &Type {
        self.0.ty.get_or_init(|| Type::tuple(self.iter().map(|item| item.ty().clone())))
    }

    pub(super) fn summary(&self) -> Summary {
        self.0.summary
    }

    pub(super) fn derived(&self) -> &Derived {
        &self.0.derived
    }
}

impl Deref for Items {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.contents
    }
}

/// The entries of a map or object. Dereferences to a slice that is sorted by key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Entries(Arc<Storage<(ArcStr, Value)>>);

impl Entries {
    pub(super) fn new(entries: Vec<(ArcStr, Value)>, ty: Option<Type>) -> Self {
        let mut summary = Summary::of(entries.iter().map(|(_, value)| value));
        summary.text = summary.text.saturating_add(entries.iter().map(|(key, _)| key.len()).sum());
        Self(Storage::new(entries, summary, ty))
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok().map(|at| &self[at].1)
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &ArcStr> {
        self.iter().map(|(key, _)| key)
    }

    pub(super) fn ty(&self) -> &Type {
        self.0.ty.get_or_init(|| Type::object(self.iter().map(|(name, value)| (name, value.ty().clone()))))
    }

    pub(super) fn summary(&self) -> Summary {
        self.0.summary
    }

    pub(super) fn derived(&self) -> &Derived {
        &self.0.derived
    }
}

impl Deref for Entries {
    type Target = [(ArcStr, Value)];

    fn deref(&self) -> &Self::Target {
        &self.0.contents
    }
}
