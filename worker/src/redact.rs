//! Keeps sensitive values out of the summaries of a provider's diagnostics, which viewers see.

use nigari_graph::{Call, Goal, Write};
use nigari_value::{Diagnostics, Kind, Value};

const HIDDEN: &str = "(sensitive value)";
/// A shorter text is more likely a part of the provider's own words.
const SHORTEST: usize = 4;

/// Hides the marked strings and numbers of the call and of its provider's configuration.
pub fn summaries(diagnostics: &mut Diagnostics, call: &Call, provider: Option<&Value>) {
    if diagnostics.is_empty() {
        return;
    }
    let mut secrets = Vec::new();
    values(call).into_iter().chain(provider).for_each(|value| gather(value, false, &mut secrets));
    // The longest first, since one may hold another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for diagnostic in diagnostics.iter_mut() {
        for secret in secrets.iter().filter(|secret| secret.len() >= SHORTEST) {
            diagnostic.summary = diagnostic.summary.replace(secret, HIDDEN);
        }
    }
}

/// The configurations and objects in a call.
pub fn values(call: &Call) -> Vec<&Value> {
    match call {
        Call::Schema(_) | Call::CloseEphemeral { .. } | Call::Environment => Vec::new(),
        Call::ValidateProvider { config }
        | Call::Validate { config, .. }
        | Call::OpenEphemeral { config, .. } => {
            vec![config]
        }
        Call::Plan(call) => match &call.goal {
            Goal::Configure { desired, .. } => vec![&desired.config],
            Goal::Keep | Goal::Delete => Vec::new(),
        },
        Call::FinalPlan(call) => vec![&call.desired.config],
        Call::Apply(call) => match &call.write {
            Write::Create { config, planned, .. } => vec![config, &planned.after],
            Write::Update { before, config, planned, .. } => vec![before, config, &planned.after],
            Write::Delete { before, .. } => vec![before],
        },
        Call::Provision(call) => vec![&call.config, &call.connection],
        Call::ReadData(call) => vec![&call.config],
        Call::Function { arguments, .. } => arguments.iter().collect(),
    }
}

fn gather(value: &Value, inside_marked: bool, secrets: &mut Vec<String>) {
    let marked = inside_marked || !value.marks().is_empty();
    match value.kind() {
        Kind::String(text) if marked => secrets.push(text.to_string()),
        Kind::Number(number) if marked => secrets.push(number.to_string()),
        _ => value.values().for_each(|part| gather(part, marked, secrets)),
    }
}

#[cfg(test)]
mod tests {
    use nigari_value::{Diagnostic, Marks};

    use super::*;

    #[test]
    fn marked_parts_of_the_call_and_the_provider_are_hidden() {
        let passwords = Value::tuple([Value::string("hunter2"), Value::string("hunter2-again")]);
        let config = Value::object([
            ("name", Value::string("database")),
            ("passwords", passwords.with_marks(Marks::SENSITIVE)),
        ]);
        let key = Value::string("api-key").with_marks(Marks::EPHEMERAL);
        let mut diagnostics = Diagnostic::error("database refuses hunter2-again from api-key", "").into();
        summaries(&mut diagnostics, &Call::ValidateProvider { config }, Some(&key));
        assert_eq!(diagnostics[0].summary, "database refuses (sensitive value) from (sensitive value)");
    }
}
