//! Counts a run's events in the coordinator's metrics.

pub(crate) use nigari_service::METRICS;

use crate::{Activity, Event};

pub(crate) fn observe(event: &Event) {
    match event {
        Event::Ended { step, succeeded, elapsed, .. } => {
            let kind = match step.activity {
                Activity::Create | Activity::Update | Activity::Delete => "change",
                Activity::Refresh | Activity::Import | Activity::Read => "read",
                Activity::Open | Activity::Close => "ephemeral",
                Activity::Provision(_) => "provision",
            };
            METRICS.operation_ended(kind, *succeeded, *elapsed);
        }
        Event::Finished(report) => METRICS.run_ended(report.verdict.word()),
        _ => {}
    }
}
