//! Spares a create its second plan where that could only bring the same answer.

use nigari_graph::{Action, Change, Proposal, ProviderSetup};
use nigari_value::Value;
use nigari_value::addr::ProviderSource;
use nigari_value::schema::Block;

/// The reviewed plan as the final one. A provider with no remote objects plans a create from the configuration
/// alone, so that holds while the `config` is as it was; a file that it reads may have changed since.
pub(super) fn still_final(
    reviewed: &Change,
    provider: &ProviderSource,
    schema: &Block,
    config: &Value,
) -> Option<Proposal> {
    if !reviewed.settled || reviewed.action != Action::Create || ProviderSetup::has_remote_objects(provider) {
        return None;
    }
    let (plain, after) = (config.unmarked_deep(), reviewed.after.unmarked_deep());
    let is_computed = |name: &str| schema.attributes.get(name).is_some_and(|attribute| attribute.computed);
    let mut arguments = plain.as_entries()?.iter();
    let is_unchanged = arguments
        .all(|(name, value)| value.is_null() && is_computed(name) || after.get_attr(name) == Some(value));
    is_unchanged.then(|| Proposal {
        action: Action::Create,
        before: reviewed.before.clone(),
        after: schema.mark_sensitive(&after).mark_sensitive(&config.sensitive_paths()),
        replace_paths: Vec::new(),
        private: reviewed.private.clone(),
        identity: None,
        settled: true,
    })
}
