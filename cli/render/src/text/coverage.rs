//! Says how much of the state a plan has read.

use std::time::Duration;

use nigari_graph::{Coverage, Plan, PlanMode};

/// `None` unless it is a minimal plan.
pub(crate) fn unread(plan: &Plan) -> Option<String> {
    let Coverage { read, unread, undated, oldest, .. } = plan.coverage;
    let mut text = format!("Minimal refresh: {} read, {unread} not read.", objects(read));
    if let Some(oldest) = oldest {
        text += &format!(" The oldest reading is {} old.", age(oldest));
    }
    if undated > 0 {
        text += &format!(" No reading of {} is on record.", objects(undated));
    }
    (plan.options.refresh.is_minimal() && plan.options.mode == PlanMode::Normal).then_some(text)
}

pub(super) fn objects(count: u64) -> String {
    format!("{count} object{}", if count == 1 { "" } else { "s" })
}

/// In the form that `-refresh-older-than` takes.
fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}
