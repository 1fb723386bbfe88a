//! Paths to the parts of a value, and errors that point at one.

use std::fmt;
use std::ops::Deref;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use crate::Value;
use crate::text::quote;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PathStep {
    /// An object's attribute.
    Attr(ArcStr),
    /// A map's key.
    Key(ArcStr),
    /// A position in a list or tuple.
    Index(usize),
    /// A set's element, which is its own key.
    Element(Value),
}

impl PathStep {
    /// The name of an attribute or key.
    pub fn name(&self) -> Option<&ArcStr> {
        if let Self::Attr(name) | Self::Key(name) = self { Some(name) } else { None }
    }
}

/// Displays as `.rule[0].tags["a"]`; the empty path is the value itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Path(pub Vec<PathStep>);

impl Path {
    pub fn root() -> Self {
        Self::default()
    }

    /// The path of a top-level attribute.
    pub fn attr(name: impl Into<ArcStr>) -> Self {
        Self(vec![PathStep::Attr(name.into())])
    }

    #[must_use]
    pub fn child(&self, step: PathStep) -> Self {
        self.iter().cloned().chain([step]).collect()
    }

    pub fn push(&mut self, step: PathStep) {
        self.0.push(step);
    }

    pub fn pop(&mut self) -> Option<PathStep> {
        self.0.pop()
    }
}

impl Deref for Path {
    type Target = [PathStep];

    fn deref(&self) -> &[PathStep] {
        &self.0
    }
}

impl FromIterator<PathStep> for Path {
    fn from_iter<I: IntoIterator<Item = PathStep>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|step| match step {
            PathStep::Attr(name) => write!(f, ".{name}"),
            PathStep::Key(key) => write!(f, "[{}]", quote(key)),
            PathStep::Index(index) => write!(f, "[{index}]"),
            PathStep::Element(_) => f.write_str("[...]"),
        })
    }
}

/// Why a value could not be converted, encoded or decoded, and where in it. The message never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathError {
    pub path: Path,
    pub message: String,
}

impl PathError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { path: Path::root(), message: message.into() }
    }

    /// The same error, seen from the value that holds the faulty one at `step`.
    #[must_use]
    pub fn inside(mut self, step: PathStep) -> Self {
        self.path.0.insert(0, step);
        self
    }

    pub(crate) fn too_deep() -> Self {
        Self::new(format!("nested more than {} levels deep", crate::MAX_DEPTH))
    }
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "at {}: {}", self.path, self.message)
        }
    }
}

impl std::error::Error for PathError {}
