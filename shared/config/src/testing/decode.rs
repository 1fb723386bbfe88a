//! Reads a test file and its `run` blocks.

use arcstr::ArcStr;
use nigari_lang::{Attribute, Block, BodySchema, Content, Expr, Traversal, parse_file};
use nigari_value::{Diagnostic, Diagnostics, Span};

use super::{Command, Helper, Run, RunOptions, TestFile, stand_ins};
use crate::declarations::{check_name, label};
use crate::decode::{call, constant, meta};
use crate::report::Report;
use crate::{Constrained, ModuleCall, ModuleSource, Reference, Registry, Repetition, Subject, Table};

const FILE: BodySchema = BodySchema {
    blocks: &[
        ("run", &["name"]),
        ("variables", &[]),
        ("provider", &["name"]),
        ("mock_provider", &["name"]),
        ("override_resource", &[]),
        ("override_data", &[]),
        ("override_module", &[]),
    ],
    ..BodySchema::EMPTY
};

const RUN: BodySchema = BodySchema {
    required: &[],
    optional: &["command", "providers", "expect_failures"],
    blocks: &[
        ("plan_options", &[]),
        ("variables", &[]),
        ("module", &[]),
        ("assert", &[]),
        ("override_resource", &[]),
        ("override_data", &[]),
        ("override_module", &[]),
    ],
};

const OPTIONS: BodySchema =
    BodySchema { optional: &["mode", "refresh", "replace", "target"], ..BodySchema::EMPTY };
const MODULE: BodySchema = BodySchema { required: &["source"], optional: &["version"], blocks: &[] };

pub(super) fn file(
    name: &ArcStr,
    text: &ArcStr,
    registry: Registry,
    report: &mut Report,
) -> Option<TestFile> {
    report.sources.insert(name.clone(), text.clone());
    let content = report.ok(parse_file(name, text))?.content(&FILE, &mut report.diagnostics);
    let mut faults = Diagnostics::new();
    Some(TestFile {
        name: name.clone(),
        variables: variables(&content, report),
        providers: stand_ins::providers(&content, report),
        overrides: stand_ins::overrides(&content, &mut faults, report),
        runs: content.blocks_of("run").map(|block| run(block, name, registry, report)).collect(),
        faults,
    })
}

fn variables(content: &Content, report: &mut Report) -> Vec<Attribute> {
    let block = meta::single(content, "variables", report);
    block.map(|block| block.body.attributes(&mut report.diagnostics)).unwrap_or_default()
}

fn run(block: &Block, file: &str, registry: Registry, report: &mut Report) -> Run {
    let (name, content) = (label(block, 0), block.body.content(&RUN, &mut report.diagnostics));
    check_name(&name, &block.span, report);
    let mut faults = Diagnostics::new();
    let expected = traversals(&content, "expect_failures", report);
    let expected = expected.iter().filter_map(|expr| faults.take(checkable(expr)));
    let helper = meta::single(&content, "module", report).and_then(|block| {
        let path = file.strip_suffix(".tftest.hcl").unwrap_or(file).replace('/', ".");
        Some(Helper { key: format!("test.{path}.{name}"), call: module(block, &name, registry, report)? })
    });
    Run {
        expected_failures: expected.collect(),
        command: match keyword(&content, "command", ["apply", "plan"], report) {
            "plan" => Command::Plan,
            _ => Command::Apply,
        },
        options: meta::single(&content, "plan_options", report)
            .map(|block| options(block, report))
            .unwrap_or_default(),
        variables: variables(&content, report),
        providers: call::passed_providers(&content, report),
        overrides: stand_ins::overrides(&content, &mut faults, report),
        asserts: meta::conditions(&content, "assert", report),
        name,
        helper,
        faults,
    }
}

/// One of two words, of which the first is the default.
fn keyword(content: &Content, name: &str, words: [&'static str; 2], report: &mut Report) -> &'static str {
    let Some(expr) = content.expr(name) else { return words[0] };
    let written = expr.as_keyword();
    words.into_iter().find(|word| written.as_deref() == Some(*word)).unwrap_or_else(|| {
        let detail = format!("{name} is {} or {}, without quotes.", words[0], words[1]);
        report.error(&expr.span, format!("Invalid {name} argument"), detail);
        words[0]
    })
}

fn traversals(content: &Content, name: &str, report: &mut Report) -> Vec<Expr> {
    let items = meta::items(content, name, report);
    let entry = |expr: &Expr| {
        let expr = meta::unquoted(expr, report);
        report.ok(expr.as_traversal()).map(|_| expr)
    };
    items.iter().filter_map(entry).collect()
}

/// The address of something that has conditions, without any attributes after it.
fn checkable(expr: &Expr) -> Result<(String, Span), Diagnostic> {
    let traversal = expr.as_traversal()?;
    let Traversal { root, steps, .. } = &traversal;
    let address = match (root.as_str(), steps.first().and_then(|step| step.name())) {
        ("output" | "check", Some(name)) => format!("{root}.{name}"),
        _ => match Reference::parse(&traversal)? {
            Reference { subject: subject @ Subject::Variable(_), .. } => subject.to_string(),
            Reference { subject: Subject::Resource(resource), steps: taken } => {
                let key = steps.get(taken).and_then(|step| step.literal_key());
                let key = key.and_then(nigari_value::addr::InstanceKey::from_value);
                format!("{resource}{}", key.map(|key| key.to_string()).unwrap_or_default())
            }
            Reference { subject, .. } => {
                let detail = format!(
                    "{subject} has no conditions. Name a variable, an output, a check, a resource or a data source."
                );
                return Err(Diagnostic::error("Invalid expect_failures entry", detail).at(&expr.span));
            }
        },
    };
    Ok((address, expr.span.clone()))
}

fn options(block: &Block, report: &mut Report) -> RunOptions {
    let content = block.body.content(&OPTIONS, &mut report.diagnostics);
    let options = RunOptions {
        refresh_only: keyword(&content, "mode", ["normal", "refresh-only"], report) == "refresh-only",
        skip_refresh: constant::bool(&content, "refresh", report) == Some(false),
        replace: traversals(&content, "replace", report),
        targets: traversals(&content, "target", report),
    };
    if options.refresh_only && options.skip_refresh {
        let detail = "refresh = false leaves nothing for mode = refresh-only to do.";
        report.error(&block.span, "Incompatible plan options", detail);
    }
    options
}

fn module(block: &Block, run: &ArcStr, registry: Registry, report: &mut Report) -> Option<ModuleCall> {
    let content = block.body.content(&MODULE, &mut report.diagnostics);
    let source_text = constant::string(&content, "source", report)?;
    let invalid = |error| report.error(&block.span, "Invalid module source", format!("Here, {error}."));
    let source = ModuleSource::parse(&source_text, registry).map_err(invalid).ok()?;
    let version_text = constant::string(&content, "version", report);
    if version_text.is_some() && !matches!(source, ModuleSource::Registry { .. }) {
        let detail = format!("Only a module from a registry has versions, and {source_text:?} is not one.");
        report.error(&block.span, "Unexpected version", detail);
    }
    let version = version_text
        .as_ref()
        .and_then(|text| constant::constraints(text, Constrained::Module, &block.span, report));
    Some(ModuleCall {
        name: run.clone(),
        source,
        source_text,
        version,
        version_text,
        repetition: Repetition::Single,
        depends_on: Vec::new(),
        providers: Vec::new(),
        arguments: Table::default(),
        overridden: None,
        span: block.span.clone(),
    })
}
