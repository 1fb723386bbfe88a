//! `-json` and `-json-into`: output for programs, instead of the text or beside it.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::context::Context;
use crate::error::{OrFail, Result};
use crate::ui::{Sink, Ui};

#[derive(Args, Clone, Default)]
pub struct JsonArgs {
    /// Print JSON, for programs
    #[arg(long)]
    pub json: bool,
    /// Print text, and write the JSON to this file
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    json_into: Option<PathBuf>,
}

impl JsonArgs {
    /// For a command whose result is one document. Each closure runs only if its form is wanted.
    pub fn show(
        &self,
        ui: &Ui,
        json: impl FnOnce() -> Result<Vec<u8>>,
        text: impl FnOnce() -> Result,
    ) -> Result {
        let line = || json().map(|document| [document, b"\n".to_vec()].concat());
        if self.json {
            return line().map(|line| ui.print(line));
        }
        if let Some(path) = &self.json_into {
            create(path)?.write_all(&line()?).or_fail(format_args!("Cannot write {}", path.display()))?;
        }
        text()
    }
}

/// A command that can also report as a stream of JSON messages.
#[derive(Args)]
pub struct Streamed<T: Args> {
    #[command(flatten)]
    format: JsonArgs,
    #[command(flatten)]
    args: T,
}

impl<T: Args> Streamed<T> {
    pub fn run(self, context: &Context, command: impl FnOnce(T, &Context) -> Result) -> Result {
        if self.format.json {
            context.ui.begin_stream(Sink::Stdout);
        } else if let Some(path) = &self.format.json_into {
            context.ui.begin_stream(Sink::File(create(path)?.into()));
        }
        command(self.args, context)
    }
}

/// A new file is for its owner alone, since JSON can hold sensitive values.
fn create(path: &Path) -> Result<File> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.or_fail(format_args!("Cannot open {}, which -json-into names", path.display()))
}
