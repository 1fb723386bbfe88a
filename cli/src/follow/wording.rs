//! The sentences about a run's steps and its end, which text and JSON messages share.

use std::fmt::{self, Display};
use std::time::Duration;

use nigari_coordinator::{Activity, Applied, IdKey, Step};
use nigari_render::Tally;
use nigari_render::text::harmless;

use super::Purpose;

/// An activity as something going on, and as a noun.
pub fn words(activity: &Activity) -> (&'static str, &'static str) {
    match activity {
        Activity::Refresh => ("Refreshing state", "Refresh"),
        Activity::Import => ("Importing", "Import"),
        Activity::Read => ("Reading", "Read"),
        Activity::Open => ("Opening", "Open"),
        Activity::Close => ("Closing", "Close"),
        Activity::Create => ("Creating", "Creation"),
        Activity::Update => ("Modifying", "Modifications"),
        Activity::Delete => ("Destroying", "Destruction"),
        Activity::Provision(_) => ("Provisioning", "Provisioning"),
    }
}

pub fn doing(activity: &Activity) -> String {
    words(activity).0.to_lowercase()
}

pub fn subject(step: &Step) -> impl Display {
    fmt::from_fn(|f| {
        step.addr.fmt(f)?;
        step.deposed.map_or(Ok(()), |key| write!(f, " (deposed object {key})"))
    })
}

pub fn identified<'a>(key: &'a str, id: Option<&'a str>) -> impl Display {
    fmt::from_fn(move |f| id.map_or(Ok(()), |id| write!(f, " [{key}={}]", harmless(id))))
}

pub fn began(step: &Step) -> impl Display {
    fmt::from_fn(|f| match &step.activity {
        Activity::Provision(name) => write!(f, "{}: Provisioning with '{name}'...", subject(step)),
        activity => {
            write!(
                f,
                "{}: {}...{}",
                subject(step),
                words(activity).0,
                identified(step.id_key.as_str(), step.id.as_deref())
            )
        }
    })
}

pub fn still(step: &Step, age: Duration) -> String {
    format!("{}: Still {}... [{} elapsed]", subject(step), doing(&step.activity), clock(age))
}

pub fn completed(step: &Step, key: IdKey, id: Option<&str>, elapsed: Duration) -> impl Display {
    let noun = words(&step.activity).1;
    fmt::from_fn(move |f| {
        write!(
            f,
            "{}: {noun} complete after {}{}",
            subject(step),
            clock(elapsed),
            identified(key.as_str(), id)
        )
    })
}

pub fn failed(step: &Step, elapsed: Duration) -> String {
    format!("{}: {} failed after {}", subject(step), words(&step.activity).1, clock(elapsed))
}

pub fn provisioner(step: &Step) -> &str {
    match &step.activity {
        Activity::Provision(name) => name,
        _ => "",
    }
}

pub fn printed(step: &Step, line: &str) -> String {
    format!("{} ({}): {line}", subject(step), provisioner(step))
}

pub fn tally(applied: &Applied) -> Tally {
    let Applied { added, changed, destroyed, imported, forgotten, .. } = *applied;
    Tally { add: added, change: changed, import: imported, remove: destroyed, forget: forgotten }
}

pub fn complete(applied: &Applied, purpose: Purpose) -> String {
    match purpose {
        Purpose::Destroy => format!("Destroy complete! Resources: {} destroyed.", applied.destroyed),
        _ => format!("Apply complete! Resources: {}", tally(applied).applied()),
    }
}

pub fn incomplete(applied: &Applied) -> String {
    let Applied { failed, skipped, .. } = applied;
    format!(
        "Apply incomplete. Resources: {} Not done: {failed} failed, {skipped} skipped.",
        tally(applied).applied()
    )
}

pub fn left_over(applied: &Applied) -> Option<String> {
    let advice = "Apply again with -allow-deferral, or with -converge to repeat as long as needed.";
    (applied.deferred > 0).then(|| format!("Still deferred: {}. {advice}", applied.deferred))
}

/// Whole seconds, as `7s`, `2m5s` or `1h0m12s`.
pub fn clock(duration: Duration) -> impl Display {
    let all = duration.as_secs();
    fmt::from_fn(move |f| match (all / 3600, all / 60 % 60, all % 60) {
        (0, 0, seconds) => write!(f, "{seconds}s"),
        (0, minutes, seconds) => write!(f, "{minutes}m{seconds}s"),
        (hours, minutes, seconds) => write!(f, "{hours}h{minutes}m{seconds}s"),
    })
}
