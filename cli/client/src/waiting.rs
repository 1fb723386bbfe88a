//! Works out what a run that has fallen silent is waiting for.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use nigari_coordinator::cluster::{Phase, RunSummary};
use nigari_coordinator::{ClusterStatus, Event};

/// How long a run may be silent before the user is told why.
pub(super) const QUIET: Duration = Duration::from_secs(5);

/// What a run's events have shown.
#[derive(Default)]
pub(super) struct Waiting {
    /// The worker of each step that is under way.
    running: HashMap<u64, Arc<str>>,
    said: Option<String>,
}

impl Waiting {
    /// Returns whether the event shows the run moving.
    pub fn observe(&mut self, event: &Event) -> bool {
        match event {
            Event::Began { key, worker, .. } => drop(self.running.insert(*key, worker.clone())),
            Event::Ended { key, .. } => drop(self.running.remove(key)),
            Event::Progress(_) | Event::Pace(_) => return false,
            _ => {}
        }
        self.said = None;
        true
    }

    pub fn has_steps(&self) -> bool {
        !self.running.is_empty()
    }

    /// A sentence, unless the user knows already.
    pub fn news(&mut self, run: Option<&RunSummary>, status: &ClusterStatus) -> Option<String> {
        let cause = if self.has_steps() { self.absentee(status) } else { cause_of_idling(run?, status) };
        let sentence = format!("Waiting for {}.", cause?);
        (self.said.replace(sentence.clone()).as_ref() != Some(&sentence)).then_some(sentence)
    }

    /// The lines of the steps say what else they wait for.
    fn absentee(&self, status: &ClusterStatus) -> Option<String> {
        let is_away = |name: &&Arc<str>| !status.workers.iter().any(|worker| worker.name == ***name);
        let away = self.running.values().filter(is_away).min()?;
        Some(format!("the worker {away}, which has lost its connection and has -worker-grace to return"))
    }
}

/// `None` where the coordinator has said it.
fn cause_of_idling(run: &RunSummary, status: &ClusterStatus) -> Option<String> {
    let pool: Vec<_> = status.workers.iter().filter(|worker| worker.pool == run.pool).collect();
    let fit: Vec<_> = pool.iter().filter(|worker| worker.unfit.is_none() && !worker.draining).collect();
    let unfit =
        pool.iter().filter_map(|it| Some(format!("{} takes no work: {}", it.name, it.unfit.as_ref()?)));
    let unfit: Vec<_> = unfit.collect();
    Some(match (&run.phase, &run.progress) {
        (Phase::WaitingForLock, _) => "the coordinator to lock and read the state".into(),
        (Phase::AwaitingApproval, _) => return None,
        (Phase::Ended { .. }, _) => "the run's result to arrive".into(),
        _ if fit.is_empty() && unfit.is_empty() => return None,
        _ if fit.is_empty() => {
            format!("a worker of the pool {:?} that can work; {}", run.pool, unfit.join("; "))
        }
        _ if status.queue_depths.get(&run.pool).is_some_and(|&depth| depth > 0)
            && fit.iter().all(|worker| worker.busy >= worker.slots) =>
        {
            format!("a free slot in the pool {:?}; `nigari runs list` shows the runs that share it", run.pool)
        }
        (Phase::Applying, Some(progress)) if progress.queued > 0 => progress.waiting_for.clone(),
        _ if fit.iter().any(|worker| worker.busy > 0) => {
            "the providers, which workers fetch, start and ask".into()
        }
        (Phase::Applying, _) => "the coordinator, which evaluates and stores the results".into(),
        _ => "the coordinator's plan".into(),
    })
}
