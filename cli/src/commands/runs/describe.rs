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
        let (id, kind, took) = (run.id.to_string(), run.kind().to_owned(), took(&run));
        let facts = &run.facts;
        let planned = facts.changes.map(|all| format!("+{}~{}-{}", all.add, all.change, all.remove));
        let [submitter, approver, planned] =
            [facts.submitter.as_deref(), facts.approver(), planned.as_deref()]
                .map(|known| known.unwrap_or("-").to_owned());
        [id, kind, status, started, run.lock.who, run.state, submitter, approver, planned, took]
    });
    let headings =
        ["ID", "OPERATION", "STATUS", "STARTED", "WHO", "STATE", "SUBMITTER", "APPROVER", "PLANNED", "TOOK"];
    context.ui.table(headings, rows);
    Ok(())
}

fn took(run: &RunSummary) -> String {
    let whole_seconds = std::time::Duration::from_secs(run.duration().as_secs());
    humantime::format_duration(whole_seconds).to_string().replace(' ', "")
}

/// Who had a hand in a run, where it comes from, and what it planned.
fn facts(run: &RunSummary) -> impl Iterator<Item = (&'static str, String)> {
    let facts = run.facts.clone();
    let approvals = facts.approvals.into_iter().map(|approval| {
        let how = if approval.round.is_none() { ", with the submission" } else { "" };
        ("Approved:", Some(format!("{} by {}{how}", approval.at.strftime(TIME), approval.by)))
    });
    let planned = facts
        .changes
        .map(|all| format!("{} to add, {} to change, {} to destroy", all.add, all.change, all.remove));
    let before = [
        ("Submitter:", facts.submitter),
        ("Commit:", facts.source.commit),
        ("Job:", facts.source.job_url),
        ("Planned:", planned),
    ];
    let after =
        [("Cancelled:", facts.cancelled_by.map(|name| format!("by {name}"))), ("Duration:", Some(took(run)))];
    before.into_iter().chain(approvals).chain(after).filter_map(|(name, value)| Some((name, value?)))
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
    field("Run:", &format_args!("{} ({})", run.id, run.kind()));
    field("Status:", &run.status());
    field("State:", &run.state);
    field("Pool:", &run.pool);
    field("Started:", &format_args!("{} by {}", run.lock.created.strftime(TIME), run.lock.who));
    facts(&run).for_each(|(name, value)| field(name, &value));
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
            "\nSome of its results or files are only in the cluster. `nigari runs attach` in its directory collects them.",
        );
    }
    Ok(())
}
