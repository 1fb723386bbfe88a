//! `nigari runs list` and `show`.

use std::path::PathBuf;

use nigari_coordinator::cluster::{Phase, RunSummary};
use nigari_coordinator::{LastApply, Timeline, page};
use serde_json::json;

use super::Selection;
use crate::context::Context;
use crate::engine::own_folder;
use crate::error::{Error, OrFail, Result};
use crate::flags::ClusterFlags;

const TIME: &str = "%F %T UTC";

#[derive(clap::Args)]
pub struct ListArgs {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    /// Print a JSON object, with the run's steps
    #[arg(long)]
    json: bool,
    /// Write the timeline as a page that needs no other file
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
}

pub fn list(args: ListArgs, context: &Context) -> Result {
    let runs = args.cluster.client()?.runs()?;
    if args.json {
        return context.ui.json(&runs.iter().rev().map(RunSummary::to_json).collect::<Vec<_>>());
    }
    let rows = runs.into_iter().rev().map(|run| {
        let (status, started) = (run.status().to_owned(), run.lock.created.strftime(TIME).to_string());
        [run.id.to_string(), run.lock.operation, status, started, run.lock.who, run.state]
    });
    context.ui.table(["ID", "OPERATION", "STATUS", "STARTED", "WHO", "STATE"], rows);
    Ok(())
}

/// Without a cluster, only the directory's latest apply is known.
fn look_up(selection: &Selection, context: &Context) -> Result<(RunSummary, Timeline)> {
    if selection.cluster.is_named() {
        let (client, run) = selection.find(context)?;
        let timeline = client.timeline(run.id)?;
        return Ok((run, timeline));
    }
    let cipher = || crate::encryption::load(context, &selection.variables).map(|all| all.state);
    match LastApply::read(&own_folder(context), cipher)? {
        Some(LastApply { run, timeline }) if selection.id.is_none_or(|id| id == run.id) => {
            Ok((run, timeline))
        }
        _ => Err(Error::new(
            "No such run",
            "Only the latest apply that ended in this directory is kept. For a cluster's runs, give \
             -coordinator=URL or NIGARI_COORDINATOR.",
        )),
    }
}

pub fn show(args: ShowArgs, context: &Context) -> Result {
    let (run, timeline) = look_up(&args.selection, context)?;
    if let Some(path) = args.html {
        let page = page::standalone(&run, &timeline).or_fail("Cannot make the page")?;
        return std::fs::write(&path, page).or_fail(format_args!("Cannot write {}", path.display()));
    }
    if args.json {
        let steps = timeline.steps().map(|timing| {
            json!({
                "address": timing.step.addr.to_string(),
                "activity": timing.step.activity.to_string(),
                "worker": timing.worker,
                "began": timing.began,
                "ended": timing.ended.map(|(at, _)| at),
                "succeeded": timing.ended.map(|(_, succeeded)| succeeded),
            })
        });
        let mut object = run.to_json();
        object.insert("steps".into(), steps.collect());
        return context.ui.json(&object);
    }
    let field =
        |name: &str, value: &dyn std::fmt::Display| context.ui.line(format_args!("{name:<10} {value}"));
    field("Run:", &format_args!("{} ({})", run.id, run.lock.operation));
    field("Status:", &run.status());
    field("State:", &run.state);
    field("Pool:", &run.pool);
    field("Started:", &format_args!("{} by {}", run.lock.created.strftime(TIME), run.lock.who));
    if run.takeovers > 0 {
        field("Takeovers:", &run.takeovers);
    }
    match (&run.phase, &run.progress) {
        (Phase::Ended { at, report }, _) => {
            field("Ended:", &at.strftime(TIME));
            if let Some(done) = &report.applied {
                field(
                    "Resources:",
                    &format_args!(
                        "{} added, {} changed, {} destroyed",
                        done.added, done.changed, done.destroyed
                    ),
                );
            }
        }
        (_, progress) => {
            field("Lock ID:", &run.lock.id);
            if let Some(progress) = progress {
                field("Progress:", &format_args!("{} of {} operations", progress.ended, progress.total));
                field("Waits for:", &progress.waiting_for);
            }
            for timing in timeline.steps().filter(|timing| timing.ended.is_none()) {
                field(
                    "Running:",
                    &format_args!("{} {} on {}", timing.step.activity, timing.step.addr, timing.worker),
                );
            }
        }
    }
    if run.uncollected {
        context.ui.line(
            "\nIts state lacks some of its results. `nigari runs attach` in its directory collects them.",
        );
    }
    Ok(())
}
