//! `nigari runs list` and `show`.

use nigari_coordinator::Verdict;
use nigari_coordinator::cluster::{Phase, RunSummary};
use serde_json::json;

use super::Selection;
use crate::context::Context;
use crate::error::Result;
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
    #[command(flatten)]
    selection: Selection,
}

pub fn list(args: ListArgs, context: &Context) -> Result {
    let runs = args.cluster.client()?.runs()?;
    if args.json {
        return context.ui.json(&runs.iter().rev().map(to_json).collect::<Vec<_>>());
    }
    let rows = runs.into_iter().rev().map(|run| {
        let (status, started) = (status(&run).to_owned(), run.lock.created.strftime(TIME).to_string());
        [run.id.to_string(), run.lock.operation, status, started, run.lock.who, run.state]
    });
    context.ui.table(["ID", "OPERATION", "STATUS", "STARTED", "WHO", "STATE"], rows);
    Ok(())
}

pub fn show(args: ShowArgs, context: &Context) -> Result {
    let (client, run) = args.selection.find(context)?;
    let timeline = client.timeline(run.id)?;
    if args.json {
        let steps = timeline.iter().map(|timing| {
            json!({
                "address": timing.step.addr.to_string(),
                "activity": timing.step.activity.to_string(),
                "worker": timing.worker,
                "began": timing.began,
                "ended": timing.ended.map(|(at, _)| at),
                "succeeded": timing.ended.map(|(_, succeeded)| succeeded),
            })
        });
        let mut object = to_json(&run);
        object.insert("steps".into(), steps.collect());
        return context.ui.json(&object);
    }
    let field =
        |name: &str, value: &dyn std::fmt::Display| context.ui.line(format_args!("{name:<10} {value}"));
    field("Run:", &format_args!("{} ({})", run.id, run.lock.operation));
    field("Status:", &status(&run));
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
            for timing in timeline.iter().filter(|timing| timing.ended.is_none()) {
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

fn status(run: &RunSummary) -> &'static str {
    match &run.phase {
        Phase::WaitingForLock => "waiting",
        Phase::Planning => "planning",
        Phase::AwaitingApproval => "awaiting-approval",
        Phase::Applying => "applying",
        Phase::Ended { report, .. } => match report.verdict {
            Verdict::Succeeded => "succeeded",
            Verdict::Failed => "failed",
            Verdict::Declined => "declined",
            Verdict::Interrupted => "cancelled",
        },
    }
}

fn to_json(run: &RunSummary) -> serde_json::Map<String, serde_json::Value> {
    let ended = match &run.phase {
        Phase::Ended { at, .. } => Some(at),
        _ => None,
    };
    let fields = [
        ("id", json!(run.id.to_string())),
        ("operation", json!(run.lock.operation)),
        ("status", json!(status(run))),
        ("state", json!(run.state)),
        ("pool", json!(run.pool)),
        ("who", json!(run.lock.who)),
        ("lock_id", json!(run.lock.id)),
        ("started", json!(run.lock.created)),
        ("ended", json!(ended)),
        ("progress", json!(run.progress)),
        ("takeovers", json!(run.takeovers)),
        ("uncollected", json!(run.uncollected)),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
