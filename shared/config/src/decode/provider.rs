//! `provider` blocks, `required_providers`, and references to provider configurations.

use arcstr::ArcStr;
use nigari_lang::{Attribute, Block, BodySchema, Expr, StepKind, evaluate_constant};
use nigari_value::addr::{self, ProviderConfigAddr, ProviderSource};
use nigari_value::{Kind, Span, Value};

use super::{constant, meta};
use crate::early::Early;
use crate::report::Report;
use crate::{
    Constrained, Constraints, LocalProvider, ProviderBlock, ProviderForEach, ProviderMeta, ProviderRef,
    Registry, RequiredProvider,
};

const PROVIDER: BodySchema = BodySchema {
    required: &[],
    optional: &["alias", "version", "for_each", "count", "depends_on", "source"],
    blocks: &[("_", &[]), ("lifecycle", &[]), ("locals", &[])],
};

pub(crate) fn check_local_name(name: &str, span: &Span, report: &mut Report) -> Option<()> {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
    if name.split('-').all(is_word) {
        return Some(());
    }
    let rule = "A provider's local name has only lowercase letters, digits and single dashes between them.";
    report.error(span, format!("Invalid provider name {name:?}"), rule);
    None
}

fn version(expr: &Expr, report: &mut Report) -> Option<Constraints> {
    let text = constant::string_of(expr, "version", report)?;
    constant::constraints(&text, Constrained::Provider, &expr.span, report)
}

pub(crate) fn requirement(entry: &Attribute, registry: Registry, report: &mut Report) -> RequiredProvider {
    check_local_name(&entry.name, &entry.name_span, report);
    let mut required = RequiredProvider {
        source: registry.implied_provider(&entry.name),
        version: None,
        aliases: Vec::new(),
    };
    let Ok(items) = entry.expr.as_map() else {
        return RequiredProvider { version: version(&entry.expr, report), ..required };
    };
    for item in items {
        let Some(key) = constant::string_of(&item.key, "key", report) else { continue };
        match key.as_str() {
            "version" => required.version = version(&item.value, report),
            "source" => required.source = source(&item.value, registry, report).unwrap_or(required.source),
            "configuration_aliases" => {
                let entries = report.ok(item.value.as_list()).unwrap_or_default();
                required.aliases =
                    entries.iter().filter_map(|expr| alias(expr, &entry.name, report)).collect();
            }
            _ => {
                let detail = "An entry of required_providers takes source, version and configuration_aliases. \
                              A provider's own arguments belong in a provider block.";
                report.error(&item.key.span, format!("Unexpected {key}"), detail);
            }
        }
    }
    required
}

fn source(expr: &Expr, registry: Registry, report: &mut Report) -> Option<ProviderSource> {
    let text = constant::string_of(expr, "source", report)?;
    let invalid = |cause| report.error(&expr.span, "Invalid provider source", format!("{cause}."));
    registry.provider(&text).map_err(invalid).ok()
}

fn alias(expr: &Expr, provider: &str, report: &mut Report) -> Option<ArcStr> {
    let ProviderRef { local, key, .. } = reference(expr, report)?;
    if local.name != provider || key.is_some() {
        report.error(&expr.span, "Invalid configuration alias", format!("Write {provider}.ALIAS."));
    }
    local.alias
}

pub(crate) fn reference(expr: &Expr, report: &mut Report) -> Option<ProviderRef> {
    let parsed = meta::unquoted(expr, report).as_keyed_traversal().ok().and_then(|traversal| {
        let (alias, key) = match &traversal.steps.iter().map(|step| &step.kind).collect::<Vec<_>>()[..] {
            [] => (None, None),
            [StepKind::Attribute(alias)] => (Some(alias.clone()), None),
            [StepKind::Attribute(alias), StepKind::Index(key)] => (Some(alias.clone()), Some(key.clone())),
            _ => return None,
        };
        Some(ProviderRef {
            local: LocalProvider { name: traversal.root, alias },
            key,
            span: expr.span.clone(),
        })
    });
    let Some(parsed) = parsed else {
        report.error(&expr.span, "Invalid provider reference", "Write NAME, NAME.ALIAS or NAME.ALIAS[KEY].");
        return None;
    };
    check_local_name(&parsed.local.name, &expr.span, report).map(|()| parsed)
}

/// The default configuration of the provider that the first word of a resource's type names.
pub(crate) fn implied_reference(
    addr: &addr::Resource,
    span: &Span,
    report: &mut Report,
) -> Option<ProviderRef> {
    let name = addr.implied_provider().to_lowercase();
    check_local_name(&name, span, report)?;
    Some(ProviderRef {
        local: LocalProvider { name: name.into(), alias: None },
        key: None,
        span: span.clone(),
    })
}

pub(crate) fn block(
    block: &Block,
    local: &LocalProvider,
    addr: ProviderConfigAddr,
    early: &Early,
    report: &mut Report,
) -> ProviderBlock {
    check_local_name(&local.name, &block.span, report);
    let (content, rest) = block.body.partial_content(&PROVIDER, &mut report.diagnostics);
    meta::refuse(
        &content,
        &["count", "depends_on", "source", "lifecycle", "locals"],
        "provider blocks",
        report,
    );
    let version = content.expr("version").and_then(|expr| {
        report.warning(&expr.span, "Version in a provider block", "Move it to required_providers.");
        version(expr, report)
    });
    let for_each = content.expr("for_each").map(|expr| {
        if local.alias.is_none() {
            report.error(
                &expr.span,
                "for_each without an alias",
                "A provider block with for_each needs an alias.",
            );
        }
        let value = report.ok(early.evaluate(expr)).filter(Value::is_wholly_known);
        let instances = value.and_then(|value| {
            let invalid = |cause| report.error(&expr.span, "Invalid for_each argument", cause);
            instances(&value).map_err(invalid).ok()
        });
        ProviderForEach { expr: expr.clone(), instances }
    });
    let body = meta::with_escaped(rest, &content, report);
    ProviderBlock { local: local.clone(), addr, for_each, version, body, span: block.span.clone() }
}

fn instances(value: &Value) -> Result<Vec<(ArcStr, Value)>, &'static str> {
    const SHAPE: &str = "for_each takes a map, an object or a set of strings, and no null.";
    if !value.marks().is_empty() {
        return Err("for_each cannot be sensitive or ephemeral, because its keys appear in addresses.");
    }
    match value.kind() {
        Kind::Set(_) => {
            value.values().map(|item| Ok((item.as_arcstr().ok_or(SHAPE)?.clone(), item.clone()))).collect()
        }
        _ => value.as_entries().map(<[_]>::to_vec).ok_or(SHAPE),
    }
}

pub(crate) fn meta(block: &Block, name: &str, source: ProviderSource, report: &mut Report) -> ProviderMeta {
    check_local_name(name, &block.span, report);
    for attribute in block.body.attributes(&mut report.diagnostics) {
        report.ok(evaluate_constant(&attribute.expr));
    }
    ProviderMeta { source, body: block.body.clone(), span: block.span.clone() }
}
