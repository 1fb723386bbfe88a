//! Collects what goes wrong while loading, with the text that the diagnostics point into.

use std::collections::HashSet;

use nigari_value::{Diagnostic, Diagnostics, Sources, Span};

/// The outcome of reading files: a value unless there were errors, and what is needed to show them.
pub struct Loaded<T> {
    pub value: Option<T>,
    pub diagnostics: Diagnostics,
    pub sources: Sources,
}

#[derive(Default)]
pub(crate) struct Report {
    pub sources: Sources,
    pub diagnostics: Diagnostics,
    /// Mismatches between blocks. They mislead unless every block loaded, so only then are they shown.
    pub mismatches: Diagnostics,
}

impl Report {
    pub fn error(&mut self, span: &Span, summary: impl Into<String>, detail: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(summary, detail).at(span));
    }

    pub fn warning(&mut self, span: &Span, summary: impl Into<String>, detail: impl Into<String>) {
        self.diagnostics.push(Diagnostic::warning(summary, detail).at(span));
    }

    pub fn mismatch(&mut self, span: &Span, summary: impl Into<String>, detail: impl Into<String>) {
        self.mismatches.push(Diagnostic::error(summary, detail).at(span));
    }

    /// Reports that `what`, at `span`, was already there at `first`.
    pub fn duplicate(&mut self, span: &Span, what: &str, first: &Span) {
        let detail = format!("There may be only one; the first is at {}.", self.sources.locate(first));
        self.error(span, format!("Duplicate {what}"), detail);
    }

    /// Keeps the error, if there is one.
    pub fn ok<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        self.diagnostics.take(result)
    }

    pub fn finish<T>(mut self, value: Option<T>) -> Loaded<T> {
        if !self.diagnostics.has_errors() {
            self.diagnostics.extend(self.mismatches);
        }
        // A folder that is called many times has the same faults each time.
        let mut seen = HashSet::new();
        let diagnostics: Diagnostics = (self.diagnostics.into_iter())
            .filter(|found| seen.insert((found.span.clone(), found.summary.clone(), found.detail.clone())))
            .collect();
        Loaded { value: value.filter(|_| !diagnostics.has_errors()), diagnostics, sources: self.sources }
    }
}
