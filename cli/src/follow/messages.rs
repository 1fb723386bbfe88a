//! A run as OpenTofu's stream of JSON messages.

use std::time::Duration;

use nigari_coordinator::{Activity, Event, Report, Step, Verdict};
use nigari_render::Error;
use nigari_render::json::stream::{Operation, Stream};
use serde::Serialize;

use super::running::Running;
use super::{Presentation, Purpose, View, wording};
use crate::ui::Ui;

pub struct MessageView {
    ui: Ui,
    purpose: Purpose,
    running: Running,
}

impl MessageView {
    pub fn new(ui: Ui, presentation: Presentation) -> Self {
        Self { ui, purpose: presentation.purpose, running: Running::default() }
    }

    fn write(&self, stream: &mut Stream, event: &Event) -> Result<(), Error> {
        match event {
            Event::Notice(notice) => stream.log(notice),
            Event::Detached(id) => stream.log(&format!("The run goes on as {id}")),
            Event::Began { step, .. } => hook(
                stream,
                step,
                Moment::Start,
                &wording::began(step).to_string(),
                Details::with_id(step.id.as_deref()),
            ),
            Event::Ended { step, succeeded: true, id, elapsed, .. } => {
                let message = wording::completed(step, id.as_deref(), *elapsed).to_string();
                hook(
                    stream,
                    step,
                    Moment::Complete,
                    &message,
                    Details::with_id(id.as_deref()).after(*elapsed),
                )
            }
            Event::Ended { step, elapsed, .. } => hook(
                stream,
                step,
                Moment::Errored,
                &wording::failed(step, *elapsed),
                Details::default().after(*elapsed),
            ),
            Event::Output { step, line } => {
                let details = Details { output: Some(line), ..Details::default() };
                hook(stream, step, Moment::Progress, &wording::printed(step, line), details)
            }
            Event::Planned { plan, .. } if self.purpose != Purpose::Refresh => stream.plan(plan),
            Event::Finished(report) => self.finished(stream, report),
            Event::Planned { .. } | Event::Progress(_) | Event::Pace(_) | Event::Diagnostics(_) => Ok(()),
        }
    }

    fn finished(&self, stream: &mut Stream, report: &Report) -> Result<(), Error> {
        let Some(applied) = report.applied.as_ref().filter(|_| report.verdict == Verdict::Succeeded) else {
            return Ok(());
        };
        if self.purpose != Purpose::Refresh {
            let operation =
                if self.purpose == Purpose::Destroy { Operation::Destroy } else { Operation::Apply };
            stream.summary(operation, &wording::complete(applied, self.purpose), wording::tally(applied))?;
        }
        wording::left_over(applied).map_or(Ok(()), |left_over| stream.log(&left_over))?;
        stream.outputs(&applied.outputs)
    }
}

impl View for MessageView {
    fn show(&mut self, events: &[Event]) -> crate::error::Result {
        events.iter().for_each(|event| self.running.observe(event));
        for stretch in events.split_inclusive(|event| matches!(event, Event::Diagnostics(_))) {
            self.ui.messages(|stream| stretch.iter().try_for_each(|event| self.write(stream, event)));
            if let Some(Event::Diagnostics(diagnostics)) = stretch.last() {
                self.ui.diagnostics(diagnostics);
            }
        }
        Ok(())
    }

    fn tick(&mut self) {
        for (step, age) in
            self.running.overdue().into_iter().filter(|(step, _)| action(&step.activity).is_some())
        {
            let (message, details) = (wording::still(&step, age), Details::default().after(age));
            self.ui.messages(|stream| hook(stream, &step, Moment::Progress, &message, details));
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Moment {
    Start,
    Progress,
    Complete,
    Errored,
}

#[derive(Default, Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    provisioner: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id_value: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    elapsed_seconds: Option<u64>,
}

impl<'a> Details<'a> {
    fn with_id(id: Option<&'a str>) -> Self {
        Self { id_key: id.map(|_| "id"), id_value: id, ..Self::default() }
    }

    fn after(self, elapsed: Duration) -> Self {
        Self { elapsed_seconds: Some(elapsed.as_secs()), ..self }
    }
}

/// The `action` of the activities that the `apply_*` messages are about.
fn action(activity: &Activity) -> Option<&'static str> {
    match activity {
        Activity::Read => Some("read"),
        Activity::Create => Some("create"),
        Activity::Update => Some("update"),
        Activity::Delete => Some("delete"),
        Activity::Refresh | Activity::Import | Activity::Open | Activity::Close | Activity::Provision(_) => {
            None
        }
    }
}

fn hook(
    stream: &mut Stream,
    step: &Step,
    moment: Moment,
    message: &str,
    details: Details,
) -> Result<(), Error> {
    let kind = match (&step.activity, moment) {
        (Activity::Refresh | Activity::Import, Moment::Start) => "refresh_start",
        (Activity::Refresh | Activity::Import, Moment::Complete) => "refresh_complete",
        (Activity::Open | Activity::Close, Moment::Start) => "ephemeral_action_started",
        (Activity::Open | Activity::Close, Moment::Complete) => "ephemeral_action_complete",
        // The format has no message for their failure but the diagnostic.
        (Activity::Refresh | Activity::Import | Activity::Open | Activity::Close, _) => return Ok(()),
        (Activity::Provision(_), Moment::Start) => "provision_start",
        (Activity::Provision(_), Moment::Progress) => "provision_progress",
        (Activity::Provision(_), Moment::Complete) => "provision_complete",
        (Activity::Provision(_), Moment::Errored) => "provision_errored",
        (_, Moment::Start) => "apply_start",
        (_, Moment::Progress) => "apply_progress",
        (_, Moment::Complete) => "apply_complete",
        (_, Moment::Errored) => "apply_errored",
    };
    let provisioner = Some(wording::provisioner(step)).filter(|name| !name.is_empty());
    stream.hook(kind, message, &step.addr, Details { action: action(&step.activity), provisioner, ..details })
}
