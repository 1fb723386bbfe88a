//! The root module's outputs: how a plan changes them, and what the state keeps.

use nigari_config::{ModuleId, Output};
use nigari_graph::{Action, OutputChange, PlanMode, PlanOptions};
use nigari_state::State;
use nigari_value::Value;

use crate::eval::Evaluator;
use crate::outline::{Kind, NodeId, Outline};

pub(crate) fn declared<'o, 'a>(outline: &'o Outline<'a>) -> impl Iterator<Item = (NodeId, &'a Output)> + 'o {
    outline.nodes_of(ModuleId::ROOT).filter_map(|node| match outline[node].kind {
        Kind::Output(output) => Some((node, output)),
        _ => None,
    })
}

/// A null output is not stored.
pub(crate) fn store(state: &mut State, output: &Output, value: &Value) {
    if value.is_null() {
        state.outputs.remove(output.name.as_str());
    } else {
        let (value, deprecated) =
            (value.unmarked_deep().unknown_as_null(), output.deprecated.as_ref().map(ToString::to_string));
        state.outputs.insert(
            output.name.to_string(),
            nigari_state::Output { value, sensitive: output.sensitive, deprecated },
        );
    }
}

/// What became of an output's node while planning.
pub(crate) enum Standing {
    LeftOut,
    Deferred,
    Evaluated,
}

/// Plans the outputs, and gives the prior state those that are known already.
pub(crate) fn plan(
    eval: &Evaluator,
    options: &PlanOptions,
    is_limited: bool,
    standing: impl Fn(NodeId) -> Standing,
    prior: &mut State,
) -> Vec<OutputChange> {
    let (root, mode, mut changes) = (eval.root(), options.mode, Vec::new());
    for (node, output) in declared(eval.outline()).filter(|_| mode != PlanMode::Destroy) {
        let value = match standing(node) {
            Standing::LeftOut => continue,
            // Other states may be reading it.
            Standing::Deferred => {
                let stored = prior.outputs.get(output.name.as_str());
                let kept = stored.map_or(Value::NULL, |it| it.value.clone());
                changes.push(OutputChange { action: Action::NoOp, ..change(output, stored, &kept) });
                continue;
            }
            Standing::Evaluated => match eval.named(&root, node) {
                Ok(value) => value.unmarked_deep(),
                Err(_) => continue,
            },
        };
        changes.push(change(output, prior.outputs.get(output.name.as_str()), &value));
        if value.is_wholly_known() {
            store(prior, output, &value);
        }
    }
    let is_declared = |name: &str| eval.program.config.root().outputs.contains_key(name);
    let dropped = prior
        .outputs
        .iter()
        .filter(|(name, _)| !is_limited && (mode == PlanMode::Destroy || !is_declared(name)));
    changes.extend(dropped.map(|(name, output)| OutputChange {
        name: name.clone(),
        action: Action::Delete,
        before: output.value.clone(),
        after: Value::NULL,
        before_sensitive: output.sensitive,
        after_sensitive: output.sensitive,
    }));
    changes.sort_by(|one, other| one.name.cmp(&other.name));
    changes
}

fn change(output: &Output, stored: Option<&nigari_state::Output>, after: &Value) -> OutputChange {
    let before = stored.map_or(Value::NULL, |stored| stored.value.clone());
    let same_advice = stored.and_then(|stored| stored.deprecated.as_deref()) == output.deprecated.as_deref();
    let action = match stored {
        _ if after.is_null() && before.is_null() && same_advice => Action::NoOp,
        None => Action::Create,
        Some(stored)
            if same_advice
                && stored.sensitive == output.sensitive
                && after.equals(&before).as_bool() == Some(true) =>
        {
            Action::NoOp
        }
        Some(_) => Action::Update,
    };
    // Either side would give the other away.
    let sensitive = output.sensitive || stored.is_some_and(|stored| stored.sensitive);
    OutputChange {
        name: output.name.to_string(),
        action,
        before,
        after: after.clone(),
        before_sensitive: sensitive,
        after_sensitive: sensitive,
    }
}
