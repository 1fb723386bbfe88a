//! Sorts the top-level blocks of a module's files by kind and name, and finds duplicates.

use arcstr::ArcStr;
use nigari_lang::{Attribute, Block, BodySchema, Expr, is_identifier, parse_file};
use nigari_value::addr::{Mode, Resource};

use crate::decode::{constant, language};
use crate::files::SourceFile;
use crate::report::Report;
use crate::{LocalProvider, Table, overrides};

const FILE: BodySchema = BodySchema {
    required: &[],
    optional: &[],
    blocks: &[
        ("terraform", &[]),
        ("language", &[]),
        ("required_providers", &[]),
        ("provider", &["name"]),
        ("variable", &["name"]),
        ("locals", &[]),
        ("output", &["name"]),
        ("module", &["name"]),
        ("resource", &["type", "name"]),
        ("data", &["type", "name"]),
        ("ephemeral", &["type", "name"]),
        ("check", &["name"]),
        ("moved", &[]),
        ("import", &[]),
        ("removed", &[]),
    ],
};

const SETTINGS: BodySchema = BodySchema {
    required: &[],
    optional: &["required_version", "experiments", "language"],
    blocks: &[
        ("backend", &["type"]),
        ("cloud", &[]),
        ("encryption", &[]),
        ("required_providers", &[]),
        ("provider_meta", &["provider"]),
    ],
};

const ALIAS: BodySchema = BodySchema { optional: &["alias"], ..BodySchema::EMPTY };

/// A module's blocks with the override files applied, not yet decoded.
#[derive(Clone, Default)]
pub(crate) struct Declarations {
    pub required_versions: Vec<Expr>,
    /// What `language` blocks ask of OpenTofu's version.
    pub compatible_with: Vec<Expr>,
    /// The `backend` or `cloud` block.
    pub storage: Option<Block>,
    /// The primary files' block, and then those that override it.
    pub encryption: Vec<Block>,
    pub required_providers: Table<ArcStr, Attribute>,
    pub provider_metas: Table<ArcStr, Block>,
    pub providers: Table<LocalProvider, Block>,
    pub variables: Table<ArcStr, Block>,
    /// In order. Each is decoded by itself, and then merged.
    pub variable_overrides: Vec<Block>,
    pub locals: Table<ArcStr, Attribute>,
    pub outputs: Table<ArcStr, Block>,
    pub calls: Table<ArcStr, Block>,
    pub resources: Table<Resource, Block>,
    pub checks: Table<ArcStr, Block>,
    pub moved: Vec<Block>,
    pub imports: Vec<Block>,
    pub removed: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layer {
    Primary,
    Override,
}

impl Declarations {
    /// `None` if a file cannot be parsed, since all that it declares would seem to be missing.
    pub fn gather(files: &[SourceFile], report: &mut Report) -> Option<Self> {
        let mut parsed = Vec::new();
        for file in files {
            report.sources.insert(file.name.clone(), file.text.clone());
            let layer = if file.is_override() { Layer::Override } else { Layer::Primary };
            parsed.extend(report.ok(parse_file(&file.name, &file.text)).map(|body| (layer, body)));
        }
        if parsed.len() < files.len() {
            return None;
        }
        parsed.sort_by_key(|(layer, _)| *layer == Layer::Override);
        let mut gatherer =
            Gatherer { found: Self::default(), requirements: None, layer: Layer::Primary, report };
        for (layer, body) in parsed {
            gatherer.layer = layer;
            let foreign = [("action", &["type", "name"][..]), ("list", &["type", "name"])];
            let body = language::without_terraform(&body, &foreign, gatherer.report);
            for block in body.content(&FILE, &mut gatherer.report.diagnostics).blocks {
                gatherer.add(block);
            }
        }
        Some(gatherer.found)
    }
}

/// The label at a position that the block's schema has.
pub(crate) fn label(block: &Block, position: usize) -> ArcStr {
    block.labels.get(position).map(|label| label.text.clone()).unwrap_or_default()
}

/// The address of a `resource`, `data` or `ephemeral` block.
pub(crate) fn resource_addr(block: &Block) -> Resource {
    let mode = match block.kind.as_str() {
        "data" => Mode::Data,
        "ephemeral" => Mode::Ephemeral,
        _ => Mode::Managed,
    };
    Resource { mode, kind: label(block, 0), name: label(block, 1) }
}

pub(crate) fn check_name(name: &str, span: &nigari_value::Span, report: &mut Report) {
    if !is_identifier(name) {
        let rule = "A name starts with a letter or an underscore, and goes on with those, digits and dashes.";
        report.error(span, format!("Invalid name {name:?}"), rule);
    }
}

struct Gatherer<'a> {
    found: Declarations,
    /// The primary files' one `required_providers` block.
    requirements: Option<Block>,
    layer: Layer,
    report: &'a mut Report,
}

impl Gatherer<'_> {
    fn add(&mut self, block: Block) {
        let Self { found, report, layer, .. } = self;
        for label in &block.labels {
            check_name(&label.text, &label.span, report);
        }
        let name = label(&block, 0);
        match block.kind.as_str() {
            "terraform" => self.add_settings(&block),
            "required_providers" => {
                report.error(&block.span, "Misplaced required_providers", "Put it inside a terraform block.");
            }
            "provider" => self.add_provider(block),
            "locals" => self.add_locals(&block),
            "variable" if *layer == Layer::Override && found.variables.contains_key(&name) => {
                found.variable_overrides.push(block);
            }
            "variable" => declare(&mut found.variables, name, block, *layer, report),
            "output" => declare(&mut found.outputs, name, block, *layer, report),
            "module" => declare(&mut found.calls, name, block, *layer, report),
            "resource" | "data" | "ephemeral" => {
                declare(&mut found.resources, resource_addr(&block), block, *layer, report);
            }
            kind if *layer == Layer::Override => overrides::refuse(kind, &block.span, report),
            "language" => found.compatible_with.extend(language::block(&block, report)),
            "check" => declare(&mut found.checks, name, block, *layer, report),
            "moved" => found.moved.push(block),
            "import" => found.imports.push(block),
            _ => found.removed.push(block),
        }
    }

    fn add_provider(&mut self, block: Block) {
        let (content, _) = block.body.partial_content(&ALIAS, &mut self.report.diagnostics);
        let alias = constant::string(&content, "alias", self.report);
        if let (Some(alias), Some(expr)) = (&alias, content.expr("alias")) {
            check_name(alias, &expr.span, self.report);
        }
        let local = LocalProvider { name: label(&block, 0), alias };
        // A default configuration exists even without a block, so there is always one to override.
        let implied = local.alias.is_none() && !self.found.providers.contains_key(&local);
        let layer = if implied { Layer::Primary } else { self.layer };
        declare(&mut self.found.providers, local, block, layer, self.report);
    }

    fn add_locals(&mut self, block: &Block) {
        for local in block.body.attributes(&mut self.report.diagnostics) {
            check_name(&local.name, &local.name_span, self.report);
            let what = format!("local value {}", local.name);
            match (self.found.locals.get(&local.name), self.layer) {
                (Some(first), Layer::Primary) => self.report.duplicate(&local.span, &what, &first.span),
                (None, Layer::Override) => overrides::report_no_base(&what, &local.span, self.report),
                _ => drop(self.found.locals.insert(local.name.clone(), local)),
            }
        }
    }

    fn add_settings(&mut self, block: &Block) {
        let Self { found, report, layer, requirements } = self;
        let body = language::without_terraform(&block.body, &[("state_store", &["type"])], report);
        let content = body.content(&SETTINGS, &mut report.diagnostics);
        if let Some(version) = content.expr("required_version") {
            if *layer == Layer::Override {
                found.required_versions.retain(|earlier| earlier.span.file == version.span.file);
            }
            found.required_versions.push(version.clone());
        }
        language::check_dialect(&content, ("language", "TF2021"), report);
        for block in content.blocks {
            match (block.kind.as_str(), *layer) {
                ("encryption", _) => {
                    let clashes =
                        |first: &&Block| *layer == Layer::Primary || first.span.file == block.span.file;
                    if let Some(first) = found.encryption.last().filter(clashes) {
                        report.duplicate(&block.span, "encryption block", &first.span);
                    }
                    found.encryption.push(block);
                }
                ("provider_meta", Layer::Primary) => {
                    declare(&mut found.provider_metas, label(&block, 0), block, *layer, report);
                }
                ("provider_meta", Layer::Override) => overrides::ignore("provider_meta", &block.span, report),
                ("required_providers", _) => {
                    if let (Some(first), Layer::Primary) = (requirements.replace(block.clone()), *layer) {
                        report.duplicate(&block.span, "required_providers block", &first.span);
                    }
                    let entries = block.body.attributes(&mut report.diagnostics);
                    found
                        .required_providers
                        .extend(entries.into_iter().map(|entry| (entry.name.clone(), entry)));
                }
                _ => {
                    let first = found.storage.replace(block.clone());
                    let clashes =
                        |first: &Block| *layer == Layer::Primary || first.span.file == block.span.file;
                    if let Some(first) = first.filter(clashes) {
                        report.duplicate(&block.span, "backend or cloud block", &first.span);
                    }
                }
            }
        }
    }
}

fn declare<K>(table: &mut Table<K, Block>, key: K, block: Block, layer: Layer, report: &mut Report)
where
    K: std::hash::Hash + Eq + std::fmt::Display,
{
    let what = || format!("{} block {key}", block.kind);
    match (table.get_mut(&key), layer) {
        (None, Layer::Primary) => drop(table.insert(key, block)),
        (None, Layer::Override) => overrides::report_no_base(&what(), &block.span, report),
        (Some(first), Layer::Primary) => report.duplicate(&block.span, &what(), &first.span),
        (Some(base), Layer::Override) => overrides::apply(base, &block, report),
    }
}
