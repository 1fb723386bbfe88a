//! Where and when errors and warnings are shown.

use std::io;

use nigari_config::{Config, Loaded};
use nigari_render::DiagnosticOptions;
use nigari_value::{Diagnostic, Diagnostics, Sources};

use super::deprecation::QuietModules;
use super::{Ui, palette};
use crate::error::{Error, Result};
use crate::program;

#[derive(Default)]
pub(super) struct Routing {
    sources: Sources,
    quiet: QuietModules,
    /// Otherwise they join the errors on standard error.
    warnings_on_stdout: bool,
    /// Collects all diagnostics for a document that the command prints.
    held: Option<Diagnostics>,
    /// Collects the warnings that are to follow a plan.
    postponed: Option<Diagnostics>,
}

impl Routing {
    pub(super) fn holding() -> Self {
        Self { held: Some(Diagnostics::new()), ..Self::default() }
    }
}

impl Ui {
    /// What one root of many has had to say since the last time, with the files that it points into.
    pub fn take_held(&self) -> (Diagnostics, Sources) {
        let routing = &mut self.shared().routing;
        (routing.held.as_mut().map(std::mem::take).unwrap_or_default(), std::mem::take(&mut routing.sources))
    }

    /// Makes files available for the snippets of later diagnostics.
    pub fn add_sources(&self, sources: &Sources) {
        self.shared().routing.sources.extend(sources);
    }

    /// Applies `-deprecation` to this configuration's modules.
    pub fn choose_deprecations(&self, config: &Config) {
        self.shared().routing.quiet = QuietModules::of(config, self.view.deprecation);
    }

    /// OpenTofu prints warnings on standard output. So do we, unless a program reads a value there.
    pub fn warn_on_stdout(&self, enabled: bool) {
        self.shared().routing.warnings_on_stdout = enabled;
    }

    /// Keeps warnings until [`Ui::release_warnings`] or an error. Pull-request bots drop all that precedes
    /// the last refresh, and take all that follows a warning for a part of it.
    pub fn postpone_warnings(&self) {
        self.shared().routing.postponed.get_or_insert_default();
    }

    pub fn release_warnings(&self) {
        let postponed = self.shared().routing.postponed.take();
        self.write_text(postponed.unwrap_or_default());
    }

    pub fn diagnostics(&self, diagnostics: &Diagnostics) {
        let wanted = diagnostics.iter().filter(|one| !self.shared().routing.quiet.hide(one));
        let diagnostics: Diagnostics = wanted.map(as_called).collect();
        if diagnostics.is_empty() {
            return;
        }
        if let Some(held) = &mut self.shared().routing.held {
            return held.extend(diagnostics);
        }
        self.messages(|stream| {
            let sources = self.shared().routing.sources.clone();
            diagnostics.iter().try_for_each(|one| stream.diagnostic(one, &sources))
        });
        if !self.shows_text() {
            return;
        }
        let due = match &mut self.shared().routing.postponed {
            Some(postponed) => {
                let fails = diagnostics.has_errors();
                postponed.extend(diagnostics);
                if fails { std::mem::take(postponed) } else { Diagnostics::new() }
            }
            None => diagnostics,
        };
        self.write_text(due);
    }

    fn write_text(&self, diagnostics: Diagnostics) {
        let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics.into_iter().partition(Diagnostic::is_error);
        let compact_warnings = self.view.compact_warnings && errors.is_empty();
        let render = |some: Vec<Diagnostic>, palette| {
            let options = DiagnosticOptions {
                palette,
                compact_warnings,
                fold_warnings: self.view.consolidate_warnings,
                fold_errors: self.view.consolidate_errors,
            };
            nigari_render::diagnostics(&some.into(), &self.shared().routing.sources, options)
        };
        let for_stderr = palette(self.view, anstream::AutoStream::choice(&io::stderr()));
        let on_stdout = self.shared().routing.warnings_on_stdout;
        if !warnings.is_empty() && on_stdout {
            self.print(render(warnings, self.palette) + "\n");
        } else if !warnings.is_empty() {
            self.note(render(warnings, for_stderr));
        }
        if !errors.is_empty() {
            self.note(render(errors, for_stderr));
        }
    }

    /// Runs `work` without showing diagnostics, and returns them all, with the files that they point into.
    pub fn holding(&self, work: impl FnOnce() -> Result) -> (Diagnostics, Sources) {
        let before = self.shared().routing.held.replace(Diagnostics::new());
        if let Err(Error::Diagnostics(diagnostics)) = work() {
            self.diagnostics(&diagnostics);
        }
        let routing = &mut self.shared().routing;
        (std::mem::replace(&mut routing.held, before).unwrap_or_default(), routing.sources.clone())
    }

    /// Shows what loading found, and gives the value unless there were errors.
    pub fn loaded<T>(&self, loaded: Loaded<T>) -> Result<T> {
        self.add_sources(&loaded.sources);
        self.check(&loaded.diagnostics)?;
        loaded.value.ok_or(Error::REPORTED)
    }

    pub fn warn(&self, summary: impl Into<String>, detail: impl Into<String>) {
        self.diagnostics(&Diagnostic::warning(summary.into(), detail.into()).into());
    }

    /// Shows the diagnostics, and fails if any is an error.
    pub fn check(&self, diagnostics: &Diagnostics) -> Result {
        self.diagnostics(diagnostics);
        if diagnostics.has_errors() { Err(Error::REPORTED) } else { Ok(()) }
    }
}

/// Wrappers tell that a directory needs `init` by the advice to run it, under the name that they called.
fn as_called(diagnostic: &Diagnostic) -> Diagnostic {
    let mut diagnostic = diagnostic.clone();
    if let Some(name) = program::stands_in_for() {
        for text in [&mut diagnostic.summary, &mut diagnostic.detail] {
            *text = text.replace("nigari init", &format!("{name} init"));
        }
    }
    diagnostic
}
