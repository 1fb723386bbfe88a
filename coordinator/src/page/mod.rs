//! The dashboard's one page, which loads nothing from elsewhere. With a run's data inside, it needs no server.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use nigari_proto::cluster::Digest;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::cluster::RunSummary;
use crate::timeline::Problem;
use crate::{Timeline, Timing};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = concat!(
    include_str!("elements.js"),
    include_str!("timeline.js"),
    include_str!("run.js"),
    include_str!("dashboard.js")
);

/// The page that asks a coordinator for its data.
pub(crate) fn dashboard() -> String {
    page("null", "'self'")
}

/// One run's timeline, as a file.
pub fn standalone(run: &RunSummary, timeline: &Timeline) -> serde_json::Result<String> {
    // JSON has `<` only inside strings, and without it no text can end the element that holds the data.
    Ok(page(&run_data(run, timeline)?.replace('<', "\\u003c"), "'none'"))
}

fn page(data: &str, connections: &str) -> String {
    let [script, style] = [SCRIPT, STYLE].map(|text| STANDARD.encode(Digest::of(text.as_bytes()).0));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; img-src data:; \
         connect-src {connections}; form-action 'none'; base-uri 'none'"
    );
    format!(include_str!("index.html"), policy = policy, style = STYLE, data = data, script = SCRIPT)
}

/// Address, activity, worker, beginning and end in microseconds, and success. An array, since there are many.
type Row<'a> = (String, String, &'a str, i64, Option<i64>, Option<bool>);

/// Times are in microseconds.
#[derive(Serialize)]
struct RunData<'a> {
    run: Map<String, Value>,
    now: i64,
    ended: Vec<Row<'a>>,
    running: Vec<Row<'a>>,
    problems: &'a [Problem],
    critical_path: Vec<(&'a str, u128)>,
    limits: Vec<(&'a str, u128, Option<&'a str>)>,
}

pub(crate) fn run_data(run: &RunSummary, timeline: &Timeline) -> serde_json::Result<String> {
    let path = timeline.pace.iter().flat_map(|pace| &pace.critical_path);
    let limits = timeline.pace.iter().flat_map(|pace| &pace.limits);
    serde_json::to_string(&RunData {
        run: run.to_json(),
        now: Timestamp::now().as_microsecond(),
        ended: timeline.ended.iter().map(row).collect(),
        running: timeline.running.values().map(row).collect(),
        problems: &timeline.problems,
        critical_path: path.map(|(words, took)| (words.as_str(), took.as_micros())).collect(),
        limits: limits
            .map(|limit| (&*limit.what, limit.lasted.as_micros(), limit.advice.as_deref()))
            .collect(),
    })
}

fn row(Timing { step, worker, began, ended }: &Timing) -> Row<'_> {
    let address = match &step.deposed {
        Some(key) => format!("{} (deposed object {key})", step.addr),
        None => step.addr.to_string(),
    };
    let (ended, succeeded) = ended.map(|(at, succeeded)| (at.as_microsecond(), succeeded)).unzip();
    (address, step.activity.to_string(), worker, began.as_microsecond(), ended, succeeded)
}
