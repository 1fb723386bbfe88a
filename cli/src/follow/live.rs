//! The bottom of a terminal during a run: a bar, counts, and the oldest running steps.

use std::fmt::Write;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use nigari_coordinator::{Activity, Event, Progress};
use nigari_graph::Plan;
use nigari_render::Palette;

use super::running::Running;
use super::wording::{clock, doing, subject};

const STEPS_SHOWN: usize = 8;
const BAR_WIDTH: u64 = 24;

pub struct Live {
    palette: Palette,
    /// Absent until the first tick of a phase, so that a quick run never flickers.
    display: Option<ProgressBar>,
    phase: Phase,
    since: Instant,
    ended: u64,
    failed: u64,
    /// How many changes the apply has, if its plan was seen, and how many of them have ended.
    changes: Option<u64>,
    changes_ended: u64,
}

enum Phase {
    /// Between a plan and its apply, when the screen belongs to the question.
    Idle,
    Planning,
    Applying(Progress),
}

impl Live {
    /// `None` unless standard output is a terminal that can redraw.
    pub fn on_terminal(palette: Palette) -> Option<Self> {
        let live = Self {
            palette,
            display: None,
            phase: Phase::Idle,
            since: Instant::now(),
            ended: 0,
            failed: 0,
            changes: None,
            changes_ended: 0,
        };
        (!ProgressDrawTarget::stdout().is_hidden()).then_some(live)
    }

    pub fn expect(&mut self, plan: &Plan) {
        let changes = plan.graph.operations().iter().filter(|operation| operation.changes_the_world());
        (self.changes, self.changes_ended) = (Some(changes.count() as u64), 0);
    }

    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Planned { plan, .. } => self.expect(plan),
            Event::Ended { step, .. } if is_change(&step.activity) => self.changes_ended += 1,
            _ => {}
        }
        match event {
            Event::Began { .. } if matches!(self.phase, Phase::Idle) => self.enter(Phase::Planning),
            Event::Progress(progress) => self.enter(Phase::Applying(progress.clone())),
            Event::Ended { succeeded: true, .. } => self.ended += 1,
            Event::Ended { succeeded: false, .. } => self.failed += 1,
            Event::Planned { .. } | Event::Finished(_) | Event::Detached(_) => {
                (self.phase, self.display, self.ended, self.failed) = (Phase::Idle, None, 0, 0);
            }
            _ => {}
        }
    }

    fn enter(&mut self, phase: Phase) {
        if let Phase::Idle = std::mem::replace(&mut self.phase, phase) {
            self.since = Instant::now();
        }
    }

    /// Takes the view off the screen while `print` writes.
    pub fn above(&self, print: impl FnOnce()) {
        match &self.display {
            Some(display) => display.suspend(print),
            None => print(),
        }
    }

    pub fn draw(&mut self, running: &Running) {
        let Some(text) = self.text(running) else { return };
        let display = self.display.get_or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout())
                .with_style(style)
                .with_finish(ProgressFinish::AndClear)
        });
        display.set_message(text);
    }

    /// Most operations take no time, so the bar counts changes. Each one that is left is an operation
    /// that is left, which makes up for the ends that a follower missed and for changes that were skipped.
    fn fraction(&self, progress: &Progress) -> (u64, u64) {
        let left = progress.total.saturating_sub(progress.ended);
        match self.changes {
            Some(all @ 1..) => (self.changes_ended.max(all.saturating_sub(left)), all),
            _ => (progress.ended, progress.total),
        }
    }

    fn text(&self, running: &Running) -> Option<String> {
        let Palette { bold, dim, red, cyan, reset, .. } = self.palette;
        let steps = running.oldest_first();
        let mut text = match &self.phase {
            Phase::Idle => return None,
            Phase::Planning => format!("\n{bold}Working{reset} {} done, {} running", self.ended, steps.len()),
            Phase::Applying(progress) => {
                let (done, all) = self.fraction(progress);
                let share = |of: u64| (done.min(all) * of).checked_div(all).unwrap_or(of);
                let (full, empty) = (
                    "━".repeat(share(BAR_WIDTH) as usize),
                    "─".repeat((BAR_WIDTH - share(BAR_WIDTH)) as usize),
                );
                let counts =
                    format!("{} done, {} running, {} queued", self.ended, steps.len(), progress.queued);
                format!(
                    "\n{bold}Applying{reset} {cyan}{full}{reset}{dim}{empty}{reset} {:>3}%  {counts}",
                    share(100)
                )
            }
        };
        if self.failed > 0 {
            let _ = write!(text, ", {red}{} failed{reset}", self.failed);
        }
        let _ = write!(text, "  {}", clock(self.since.elapsed()));
        for underway in steps.iter().take(STEPS_SHOWN) {
            let (age, doing) = (clock(underway.since.elapsed()).to_string(), doing(&underway.step.activity));
            let _ = write!(
                text,
                "\n{age:>8}  {doing} {} {dim}on {}{reset}",
                subject(&underway.step),
                underway.worker
            );
        }
        if steps.len() > STEPS_SHOWN {
            let _ = write!(text, "\n{:10}{dim}and {} more{reset}", "", steps.len() - STEPS_SHOWN);
        }
        if let Phase::Applying(Progress { waiting_for, .. }) = &self.phase
            && !waiting_for.is_empty()
        {
            let _ = write!(text, "\n{:10}{dim}waiting for {waiting_for}{reset}", "");
        }
        Some(text)
    }
}

fn is_change(activity: &Activity) -> bool {
    matches!(activity, Activity::Create | Activity::Update | Activity::Delete | Activity::Provision(_))
}
