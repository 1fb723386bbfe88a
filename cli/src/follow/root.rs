//! Follows the run of one root among many. Its plan and its diagnostics are left for the report of the whole.

use std::fmt::Write;
use std::sync::Arc;

use crossbeam_channel::{Receiver, select};
use nigari_coordinator::{Activity, Applied, Event, Verdict};
use nigari_graph::Plan;

use super::messages::MessageView;
use super::provisioning::Provisioning;
use super::running::Running;
use super::{Presentation, TICK, View, wording};
use crate::engine::Run;
use crate::error::{Error, Result};
use crate::ui::Ui;

pub struct RootEnding {
    pub plan: Option<Arc<Plan>>,
    pub applied: Option<Applied>,
    pub succeeded: bool,
}

/// Applies `saved`, whose changes the stream has had if it `is_told`; or else plans. `is_under_way` is called for each
/// event that comes from the run itself.
pub fn follow_root(
    ui: &Ui,
    run: Run,
    presentation: Presentation,
    saved: Option<&Plan>,
    is_told: bool,
    interrupts: &Receiver<()>,
    mut is_under_way: impl FnMut(),
) -> Result<RootEnding> {
    let mut views: Vec<Box<dyn View>> = Vec::new();
    if ui.has_stream() && presentation.purpose != super::Purpose::Inspect {
        views.push(Box::new(MessageView::new(ui.clone(), presentation).after_plan(is_told)));
    }
    if let Some(saved) = saved {
        if ui.shows_text() && !ui.is_concise() {
            let (running, provisioning) = Default::default();
            views.push(Box::new(StepView { ui: ui.clone(), running, provisioning }));
        }
        views.iter_mut().for_each(|view| view.begin(saved));
    }
    let (ticks, mut plan) = (crossbeam_channel::tick(TICK), None);
    loop {
        select! {
            recv(ticks) -> _ => views.iter_mut().for_each(|view| view.tick()),
            recv(interrupts) -> _ => run.interrupt(),
            recv(run.events) -> events => {
                let lost = |_| Error::new("The run ended without a result", "Plan again to see where it stands.");
                let mut events = events.map_err(lost)?;
                for event in events.extract_if(.., |event| matches!(event, Event::Diagnostics(_))) {
                    if let Event::Diagnostics(diagnostics) = event {
                        ui.diagnostics(&diagnostics);
                    }
                }
                // Neither view can fail.
                views.iter_mut().for_each(|view| drop(view.show(&events)));
                for event in events {
                    match event {
                        Event::Notice(notice) if ui.shows_text() => ui.note(notice),
                        Event::Notice(_) => {}
                        Event::Planned { plan: planned, .. } => plan = Some(planned),
                        Event::Finished(report) => {
                            let succeeded = report.verdict == Verdict::Succeeded;
                            return Ok(RootEnding { plan, applied: report.applied, succeeded });
                        }
                        _ => is_under_way(),
                    }
                }
            }
        }
    }
}

/// The lines of an apply, between those of other roots.
struct StepView {
    ui: Ui,
    running: Running,
    provisioning: Provisioning,
}

impl View for StepView {
    fn begin(&mut self, saved: &Plan) {
        self.provisioning.expect(saved);
    }

    fn show(&mut self, events: &[Event]) -> Result {
        events.iter().for_each(|event| self.running.observe(event));
        let (mut text, root) = (String::new(), self.ui.prefix());
        for event in self.provisioning.reorder(events) {
            let _ = match &event {
                Event::Began { step, .. } => writeln!(text, "{root}{}", wording::began(step)),
                Event::Ended { step, succeeded: false, elapsed, .. } => {
                    writeln!(text, "{root}{}", wording::failed(step, *elapsed))
                }
                Event::Ended { step, id, id_key, elapsed, .. }
                    if !matches!(step.activity, Activity::Provision(_)) =>
                {
                    writeln!(text, "{root}{}", wording::completed(step, *id_key, id.as_deref(), *elapsed))
                }
                Event::Output { step, line } => writeln!(text, "{root}{}", wording::printed(step, line)),
                _ => Ok(()),
            };
        }
        self.ui.print(text);
        Ok(())
    }

    fn tick(&mut self) {
        for (step, age) in self.running.overdue() {
            self.ui.print(format!("{}{}\n", self.ui.prefix(), wording::still(&step, age)));
        }
    }
}
