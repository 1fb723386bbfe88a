//! One folder's declarations, read as far as they go: enough to tell roots from modules, and to find what they read.

use std::path::Path;

use arcstr::ArcStr;
use nigari_lang::{Block, BodySchema, FunctionUse, body_functions, functions};
use nigari_value::addr::{Mode, ModulePath};
use nigari_value::{Diagnostic, Diagnostics};

use crate::declarations::{Declarations, resource_addr};
use crate::decode::{named, settings};
use crate::report::Report;
use crate::{LoadOptions, Loaded, Module, ModuleId, RootModule, Table, files};

const CHECK: BodySchema = BodySchema { blocks: &[("data", &["type", "name"])], ..BodySchema::EMPTY };

/// Only a file that cannot be parsed keeps it from loading. Any other fault is for a later load to report.
pub struct Sketch {
    /// Only its variables, locals and backend are filled in.
    pub module: Module,
    pub calls: Table<ArcStr, Block>,
    /// The `terraform_remote_state` blocks, with those of checks, by name.
    pub remote_states: Table<ArcStr, Block>,
    /// The names of its outputs.
    pub outputs: Vec<ArcStr>,
    /// Every call of a function.
    pub functions: Vec<FunctionUse>,
}

impl Sketch {
    pub fn load(dir: &Path) -> Loaded<Self> {
        let mut report = Report::default();
        let files = report.ok(files::read_module(dir, "."));
        let Some(declared) = files.and_then(|files| Declarations::gather(&files, &mut report)) else {
            report.diagnostics.retain(Diagnostic::is_error);
            return report.finish(None);
        };
        let mut module = Module::empty(ModuleId::ROOT, ModulePath::root(), None, ".".into());
        named::add_variables_and_locals(&mut module, &declared, &mut report);
        module.backend = settings::backend(&declared, &mut report);
        let functions = functions_of(&declared);
        let in_checks = (declared.checks.values())
            .flat_map(|check| check.body.partial_content(&CHECK, &mut Diagnostics::new()).0.blocks)
            .map(|block| (resource_addr(&block), block));
        let remote_states = (declared.resources.into_iter().chain(in_checks))
            .filter(|(addr, _)| addr.mode == Mode::Data && addr.kind == "terraform_remote_state")
            .map(|(addr, block)| (addr.name, block));
        report.diagnostics.clear();
        report.mismatches.clear();
        report.finish(Some(Self {
            module,
            outputs: declared.outputs.into_keys().collect(),
            calls: declared.calls,
            remote_states: remote_states.collect(),
            functions,
        }))
    }

    /// For evaluating its `backend` block. `dir` is the folder that it was loaded from.
    pub fn as_root(&self, dir: &Path, options: &LoadOptions) -> RootModule {
        RootModule::new(self.module.clone(), dir, options)
    }
}

fn functions_of(declared: &Declarations) -> Vec<FunctionUse> {
    let named = [&declared.variables, &declared.outputs, &declared.calls, &declared.checks];
    let blocks = (named.into_iter().flat_map(Table::values))
        .chain(declared.resources.values())
        .chain(declared.providers.values())
        .chain(
            declared
                .imports
                .iter()
                .chain(&declared.removed)
                .chain(&declared.encryption)
                .chain(&declared.storage),
        );
    let in_locals = declared.locals.values().flat_map(|local| functions(&local.expr));
    blocks.flat_map(|block| body_functions(&block.body)).chain(in_locals).collect()
}
