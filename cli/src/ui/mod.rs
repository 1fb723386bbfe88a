//! The terminal: results on standard output, diagnostics on standard error, and questions.

mod prompt;
mod table;

use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nigari_config::Loaded;
use nigari_render::json::stream::Stream;
use nigari_render::text::Style;
use nigari_render::{DiagnosticOptions, Palette};
use nigari_value::{Diagnostic, Diagnostics, Sources};

pub use self::prompt::Echo;
use crate::error::{Error, OrFail, Result};
use crate::flags::{SecretArgs, ViewArgs};

/// A handle that clones cheaply and works from any thread.
#[derive(Clone)]
pub struct Ui {
    view: ViewArgs,
    palette: Palette,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    sources: Sources,
    channel: Channel,
    write_error: Option<io::Error>,
}

/// Where diagnostics go.
#[derive(Default)]
enum Channel {
    #[default]
    Text,
    /// Into the stream of JSON messages on standard output.
    Stream,
    /// Into one document, which the command prints.
    Held(Diagnostics),
}

impl Ui {
    pub fn new(view: ViewArgs) -> Self {
        let palette = palette(view, anstream::AutoStream::choice(&io::stdout()));
        Self { view, palette, shared: Arc::default() }
    }

    /// The colours for standard output.
    pub fn palette(&self) -> Palette {
        self.palette
    }

    pub fn style(&self, args: SecretArgs) -> Style {
        Style { palette: self.palette, secrets: args.secrets() }
    }

    /// Writes to standard output. A failure never stops a run halfway: [`Ui::finish`] reports it.
    pub fn print(&self, text: impl AsRef<[u8]>) {
        let mut stdout = io::stdout().lock();
        if let Err(error) = stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
            self.shared().write_error.get_or_insert(error);
        }
    }

    pub fn line(&self, text: impl std::fmt::Display) {
        self.print(format!("{text}\n"));
    }

    /// Writes a line to standard error, where it cannot spoil JSON or a raw value.
    pub fn note(&self, text: impl std::fmt::Display) {
        // There is nowhere left to report that standard error is gone.
        let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
    }

    /// Prints a value as indented JSON.
    pub fn json(&self, value: &impl serde::Serialize) -> Result {
        self.line(serde_json::to_string_pretty(value).or_fail("Cannot write JSON")?);
        Ok(())
    }

    /// Makes files available for the snippets of later diagnostics.
    pub fn add_sources(&self, sources: &Sources) {
        self.shared().sources.extend(sources);
    }

    pub fn diagnostics(&self, diagnostics: &Diagnostics) {
        if diagnostics.is_empty() {
            return;
        }
        let mut shared = self.shared();
        let Shared { sources, channel, .. } = &mut *shared;
        match channel {
            Channel::Held(held) => held.extend(diagnostics.iter().cloned()),
            Channel::Text => {
                let options = DiagnosticOptions {
                    palette: palette(self.view, anstream::AutoStream::choice(&io::stderr())),
                    compact_warnings: self.view.compact_warnings,
                    fold_warnings: self.view.consolidate_warnings,
                    fold_errors: self.view.consolidate_errors,
                };
                self.note(nigari_render::diagnostics(diagnostics, sources, options));
            }
            Channel::Stream => {
                let sources = sources.clone();
                drop(shared);
                self.messages(|stream| {
                    diagnostics.iter().try_for_each(|one| stream.diagnostic(one, &sources))
                });
            }
        }
    }

    /// Begins a stream of JSON messages, which all later diagnostics join.
    pub fn begin_stream(&self) {
        self.shared().channel = Channel::Stream;
        self.messages(|stream| stream.version(env!("CARGO_PKG_VERSION")));
    }

    /// Prints the JSON messages that `write` makes.
    pub fn messages(&self, write: impl FnOnce(&mut Stream) -> std::result::Result<(), nigari_render::Error>) {
        let mut stream = Stream::at(format!("{:.6}", jiff::Timestamp::now()));
        match write(&mut stream) {
            Ok(()) => self.print(stream.into_lines()),
            Err(error) => _ = self.shared().write_error.get_or_insert(io::Error::other(error)),
        }
    }

    /// Runs `work` without showing diagnostics, and returns them all, with the files that they point into.
    pub fn holding(&self, work: impl FnOnce() -> Result) -> (Diagnostics, Sources) {
        let before = std::mem::replace(&mut self.shared().channel, Channel::Held(Diagnostics::new()));
        if let Err(Error::Diagnostics(diagnostics)) = work() {
            self.diagnostics(&diagnostics);
        }
        let mut shared = self.shared();
        match std::mem::replace(&mut shared.channel, before) {
            Channel::Held(held) => (held, shared.sources.clone()),
            Channel::Text | Channel::Stream => Default::default(),
        }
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

    /// Fails if output was lost, unless its reader had merely stopped reading, as `head` does.
    pub fn finish(&self) -> Result {
        match self.shared().write_error.take() {
            Some(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(error).or_fail("Cannot write to standard output")
            }
            _ => Ok(()),
        }
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn palette(view: ViewArgs, choice: anstream::ColorChoice) -> Palette {
    if view.no_color || choice == anstream::ColorChoice::Never { Palette::PLAIN } else { Palette::COLOURED }
}
