//! Spares a create its second plan where that could only bring the same answer.

use nigari_graph::{Action, Change, Proposal, Traits};
use nigari_value::Value;
use nigari_value::schema::Block;

/// The reviewed plan as the final one. A provider with no remote objects plans a create from the configuration
/// alone, so that holds while the `config` is as it was; a file that it reads may have changed since.
pub(super) fn still_final(
    reviewed: &Change,
    provider: &Traits,
    schema: &Block,
    config: &Value,
) -> Option<Proposal> {
    if !reviewed.settled || reviewed.action != Action::Create || !provider.no_remote_objects {
        return None;
    }
    let after = reviewed.after.unmarked_deep();
    has_arguments(schema, &after, config).then(|| Proposal {
        action: Action::Create,
        before: reviewed.before.clone(),
        after: schema.mark_sensitive(&after).mark_sensitive(&config.sensitive_paths()),
        replace_paths: Vec::new(),
        private: reviewed.private.clone(),
        identity: None,
        settled: true,
    })
}

/// Whether an unmarked object has all that `config` sets, and besides only what its provider computes.
pub(crate) fn has_arguments(schema: &Block, object: &Value, config: &Value) -> bool {
    let is_computed = |name: &str| schema.attributes.get(name).is_some_and(|attribute| attribute.computed);
    config.unmarked_deep().as_entries().is_some_and(|arguments| {
        let mut arguments = arguments.iter();
        arguments
            .all(|(name, value)| value.is_null() && is_computed(name) || object.get_attr(name) == Some(value))
    })
}
