//! The errors that several parts of the planner report, and the tidying of a list of them.

use foldhash::HashSet;
use nigari_value::{Diagnostic, Diagnostics};

/// Something went wrong, and the evaluator has the diagnostics already.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failed;

pub(crate) type Attempt<T> = Result<T, Failed>;

pub(crate) fn cancelled() -> Diagnostic {
    Diagnostic::error(
        "Interrupted",
        "The run was cancelled before planning had finished. Nothing was changed.",
    )
}

pub(crate) fn unexpected_answer() -> Diagnostic {
    Diagnostic::error(
        "Unexpected answer from a worker",
        "The answer does not fit the call. Check that the worker and the coordinator are the same version.",
    )
}

/// Keeps the first of each diagnostic. Validation and planning find many of the same, and so do the
/// instances of one block.
pub(crate) fn distinct(mut diagnostics: Diagnostics) -> Diagnostics {
    let mut seen = HashSet::default();
    diagnostics.retain(|each| {
        let place = each.span.as_ref().map(|span| (span.file.clone(), span.start));
        let object = each.address.clone().filter(|_| each.is_error());
        seen.insert((each.summary.clone(), each.detail.clone(), place, object))
    });
    diagnostics
}
