//! The arguments and nested blocks that several kinds of block share.

use nigari_lang::{Block, Body, BodySchema, Content, Expr, references};

use super::language;
use crate::report::Report;
use crate::{Condition, DependsOn, Reference, Repetition, Subject};

const CONDITION: BodySchema = BodySchema { required: &["condition", "error_message"], ..BodySchema::EMPTY };

/// The block of a type that may appear once.
pub(crate) fn single<'a>(content: &'a Content, kind: &str, report: &mut Report) -> Option<&'a Block> {
    let mut blocks = content.blocks.iter().filter(|block| block.kind == kind);
    let first = blocks.next()?;
    for block in blocks {
        report.duplicate(&block.span, &format!("{kind} block"), &first.span);
    }
    Some(first)
}

/// The content of the `lifecycle` block, which is empty if there is none.
pub(crate) fn lifecycle(content: &Content, schema: &BodySchema, report: &mut Report) -> Content {
    match single(content, "lifecycle", report) {
        Some(block) => language::without_terraform(&block.body, &[("action_trigger", &[])], report)
            .content(schema, &mut report.diagnostics),
        None => Content { attributes: Vec::new(), blocks: Vec::new() },
    }
}

/// Adds the `_` block, whose arguments are ordinary even where they have the name of a meta-argument.
pub(crate) fn with_escaped(rest: Body, content: &Content, report: &mut Report) -> Body {
    match single(content, "_", report) {
        Some(escaped) => rest.joined_with(&escaped.body),
        None => rest,
    }
}

/// Refuses the arguments and blocks with these names.
pub(crate) fn refuse(content: &Content, names: &[&str], place: &str, report: &mut Report) {
    let attributes = content.attributes.iter().map(|attribute| (&attribute.name, &attribute.name_span));
    let blocks = content.blocks.iter().map(|block| (&block.kind, &block.kind_span));
    for (name, span) in attributes.chain(blocks).filter(|(name, _)| names.contains(&name.as_str())) {
        report.error(span, format!("Unexpected {name}"), format!("{name} cannot be used in {place}."));
    }
}

/// An override file may add a second of them. As in OpenTofu, `count` then wins.
pub(crate) fn repetition(content: &Content, lifecycle: &Content, report: &mut Report) -> Repetition {
    let written = [
        content.expr("count").cloned().map(Repetition::Count),
        lifecycle.expr("enabled").cloned().map(Repetition::Enabled),
        content.expr("for_each").cloned().map(Repetition::ForEach),
    ];
    let mut files = std::collections::BTreeSet::new();
    let mut spans = written.iter().flatten().filter_map(Repetition::expr).map(|expr| &expr.span);
    if let Some(second) = spans.find(|span| !files.insert(&span.file)) {
        let detail = "A block can have only one of count, for_each and enabled.";
        report.error(second, "Conflicting repetition arguments", detail);
    }
    written.into_iter().flatten().next().unwrap_or(Repetition::Single)
}

/// The items of an argument that must be written as a list.
pub(crate) fn items<'a>(content: &'a Content, name: &str, report: &mut Report) -> &'a [Expr] {
    let Some(expr) = content.expr(name) else { return &[] };
    expr.as_list().unwrap_or_else(|_| {
        let detail = format!("{name} must be written as a list in brackets; it cannot be computed.");
        report.error(&expr.span, format!("Invalid {name} argument"), detail);
        &[]
    })
}

/// Accepts, with a warning, the quotes that very old configurations put around references and keywords.
pub(crate) fn unquoted(expr: &Expr, report: &mut Report) -> Expr {
    let Some(bare) = expr.unquoted() else { return expr.clone() };
    report.warning(
        &expr.span,
        "Needless quotes",
        "This is a reference or a keyword; write it without quotes.",
    );
    bare
}

pub(crate) fn depends_on(content: &Content, report: &mut Report) -> Vec<DependsOn> {
    let entries = items(content, "depends_on", report);
    entries.iter().filter_map(|entry| dependency(&unquoted(entry, report), report)).collect()
}

fn dependency(expr: &Expr, report: &mut Report) -> Option<DependsOn> {
    let traversal = report.ok(expr.as_traversal())?;
    let Reference { subject, steps } = report.ok(Reference::parse(&traversal))?;
    let rest = traversal.steps.get(steps..).unwrap_or_default();
    let indexed = usize::from(rest.first().is_some_and(|step| step.key().is_some()));
    let allowed = match subject {
        Subject::Resource(_) => indexed,
        Subject::Call(_) => indexed + 1,
        _ => 0,
    };
    let is_own =
        matches!(subject, Subject::EachKey | Subject::EachValue | Subject::CountIndex | Subject::SelfObject);
    if is_own {
        report.mismatch(
            &expr.span,
            "Invalid depends_on entry",
            format!("{subject} has no value in depends_on."),
        );
    } else if rest.len() > allowed {
        let detail = format!("depends_on takes whole objects, such as {subject}, and not their attributes.");
        report.mismatch(&expr.span, "Invalid depends_on entry", detail);
    }
    Some(DependsOn { subject, expr: report.ok(expr.as_native())? })
}

pub(crate) fn conditions(content: &Content, kind: &str, report: &mut Report) -> Vec<Condition> {
    let blocks = content.blocks.iter().filter(|block| block.kind == kind);
    blocks.filter_map(|block| condition(block, report)).collect()
}

fn condition(block: &Block, report: &mut Report) -> Option<Condition> {
    let content = block.body.content(&CONDITION, &mut report.diagnostics);
    let condition = content.expr("condition")?.clone();
    if references(&condition).is_empty() {
        let detail = "The condition refers to nothing, so its result would always be the same.";
        report.error(&condition.span, format!("Invalid {} block", block.kind), detail);
    }
    Some(Condition {
        condition,
        error_message: content.expr("error_message")?.clone(),
        span: block.span.clone(),
    })
}

pub(crate) fn refers_to(expr: &Expr, subject: &Subject) -> bool {
    let found = references(expr);
    found
        .iter()
        .any(|found| Reference::parse(&found.traversal).is_ok_and(|parsed| parsed.subject == *subject))
}
