//! The `encryption` block: its parts, how an override file or `TF_ENCRYPTION` changes them, and their evaluation.

use arcstr::ArcStr;
use nigari_lang::{
    Block, Body, BodySchema, CallError, Content, Error, Expr, Keys, Resolved, Scope, Traversal, parse_json,
    parse_native,
};
use nigari_value::{Diagnostic, Diagnostics, Span, Value};

use crate::declarations::{Declarations, label};
use crate::decode::constant;
use crate::early::Early;
use crate::report::Report;
use crate::{Loaded, RootModule, Table};

const TYPE_AND_NAME: &[&str] = &["type", "name"];
const ENCRYPTION: BodySchema = BodySchema {
    blocks: &[
        ("key_provider", TYPE_AND_NAME),
        ("method", TYPE_AND_NAME),
        ("state", &[]),
        ("plan", &[]),
        ("remote_state_data_sources", &[]),
    ],
    ..BodySchema::EMPTY
};
const REMOTE: BodySchema =
    BodySchema { blocks: &[("default", &[]), ("remote_state_data_source", &["name"])], ..BodySchema::EMPTY };
const TARGET: BodySchema = BodySchema { required: &[], optional: &["method"], blocks: &[("fallback", &[])] };
const ENFORCEABLE: BodySchema = BodySchema { optional: &["method", "enforced"], ..TARGET };
const ALIAS: BodySchema = BodySchema { optional: &["encrypted_metadata_alias"], ..BodySchema::EMPTY };
const ENDPOINTS: BodySchema = BodySchema { blocks: &[("endpoints", &[])], ..BodySchema::EMPTY };

/// The blocks of an `encryption` block, not yet evaluated.
#[derive(Clone, Default)]
pub struct EncryptionBlock {
    /// By address, as in `key_provider.pbkdf2.main` and `method.aes_gcm.main`.
    pub parts: Table<String, EncryptionPart>,
    pub targets: Table<Encrypted, EncryptionTarget>,
}

/// A key provider or a method.
#[derive(Clone)]
pub struct EncryptionPart {
    pub kind: ArcStr,
    pub name: ArcStr,
    pub alias: Option<ArcStr>,
    pub span: Span,
    body: Body,
}

/// What a target is for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Encrypted {
    State,
    Plan,
    RemoteDefault,
    RemoteState(ArcStr),
}

#[derive(Clone)]
pub struct EncryptionTarget {
    pub enforced: bool,
    pub method: Option<Expr>,
    pub fallback: Option<Box<Self>>,
    pub span: Span,
}

/// The values of a part's arguments.
pub struct EncryptionArguments {
    /// Its `keys` or `chain`, in which a key provider is the string of its address, as it is in JSON.
    pub keys: Option<(Value, Span)>,
    /// An object of the others.
    pub others: Value,
}

impl EncryptionBlock {
    /// Reads what would be inside the block, in either syntax.
    pub fn parse(name: &str, text: &str) -> Loaded<Self> {
        let (name, mut report) = (ArcStr::from(name), Report::default());
        report.sources.insert(name.clone(), text);
        let parse = if text.trim_start().starts_with('{') { parse_json } else { parse_native };
        let block = report.ok(parse(&name, text)).map(|body| Self::decode(&body, &mut report));
        report.finish(block)
    }

    pub(crate) fn of(declared: &Declarations, report: &mut Report) -> Option<Self> {
        declared.encryption.iter().map(|block| Self::decode(&block.body, report)).reduce(
            |mut base, changes| {
                base.merge(changes);
                base
            },
        )
    }

    fn decode(body: &Body, report: &mut Report) -> Self {
        let (mut decoded, content) = (Self::default(), body.content(&ENCRYPTION, &mut report.diagnostics));
        for block in content.blocks_of("key_provider").chain(content.blocks_of("method")) {
            decoded.add_part(block, report);
        }
        for (kind, encrypted) in [("state", Encrypted::State), ("plan", Encrypted::Plan)] {
            if let Some(block) = single(&content, kind, report) {
                decoded.targets.insert(encrypted, EncryptionTarget::decode(block, &ENFORCEABLE, report));
            }
        }
        let remote = single(&content, "remote_state_data_sources", report);
        for block in remote
            .map(|block| block.body.content(&REMOTE, &mut report.diagnostics))
            .unwrap_or_default()
            .blocks
        {
            let encrypted = match block.kind.as_str() {
                "default" => Encrypted::RemoteDefault,
                _ => Encrypted::RemoteState(label(&block, 0)),
            };
            if let Some(first) =
                decoded.targets.insert(encrypted, EncryptionTarget::decode(&block, &TARGET, report))
            {
                report.duplicate(&block.span, &format!("{} block", block.kind), &first.span);
            }
        }
        decoded
    }

    fn add_part(&mut self, block: &Block, report: &mut Report) {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        for label in
            block.labels.iter().filter(|label| label.text.is_empty() || !label.text.chars().all(is_allowed))
        {
            let rule = "It can have only letters, digits, underscores and dashes.";
            report.error(&label.span, format!("Invalid name {:?}", label.text), rule);
        }
        let own = if block.kind == "key_provider" { ALIAS } else { BodySchema::EMPTY };
        let (content, body) = block.body.partial_content(&own, &mut report.diagnostics);
        let alias = constant::string(&content, "encrypted_metadata_alias", report);
        let (kind, name) = (label(block, 0), label(block, 1));
        let address = format!("{}.{kind}.{name}", block.kind);
        let part = EncryptionPart { kind, name, alias, span: block.span.clone(), body };
        if let Some(first) = self.parts.insert(address.clone(), part) {
            report.duplicate(&block.span, &address, &first.span);
        }
    }

    /// Applies an override. It replaces single arguments, but changes no alias and lifts no `enforced`.
    pub fn merge(&mut self, changes: Self) {
        for (address, part) in changes.parts {
            let merged = |base: &mut EncryptionPart| base.body = base.body.overridden_by(&part.body);
            self.parts.entry(address).and_modify(merged).or_insert(part);
        }
        for (encrypted, target) in changes.targets {
            let merged = |base: &mut EncryptionTarget| {
                base.enforced |= target.enforced;
                base.method = target.method.clone().or(base.method.take());
                base.fallback = target.fallback.clone().or(base.fallback.take());
            };
            self.targets.entry(encrypted).and_modify(merged).or_insert(target);
        }
    }
}

impl EncryptionTarget {
    fn decode(block: &Block, schema: &BodySchema, report: &mut Report) -> Self {
        let content = block.body.content(schema, &mut report.diagnostics);
        Self {
            enforced: constant::bool(&content, "enforced", report).unwrap_or_default(),
            method: content.expr("method").cloned(),
            fallback: single(&content, "fallback", report)
                .map(|next| Self::decode(next, &TARGET, report).into()),
            span: block.span.clone(),
        }
    }

    /// Its method's address, which need not be declared.
    pub fn method_address(&self) -> Result<(String, Span), Diagnostic> {
        let Some(expr) = &self.method else {
            let detail =
                "This block needs a method, here or in TF_ENCRYPTION, as in method = method.aes_gcm.main.";
            return Err(Diagnostic::error("Missing encryption method", detail).at(&self.span));
        };
        let found = expr.as_traversal().ok().filter(|named| named.root == "method" && named.steps.len() == 2);
        found.as_ref().and_then(address).map(|address| (address, expr.span.clone())).ok_or_else(|| {
            Diagnostic::error("Invalid encryption method", "This must be method.TYPE.NAME.").at(&expr.span)
        })
    }
}

fn single<'a>(content: &'a Content, kind: &'a str, report: &mut Report) -> Option<&'a Block> {
    let mut blocks = content.blocks_of(kind);
    let first = blocks.next()?;
    blocks.for_each(|other| report.duplicate(&other.span, &format!("{kind} block"), &first.span));
    Some(first)
}

fn address(traversal: &Traversal) -> Option<String> {
    let [kind, name] = traversal.steps.first_chunk()?;
    Some(format!("{}.{}.{}", traversal.root, kind.name()?, name.name()?))
}

impl RootModule {
    /// Evaluates a part's arguments from variables and locals. `keys` names the one that takes a key provider.
    pub fn encryption_arguments(
        &self,
        part: &EncryptionPart,
        keys: &str,
    ) -> Result<EncryptionArguments, Diagnostics> {
        let mut diagnostics = Diagnostics::new();
        let schema = BodySchema { optional: &[keys], ..ENDPOINTS };
        let (content, rest) = part.body.partial_content(&schema, &mut diagnostics);
        let surroundings = self.surroundings();
        let early = &self.early(&surroundings);
        let mut others = object(&rest, early, &mut diagnostics);
        for block in &content.blocks {
            others = others.with_attr(block.kind.clone(), object(&block.body, early, &mut diagnostics));
        }
        let keys = content.expr(keys).and_then(|expr| {
            let value = early.evaluate_in(expr, &KeyProviders(early)).map_err(|error| error.diagnostics);
            Some((diagnostics.take(value)?.unmarked_deep(), expr.span.clone()))
        });
        let arguments = EncryptionArguments { keys: keys.filter(|(value, _)| !value.is_null()), others };
        if diagnostics.has_errors() { Err(diagnostics) } else { Ok(arguments) }
    }
}

fn object(body: &Body, early: &Early, diagnostics: &mut Diagnostics) -> Value {
    let attributes = body.attributes(diagnostics).into_iter();
    Value::object(
        attributes.filter_map(|attribute| {
            Some((attribute.name, diagnostics.take(early.evaluate(&attribute.expr))?))
        }),
    )
}

/// Early evaluation, in which a key provider stands for its address.
struct KeyProviders<'a>(&'a Early<'a>);

impl Scope for KeyProviders<'_> {
    fn resolve(&self, traversal: &Traversal, keys: &dyn Keys) -> Result<Resolved, Error> {
        if traversal.root != "key_provider" {
            return self.0.resolve(traversal, keys);
        }
        let invalid = Diagnostic::error("Invalid key provider", "This must be key_provider.TYPE.NAME.");
        let address = address(traversal).filter(|_| traversal.steps.len() == 2);
        let address = address.ok_or_else(|| Error::fatal(invalid.at(&traversal.span)))?;
        Ok(Resolved { value: Value::string(address), consumed: 2 })
    }

    fn call(&self, name: &str, arguments: &[Value], span: &Span) -> Result<Value, CallError> {
        self.0.call(name, arguments, span)
    }
}
