//! The dashboard's one page, which loads nothing from elsewhere. With a run's data inside, it needs no server.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use nigari_proto::cluster::Digest;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::Steps;

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = concat!(
    include_str!("elements.js"),
    include_str!("timeline.js"),
    include_str!("run.js"),
    include_str!("roots.js"),
    include_str!("runs.js"),
    include_str!("controls.js"),
    include_str!("dashboard.js")
);

/// The page that asks a coordinator for its data.
pub(crate) fn dashboard() -> String {
    page("null", "'self'")
}

/// One run's timeline, as a file.
pub fn standalone(run: &Map<String, Value>, steps: &Steps) -> serde_json::Result<String> {
    // JSON has `<` only inside strings, and without it no text can end the element that holds the data.
    Ok(page(&run_data(run, steps, None)?.replace('<', "\\u003c"), "'none'"))
}

fn page(data: &str, connections: &str) -> String {
    let [script, style] = [SCRIPT, STYLE].map(|text| STANDARD.encode(Digest::of(text.as_bytes()).0));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; img-src data:; \
         connect-src {connections}; form-action 'none'; base-uri 'none'"
    );
    format!(include_str!("index.html"), policy = policy, style = STYLE, data = data, script = SCRIPT)
}

#[derive(Serialize)]
struct RunData<'a> {
    run: &'a Map<String, Value>,
    /// In microseconds.
    now: i64,
    caller: Option<Value>,
    #[serde(flatten)]
    steps: &'a Steps,
}

pub(crate) fn run_data(
    run: &Map<String, Value>,
    steps: &Steps,
    caller: Option<Value>,
) -> serde_json::Result<String> {
    serde_json::to_string(&RunData { run, now: Timestamp::now().as_microsecond(), caller, steps })
}
