//! A run as OpenTofu's stream of JSON messages.

use std::time::Duration;

use nigari_coordinator::{Activity, Event, IdKey, Report, Step, Verdict};
use nigari_graph::Plan;
use nigari_render::Error;
use nigari_render::json::stream::{Operation, Stream};
use serde::Serialize;

use super::provisioning::Provisioning;
use super::running::Running;
use super::{Presentation, Purpose, View, wording};
use crate::ui::Ui;

pub struct MessageView {
    ui: Ui,
    purpose: Purpose,
    running: Running,
    provisioning: Provisioning,
    has_told_plan: bool,
}

impl MessageView {
    pub fn new(ui: Ui, presentation: Presentation) -> Self {
        Self {
            ui,
            purpose: presentation.purpose,
            running: Running::default(),
            provisioning: Provisioning::default(),
            has_told_plan: false,
        }
    }

    /// For a plan that this command has made itself, in another run.
    pub fn after_plan(self, has_told_plan: bool) -> Self {
        Self { has_told_plan, ..self }
    }

    fn write(&self, stream: &mut Stream, event: &Event) -> Result<(), Error> {
        match event {
            Event::Notice(notice) => stream.log(notice),
            Event::Detached(id) => stream.log(&format!("The run goes on as {id}")),
            Event::Began { step, .. } => {
                hook(stream, step, Moment::Start, Details::with_id(step.id_key, step.id.as_deref()))
            }
            Event::Ended { step, succeeded: true, id, id_key, elapsed, .. } => {
                hook(stream, step, Moment::Complete, Details::with_id(*id_key, id.as_deref()).after(*elapsed))
            }
            Event::Ended { step, elapsed, .. } => {
                hook(stream, step, Moment::Errored, Details::default().after(*elapsed))
            }
            Event::Output { line, .. } if line.trim_end().is_empty() => Ok(()),
            Event::Output { step, line } => hook(
                stream,
                step,
                Moment::Progress,
                Details { output: Some(line.trim_end()), ..Details::default() },
            ),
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
    fn begin(&mut self, saved: &Plan) {
        self.provisioning.expect(saved);
        if !self.has_told_plan {
            self.ui.messages(|stream| stream.saved_plan(saved));
        }
    }

    fn show(&mut self, events: &[Event]) -> crate::error::Result {
        events.iter().for_each(|event| self.running.observe(event));
        let events = self.provisioning.reorder(events);
        for stretch in events.split_inclusive(|event| matches!(event, Event::Diagnostics(_))) {
            self.ui.messages(|stream| stretch.iter().try_for_each(|event| self.write(stream, event)));
            // Beside the text, its view hands them over, and they reach both.
            if let Some(Event::Diagnostics(diagnostics)) = stretch.last().filter(|_| !self.ui.shows_text()) {
                self.ui.diagnostics(diagnostics);
            }
        }
        Ok(())
    }

    fn tick(&mut self) {
        for (step, age) in
            self.running.overdue().into_iter().filter(|(step, _)| action(&step.activity).is_some())
        {
            self.ui.messages(|stream| hook(stream, &step, Moment::Progress, Details::default().after(age)));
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
    #[serde(rename = "Msg", skip_serializing_if = "Option::is_none")]
    ephemeral_event: Option<&'a str>,
}

impl<'a> Details<'a> {
    fn with_id(key: IdKey, id: Option<&'a str>) -> Self {
        Self { id_key: id.map(|_| key.as_str()), id_value: id, ..Self::default() }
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

fn hook(stream: &mut Stream, step: &Step, moment: Moment, details: Details) -> Result<(), Error> {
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
    let event = event(step, moment, &details);
    let is_ephemeral = matches!(step.activity, Activity::Open | Activity::Close);
    let ephemeral_event = is_ephemeral.then_some(event.as_str());
    let details = Details { action: action(&step.activity), provisioner, ephemeral_event, ..details };
    stream.hook(kind, &format!("{}: {event}", step.addr), &step.addr, details)
}

/// A hook's message, after the address.
fn event(step: &Step, moment: Moment, details: &Details) -> String {
    let (doing, noun) = wording::words(&step.activity);
    let id = wording::identified(details.id_key.unwrap_or_default(), details.id_value);
    let elapsed = wording::clock(Duration::from_secs(details.elapsed_seconds.unwrap_or_default()));
    match (&step.activity, moment) {
        (Activity::Provision(name), Moment::Start) => format!("Provisioning with '{name}'..."),
        (Activity::Provision(name), Moment::Progress) => {
            format!("({name}): {}", details.output.unwrap_or_default())
        }
        (Activity::Provision(name), Moment::Complete) => format!("({name}) Provisioning complete"),
        (Activity::Provision(name), Moment::Errored) => format!("({name}) Provisioning errored"),
        (Activity::Read, Moment::Start) => format!("Refreshing...{id}"),
        (Activity::Read, Moment::Progress) => format!("Still refreshing... [{elapsed} elapsed]"),
        (Activity::Read, Moment::Errored) => format!("Refresh errored after {elapsed}"),
        (Activity::Read, Moment::Complete) => format!("Refresh complete after {elapsed}{id}"),
        (Activity::Refresh | Activity::Import, Moment::Start) => format!("Refreshing state...{id}"),
        (Activity::Refresh | Activity::Import, _) => format!("Refresh complete{id}"),
        (Activity::Open | Activity::Close, Moment::Complete) => format!("{noun} complete"),
        (_, Moment::Start) => format!("{doing}...{id}"),
        (activity, Moment::Progress) => format!("Still {}... [{elapsed} elapsed]", wording::doing(activity)),
        (_, Moment::Complete) => format!("{noun} complete after {elapsed}{id}"),
        (_, Moment::Errored) => format!("{noun} errored after {elapsed}"),
    }
}
