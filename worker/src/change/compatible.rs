//! Whether a later value, a final plan or a result, keeps what an earlier plan promised.

use foldhash::HashSet;
use nigari_value::schema::Block;
use nigari_value::{Kind, PathError, Value};

use super::{equal, fault, faults_within, name_of};

/// Where `actual` breaks the promise of `planned`. Both are unmarked objects of `block`, or null.
pub fn incompatibilities(block: &Block, planned: &Value, actual: &Value) -> Vec<PathError> {
    if planned.is_unknown() || planned == actual {
        return Vec::new();
    }
    if planned.is_null() != actual.is_null() {
        return fault(if planned.is_null() {
            "it was absent and now exists"
        } else {
            "it existed and is now absent"
        });
    }
    faults_within(planned, |step, planned| {
        let Some(actual) = actual.step(step) else { return fault("it was known and is now unknown") };
        match block.blocks.get(name_of(step)) {
            None => of_value(planned, actual),
            Some(nested) if nested.nesting.is_single() => incompatibilities(&nested.block, planned, actual),
            Some(_) if [planned, actual].iter().any(|blocks| blocks.is_null() || blocks.is_unknown()) => {
                Vec::new()
            }
            Some(nested) => of_elements(planned, actual, &|a, b| incompatibilities(&nested.block, a, b)),
        }
    })
}

fn of_value(planned: &Value, actual: &Value) -> Vec<PathError> {
    if planned == actual || planned.ty().is_dynamic() {
        return Vec::new();
    }
    if !actual.ty().conforms_to(planned.ty()) {
        return fault(format!(
            "its type was {} and is now {}",
            planned.ty().friendly_name(),
            actual.ty().friendly_name()
        ));
    }
    match planned.kind() {
        Kind::Unknown(unknown) if unknown.refinements().admits(actual) => Vec::new(),
        Kind::Unknown(_) => fault("it is outside what the plan said of it"),
        Kind::Null(_) if actual.is_null() => Vec::new(),
        Kind::Null(_) => fault("it was null and now has a value"),
        _ if actual.is_null() => fault("it had a value and is now null"),
        _ if actual.is_unknown() => fault("it was known and is now unknown"),
        Kind::Bool(_) | Kind::Number(_) | Kind::String(_) if equal(planned, actual) => Vec::new(),
        Kind::Bool(_) | Kind::Number(_) | Kind::String(_) => fault("its value changed"),
        _ => of_elements(planned, actual, &of_value),
    }
}

fn of_elements(
    planned: &Value,
    actual: &Value,
    check: &dyn Fn(&Value, &Value) -> Vec<PathError>,
) -> Vec<PathError> {
    let is_set = matches!(planned.kind(), Kind::Set(_));
    // A set may shrink, when elements that were unknown turn out to be equal.
    if actual.len() > planned.len() || !is_set && actual.len() < planned.len() {
        return fault(format!("it had {} elements and now has {}", planned.len(), actual.len()));
    }
    if !is_set {
        return faults_within(planned, |step, planned| match actual.step(step) {
            Some(actual) => check(planned, actual),
            None => fault("it has vanished"),
        });
    }
    let each_has_partner = |these: &Value, those: &Value, fits: &dyn Fn(&Value, &Value) -> bool| {
        let unchanged: HashSet<_> = those.values().collect();
        these.values().all(|this| unchanged.contains(this) || those.values().any(|that| fits(this, that)))
    };
    if !each_has_partner(planned, actual, &|planned, actual| check(planned, actual).is_empty()) {
        fault("a planned element has vanished")
    } else if !each_has_partner(actual, planned, &|actual, planned| check(planned, actual).is_empty()) {
        fault("an element has appeared that was not planned")
    } else {
        Vec::new()
    }
}
