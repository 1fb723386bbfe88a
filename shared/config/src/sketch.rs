//! One folder's declarations, read as far as they go: enough to tell roots from modules, and to find what they read.

use std::path::Path;

use arcstr::ArcStr;
use nigari_lang::Block;
use nigari_value::Diagnostic;
use nigari_value::addr::{Mode, ModulePath};

use crate::declarations::Declarations;
use crate::decode::{named, settings};
use crate::report::Report;
use crate::{LoadOptions, Loaded, Module, ModuleId, RootModule, Table, files};

/// Only a file that cannot be parsed keeps it from loading. Any other fault is for a later load to report.
pub struct Sketch {
    /// Only its variables, locals and backend are filled in.
    pub module: Module,
    pub calls: Table<ArcStr, Block>,
    /// The `terraform_remote_state` blocks, by name.
    pub remote_states: Table<ArcStr, Block>,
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
        let remote_states = (declared.resources.into_iter())
            .filter(|(addr, _)| addr.mode == Mode::Data && addr.kind == "terraform_remote_state")
            .map(|(addr, block)| (addr.name, block));
        report.diagnostics.clear();
        report.mismatches.clear();
        report.finish(Some(Self { module, calls: declared.calls, remote_states: remote_states.collect() }))
    }

    /// For evaluating its `backend` block. `dir` is the folder that it was loaded from.
    pub fn as_root(&self, dir: &Path, options: &LoadOptions) -> RootModule {
        RootModule::new(self.module.clone(), dir, options)
    }
}
