//! How a block in an override file changes the block of the same name.

use nigari_lang::{Block, Body, BodySchema};
use nigari_value::Span;

use crate::report::Report;

const LIFECYCLE: BodySchema = BodySchema { blocks: &[("lifecycle", &[])], ..BodySchema::EMPTY };
const DEPENDS_ON: BodySchema = BodySchema { optional: &["depends_on"], ..BodySchema::EMPTY };
const FOR_EACH: BodySchema = BodySchema { optional: &["for_each"], ..BodySchema::EMPTY };
const CONDITIONS: &[(&str, &[&str])] = &[("validation", &[]), ("precondition", &[]), ("postcondition", &[])];

/// Arguments replace arguments, and nested blocks replace all of their type, except that `lifecycle`
/// is merged argument by argument.
pub(crate) fn apply(base: &mut Block, changes: &Block, report: &mut Report) {
    let changes = match base.kind.as_str() {
        "provider" => without(&changes.body, &FOR_EACH, report),
        "output" => without(&without_conditions(&changes.body, report), &DEPENDS_ON, report),
        "module" => {
            let changes = without(&keep_providers(&changes.body, report), &DEPENDS_ON, report);
            return merge_with_lifecycle(base, &changes, report);
        }
        _ => return merge_with_lifecycle(base, &without(&changes.body, &DEPENDS_ON, report), report),
    };
    base.body = base.body.overridden_by(&changes);
}

pub(crate) fn without_conditions(changes: &Body, report: &mut Report) -> Body {
    without(changes, &BodySchema { blocks: CONDITIONS, ..BodySchema::EMPTY }, report)
}

/// An override cannot empty `providers`.
fn keep_providers(changes: &Body, report: &mut Report) -> Body {
    let schema = BodySchema { optional: &["providers"], ..BodySchema::EMPTY };
    let (new, rest) = changes.partial_content(&schema, &mut report.diagnostics);
    let emptied = new.expr("providers").is_some_and(|expr| expr.as_map().is_ok_and(<[_]>::is_empty));
    if emptied { rest } else { changes.clone() }
}

fn merge_with_lifecycle(base: &mut Block, changes: &Body, report: &mut Report) {
    let (old, old_rest) = base.body.partial_content(&LIFECYCLE, &mut report.diagnostics);
    let (new, new_rest) = changes.partial_content(&LIFECYCLE, &mut report.diagnostics);
    let fixed =
        BodySchema { required: &[], optional: &["enabled", "replace_triggered_by"], blocks: CONDITIONS };
    let mut lifecycles = old.blocks;
    for mut block in new.blocks {
        block.body = without(&block.body, &fixed, report);
        match lifecycles.first_mut() {
            Some(first) => {
                first.body = first.body.overridden_by(&keep_ignored(&first.body, &block.body, report))
            }
            None => lifecycles.push(block),
        }
    }
    let lifecycles = Body::new(Vec::new(), lifecycles, base.span.clone());
    base.body = old_rest.overridden_by(&new_rest).joined_with(&lifecycles);
}

/// An override cannot take back `ignore_changes = all`, nor empty the list.
fn keep_ignored(base: &Body, changes: &Body, report: &mut Report) -> Body {
    let schema = BodySchema { optional: &["ignore_changes"], ..BodySchema::EMPTY };
    let (old, _) = base.partial_content(&schema, &mut report.diagnostics);
    let (new, rest) = changes.partial_content(&schema, &mut report.diagnostics);
    let all = old.expr("ignore_changes").is_some_and(|expr| expr.as_keyword().as_deref() == Some("all"));
    let emptied = new.expr("ignore_changes").is_some_and(|expr| expr.as_list().is_ok_and(<[_]>::is_empty));
    if all || emptied { rest } else { changes.clone() }
}

/// Takes out what cannot be overridden. OpenTofu refuses some of it and passes over the rest.
fn without(body: &Body, fixed: &BodySchema, report: &mut Report) -> Body {
    let (content, rest) = body.partial_content(fixed, &mut report.diagnostics);
    for attribute in &content.attributes {
        if attribute.name == "depends_on" && !attribute.expr.as_list().is_ok_and(<[_]>::is_empty) {
            refuse(&attribute.name, &attribute.span, report);
        } else {
            ignore(&attribute.name, &attribute.span, report);
        }
    }
    for block in &content.blocks {
        refuse(&block.kind, &block.span, report);
    }
    rest
}

pub(crate) fn refuse(name: &str, span: &Span, report: &mut Report) {
    report.error(span, format!("Cannot override {name}"), "Move it to a file that is not an override file.");
}

pub(crate) fn ignore(name: &str, span: &Span, report: &mut Report) {
    report.warning(span, format!("Override of {name} has no effect"), "Only the overridden file can set it.");
}

pub(crate) fn report_no_base(what: &str, span: &Span, report: &mut Report) {
    report.error(span, "Nothing to override", format!("No other file of this module declares the {what}."));
}
