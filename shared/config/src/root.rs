//! The root module alone, as far as it takes to find the state and to ask for variables.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use arcstr::ArcStr;
use nigari_lang::{Attribute, Body};
use nigari_value::addr::ModulePath;
use nigari_value::{Diagnostic, Diagnostics, Span, Value};

use crate::backend_body::read_backend_body;
use crate::declarations::Declarations;
use crate::decode::{named, settings};
use crate::early::{Early, Surroundings};
use crate::report::Report;
use crate::{LoadOptions, Loaded, Module, ModuleId, Unset, files};

/// It loads without installed modules and without values for variables.
pub struct RootModule {
    /// Only its variables, locals, backend and encryption are filled in.
    pub module: Module,
    dir: PathBuf,
    options: LoadOptions,
}

/// The evaluated `backend` block.
#[derive(Clone)]
pub struct BackendArguments {
    pub kind: ArcStr,
    /// Known and unmarked.
    pub arguments: BTreeMap<ArcStr, Value>,
    pub span: Span,
}

impl RootModule {
    pub fn load(dir: &Path, options: &LoadOptions) -> Loaded<Self> {
        let mut report = Report { sources: options.inputs.sources.clone(), ..Report::default() };
        let files = report.ok(files::read_module(dir, &options.root));
        let declared = files.and_then(|files| Declarations::gather(&files, &mut report));
        let root = declared.map(|declared| {
            let mut module = Module::empty(ModuleId::ROOT, ModulePath::root(), None, options.root.clone());
            if settings::check_version(&declared, &mut report) {
                named::add_variables_and_locals(&mut module, &declared, &mut report);
                module.backend = settings::backend(&declared, &mut report);
                module.encryption = crate::EncryptionBlock::of(&declared, &mut report);
            }
            Self::new(module, dir, options)
        });
        // Loading the whole configuration gives the same warnings, and once is enough.
        report.diagnostics.retain(Diagnostic::is_error);
        report.finish(root)
    }

    pub(crate) fn new(module: Module, dir: &Path, options: &LoadOptions) -> Self {
        Self { module, dir: dir.to_owned(), options: LoadOptions { unset: Unset::Error, ..options.clone() } }
    }

    pub(crate) fn surroundings(&self) -> Surroundings<'_> {
        Surroundings::new(&self.options, Some(&self.dir))
    }

    pub(crate) fn early<'a>(&'a self, surroundings: &'a Surroundings<'a>) -> Early<'a> {
        Early {
            surroundings,
            key: "",
            dir: &self.options.root,
            variables: &self.module.variables,
            locals: &self.module.locals,
            caller: None,
            values: RefCell::default(),
        }
    }

    /// `None` if there is no `backend` block.
    pub fn backend_arguments(&self) -> Result<Option<BackendArguments>, Diagnostics> {
        let Some(backend) = &self.module.backend else { return Ok(None) };
        let arguments = self.backend_values(&backend.kind, &backend.body)?;
        Ok(Some(BackendArguments { kind: backend.kind.clone(), arguments, span: backend.span.clone() }))
    }

    /// Evaluates the body of a `backend` block, or a file that completes one.
    pub fn backend_values(&self, kind: &str, body: &Body) -> Result<BTreeMap<ArcStr, Value>, Diagnostics> {
        let surroundings = self.surroundings();
        let early = self.early(&surroundings);
        let mut diagnostics = Diagnostics::new();
        let evaluate = |attribute: &Attribute, diagnostics: &mut Diagnostics| {
            let value = diagnostics.take(early.evaluate(&attribute.expr))?;
            if !value.deep_marks().is_empty() {
                let detail = format!(
                    "{} is sensitive or ephemeral, but backend settings are stored in the data directory and in \
                     saved plans. Give the backend its secrets through environment variables.",
                    attribute.name
                );
                diagnostics
                    .push(Diagnostic::error("Secret in a backend block", detail).at(&attribute.expr.span));
            }
            Some(value)
        };
        let arguments = read_backend_body(kind, body, &evaluate, &mut diagnostics);
        if diagnostics.has_errors() { Err(diagnostics) } else { Ok(arguments) }
    }
}
