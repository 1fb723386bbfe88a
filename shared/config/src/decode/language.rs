//! Which language a module is written in: its version constraints, its edition, and what only Terraform has.

use nigari_lang::{Block, Body, BodySchema, Content, Expr};
use nigari_value::Value;

use super::constant;
use crate::report::Report;
use crate::{ACCEPTED_VERSION, Constrained, LANGUAGE_VERSION};

const LANGUAGE: BodySchema =
    BodySchema { required: &[], optional: &["edition", "experiments"], blocks: &[("compatible_with", &[])] };

/// Any other argument is for other software.
const COMPATIBLE_WITH: BodySchema = BodySchema { optional: &["opentofu"], ..BodySchema::EMPTY };

/// Checks a `language` block, and gives its constraints on OpenTofu's version.
pub(crate) fn block(block: &Block, report: &mut Report) -> Vec<Expr> {
    let content = block.body.content(&LANGUAGE, &mut report.diagnostics);
    check_dialect(&content, ("edition", "tofu2024"), report);
    let constraint = |block: &Block| {
        block.body.partial_content(&COMPATIBLE_WITH, &mut report.diagnostics).0.expr("opentofu").cloned()
    };
    let constraints: Vec<_> = content.blocks.iter().filter_map(constraint).collect();
    if let [first, second, ..] = &constraints[..] {
        report.duplicate(&second.span, "constraint on OpenTofu", &first.span);
    }
    constraints
}

/// Refuses any experiment, and any value of the edition's argument but the one given.
pub(crate) fn check_dialect(content: &Content, (argument, edition): (&str, &str), report: &mut Report) {
    if let Some(experiments) =
        content.expr("experiments").filter(|expr| !expr.as_list().is_ok_and(<[_]>::is_empty))
    {
        report.error(&experiments.span, "Experiments are not supported", "Remove this argument.");
    }
    if let Some(other) = content.expr(argument).filter(|expr| expr.as_keyword().as_deref() != Some(edition)) {
        report.error(&other.span, "Unsupported language edition", format!("The only edition is {edition}."));
    }
}

/// Whether the constraints that are meant for OpenTofu are met.
pub(crate) fn check_versions<'a>(constraints: impl Iterator<Item = &'a Expr>, report: &mut Report) -> bool {
    let mut met = true;
    for expr in constraints.filter(|expr| !expr.as_literal().is_some_and(Value::is_null)) {
        let Some(text) = constant::string_of(expr, "version", report) else { continue };
        let Some(allowed) = constant::constraints(&text, Constrained::Module, &expr.span, report) else {
            continue;
        };
        if allowed.names_prerelease() {
            report.error(&expr.span, "Invalid version constraint", "It cannot name a pre-release.");
        } else if !allowed.allows(&LANGUAGE_VERSION) && !allowed.allows(&ACCEPTED_VERSION) {
            let detail = format!(
                "This module asks for OpenTofu {text:?}. nigari has the language of {LANGUAGE_VERSION}, and accepts \
                 that of {ACCEPTED_VERSION}."
            );
            report.error(&expr.span, "Unsupported OpenTofu Core version", detail);
            met = false;
        }
    }
    met
}

/// Refuses by name the blocks that only Terraform has at this place, and gives the rest of the body.
pub(crate) fn without_terraform(body: &Body, blocks: &[(&str, &[&str])], report: &mut Report) -> Body {
    let (found, rest) =
        body.partial_content(&BodySchema { blocks, ..BodySchema::EMPTY }, &mut report.diagnostics);
    for Block { kind, span, .. } in &found.blocks {
        let detail =
            format!("Here, {kind} blocks are Terraform's own. Neither OpenTofu nor nigari has them.");
        report.error(span, format!("Terraform's {kind} block is not supported"), detail);
    }
    rest
}
