//! Loads the configuration of one run: with the test file's providers, and with what it overrides.

use std::path::Path;
use std::sync::Arc;

use nigari_lang::{Block, Expr, references};
use nigari_value::addr::ModulePath;
use nigari_value::mock::Mocks;
use nigari_value::{Diagnostics, Value, did_you_mean};

use super::{Overrides, Run, Suite, TestFile, build, source_in};
use crate::overlay::Overlay;
use crate::report::Report;
use crate::{Condition, Config, LoadOptions, Loaded, Manifest, Module};

/// The test file's own `var` and `run`, as its provider blocks see them.
pub trait Bindings {
    /// Until a run has been applied, a `provider` block is read as a part of the module under test.
    fn has_runs(&self) -> bool;

    fn evaluate(&self, expr: &Expr) -> Result<Value, Diagnostics>;
}

pub struct Preparation<'a> {
    pub dir: &'a Path,
    pub data_dir: &'a Path,
    /// With the run's variables.
    pub options: &'a LoadOptions,
    pub bindings: &'a dyn Bindings,
}

impl Suite {
    pub fn prepare(&self, file: &TestFile, run: &Run, with: &Preparation<'_>) -> Loaded<Config> {
        let (mut report, plain) = (Report::default(), self.config_of(run));
        report.diagnostics.extend(file.faults.iter().chain(run.faults.iter()).cloned());
        for passed in run.providers.iter().map(|passed| &passed.in_parent) {
            if !file.providers.contains_key(&passed.local) {
                let detail =
                    format!("The test file has no provider or mock_provider block for {}.", passed.local);
                report.error(&passed.span, "Missing provider definition", detail);
            }
        }
        let Overrides { resources, modules } = merged_overrides(file, run, plain, &mut report);
        let mut overlay = Overlay { hollow: modules.keys().cloned().collect(), ..Overlay::default() };
        let mut mocks = Mocks::default();
        mocks.overrides.extend(resources.into_iter().map(|(target, (values, _))| (target, values)));

        let needed = plain.providers();
        let mut unevaluated = Vec::new();
        for (local, _, provider) in file.providers_for(run) {
            let source = source_in(plain, &local.name);
            if !needed.contains_key(&source) {
                continue;
            }
            let mut errors = Diagnostics::new();
            let block = match provider.mock.is_some() || with.bindings.has_runs() {
                true => evaluated(&provider.block, with.bindings, &mut errors),
                false => provider.block.clone(),
            };
            unevaluated.push((local, errors));
            overlay.providers.insert(local.clone(), block);
            mocks.providers.extend(provider.mock.clone().map(|mock| ((source, local.alias.clone()), mock)));
        }

        let manifest = report.ok(Manifest::read(&with.dir.join(with.data_dir)));
        let Some(mut manifest) = manifest.filter(|_| !report.diagnostics.has_errors()) else {
            return report.finish(None);
        };
        let (mut config, loaded) = build(with.dir, &mut manifest, with.options, run.helper.as_ref(), overlay);
        // Its warnings were shown when the suite was loaded.
        report.diagnostics.extend(loaded.diagnostics.errors().cloned());
        report.mismatches = loaded.mismatches;
        if let Some(config) = &mut config {
            // A block that serves nothing may well read the outputs of a run that is still to come.
            for (local, errors) in unevaluated {
                let addr = config.root().providers.get(local).map(|block| &block.addr);
                let mut resources = config.modules.iter().flat_map(|module| module.resources.values());
                if resources.any(|resource| Some(&resource.provider.config) == addr) {
                    report.diagnostics.extend(errors);
                } else if let Some(root) = config.modules.first_mut() {
                    root.providers.shift_remove(local);
                }
            }
            for module in &mut config.modules {
                modules.get(&module.path).into_iter().for_each(|(outputs, _)| give_outputs(module, outputs));
            }
            config.mocks = Some(Arc::new(mocks));
        }
        report.finish(config)
    }
}

/// The run's overrides before the file's, each checked against the configuration.
fn merged_overrides(file: &TestFile, run: &Run, config: &Config, report: &mut Report) -> Overrides {
    let (outer, inner) = (&file.overrides, &run.overrides);
    let resources = outer.resources.iter().filter(|(target, _)| inner.resources.contains_key(*target));
    let modules = outer.modules.iter().filter(|(target, _)| inner.modules.contains_key(*target));
    for (_, span) in resources.map(|(_, entry)| entry).chain(modules.map(|(_, entry)| entry)) {
        let detail =
            format!("The run {:?} overrides the same target, and its block is the one used.", run.name);
        report.warning(span, "Override is ignored", detail);
    }
    let mut all = outer.clone();
    all.resources.extend(inner.resources.clone());
    all.modules.extend(inner.modules.clone());

    let absent = |target: &dyn std::fmt::Display| {
        format!("The configuration of the run {:?} has no {target}.", run.name)
    };
    for (target, (_, span)) in &all.resources {
        if !config
            .module(&target.module)
            .is_some_and(|module| module.resources.contains_key(&target.resource))
        {
            report.error(span, "Override target not found", absent(target));
        }
    }
    for (target, (outputs, span)) in &all.modules {
        let Some(module) = config.module(target).filter(|_| *target != ModulePath::root()) else {
            report.error(span, "Override target not found", absent(target));
            continue;
        };
        for (name, _) in outputs.as_entries().unwrap_or_default() {
            if !module.outputs.contains_key(name) {
                let advice = did_you_mean(name, module.outputs.keys());
                report.warning(span, "Output not found", format!("{target} has no output {name:?}.{advice}"));
            }
        }
    }
    all
}

fn evaluated(block: &Block, bindings: &dyn Bindings, errors: &mut Diagnostics) -> Block {
    let body = block.body.map_expressions(&mut |expr| {
        // What reads anything else, such as a dynamic block's iterator, is left for the module's scope.
        let roots = references(expr);
        if roots.is_empty()
            || roots.iter().any(|found| !matches!(found.traversal.root.as_str(), "var" | "run"))
        {
            return expr.clone();
        }
        Expr::literal(errors.take(bindings.evaluate(expr)).unwrap_or(Value::DYNAMIC), expr.span.clone())
    });
    Block { body, ..block.clone() }
}

/// Finishes a module that was loaded hollow. Rules that read more than its variables go with the rest of it.
fn give_outputs(module: &mut Module, outputs: &Value) {
    let stands_alone = |rule: &Condition| {
        let mut read = references(&rule.condition).into_iter().chain(references(&rule.error_message));
        read.all(|found| found.traversal.root == "var")
    };
    module.variables.values_mut().for_each(|variable| variable.validations.retain(stands_alone));
    for output in module.outputs.values_mut() {
        let value = outputs.get_attr(&output.name).cloned().unwrap_or(Value::NULL);
        output.expr = Expr::literal(value, output.expr.span.clone());
        output.depends_on.clear();
        output.preconditions.retain(stands_alone);
    }
}

impl Config {
    /// The same without validations and preconditions of named values, to read one that has failed its rules.
    pub fn unguarded(&self) -> Self {
        let mut config = self.clone();
        for module in &mut config.modules {
            module.variables.values_mut().for_each(|variable| variable.validations.clear());
            module.outputs.values_mut().for_each(|output| output.preconditions.clear());
        }
        config
    }
}
