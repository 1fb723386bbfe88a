//! Finds a run that takes its leaders down, as by running them out of memory.
//!
//! A run that is taken over is on trial until its evaluator has shown that it gets anywhere. If the next leader finds
//! it still so, two have gone down with it. One that was alone in that is failed; several are tried one at a time.

use std::rc::Rc;
use std::time::Duration;

use nigari_graph::RunId;
use nigari_value::Diagnostic;

use super::persistence::Cluster;
use super::record::{Entry, Trial};
use super::store_failure;
use crate::evaluation::Inbound;
use crate::life::Halt;
use crate::wire::Phase;

/// A plan begins by waiting for schemas, which shows nothing.
const PLAN_TRIAL: Duration = Duration::from_secs(1);
/// From this many takeovers on, a run's trouble may well come later than a short trial lasts.
const MANY_TAKEOVERS: u32 = 4;
const LONG_TRIAL: Duration = Duration::from_secs(600);

fn is_tried(entry: &Entry) -> bool {
    matches!(entry.record().trial, Some(Trial::Together | Trial::Alone))
}

pub(super) fn culprit(unfinished: &[Rc<Entry>]) -> Option<RunId> {
    let mut tried = unfinished.iter().filter(|entry| is_tried(entry));
    let alone = tried.next().filter(|_| tried.next().is_none())?;
    // One that has been planned has been evaluated once without harm, and has more to lose.
    let is_planned = matches!(alone.record().phase, Phase::AwaitingApproval | Phase::Applying);
    (!is_planned || alone.record().takeovers >= MANY_TAKEOVERS).then_some(alone.id)
}

/// At a takeover, for a run that is not the culprit.
pub(super) fn next(trial: Option<Trial>) -> Trial {
    if trial.is_some() { Trial::Waiting } else { Trial::Together }
}

pub(super) fn sentence() -> Diagnostic {
    let detail = "Two coordinators in a row went down while they evaluated it, so it is not given to a third. Its \
                  configuration may need more memory than they have. Whatever it has changed is in its journal, which \
                  the next command on this state takes in.";
    Diagnostic::error("The run keeps taking its coordinator down", detail)
}

impl Cluster<'_> {
    /// Returns once the run may be evaluated.
    pub async fn await_trial(&self) -> Result<(), Halt> {
        let Self { leader, entry, run, .. } = self;
        if entry.record().trial == Some(Trial::Waiting) {
            let take_turn = || {
                let is_free = !leader.runs.borrow().values().any(|other| is_tried(other));
                is_free.then(|| entry.record.borrow_mut().trial = Some(Trial::Alone))
            };
            // One that is cancelled meanwhile is not evaluated at all.
            run.cx.until(|| take_turn().or(run.live.is_interrupted().then_some(()))).await;
            if !is_tried(entry) {
                return run.check();
            }
            leader.update(entry, |_| ()).await.map_err(store_failure)?;
        }
        self.is_evaluated.set(true);
        Ok(())
    }

    pub async fn acquit_in_time(&self) {
        let Self { leader, entry, run, .. } = self;
        run.cx.when(|| self.is_evaluated.get() && is_tried(entry)).await;
        let steps = || run.live.feed.borrow().timeline.ended.len();
        let (is_doubtful, before) = (entry.record().takeovers >= MANY_TAKEOVERS, steps());
        let has_got_on = || match entry.record().phase {
            Phase::WaitingForLock | Phase::Planning => false,
            Phase::Applying => !is_doubtful || steps() > before,
            Phase::AwaitingApproval | Phase::Ended { .. } => true,
        };
        run.cx.within(if is_doubtful { LONG_TRIAL } else { PLAN_TRIAL }, has_got_on).await;
        run.cx.dispatcher().pass(entry.id, Inbound::Ping);
        run.cx.when(|| run.live.is_responsive.get()).await;
        leader.update(entry, |record| record.trial = None).await.ok();
    }
}
