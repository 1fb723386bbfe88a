//! `nigari roots`: the roots that `-all` works on and their links, as a table, as JSON, or for Graphviz.

use std::collections::BTreeSet;
use std::fmt::Write;

use nigari_render::text::{dot_string, harmless};
use nigari_value::{Diagnostic, Severity};
use serde_json::json;

use crate::context::Context;
use crate::error::{OrFail, Result};
use crate::flags::{ChoiceArgs, JsonArgs, VarArgs};
use crate::roots::{Estate, Surveyed};

const EXAMPLES: &str = "Examples:
  nigari roots
  nigari roots -changed-since=origin/main -json | jq -r '.[].path'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    format: JsonArgs,
    #[command(flatten)]
    choice: ChoiceArgs,
    #[command(flatten)]
    variables: VarArgs,
}

pub fn run(args: Args, context: &Context) -> Result {
    let (ui, estate) = (&context.ui, Estate::find(context, &args.choice, &args.variables)?);
    let document = || {
        serde_json::to_vec_pretty(&Vec::from_iter(estate.roots.iter().map(to_json)))
            .or_fail("Cannot write JSON")
    };
    args.format.show(ui, document, || {
        let row = |it: &Surveyed| {
            let after = it.after.iter().map(|path| format!("after {path}"));
            let waits = Vec::from_iter(it.targets().into_iter().map(str::to_owned).chain(after)).join(", ");
            let state = it.place.as_ref().map_or("?".to_owned(), |place| match place.file() {
                Some(file) => file.strip_prefix(&context.dir).unwrap_or(file).display().to_string(),
                None => place.to_string(),
            });
            [&it.root.path, &state, &waits].map(|cell| harmless(cell).to_string())
        };
        ui.table(["ROOT", "STATE", "READS"], estate.roots.iter().map(row));
        let (mut unlinked, mut problems) = (String::new(), String::new());
        for it @ Surveyed { root, problem, .. } in &estate.roots {
            it.unlinked()
                .iter()
                .for_each(|(block, why)| _ = write!(unlinked, "\n  {}: {block}: {why}", root.path));
            problem.iter().for_each(|problem| _ = write!(problems, "\n  {}: {problem}", root.path));
        }
        if !unlinked.is_empty() {
            ui.warn(
                "Some remote states are linked to no root",
                format!("They are read as they are stored:{unlinked}"),
            );
        }
        if !problems.is_empty() {
            ui.warn(
                "Some roots could not be read in full",
                format!("Links from or to them may be missing:{problems}"),
            );
        }
        Ok(())
    })?;
    let warning = |error| Diagnostic { severity: Severity::Warning, ..error };
    ui.diagnostics(&estate.shared_states.iter().cloned().map(warning).collect());
    Ok(())
}

fn to_json(it: &Surveyed) -> serde_json::Value {
    let unlinked = it.unlinked().into_iter().map(|(block, why)| json!({ "address": block, "reason": why }));
    json!({
        "path": it.root.path,
        "reads": it.targets(),
        "after": it.after,
        "state": it.place.as_ref().map(ToString::to_string),
        "unlinked": Vec::from_iter(unlinked),
        "problem": it.problem,
    })
}

/// For `graph -all`. As for a plan's operations, arrows point to those that wait.
pub(super) fn dot(estate: &Estate) -> String {
    let mut text = "digraph {\n  rankdir = LR\n  node [shape = box]\n".to_owned();
    let chosen = BTreeSet::from_iter(estate.roots.iter().map(|it| it.root.path.as_str()));
    let waited = estate
        .roots
        .iter()
        .flat_map(|it| it.targets().into_iter().chain(it.after.iter().map(String::as_str)));
    for path in &chosen {
        let _ = writeln!(text, "  {}", dot_string(path));
    }
    for path in BTreeSet::from_iter(waited).difference(&chosen) {
        let _ = writeln!(text, "  {} [color = gray, fontcolor = gray]", dot_string(path));
    }
    for it in &estate.roots {
        let (reader, targets) = (dot_string(&it.root.path), it.targets());
        for target in &targets {
            let _ = writeln!(text, "  {} -> {reader}", dot_string(target));
        }
        for first in it.after.iter().filter(|path| !targets.contains(path.as_str())) {
            let _ = writeln!(text, "  {} -> {reader} [style = dashed]", dot_string(first));
        }
    }
    text + "}\n"
}
