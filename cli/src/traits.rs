//! Reads the user's own table of provider traits, which extends the built-in one or takes its place.

use std::path::PathBuf;

use nigari_config::{Registry, read_text};
use nigari_graph::{TraitTable, Traits};
use nigari_lang::{Attribute, Block, BodySchema, evaluate_constant, parse_file};
use nigari_value::{Diagnostic, Diagnostics, Sources, Type, Value, convert};

use crate::context::{Context, variable};

const FILE: BodySchema =
    BodySchema { optional: &["built_in"], blocks: &[("provider", &["source"])], ..BodySchema::EMPTY };
const PROVIDER: BodySchema = BodySchema {
    optional: &[
        "no_remote_objects",
        "reads_may_spread",
        "quiet_logs",
        "schema_depends_on",
        "writes_files",
        "plans_are_pure",
        "impure_types",
        "plans_depend_on",
    ],
    ..BodySchema::EMPTY
};

/// A source address without a host is one of `registry`.
pub fn load(context: &Context, registry: Registry) -> Result<TraitTable, Diagnostics> {
    let named = variable("NIGARI_PROVIDER_TRAITS").map(|path| context.original_dir.join(path));
    let Some(path) = named.or_else(|| usual_file().filter(|path| path.exists())) else {
        return Ok(TraitTable::built_in().clone());
    };
    let name = path.to_string_lossy();
    let (text, mut sources) = (read_text(&path, &name)?, Sources::new());
    sources.insert(&*name, text.clone());
    context.ui.add_sources(&sources);
    parse(&name, &text, registry)
}

fn usual_file() -> Option<PathBuf> {
    let settings = variable("XDG_CONFIG_HOME").map(PathBuf::from);
    Some(settings.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("nigari/traits.hcl"))
}

fn parse(name: &str, text: &str, registry: Registry) -> Result<TraitTable, Diagnostics> {
    let mut found = Diagnostics::new();
    let content = parse_file(&name.into(), text)?.content(&FILE, &mut found);
    let mut table = match content.attribute("built_in").and_then(|flag| found.take(flag_of(flag))) {
        Some(false) => TraitTable::default(),
        Some(true) | None => TraitTable::built_in().clone(),
    };
    for block in &content.blocks {
        let Some(label) = block.labels.first() else { continue };
        let source = registry.provider(&label.text).map_err(|error| {
            Diagnostic::error("Invalid provider source address", format!("{error}.")).at(&label.span)
        });
        let traits = traits_of(block, &mut found);
        if let Some(source) = found.take(source) {
            table.set(source, traits);
        }
    }
    if found.has_errors() { Err(found) } else { Ok(table) }
}

fn traits_of(block: &Block, found: &mut Diagnostics) -> Traits {
    let content = block.body.content(&PROVIDER, found);
    let [schema_depends_on, plans_depend_on] = ["schema_depends_on", "plans_depend_on"]
        .map(|name| content.attribute(name).and_then(|list| found.take(names_of(list))));
    let impure_types = content.attribute("impure_types").and_then(|list| found.take(types_of(list)));
    let mut flag = |name| content.attribute(name).and_then(|flag| found.take(flag_of(flag))) == Some(true);
    Traits {
        no_remote_objects: flag("no_remote_objects"),
        reads_may_spread: flag("reads_may_spread"),
        quiet_logs: flag("quiet_logs"),
        writes_files: flag("writes_files"),
        plans_are_pure: flag("plans_are_pure"),
        impure_types: impure_types.unwrap_or_default(),
        schema_depends_on,
        plans_depend_on,
    }
}

fn flag_of(attribute: &Attribute) -> Result<bool, Diagnostic> {
    let flag = constant(attribute).and_then(|value| convert(&value, &Type::Bool).ok()?.as_bool());
    flag.ok_or_else(|| invalid(attribute, "true or false"))
}

fn names_of(attribute: &Attribute) -> Result<Vec<String>, Diagnostic> {
    let name = |value: &Value| {
        value.as_str().filter(|name| !name.strip_suffix('*').unwrap_or(name).contains('*')).map(str::to_owned)
    };
    let names = constant(attribute).and_then(|list| list.as_items()?.iter().map(name).collect());
    names.ok_or_else(|| invalid(attribute, "a list of variables' names, each of which may end in *"))
}

fn types_of(attribute: &Attribute) -> Result<Vec<String>, Diagnostic> {
    let names = names_of(attribute).ok().filter(|names| !names.iter().any(|name| name.contains('*')));
    names.ok_or_else(|| invalid(attribute, "a list of resource types"))
}

fn constant(attribute: &Attribute) -> Option<Value> {
    evaluate_constant(&attribute.expr).ok()
}

fn invalid(attribute: &Attribute, expected: &str) -> Diagnostic {
    Diagnostic::error("Invalid provider trait", format!("{} must be {expected}.", attribute.name))
        .at(&attribute.expr.span)
}
