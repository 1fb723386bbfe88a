//! Where two tools' JSON plans of one configuration differ.

use std::collections::{BTreeMap, BTreeSet};

use nigari_value::{Kind, Marks, Path, PathError, PathStep, Value};

/// One place at which two plans differ. A side that lacks it is `None`.
#[derive(Debug, PartialEq, Eq)]
pub struct Disagreement {
    pub place: String,
    pub sides: [Option<String>; 2],
}

/// Compares the changes to resources and outputs, and the drift. Sensitive values are compared, and never shown.
pub fn disagreements(plans: [&str; 2]) -> Result<Vec<Disagreement>, PathError> {
    let [left, right] = plans.map(|json| nigari_value::json::decode_implied(json).map(|plan| changes(&plan)));
    let (left, right) = (left?, right?);
    let mut found = Vec::new();
    for subject in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
        match (left.get(subject), right.get(subject)) {
            (Some(left), Some(right)) => {
                compare(subject, &mut Path::root(), [Some(left), Some(right)], &mut found)
            }
            (left, right) => {
                let actions = |change: Option<&Value>| change?.get_attr("actions").map(Value::to_string);
                found.push(Disagreement { place: subject.clone(), sides: [actions(left), actions(right)] });
            }
        }
    }
    Ok(found)
}

/// Each change by what it is about, with its sensitive parts marked.
fn changes(plan: &Value) -> BTreeMap<String, Value> {
    let mut changes = BTreeMap::new();
    for (list, prefix) in [("resource_changes", ""), ("resource_drift", "drift of ")] {
        for entry in plan.get_attr(list).into_iter().flat_map(Value::values) {
            let text = |name| entry.get_attr(name).and_then(Value::as_str);
            // Whether an ephemeral resource is listed depends on the tool, and it changes nothing.
            let Some(change) = entry.get_attr("change").filter(|_| text("mode") != Some("ephemeral")) else {
                continue;
            };
            let deposed = text("deposed").map(|key| format!(" (deposed object {key})")).unwrap_or_default();
            let subject = format!("{prefix}{}{deposed}", text("address").unwrap_or_default());
            changes.insert(
                subject,
                normal(change, pick(entry, &["previous_address", "action_reason", "provider_name"])),
            );
        }
    }
    for (name, change) in plan.get_attr("output_changes").and_then(Value::as_entries).unwrap_or_default() {
        changes.insert(format!("output.{name}"), normal(change, Vec::new()));
    }
    changes
}

fn pick(object: &Value, names: &[&'static str]) -> Vec<(&'static str, Value)> {
    names.iter().filter_map(|name| Some((*name, object.get_attr(name)?.clone()))).collect()
}

fn normal(change: &Value, mut fields: Vec<(&'static str, Value)>) -> Value {
    let masks = pick(change, &["before_sensitive", "after_sensitive"]);
    for (name, value) in pick(change, &["before", "after"]) {
        fields.push((name, masks.iter().fold(value, |value, (_, mask)| masked(value, mask))));
    }
    if let Some(paths) = change.get_attr("replace_paths") {
        let mut paths: Vec<Value> = paths.values().cloned().collect();
        paths.sort_by_cached_key(Value::to_string);
        fields.push(("replace_paths", Value::tuple(paths)));
    }
    Value::object(
        fields.into_iter().chain(masks).chain(pick(change, &["actions", "after_unknown", "importing"])),
    )
}

fn masked(value: Value, mask: &Value) -> Value {
    match mask.kind() {
        Kind::Bool(true) => value.with_marks(Marks::SENSITIVE),
        _ if mask.is_empty() => value,
        _ => value.map_children(|step, part| {
            mask.step(&step).map_or_else(|| part.clone(), |mask| masked(part.clone(), mask))
        }),
    }
}

fn compare(subject: &str, path: &mut Path, sides: [Option<&Value>; 2], found: &mut Vec<Disagreement>) {
    let [left, right] = sides.map(|side| side.map(Value::unmarked_deep));
    if left == right {
        return;
    }
    let steps: Vec<PathStep> = match sides {
        [Some(left), Some(right)] if !left.is_sensitive() && !right.is_sensitive() => {
            match (left.kind(), right.kind()) {
                (Kind::Object(left), Kind::Object(right)) => left
                    .keys()
                    .chain(right.keys())
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .cloned()
                    .map(PathStep::Attr)
                    .collect(),
                (Kind::Tuple(left), Kind::Tuple(right)) if left.len() == right.len() => {
                    (0..left.len()).map(PathStep::Index).collect()
                }
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    };
    if steps.is_empty() {
        let secret = sides.iter().flatten().any(|side| side.deep_marks().is_sensitive());
        let shown = |value: &Value| if secret { "(sensitive value)".to_owned() } else { value.to_string() };
        found.push(Disagreement {
            place: format!("{subject}: {}", path.to_string().trim_start_matches('.')),
            sides: sides.map(|side| side.map(shown)),
        });
    }
    for step in steps {
        let parts = sides.map(|side| side?.step(&step));
        path.push(step);
        compare(subject, path, parts, found);
        path.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(after: &str, after_sensitive: &str) -> String {
        let change =
            format!(r#"{{"actions":["create"],"after":{after},"after_sensitive":{after_sensitive}}}"#);
        format!(r#"{{"resource_changes":[{{"address":"a.b","change":{change}}}]}}"#)
    }

    fn differing(place: &str, left: &str, right: &str) -> Disagreement {
        Disagreement { place: place.to_owned(), sides: [Some(left.to_owned()), Some(right.to_owned())] }
    }

    #[test]
    fn numbers_are_compared_exactly() {
        let [left, right] = ["90071992547409930", "90071992547409931"];
        let plans = [left, right].map(|number| plan(&format!(r#"{{"n":[1,{number}]}}"#), "{}"));
        assert_eq!(disagreements([&plans[0], &plans[0]]).unwrap(), []);
        assert_eq!(
            disagreements([&plans[0], &plans[1]]).unwrap(),
            [differing("a.b: after.n[1]", left, right)]
        );
    }

    #[test]
    fn a_value_that_either_tool_calls_sensitive_is_not_shown() {
        let found =
            disagreements([&plan(r#"{"k":"one"}"#, r#"{"k":true}"#), &plan(r#"{"k":"two"}"#, "{}")]).unwrap();
        assert_eq!(found[0], differing("a.b: after.k", "(sensitive value)", "(sensitive value)"));
    }

    #[test]
    fn a_change_that_one_tool_lacks_is_named() {
        let found = disagreements([&plan("{}", "{}"), "{}"]).unwrap();
        assert_eq!(
            found,
            [Disagreement { place: "a.b".to_owned(), sides: [Some(r#"["create"]"#.to_owned()), None] }]
        );
    }
}
