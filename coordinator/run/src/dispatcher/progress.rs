//! Tells each run's followers how far it is, and what it waits for.

use std::time::Duration;

use nigari_scheduler::Constraint;

use super::Dispatcher;
use crate::evaluation::Inbound;
use crate::task::Context;
use crate::{Event, Progress};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);
const REPORTS_PER_PACE: u32 = 10;
/// How long a run has no worker before the user is told.
const STRANDED_AFTER: Duration = Duration::from_secs(1);

pub(crate) async fn report_progress(cx: Context) {
    loop {
        cx.when(|| !cx.dispatcher().runs.is_empty()).await;
        for _ in 0..REPORTS_PER_PACE {
            cx.sleep(PROGRESS_EVERY).await;
            cx.dispatcher().report_progress();
        }
        cx.dispatcher().report_pace();
    }
}

impl Dispatcher {
    /// By way of each run's evaluator, which has the words for its operations.
    fn report_pace(&mut self) {
        for (&id, run) in &mut self.runs {
            if let Some(summary) = self.scheduler.summary(id, self.now.elapsed) {
                run.pass(Inbound::Executing(summary));
            }
        }
    }

    fn report_progress(&mut self) {
        let now = self.now;
        for (&id, run) in &mut self.runs {
            // Not at once, since one signal may stand for two interrupts.
            if run.interrupts == 1 && !std::mem::replace(&mut run.said_how_to_stop, true) {
                run.announce(Event::Notice("Interrupt again to stop the providers.".into()), now);
            }
            let Some(status) = self.scheduler.status(id) else { continue };
            if !matches!(status.waiting_for, Constraint::NoWorker { .. }) {
                run.stranded = None;
            } else if let (since, said @ false) = run.stranded.get_or_insert((now.elapsed, false))
                && now.elapsed.saturating_sub(*since) > STRANDED_AFTER
            {
                *said = true;
                let advice = status.waiting_for.advice().unwrap_or_default();
                run.announce(Event::Notice(format!("Waiting for {}: {advice}.", status.waiting_for)), now);
            }
            if status.total == 0 {
                continue;
            }
            let progress = Progress {
                total: status.total as u64,
                ended: status.ended as u64,
                running: status.running as u64,
                queued: status.queued as u64,
                waiting_for: status.waiting_for.to_string(),
            };
            if run.live.feed.borrow().progress.as_ref() != Some(&progress) {
                run.announce(Event::Progress(progress), now);
            }
        }
    }
}
