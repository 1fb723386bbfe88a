//! `resource`, `data`, `ephemeral` and `check` blocks.

use nigari_lang::{Block, BodySchema, Content, Expr, StepKind, functions, references};
use nigari_value::addr::Mode;

use super::{constant, meta, provider, provisioner};
use crate::declarations::{check_name, label, resource_addr};
use crate::passing::Providers;
use crate::report::Report;
use crate::{
    AddressStep, Check, IgnoreChanges, Lifecycle, Reference, ReplaceTrigger, Resource, Subject, Table,
};

const RESOURCE: BodySchema = BodySchema {
    required: &[],
    optional: &["count", "for_each", "provider", "depends_on"],
    blocks: &[
        ("lifecycle", &[]),
        ("locals", &[]),
        ("_", &[]),
        ("connection", &[]),
        ("provisioner", &["type"]),
    ],
};

/// A data source may have blocks of its own named `connection` or `provisioner`.
const DATA: BodySchema =
    BodySchema { blocks: &[("lifecycle", &[]), ("locals", &[]), ("_", &[])], ..RESOURCE };

const LIFECYCLE: BodySchema = BodySchema {
    required: &[],
    optional: &[
        "enabled",
        "create_before_destroy",
        "prevent_destroy",
        "destroy",
        "ignore_changes",
        "replace_triggered_by",
    ],
    blocks: &[("precondition", &[]), ("postcondition", &[])],
};

const MANAGED_ONLY: &[&str] = &[
    "create_before_destroy",
    "prevent_destroy",
    "destroy",
    "ignore_changes",
    "replace_triggered_by",
    "connection",
    "provisioner",
];

const CHECK: BodySchema =
    BodySchema { blocks: &[("data", &["type", "name"]), ("assert", &[])], ..BodySchema::EMPTY };

pub(crate) fn resource(block: &Block, providers: &mut Providers, report: &mut Report) -> Option<Resource> {
    let addr = resource_addr(block);
    let schema = if addr.mode == Mode::Data { &DATA } else { &RESOURCE };
    let (content, rest) = block.body.partial_content(schema, &mut report.diagnostics);
    let lifecycle = meta::lifecycle(&content, &LIFECYCLE, report);
    let place = format!("{} blocks", block.kind);
    meta::refuse(&content, &["locals"], &place, report);
    if addr.mode != Mode::Managed {
        meta::refuse(&content, MANAGED_ONLY, &place, report);
        meta::refuse(&lifecycle, MANAGED_ONLY, &place, report);
    }
    let provider_ref = match content.expr("provider") {
        Some(expr) => provider::reference(expr, report)?,
        None => provider::implied_reference(&addr, &block.span, report)?,
    };
    let provisioners = provisioner::provisioners(&content, report);
    let resource = Resource {
        repetition: meta::repetition(&content, &lifecycle, report),
        depends_on: meta::depends_on(&content, report),
        provider: providers.bind(&provider_ref, report),
        provider_ref,
        lifecycle: Lifecycle {
            create_before_destroy: constant::bool(&lifecycle, "create_before_destroy", report),
            prevent_destroy: prevent_destroy(&lifecycle, report),
            skip_destroy: constant::bool(&lifecycle, "destroy", report) == Some(false),
            ignore_changes: ignore_changes(&lifecycle, report),
            replace_triggered_by: (meta::items(&lifecycle, "replace_triggered_by", report).iter())
                .filter_map(|entry| trigger(entry, report))
                .collect(),
        },
        preconditions: meta::conditions(&lifecycle, "precondition", report),
        postconditions: meta::conditions(&lifecycle, "postcondition", report),
        connection: provisioner::connection(&content, provisioners.iter().map(|step| step.when), report),
        provisioners,
        check: None,
        body: meta::with_escaped(rest, &content, report),
        span: block.span.clone(),
        addr,
    };
    let itself = Subject::Resource(resource.addr.clone());
    for rule in resource.preconditions.iter().chain(&resource.postconditions) {
        if meta::refers_to(&rule.condition, &itself) || meta::refers_to(&rule.error_message, &itself) {
            let detail =
                format!("A condition of {itself} cannot refer to it by name. A postcondition can use self.");
            report.error(&rule.span, "Condition refers to its own resource", detail);
        }
    }
    Some(resource)
}

fn prevent_destroy(lifecycle: &Content, report: &mut Report) -> Option<Expr> {
    let expr = lifecycle.expr("prevent_destroy")?;
    if !(references(expr).is_empty() && functions(expr).is_empty()) {
        return Some(expr.clone());
    }
    let prevents = constant::bool(lifecycle, "prevent_destroy", report)?;
    prevents.then(|| Expr::literal(true.into(), expr.span.clone()))
}

fn ignore_changes(lifecycle: &Content, report: &mut Report) -> IgnoreChanges {
    if lifecycle.expr("ignore_changes").and_then(Expr::as_keyword).as_deref() == Some("all") {
        return IgnoreChanges::All;
    }
    let mut paths = Vec::new();
    for entry in meta::items(lifecycle, "ignore_changes", report) {
        match meta::unquoted(entry, report).as_traversal() {
            Ok(traversal)
                if !traversal
                    .steps
                    .iter()
                    .any(|step| step.literal_key().is_some_and(|key| key.is_null())) =>
            {
                paths.push((traversal.to_path(), entry.span.clone()));
            }
            _ => {
                let detail = "Name an argument, with constant keys only, or write ignore_changes = all.";
                report.error(&entry.span, "Invalid ignore_changes entry", detail);
            }
        }
    }
    IgnoreChanges::Paths(paths)
}

fn trigger(entry: &Expr, report: &mut Report) -> Option<ReplaceTrigger> {
    let trigger = parse_trigger(entry);
    if trigger.is_none() {
        let detail = "An entry of replace_triggered_by is a managed resource, an instance of one or an \
                      attribute of one. Its keys can use only count.index and each.key.";
        report.error(&entry.span, "Invalid replace_triggered_by entry", detail);
    }
    trigger
}

fn parse_trigger(entry: &Expr) -> Option<ReplaceTrigger> {
    let traversal = entry.as_keyed_traversal().ok()?;
    let Reference { subject: Subject::Resource(resource), steps } = Reference::parse(&traversal).ok()? else {
        return None;
    };
    let own_key = |key: &Expr| {
        references(key).iter().all(|found| {
            let subject = Reference::parse(&found.traversal).map(|parsed| parsed.subject);
            matches!(subject, Ok(Subject::CountIndex | Subject::EachKey))
        })
    };
    let steps = traversal.steps.iter().skip(steps).map(|step| match &step.kind {
        StepKind::Attribute(name) => Some(AddressStep::Attr(name.clone())),
        StepKind::Index(key) if own_key(key) => Some(AddressStep::Index(key.clone())),
        _ => None,
    });
    Some(ReplaceTrigger { resource, steps: steps.collect::<Option<_>>()?, span: entry.span.clone() })
}

/// Decodes a check, and adds its data source to `resources`.
pub(crate) fn check(
    block: &Block,
    resources: &mut Table<nigari_value::addr::Resource, Resource>,
    providers: &mut Providers,
    report: &mut Report,
) -> Check {
    let name = label(block, 0);
    let content = block.body.content(&CHECK, &mut report.diagnostics);
    if content.blocks_of("assert").next().is_none() {
        report.error(&block.span, "Check without an assertion", "A check block needs an assert block.");
    }
    let data = meta::single(&content, "data", report).and_then(|data| {
        data.labels.iter().for_each(|label| check_name(&label.text, &label.span, report));
        let (nested, _) = data.body.partial_content(&DATA, &mut report.diagnostics);
        meta::refuse(&nested, &["count", "for_each", "lifecycle"], "the data source of a check", report);
        let data = Resource { check: Some(name.clone()), ..resource(data, providers, report)? };
        let (addr, span) = (data.addr.clone(), data.span.clone());
        if let Some(first) = resources.insert(addr.clone(), data) {
            report.duplicate(&span, &format!("data block {addr}"), &first.span);
        }
        Some(addr)
    });
    Check { name, data, asserts: meta::conditions(&content, "assert", report), span: block.span.clone() }
}
