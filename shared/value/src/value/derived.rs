//! What a large container remembers of the values that were worked out from it. Every instance of a block
//! converts the same map in the same way, and they then share one result.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::{Kind, Marks, Type, Value};

/// Below this many values, working a result out again costs less than keeping it.
const LARGE: u32 = 64;
/// How many results one container keeps. The oldest gives way.
const KEPT: usize = 16;

/// A pure function of one value.
#[derive(Clone, PartialEq)]
pub enum Derivation {
    Converted(Type),
    /// The type that it has in common with this one, which comes after it.
    UnifiedBefore(Type),
    UnifiedAfter(Type),
    /// With the defaults that have this number.
    Completed(u64),
    Rounded,
}

struct Entry {
    how: Derivation,
    /// The marks of the container itself, which are not in its storage.
    marks: Marks,
    /// `None` if it is the container, which could never be freed if it held itself.
    result: Option<Value>,
}

#[derive(Default)]
pub(super) struct Derived(OnceLock<Box<Mutex<VecDeque<Entry>>>>);

impl Derived {
    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.0.get_or_init(Box::default).lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Value {
    /// The result of `work`, which a large container is asked for only once. A failure is not remembered.
    pub fn derive<E>(
        &self,
        how: impl FnOnce() -> Derivation,
        work: impl FnOnce() -> Result<Value, E>,
    ) -> Result<Value, E> {
        let Some(derived) = self.derived() else { return work() };
        let how = how();
        if let Some(known) = self.recall(&how) {
            return Ok(known);
        }
        let value = work()?;
        let is_itself = value.derived().is_some_and(|other| std::ptr::eq(derived, other));
        if !is_itself || value.marks == self.marks {
            let mut entries = derived.entries();
            entries.truncate(KEPT - 1);
            entries.push_front(Entry { how, marks: self.marks, result: (!is_itself).then(|| value.clone()) });
        }
        Ok(value)
    }

    pub(crate) fn recall(&self, how: &Derivation) -> Option<Value> {
        let entries = self.derived().filter(|derived| derived.0.get().is_some())?.entries();
        let entry = entries.iter().find(|entry| entry.marks == self.marks && entry.how == *how)?;
        Some(entry.result.as_ref().unwrap_or(self).clone())
    }

    pub(crate) fn is_large(&self) -> bool {
        self.summary().size >= LARGE
    }

    fn derived(&self) -> Option<&Derived> {
        match &self.kind {
            _ if !self.is_large() => None,
            Kind::List(items) | Kind::Set(items) | Kind::Tuple(items) => Some(items.derived()),
            Kind::Map(entries) | Kind::Object(entries) => Some(entries.derived()),
            _ => None,
        }
    }
}
