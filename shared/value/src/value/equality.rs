//! The language's equality, which is unknown where unknown parts could still go either way.

use crate::{Kind, Type, Value};

impl Value {
    /// The `==` operator: a bool, perhaps unknown, with the marks of everything that was compared.
    pub fn equals(&self, other: &Value) -> Value {
        self.known_equal(other)
            .map_or_else(|| Value::unknown(Type::Bool).refine_not_null(), Value::bool)
            .with_marks(self.deep_marks() | other.deep_marks())
    }

    /// Whether the two are equal, marks aside; `None` if that is not known yet.
    pub fn known_equal(&self, other: &Value) -> Option<bool> {
        match (self.kind(), other.kind()) {
            (Kind::Unknown(_), Kind::Unknown(_)) => None,
            (Kind::Unknown(unknown), _) => {
                let possible = unknown.refinements().admits(other)
                    && (other.is_null() || other.ty().conforms_to(unknown.ty()));
                if possible { None } else { Some(false) }
            }
            (_, Kind::Unknown(_)) => other.known_equal(self),
            (Kind::Null(_), _) | (_, Kind::Null(_)) => Some(self.is_null() && other.is_null()),
            _ if self.has_untyped_unknown() || other.has_untyped_unknown() => {
                let possible = self.ty().conforms_to(other.ty()) || other.ty().conforms_to(self.ty());
                if possible { None } else { Some(false) }
            }
            _ if self.ty() != other.ty() => Some(false),
            (Kind::Bool(_) | Kind::Number(_) | Kind::String(_), kind) => Some(self.kind() == kind),
            (Kind::Set(_), _) if self.values().chain(other.values()).any(Value::is_unknown) => None,
            (Kind::Set(own), Kind::Set(others)) => {
                let others: foldhash::HashSet<_> = others.iter().collect();
                Some(
                    self.is_wholly_known()
                        && own.len() == others.len()
                        && own.iter().all(|item| others.contains(item)),
                )
            }
            (Kind::Map(own), Kind::Map(others)) if !own.keys().eq(others.keys()) => Some(false),
            _ if self.len() != other.len() => Some(false),
            _ => {
                let mut parts = self.values().zip(other.values()).map(|(a, b)| a.known_equal(b));
                parts.find(|equal| *equal != Some(true)).unwrap_or(Some(true))
            }
        }
    }

    fn has_untyped_unknown(&self) -> bool {
        match self.kind() {
            Kind::Unknown(unknown) => unknown.ty().has_dynamic(),
            _ => !self.is_wholly_known() && self.values().any(Self::has_untyped_unknown),
        }
    }
}
