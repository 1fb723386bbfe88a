//! Logs, as `TF_LOG`, `TF_LOG_PATH` and `NIGARI_LOG_FORMAT` ask for them.

use std::fs::File;
use std::sync::Mutex;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use crate::context::variable;
use crate::error::{Error, OrFail, Result};
use crate::traces::Tracer;

/// Installs the subscriber. `default` is the level without `TF_LOG`.
pub fn start(default: LevelFilter, tracer: Option<Tracer>) -> Result {
    let asked = variable("TF_LOG_CORE").or_else(|| variable("TF_LOG"));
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
    let writer = match variable("TF_LOG_PATH") {
        Some(path) => {
            let file = File::options().create(true).append(true).open(&path);
            BoxMakeWriter::new(Mutex::new(file.or_fail(format_args!("Cannot open the log {path}"))?))
        }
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
