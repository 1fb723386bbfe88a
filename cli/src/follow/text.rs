//! A run as lines of text, with a live view below them on a terminal.

use std::fmt::{Display, Write};

use nigari_coordinator::{Activity, Applied, Event, Verdict};
use nigari_graph::Plan;
use nigari_render::Palette;
use nigari_value::Diagnostics;

use super::live::Live;
use super::provisioning::Provisioning;
use super::running::Running;
use super::{Presentation, Purpose, View, pace, wording};
use crate::error::{OrFail, Result};
use crate::ui::Ui;

pub struct TextView {
    ui: Ui,
    presentation: Presentation,
    running: Running,
    provisioning: Provisioning,
    live: Option<Live>,
    /// Not printed yet: one write for a batch of events costs much less than one a line.
    pending: String,
    /// Once an apply has begun, the errors in its objects. They come last, where the reader of a log looks.
    held: Option<Diagnostics>,
}

impl TextView {
    pub fn new(ui: Ui, presentation: Presentation) -> Self {
        let live =
            (presentation.purpose != Purpose::Inspect).then(|| Live::on_terminal(ui.palette())).flatten();
        Self {
            ui,
            presentation,
            running: Running::default(),
            provisioning: Provisioning::default(),
            live,
            pending: String::new(),
            held: None,
        }
    }

    fn line(&mut self, text: impl Display) {
        let _ = writeln!(self.pending, "{text}");
    }

    /// Prints the pending lines, and then lets `more` print, both above the live view.
    fn flush(&mut self, more: impl FnOnce(&Ui)) {
        let print = || {
            self.ui.print(&self.pending);
            more(&self.ui);
        };
        match &self.live {
            Some(live) => live.above(print),
            None => print(),
        }
        self.pending.clear();
    }

    fn diagnostics(&mut self, diagnostics: &Diagnostics) {
        let mut now = diagnostics.clone();
        if let Some(held) = &mut self.held {
            held.extend(
                now.extract_if(.., |each| each.is_error() && (each.address.is_some() || each.span.is_some())),
            );
        }
        self.flush(|ui| ui.diagnostics(&now));
    }

    fn release_errors(&mut self) {
        if let Some(held) = self.held.take().filter(|held| !held.is_empty()) {
            self.flush(|ui| ui.diagnostics(&held));
        }
    }

    fn tell(&mut self, event: &Event) -> Result {
        let mut outcome = Ok(());
        match event {
            Event::Notice(notice) => self.flush(|ui| ui.note(notice)),
            Event::Diagnostics(diagnostics) => self.diagnostics(diagnostics),
            Event::Progress(progress) if progress.total > 0 => drop(self.held.get_or_insert_default()),
            Event::Planned { round, plan, .. }
                if matches!(self.presentation.purpose, Purpose::Apply | Purpose::Destroy) =>
            {
                if *round > 0 {
                    self.line(format_args!("\nRound {}: planning what was deferred.", u32::from(*round) + 1));
                }
                match nigari_render::text::plan(plan, self.ui.style(self.presentation.secrets)) {
                    Ok(text) => self.flush(|ui| ui.print(text)),
                    Err(error) => outcome = Err(error).or_fail("Cannot show the plan"),
                }
            }
            Event::Finished(report) => {
                report.applied.iter().for_each(|applied| self.applied(applied, report.verdict))
            }
            Event::Detached(id) => self.line(id),
            step if self.shows_steps() => self.step(step),
            _ => {}
        }
        if matches!(event, Event::Planned { .. }) {
            self.flush(Ui::release_warnings);
        }
        outcome
    }

    fn step(&mut self, event: &Event) {
        let Palette { red, reset, .. } = self.ui.palette();
        match event {
            // The live view shows what is under way.
            Event::Began { step, .. } if self.live.is_none() => self.line(wording::began(step)),
            Event::Ended { step, succeeded: false, elapsed, .. } => {
                self.line(format_args!("{red}{}{reset}", wording::failed(step, *elapsed)));
            }
            Event::Ended { step, id, id_key, elapsed, .. }
                if !matches!(step.activity, Activity::Refresh | Activity::Provision(_)) =>
            {
                self.line(wording::completed(step, *id_key, id.as_deref(), *elapsed));
            }
            Event::Output { step, line } => self.line(wording::printed(step, line)),
            _ => {}
        }
    }

    fn applied(&mut self, applied: &Applied, verdict: Verdict) {
        let palette @ Palette { bold, green, reset, .. } = self.ui.palette();
        let purpose = self.presentation.purpose;
        self.pending.extend(pace::explain(&applied.pace, palette));
        if verdict != Verdict::Succeeded {
            self.release_errors();
            return self.line(format_args!("\n{}", wording::incomplete(applied)));
        }
        if purpose != Purpose::Refresh {
            self.line(format_args!("\n{bold}{green}{}{reset}", wording::complete(applied, purpose)));
        }
        if let Some(left_over) = wording::left_over(applied) {
            self.line(left_over);
        }
        if !applied.outputs.is_empty() {
            self.line(format_args!("\n{bold}{green}Outputs:{reset}\n"));
            self.pending +=
                &nigari_render::text::outputs(&applied.outputs, self.presentation.secrets.secrets());
        }
    }

    fn shows_steps(&self) -> bool {
        !self.ui.is_concise() && self.presentation.purpose != Purpose::Inspect
    }
}

/// A run may also end without a report, as when its coordinator is lost.
impl Drop for TextView {
    fn drop(&mut self) {
        self.release_errors();
    }
}

impl View for TextView {
    fn begin(&mut self, saved: &Plan) {
        self.provisioning.expect(saved);
        self.live.iter_mut().for_each(|live| live.expect(saved));
    }

    fn show(&mut self, events: &[Event]) -> Result {
        let mut outcome = Ok(());
        for event in events {
            self.running.observe(event);
            if let Some(live) = &mut self.live {
                live.observe(event);
            }
            for told in self.provisioning.reorder(std::slice::from_ref(event)) {
                outcome = outcome.and(self.tell(&told));
            }
        }
        if !self.pending.is_empty() {
            self.flush(|_| ());
        }
        outcome
    }

    fn tick(&mut self) {
        if let Some(live) = &mut self.live {
            live.draw(&self.running);
        } else if self.shows_steps() {
            for (step, age) in self.running.overdue() {
                self.ui.print(wording::still(&step, age) + "\n");
            }
        }
    }
}
