//! A timeline in the form that the dashboard's page draws.

use nigari_service::Steps;

use crate::cluster::RunSummary;
use crate::{Timeline, Timing};

/// One run's timeline, as a file.
pub fn standalone(run: &RunSummary, timeline: &Timeline) -> serde_json::Result<String> {
    nigari_service::page::standalone(&run.to_json(), &steps(timeline)?)
}

pub(crate) fn steps(timeline: &Timeline) -> serde_json::Result<Steps> {
    let row = |Timing { step, worker, began, ended }: &Timing| {
        let address = match &step.deposed {
            Some(key) => format!("{} (deposed object {key})", step.addr),
            None => step.addr.to_string(),
        };
        let (ended, succeeded) = ended.map(|(at, succeeded)| (at.as_microsecond(), succeeded)).unzip();
        (address, step.activity.to_string(), worker.to_string(), began.as_microsecond(), ended, succeeded)
    };
    let pace = timeline.pace.clone().unwrap_or_default();
    let limits = pace.limits.into_iter().map(|limit| (limit.what, limit.lasted.as_micros(), limit.advice));
    Ok(Steps {
        ended: timeline.ended.iter().map(row).collect(),
        running: timeline.running.values().map(row).collect(),
        problems: serde_json::to_value(&timeline.problems)?,
        critical_path: pace
            .critical_path
            .into_iter()
            .map(|(words, took)| (words, took.as_micros()))
            .collect(),
        limits: limits.collect(),
    })
}
