//! Holds a run's diagnostics against its `expect_failures`.

use std::collections::BTreeSet;

use nigari_config::Table;
use nigari_value::{Diagnostic, Diagnostics, Severity, Span};

/// Drops the failures that are expected, and adds an error for each that is missing. A `check` block, which
/// otherwise only warns, fails a test.
pub(super) fn reconcile(expected: &Table<String, Span>, diagnostics: Diagnostics) -> Diagnostics {
    let (mut met, mut left) = (BTreeSet::new(), Diagnostics::new());
    for mut diagnostic in diagnostics {
        if is_of_check_block(&diagnostic) {
            diagnostic.severity = Severity::Error;
        }
        match expectation(expected, &diagnostic) {
            Some(entry) => _ = met.insert(entry),
            None => left.push(diagnostic),
        }
    }
    left.extend(expected.iter().filter(|(address, _)| !met.contains(address)).map(|(address, span)| {
        Diagnostic::error("Missing expected failure", format!("{address} was expected to fail, and did not."))
            .at(span)
    }));
    left
}

/// What to keep of the plan of a run that applies. The apply judges its `check` blocks, and no failure that
/// stops a plan can be expected.
pub(super) fn before_apply(expected: &Table<String, Span>, mut diagnostics: Diagnostics) -> Diagnostics {
    diagnostics.retain(|diagnostic| !is_of_check_block(diagnostic));
    let early: BTreeSet<_> =
        diagnostics.iter().filter_map(|diagnostic| expectation(expected, diagnostic)).collect();
    diagnostics.extend(early.into_iter().map(|address| {
        let detail =
            format!("{address} failed as expected, but that left nothing to apply. Use command = plan.");
        Diagnostic::warning("Expected failure while planning", detail)
    }));
    diagnostics
}

fn is_of_check_block(diagnostic: &Diagnostic) -> bool {
    diagnostic.checkable.as_ref().is_some_and(|checkable| checkable.is_check_block)
}

/// The entry for the failed object itself, or else for all the instances of its block.
fn expectation<'a>(expected: &'a Table<String, Span>, diagnostic: &Diagnostic) -> Option<&'a String> {
    let address = &diagnostic.checkable.as_ref().filter(|_| diagnostic.is_error())?.address;
    let entry =
        expected.get_key_value(address).or_else(|| expected.get_key_value(address.split('[').next()?));
    entry.map(|(entry, _)| entry)
}
