//! Errors for a provider that breaks the protocol's rules.

use nigari_value::{Diagnostic, Diagnostics, Marks, Path, PathError, Value};

use crate::provider::Provider;

pub const INVALID_PLAN: &str = "The provider's plan is invalid";
pub const INVALID_OBJECT: &str = "The provider returned an invalid object";
pub const INCONSISTENT_PLAN: &str = "Provider produced inconsistent final plan";
pub const INCONSISTENT_RESULT: &str = "Provider produced inconsistent result after apply";

pub fn blame(provider: &impl Provider, summary: &str, what: &str) -> Diagnostic {
    let source = provider.source();
    Diagnostic::error(
        summary,
        format!("{what}\n\nThis is a fault in provider {source}; its maintainers can mend it."),
    )
}

/// One error for each fault. `expected` and `got` carry their marks, which decide what may be shown.
pub fn blame_each(
    provider: &impl Provider,
    summary: &str,
    faults: Vec<PathError>,
    expected: &Value,
    got: &Value,
) -> Diagnostics {
    let describe = |PathError { path, message }: PathError| {
        // Below a marked part even the keys are secret.
        let marked_at = (0..=path.len()).find(|&depth| {
            let marks = |value: &Value| value.lookup(&path[..depth]).map_or(Marks::NONE, Value::marks);
            !(marks(expected) | marks(got)).is_empty()
        });
        let shown: Path = path.iter().take(marked_at.unwrap_or(path.len())).cloned().collect();
        let place = if shown.is_empty() { "The object".to_owned() } else { format!("At {shown}") };
        let what = match (marked_at, expected.lookup(&path), got.lookup(&path)) {
            (Some(_), ..) => format!("{place}: a sensitive value differs."),
            (None, Some(expected), Some(got)) if (expected.deep_marks() | got.deep_marks()).is_empty() => {
                format!("{place}: {message}. Expected {expected}, and got {got}.")
            }
            _ => format!("{place}: {message}."),
        };
        blame(provider, summary, &what).with_path(shown)
    };
    faults.into_iter().map(describe).collect()
}
