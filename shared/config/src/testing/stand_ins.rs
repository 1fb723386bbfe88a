//! Reads the blocks of a test file that take the place of providers, resources and modules.

use nigari_lang::{Block, Body, BodySchema, Content, evaluate_constant};
use nigari_value::addr::{ConfigResource, Mode, ModuleInstance, Target};
use nigari_value::mock::MockProvider;
use nigari_value::{Diagnostic, Diagnostics, Value};

use super::{Overrides, TestProvider};
use crate::declarations::{check_name, label};
use crate::decode::{constant, provider};
use crate::report::Report;
use crate::{LocalProvider, Table};

const ALIAS: BodySchema = BodySchema { optional: &["alias"], ..BodySchema::EMPTY };
const MOCK: BodySchema = BodySchema {
    required: &[],
    optional: &["alias", "for_each"],
    blocks: &[
        ("mock_resource", &["type"]),
        ("mock_data", &["type"]),
        ("override_resource", &[]),
        ("override_data", &[]),
    ],
};
const DEFAULTS: BodySchema = BodySchema { optional: &["defaults"], ..BodySchema::EMPTY };
const VALUES: BodySchema = BodySchema { required: &["target"], optional: &["values"], blocks: &[] };
const OUTPUTS: BodySchema = BodySchema { required: &["target"], optional: &["outputs"], blocks: &[] };

/// A mock wins over a `provider` block of its name, and a later `provider` block over an earlier one.
pub(super) fn providers(content: &Content, report: &mut Report) -> Table<LocalProvider, TestProvider> {
    let mut providers = Table::default();
    for block in content.blocks_of("provider") {
        providers.insert(local_name(block, report), TestProvider { block: block.clone(), mock: None });
    }
    for block in content.blocks_of("mock_provider") {
        let local = local_name(block, report);
        let provider = mock(block, &local, report);
        if let Some(first) = providers.insert(local.clone(), provider).filter(|first| first.mock.is_some()) {
            report.duplicate(&block.span, &format!("mock_provider block {local}"), &first.block.span);
        }
    }
    providers
}

fn local_name(block: &Block, report: &mut Report) -> LocalProvider {
    let (content, _) = block.body.partial_content(&ALIAS, &mut report.diagnostics);
    let local = LocalProvider { name: label(block, 0), alias: constant::string(&content, "alias", report) };
    provider::check_local_name(&local.name, &block.span, report);
    local.alias.iter().for_each(|alias| check_name(alias, &block.span, report));
    local
}

fn mock(block: &Block, local: &LocalProvider, report: &mut Report) -> TestProvider {
    let content = block.body.content(&MOCK, &mut report.diagnostics);
    let mut faults = Diagnostics::new();
    let overridden = overrides(&content, &mut faults, report).resources;
    report.diagnostics.extend(faults);
    let mut mock = MockProvider {
        overrides: overridden.into_iter().map(|(target, (values, _))| (target, values)).collect(),
        ..MockProvider::default()
    };
    for (kind, mode) in [("mock_resource", Mode::Managed), ("mock_data", Mode::Data)] {
        for block in content.blocks_of(kind) {
            let defaults =
                object(&block.body.content(&DEFAULTS, &mut report.diagnostics), "defaults", report);
            if mock.defaults.insert((mode, label(block, 0)), defaults).is_some() {
                report.error(&block.span, format!("Duplicate {kind} block"), "A type may have only one.");
            }
        }
    }
    let for_each = content.attribute("for_each").cloned();
    if let Some(for_each) = for_each.as_ref().filter(|_| local.alias.is_none()) {
        report.error(
            &for_each.span,
            "for_each without an alias",
            "A mock_provider block with for_each needs an alias.",
        );
    }
    let body = Body::new(for_each.into_iter().collect(), Vec::new(), block.span.clone());
    TestProvider { block: Block { body, ..block.clone() }, mock: Some(mock) }
}

/// `faults` takes the errors that OpenTofu finds only when a run begins.
pub(super) fn overrides(content: &Content, faults: &mut Diagnostics, report: &mut Report) -> Overrides {
    let mut overrides = Overrides::default();
    for block in &content.blocks {
        let (schema, argument, mode) = match block.kind.as_str() {
            "override_resource" => (VALUES, "values", Some(Mode::Managed)),
            "override_data" => (VALUES, "values", Some(Mode::Data)),
            "override_module" => (OUTPUTS, "outputs", None),
            _ => continue,
        };
        let content = block.body.content(&schema, &mut report.diagnostics);
        let Some(target) = content.expr("target").and_then(|expr| report.ok(expr.as_traversal())) else {
            continue;
        };
        let entry = (object(&content, argument, report), target.span.clone());
        let fault = |summary: &str, detail: String| Diagnostic::error(summary, detail).at(&target.span);
        let unkeyed = |module: &ModuleInstance| *module == module.path().unkeyed();
        let earlier = match (target.to_string().parse(), mode) {
            (Ok(Target::Module(module)), None) if unkeyed(&module) => {
                overrides.modules.insert(module.path(), entry)
            }
            (Ok(Target::Resource(resource)), Some(mode)) if unkeyed(&resource.module) => {
                let addr: ConfigResource = resource.config();
                if addr.resource.mode != mode {
                    let detail =
                        "override_resource takes a managed resource, and override_data a data source.";
                    faults.push(fault("Wrong kind of target", detail.to_owned()));
                }
                overrides.resources.insert(addr, entry)
            }
            _ => {
                let what = if mode.is_some() { "a resource or a data source" } else { "a module call" };
                report
                    .diagnostics
                    .push(fault("Invalid target", format!("Write the address of {what}, without keys.")));
                None
            }
        };
        let detail = || format!("Another {} block has the target {target}.", block.kind);
        faults.extend(earlier.map(|_| fault("Duplicate override", detail())));
    }
    overrides
}

/// A constant object, which is empty if the argument is left out.
fn object(content: &Content, name: &str, report: &mut Report) -> Value {
    let given = content.expr(name).and_then(|expr| {
        let value = report.ok(evaluate_constant(expr))?;
        if value.ty().as_object().is_none() {
            report.error(
                &expr.span,
                format!("Invalid {name} argument"),
                format!("{name} must be an object."),
            );
        }
        Some(value)
    });
    given.unwrap_or_else(Value::empty_object)
}
