//! `module` blocks.

use arcstr::ArcStr;
use nigari_lang::{Block, BodySchema, Content, Expr, TypeConstraint, dropped_attributes};
use nigari_value::{Diagnostic, Diagnostics, Type, Value, convert};

use super::{constant, meta, provider};
use crate::declarations::label;
use crate::early::Early;
use crate::report::Report;
use crate::{Argument, Constrained, Module, ModuleCall, ModuleSource, PassedProvider, Registry};

const CALL: BodySchema = BodySchema {
    required: &["source"],
    optional: &["version", "count", "for_each", "depends_on", "providers"],
    blocks: &[("_", &[]), ("lifecycle", &[]), ("locals", &[]), ("provider", &["type"])],
};

const LIFECYCLE: BodySchema = BodySchema { optional: &["enabled"], ..BodySchema::EMPTY };

/// Whether a name has a meaning of its own in a `module` block.
pub(crate) fn is_reserved(name: &str) -> bool {
    CALL.required.contains(&name)
        || CALL.optional.contains(&name)
        || CALL.blocks.iter().any(|(kind, _)| *kind == name)
}

pub(crate) fn call(
    block: &Block,
    early: &Early,
    registry: Registry,
    report: &mut Report,
) -> Option<ModuleCall> {
    let (content, rest) = block.body.partial_content(&CALL, &mut report.diagnostics);
    meta::refuse(&content, &["locals", "provider"], "module blocks", report);
    let lifecycle = meta::lifecycle(&content, &LIFECYCLE, report);
    let repetition = meta::repetition(&content, &lifecycle, report);
    let depends_on = meta::depends_on(&content, report);
    let providers = passed_providers(&content, report);
    let body = meta::with_escaped(rest, &content, report);
    let arguments = body.attributes(&mut report.diagnostics);
    let before =
        || body.base().attributes(&mut Diagnostics::new()).into_iter().map(|each| each.name).collect();
    let overridden = body.is_overridden().then(before);

    let source_expr = content.expr("source")?;
    let Some(source_text) = early_string(source_expr, "source", early, report)?.as_str().map(ArcStr::from)
    else {
        report.error(&source_expr.span, "Invalid module source", "source must not be null.");
        return None;
    };
    let invalid = |error| report.error(&source_expr.span, "Invalid module source", format!("Here, {error}."));
    let source = ModuleSource::parse(&source_text, registry).map_err(invalid).ok()?;

    let (mut version, mut version_text) = (None, None);
    if let Some(expr) = content.expr("version")
        && let Some(text) = early_string(expr, "version", early, report)?.as_str()
    {
        if !matches!(source, ModuleSource::Registry { .. }) {
            let detail =
                format!("Only a module from a registry has versions, and {source_text:?} is not one.");
            report.error(&expr.span, "Unexpected version", detail);
            return None;
        }
        version = Some(constant::constraints(text, Constrained::Module, &expr.span, report)?);
        version_text = Some(text.into());
    }
    Some(ModuleCall {
        name: label(block, 0),
        source,
        source_text,
        version,
        version_text,
        repetition,
        depends_on,
        providers,
        overridden,
        arguments: (arguments.into_iter())
            .map(|argument| (argument.name, Argument { expr: argument.expr, span: argument.name_span }))
            .collect(),
        span: block.span.clone(),
    })
}

/// A known string or null.
fn early_string(expr: &Expr, name: &str, early: &Early, report: &mut Report) -> Option<Value> {
    let value = report.ok(early.evaluate(expr))?;
    let cause = match convert(&value, &Type::String) {
        _ if !value.marks().is_empty() => {
            "it cannot be sensitive or ephemeral, since init records it".to_owned()
        }
        Ok(text) if text.is_wholly_known() => return Some(text),
        Ok(_) => format!("it needs a value for {}", early.unset_variables()),
        Err(error) => error.to_string(),
    };
    report.error(
        &expr.span,
        format!("Invalid module {name}"),
        format!("Unsuitable value for {name}: {cause}."),
    );
    None
}

pub(crate) fn passed_providers(content: &Content, report: &mut Report) -> Vec<PassedProvider> {
    let items = content.expr("providers").and_then(|expr| report.ok(expr.as_map())).unwrap_or_default();
    let mut passed = crate::Table::<_, PassedProvider>::default();
    for item in items {
        let in_child = provider::reference(&item.key, report);
        let Some((in_child, in_parent)) = in_child.zip(provider::reference(&item.value, report)) else {
            continue;
        };
        if in_child.key.is_some() {
            report.error(&in_child.span, "Unexpected instance key", "Only the right side can have a key.");
        }
        if let Some(first) = passed.get(&in_child.local) {
            report.duplicate(&in_child.span, &format!("entry for {}", in_child.local), &first.in_child.span);
        }
        passed.insert(in_child.local.clone(), PassedProvider { in_child, in_parent });
    }
    passed.into_values().collect()
}

/// Compares a call's arguments with the variables of the module that it calls.
pub(crate) fn check_arguments(call: &ModuleCall, child: &Module, report: &mut Report) {
    for (name, argument) in &call.arguments {
        let detail = || format!("The module that module.{} calls has no variable named {name}.", call.name);
        match child.variables.get(name) {
            Some(variable) => {
                let dropped =
                    |ty: &TypeConstraint| dropped_attributes(&argument.expr, &ty.ty, &format!("var.{name}"));
                report.mismatches.extend(variable.constraint.iter().flat_map(dropped));
            }
            // An override may point the call at a stand-in that takes less.
            None if call.overridden.is_some() => {
                report
                    .mismatches
                    .push(Diagnostic::warning("Module argument is ignored", detail()).at(&argument.span));
            }
            None => report.mismatch(&argument.span, "Unexpected module argument", detail()),
        }
    }
    let is_set = |name| {
        call.overridden.as_ref().map_or(call.arguments.contains_key(name), |names| names.contains(name))
    };
    let required = child.variables.values().filter(|variable| variable.default.is_none());
    for variable in required.filter(|variable| !is_set(&variable.name)) {
        let place = if call.overridden.is_some() { ", outside the override files" } else { "" };
        let detail = format!("module.{} must set {}, which has no default{place}.", call.name, variable.name);
        report.mismatch(&call.span, "Missing module argument", detail);
    }
}
