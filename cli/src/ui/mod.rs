//! The terminal: results on standard output, errors on standard error, and questions.

mod deprecation;
mod diagnostics;
mod prompt;
mod root;
mod stream;
mod table;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nigari_render::Palette;
use nigari_render::text::Style;

pub use self::deprecation::Deprecations;
use self::diagnostics::Routing;
pub use self::prompt::Echo;
pub use self::stream::Sink;
pub use self::table::columns;
use crate::error::{OrFail, Result};
use crate::flags::{SecretArgs, ViewArgs};

/// A handle that clones cheaply and works from any thread.
#[derive(Clone)]
pub struct Ui {
    view: ViewArgs,
    palette: Palette,
    prefix: Arc<str>,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    routing: Routing,
    sink: Option<Sink>,
    labels: BTreeMap<&'static str, String>,
    write_error: Option<io::Error>,
}

impl Ui {
    pub fn new(view: ViewArgs) -> Self {
        let palette = palette(view, anstream::AutoStream::choice(&io::stdout()));
        Self { view, palette, prefix: Arc::default(), shared: Arc::default() }
    }

    /// The colours for standard output.
    pub fn palette(&self) -> Palette {
        self.palette
    }

    pub fn is_concise(&self) -> bool {
        self.view.concise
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

    /// Prints a line for people. In a stream, it is a message of type `output`.
    pub fn line(&self, text: impl std::fmt::Display) {
        let text = text.to_string();
        self.messages(|stream| {
            stream.message("output", &anstream::adapter::strip_str(&text).to_string(), ())
        });
        self.text(format!("{}{text}\n", self.prefix));
    }

    /// Prints what the stream says in another way, or not at all.
    pub fn text(&self, text: impl AsRef<[u8]>) {
        if self.shows_text() {
            self.print(text);
        }
    }

    /// Writes a line to standard error, where it cannot spoil JSON or a raw value.
    pub fn note(&self, text: impl std::fmt::Display) {
        // There is nowhere left to report that standard error is gone.
        let _ = io::stderr().write_all(format!("{}{text}\n", self.prefix).as_bytes());
    }

    /// Prints a value as indented JSON.
    pub fn json(&self, value: &impl serde::Serialize) -> Result {
        self.line(serde_json::to_string_pretty(value).or_fail("Cannot write JSON")?);
        Ok(())
    }

    /// Fails if output was lost, unless its reader had merely stopped reading, as `head` does.
    pub fn finish(&self) -> Result {
        match self.shared().write_error.take() {
            Some(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(error).or_fail("Cannot write to standard output, or to the file of -json-into")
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
