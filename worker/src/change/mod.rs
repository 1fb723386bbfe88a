//! The rules that relate a configuration, a prior object, a plan and a result. All are pure functions.

mod compatible;
mod ignore;
mod normalize;
mod propose;
mod removed;
#[cfg(test)]
mod tests;
mod valid;

pub use compatible::incompatibilities;
pub use ignore::{keep_ignored, restore_ignored};
use nigari_value::{PathError, PathStep, Value};
pub use normalize::normalize;
pub use propose::propose;
pub use removed::without_removed_attributes;
pub use valid::invalidities;

/// Whether two unmarked values are known to be equal.
pub fn equal(a: &Value, b: &Value) -> bool {
    a.is_wholly_known() && b.is_wholly_known() && (a == b || a.known_equal(b) == Some(true))
}

/// Whether two unmarked values are alike in every part. Unknowns are alike whatever is promised of them,
/// because a provider may drop such promises.
fn alike(a: &Value, b: &Value) -> bool {
    if a.is_wholly_known() || b.is_wholly_known() {
        return a == b;
    }
    a.ty() == b.ty()
        && a.is_known() == b.is_known()
        && a.len() == b.len()
        && a.children().zip(b.children()).all(|((i, a), (j, b))| i.name() == j.name() && alike(a, b))
}

fn name_of(step: &PathStep) -> &str {
    step.name().map_or("", |name| name.as_str())
}

fn fault(message: impl Into<String>) -> Vec<PathError> {
    vec![PathError::new(message)]
}

/// The faults of all the parts of `value`, each under its step.
fn faults_within(
    value: &Value,
    mut check: impl FnMut(&PathStep, &Value) -> Vec<PathError>,
) -> Vec<PathError> {
    let mut all = Vec::new();
    for (step, part) in value.children() {
        all.extend(check(&step, part).into_iter().map(|fault| fault.inside(step.clone())));
    }
    all
}
