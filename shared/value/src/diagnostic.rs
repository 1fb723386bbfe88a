//! Errors and warnings for users.

use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::{Path, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
    pub span: Option<Span>,
    /// The attribute that a provider blames, from which a span can be found.
    pub path: Option<Path>,
    /// The object that was being worked on.
    pub address: Option<String>,
    /// Whose condition it is about. Only tests ask, and they run in one process.
    #[serde(skip)]
    pub checkable: Option<Box<Checkable>>,
    /// What the expression at fault refers to. Stored by position and left out when empty, so it stays last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Mention>,
}

/// A variable, an output, a resource instance or a `check` block, whose failure a test can expect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Checkable {
    pub address: String,
    pub is_check_block: bool,
}

/// A reference and what may be said of its value: together a sentence, such as `var.size is 3`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mention {
    pub traversal: String,
    pub statement: String,
}

impl Diagnostic {
    pub fn new(severity: Severity, summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            severity,
            summary: summary.into(),
            detail: detail.into(),
            span: None,
            path: None,
            address: None,
            checkable: None,
            values: Vec::new(),
        }
    }

    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::new(Severity::Error, summary, detail)
    }

    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::new(Severity::Warning, summary, detail)
    }

    #[must_use]
    pub fn at(self, span: &Span) -> Self {
        Self { span: Some(span.clone()), ..self }
    }

    /// Sets the span unless there is one.
    #[must_use]
    pub fn or_at(self, span: &Span) -> Self {
        if self.span.is_some() { self } else { self.at(span) }
    }

    #[must_use]
    pub fn with_path(self, path: Path) -> Self {
        Self { path: Some(path), ..self }
    }

    #[must_use]
    pub fn with_address(self, address: impl fmt::Display) -> Self {
        Self { address: Some(address.to_string()), ..self }
    }

    #[must_use]
    pub fn with_values(self, values: Vec<Mention>) -> Self {
        Self { values, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.detail.is_empty() {
            f.write_str(&self.summary)
        } else {
            write!(f, "{}: {}", self.summary, self.detail)
        }
    }
}

impl std::error::Error for Diagnostic {}

/// Diagnostics in the order of their discovery. Dereferences to a `Vec`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostics(pub Vec<Diagnostic>);

impl Diagnostics {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn has_errors(&self) -> bool {
        self.iter().any(Diagnostic::is_error)
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.iter().filter(|diagnostic| diagnostic.is_error())
    }

    /// The result's value, or `None` after keeping its diagnostics.
    pub fn take<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        result.map_err(|failure| self.0.extend(failure.into())).ok()
    }
}

impl Deref for Diagnostics {
    type Target = Vec<Diagnostic>;

    fn deref(&self) -> &Vec<Diagnostic> {
        &self.0
    }
}

impl DerefMut for Diagnostics {
    fn deref_mut(&mut self) -> &mut Vec<Diagnostic> {
        &mut self.0
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl From<Vec<Diagnostic>> for Diagnostics {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self(diagnostics)
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(diagnostics: I) -> Self {
        Self(diagnostics.into_iter().collect())
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Diagnostics {
    type Item = &'a Diagnostic;
    type IntoIter = std::slice::Iter<'a, Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Diagnostics {}

/// ` Did you mean "name"?` for the candidate nearest to a misspelt name, or nothing; to end a detail with.
pub fn did_you_mean(given: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    nearest_name(given, candidates).map(|name| format!(" Did you mean {name:?}?")).unwrap_or_default()
}

/// The candidate that a misspelt name most likely meant.
pub fn nearest_name(given: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(given.len()) < 3)
        .map(|candidate| (strsim::osa_distance(given, candidate.as_ref()), candidate.as_ref().to_owned()))
        .filter(|(distance, _)| (1..3).contains(distance))
        .min()
        .map(|(_, name)| name)
}
