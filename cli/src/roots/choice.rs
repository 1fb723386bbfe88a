//! `-only` and `-changed-since`: which roots a command works on.

use std::collections::BTreeSet;

use globset::GlobBuilder;
use nigari_config::clean_path;
use nigari_roots::RootId;
use nigari_settings::Settings;
use nigari_value::did_you_mean;

use super::{Estate, changes};
use crate::context::Context;
use crate::error::{Error, OrFail, Result};
use crate::flags::ChoiceArgs;

/// With both flags, a root has to meet both.
pub(super) fn choose(
    context: &Context,
    settings: &Settings,
    all: &Estate,
    choice: &ChoiceArgs,
) -> Result<BTreeSet<RootId>> {
    let mut chosen = BTreeSet::from_iter(all.links.roots().filter(|_| choice.only.is_empty()));
    for pattern in &choice.only {
        chosen.extend(matching(all, pattern)?);
    }
    if let Some(reference) = &choice.changed_since {
        let affected = all.links.with_readers(changes::changed_roots(context, settings, all, reference)?);
        chosen.retain(|root| affected.contains(root));
    }
    Ok(chosen)
}

fn matching(all: &Estate, pattern: &str) -> Result<Vec<RootId>> {
    let cleaned = clean_path(pattern);
    let glob = GlobBuilder::new(&cleaned).literal_separator(true).build().or_fail("Invalid -only")?;
    let glob = glob.compile_matcher();
    let matches =
        |root: &RootId| !pattern.is_empty() && (all.path(*root) == cleaned || glob.is_match(all.path(*root)));
    let found = Vec::from_iter(all.links.roots().filter(matches));
    if found.is_empty() {
        let hint = did_you_mean(&cleaned, all.links.roots().map(|root| all.path(root)));
        let detail = format!(
            "`*` stays within a folder's name, and `**` does not. `nigari roots` lists the roots.{hint}"
        );
        return Err(Error::new(format!("-only={pattern} matches no root"), detail));
    }
    Ok(found)
}
