//! `moved`, `import` and `removed` blocks.

use std::collections::{BTreeMap, HashMap};

use arcstr::ArcStr;
use nigari_lang::{Block, BodySchema, Expr, StepKind, Traversal};
use nigari_value::addr::{self, InstanceKey, Mode};

use super::{constant, language, meta, provider, provisioner};
use crate::passing::Providers;
use crate::report::Report;
use crate::{
    Endpoint, Import, ImportBy, ImportTarget, Module, ModuleId, Moved, ProvisionerWhen, Removed, Resource,
};

const MOVED: BodySchema = BodySchema { required: &["from", "to"], ..BodySchema::EMPTY };
const IMPORT: BodySchema =
    BodySchema { required: &["to"], optional: &["id", "identity", "provider", "for_each"], blocks: &[] };
const REMOVED: BodySchema = BodySchema {
    required: &["from"],
    optional: &[],
    blocks: &[("lifecycle", &[]), ("provisioner", &["type"])],
};
const REMOVED_LIFECYCLE: BodySchema = BodySchema { optional: &["destroy"], ..BodySchema::EMPTY };

/// The address of a module call or a resource, with its keys not yet evaluated.
struct Address {
    module: Vec<(ArcStr, Option<Expr>)>,
    resource: Option<(addr::Resource, Option<Expr>)>,
}

impl Address {
    fn parse(traversal: &Traversal) -> Option<Self> {
        let mut words = vec![(traversal.root.clone(), None)];
        for step in traversal.steps.iter() {
            match (&step.kind, words.last_mut()) {
                (StepKind::Attribute(name), _) => words.push((name.clone(), None)),
                (StepKind::Index(expr), Some((_, key @ None))) => *key = Some(expr.clone()),
                _ => return None,
            }
        }
        let mut module = Vec::new();
        let mut rest = &words[..];
        while let [(keyword, None), call, tail @ ..] = rest
            && keyword == "module"
        {
            module.push(call.clone());
            rest = tail;
        }
        let (mode, rest) = match rest {
            [] => return Some(Self { module, resource: None }),
            [(keyword, None), tail @ ..] if keyword == "data" => (Mode::Data, tail),
            [(keyword, None), tail @ ..] if keyword == "ephemeral" => (Mode::Ephemeral, tail),
            _ => (Mode::Managed, rest),
        };
        let [(kind, None), (name, key)] = rest else { return None };
        let resource = addr::Resource { mode, kind: kind.clone(), name: name.clone() };
        Some(Self { module, resource: Some((resource, key.clone())) })
    }

    /// `None` unless every key is a whole number or a string, written as such.
    fn literal(self, expr: &Expr) -> Option<Endpoint> {
        let key = |key: Option<Expr>| match key {
            None => Some(InstanceKey::None),
            Some(key) => InstanceKey::from_value(key.as_literal()?),
        };
        let module = self.module.into_iter().map(|(name, written)| Some((name, key(written)?)));
        let resource = match self.resource {
            Some((resource, written)) => Some((resource, key(written)?)),
            None => None,
        };
        Some(Endpoint { module: module.collect::<Option<_>>()?, resource, span: expr.span.clone() })
    }
}

fn parse_endpoint(expr: &Expr) -> Option<Endpoint> {
    Address::parse(&expr.as_traversal().ok()?)?.literal(expr)
}

fn endpoint(expr: &Expr, report: &mut Report) -> Option<Endpoint> {
    let in_state =
        |endpoint: &Endpoint| endpoint.resource.as_ref().is_none_or(|(addr, _)| addr.mode != Mode::Ephemeral);
    let endpoint = parse_endpoint(expr).filter(in_state);
    if endpoint.is_none() {
        let detail = "Write the address of a module call, or of a resource that is not ephemeral. \
                      It takes no quotes, and its keys are constants.";
        report.error(&expr.span, "Invalid address", detail);
    }
    endpoint
}

pub(crate) fn moved(block: &Block, report: &mut Report) -> Option<Moved> {
    let content = block.body.content(&MOVED, &mut report.diagnostics);
    let (from, to) = endpoint(content.expr("from")?, report).zip(endpoint(content.expr("to")?, report))?;
    if from.resource.is_some() != to.resource.is_some() {
        report.error(
            &block.span,
            "Invalid moved block",
            "from and to must both be resources or both be modules.",
        );
    }
    Some(Moved { from, to, span: block.span.clone() })
}

pub(crate) fn removed(block: &Block, report: &mut Report) -> Option<Removed> {
    const SUMMARY: &str = "Invalid removed block";
    let body = language::without_terraform(&block.body, &[("connection", &[])], report);
    let content = body.content(&REMOVED, &mut report.diagnostics);
    let from = endpoint(content.expr("from")?, report)?;
    let mut keys = from.module.iter().map(|(_, key)| key).chain(from.resource.iter().map(|(_, key)| key));
    if keys.any(|key| *key != InstanceKey::None) {
        report.error(&from.span, SUMMARY, "from names all instances of a block, so it takes no keys.");
    }
    if from.resource.as_ref().is_some_and(|(resource, _)| resource.mode == Mode::Data) {
        report.error(&from.span, SUMMARY, "A data source needs no removed block; just delete it.");
    }
    let lifecycle = meta::lifecycle(&content, &REMOVED_LIFECYCLE, report);
    let destroy = constant::bool(&lifecycle, "destroy", report).unwrap_or(false);
    if lifecycle.expr("destroy").is_none() {
        let detail =
            "Its objects will be forgotten and not destroyed. Say so with lifecycle { destroy = false }.";
        report.warning(&block.span, "A removed block does not set destroy", detail);
    }
    let provisioners = provisioner::provisioners(&content, report);
    for provisioner in &provisioners {
        if provisioner.when != ProvisionerWhen::Destroy {
            report.error(&provisioner.span, SUMMARY, "Its provisioners must have when = destroy.");
        } else if from.resource.is_none() {
            report.error(&provisioner.span, SUMMARY, "It can have provisioners only if it names a resource.");
        } else if !destroy {
            report.warning(
                &provisioner.span,
                "This provisioner will not run",
                "Its objects are only forgotten.",
            );
        }
    }
    Some(Removed { from, destroy, provisioners, span: block.span.clone() })
}

/// The root module's imports. They come last, because their targets may be in any module.
pub(crate) fn imports(
    blocks: &[Block],
    root: &Module,
    descendants: &BTreeMap<ModuleId, Module>,
    providers: &mut Providers,
    report: &mut Report,
) -> Vec<Import> {
    let mut literal_targets = HashMap::new();
    let mut imports = Vec::new();
    for block in blocks {
        let content = block.body.content(&IMPORT, &mut report.diagnostics);
        let (id, by) = match (content.expr("id"), content.expr("identity")) {
            (Some(id), None) => (id, ImportBy::Id),
            (None, Some(identity)) => (identity, ImportBy::Identity),
            _ => {
                report.error(
                    &block.span,
                    "Invalid import block",
                    "It takes either id or identity, and not both.",
                );
                continue;
            }
        };
        let Some(to_expr) = content.expr("to") else { continue };
        let Some(to) = import_target(to_expr, report) else { continue };
        if let Some(Endpoint { module, resource, span }) = parse_endpoint(to_expr)
            && let Some(first) = literal_targets.insert((module, resource), span)
        {
            report.duplicate(&to.span, &format!("import of {}", to.resource), &first);
        }
        let provider_ref = content.expr("provider").and_then(|expr| provider::reference(expr, report));
        let provider = provider_ref.as_ref().map(|written| written.local.clone());
        let target = target_block(&to, root, descendants);
        if let Some(written) = &provider_ref
            && (!to.module.is_empty()
                || target.is_some_and(|target| {
                    // An implied reference has the span of its block.
                    target.provider_ref.local != written.local || target.provider_ref.span == target.span
                }))
        {
            let detail = "An import uses the provider of its target. Set provider on the resource block, \
                          or providers on its module block.";
            report.error(&written.span, "Unexpected provider in an import block", detail);
        }
        if target.is_none() {
            // No block asks for the provider then, so the import does.
            let implied = || provider::implied_reference(&to.resource, &to.span, report);
            let Some(reference) = provider_ref.or_else(implied) else { continue };
            providers.bind(&reference, report);
        }
        let for_each = content.expr("for_each").cloned();
        imports.push(Import { to, id: id.clone(), by, provider, for_each, span: block.span.clone() });
    }
    imports
}

fn import_target(expr: &Expr, report: &mut Report) -> Option<ImportTarget> {
    match expr.as_keyed_traversal().ok().as_ref().and_then(Address::parse) {
        Some(Address { module, resource: Some((resource, key)) }) if resource.mode == Mode::Managed => {
            Some(ImportTarget { module, resource, key, span: expr.span.clone() })
        }
        _ => {
            let detail = "Write the address of a managed resource instance, without quotes.";
            report.error(&expr.span, "Invalid import address", detail);
            None
        }
    }
}

fn target_block<'a>(
    to: &ImportTarget,
    root: &'a Module,
    descendants: &'a BTreeMap<ModuleId, Module>,
) -> Option<&'a Resource> {
    let mut module = root;
    for (name, _) in &to.module {
        module = descendants.get(module.children.get(name)?)?;
    }
    module.resources.get(&to.resource)
}
