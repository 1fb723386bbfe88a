//! Logs, as `TF_LOG`, `TF_LOG_PATH` and `NIGARI_LOG_FORMAT` ask for them.

use std::fs::File;
use std::sync::Mutex;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::context::{Context, variable};
use crate::error::{Error, OrFail, Result};
use crate::traces::Tracer;

/// Installs the subscriber. `default` is the level without `TF_LOG`.
pub fn start(context: &Context, default: LevelFilter, tracer: Option<Tracer>) -> Result {
    let asked = variable("TF_LOG").or_else(|| variable("TF_LOG_CORE"));
    // As in OpenTofu, any word that is not a level, such as `JSON` or `1`, means everything.
    let level = asked.as_deref().map_or(default, |word| match word.parse() {
        Ok(level) if word.parse::<u8>().is_err() => level,
        _ => LevelFilter::TRACE,
    });
    if level == LevelFilter::OFF
        && tracer.is_none()
        && ["TF_LOG_PROVIDER", "TF_LOG"].map(variable) == [None, None]
    {
        return Ok(());
    }
    let writer = match log_file(context) {
        Some(file) => BoxMakeWriter::new(Mutex::new(file)),
        None => BoxMakeWriter::new(std::io::stderr),
    };
    let json = match variable("NIGARI_LOG_FORMAT").as_deref() {
        None => asked.is_some_and(|word| word.eq_ignore_ascii_case("json")),
        Some("json") => true,
        Some("text") => false,
        Some(other) => {
            let detail = format!("NIGARI_LOG_FORMAT is {other:?}; it can be \"text\" or \"json\".");
            return Err(Error::new("Unknown log format", detail));
        }
    };
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(writer);
    let lines = if json { lines.json().boxed() } else { lines.boxed() };
    // Libraries stay at warnings: below that they print frames and headers, which can hold secrets.
    let targets = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("nigari", level);
    // The worker picks providers' lines itself, since a run on a cluster may bring its own TF_LOG_PROVIDER.
    let targets = targets.with_target("provider", LevelFilter::TRACE);
    let tracer =
        tracer.map(|tracer| tracer.with_filter(Targets::new().with_target("nigari", LevelFilter::INFO)));
    tracing_subscriber::registry()
        .with(lines.with_filter(targets))
        .with(tracer)
        .try_init()
        .or_fail("Cannot start logging")
}

/// As in OpenTofu, `-chdir` does not move it, and one that cannot be opened stops no command.
fn log_file(context: &Context) -> Option<File> {
    let path = variable("TF_LOG_PATH")?;
    match File::options().create(true).append(true).open(context.original_dir.join(&path)) {
        Ok(file) => Some(file),
        Err(error) => {
            context
                .ui
                .note(format_args!("Cannot open the log {path}, so it goes to standard error: {error}."));
            None
        }
    }
}
