//! Takes the leader's lease when it is free, and keeps it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nigari_scheduler::Timing;
use nigari_store::{Election, Lease, RedisStore};
use nigari_value::Diagnostic;
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::blobs::Blobs;
use super::term::Term;
use super::{Options, aftermath, cannot, launch};
use crate::dispatcher::{Aftermath, Dispatcher};
use crate::metrics::METRICS;

const ASK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Candidate<'a> {
    pub name: String,
    pub options: &'a Options,
    pub store: RedisStore,
    pub blobs: Arc<Blobs>,
    /// The term that calls are served in, once it has taken over every unfinished run.
    pub current: watch::Sender<Option<Arc<Term>>>,
    pub hears_redis: Arc<AtomicBool>,
}

impl Candidate<'_> {
    /// Leads whenever it can, until `stop`.
    pub async fn stand(self, stop: impl Future<Output = Result<(), Diagnostic>>) -> Result<(), Diagnostic> {
        let mut stop = pin!(stop);
        loop {
            let (lease, expires) = tokio::select! {
                won = self.campaign() => won?,
                stopped = &mut stop => return stopped,
            };
            tracing::info!(fence = lease.fence().0, "leading");
            let (sender, late) = mpsc::unbounded_channel();
            let timing = Timing { grace: self.options.worker_grace, ..Timing::default() };
            let dispatcher = Dispatcher::launch(lease.fence(), timing, Some(sender));
            let term = Arc::new(Term::new(
                self.store.clone(),
                lease.clone(),
                expires,
                dispatcher,
                self.blobs.clone(),
            ));
            // On the network's threads, where no work of the actors delays it.
            tokio::spawn(renew(term.clone(), self.options.lease));
            let mut leading =
                tokio::spawn(lead(term.clone(), self.current.clone(), late, self.options.keep_runs));
            let stopped = tokio::select! {
                led = &mut leading => led.map_err(cannot("go on")).flatten().err().map(Err),
                () = term.ended() => None,
                stopped = &mut stop => Some(stopped),
            };
            self.hears_redis.store(false, Ordering::Relaxed);
            term.end();
            leading.abort();
            self.current.send_replace(None);
            // It runs out by itself otherwise.
            spawn_blocking(move || lease.release()).await.ok();
            match stopped {
                Some(outcome) => return outcome,
                None => tracing::warn!("the lease is lost; standing by"),
            }
        }
    }

    async fn campaign(&self) -> Result<(Lease, Instant), Diagnostic> {
        let (mut said, mut checked, mut stood_by) = (String::new(), false, false);
        loop {
            let (store, name, length, asked) =
                (self.store.clone(), self.name.clone(), self.options.lease, Instant::now());
            let outcome = spawn_blocking(move || {
                let warnings = if checked { Vec::new() } else { store.warnings()? };
                warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                store.acquire(&name, length)
            });
            let outcome = outcome.await.map_err(cannot("go on"))?;
            checked = outcome.is_ok();
            stood_by |= matches!(outcome, Ok(Election::Held { .. }));
            self.hears_redis.store(checked, Ordering::Relaxed);
            let news = match outcome {
                Ok(Election::Won(lease)) => {
                    METRICS.failovers.inc_by(stood_by.into());
                    return Ok((lease, asked + length));
                }
                Ok(Election::Held { holder }) => format!("standing by while {holder} leads"),
                Err(error) if error.is_away() => format!("waiting: {error}"),
                Err(error) => return Err(cannot("use Redis")(error)),
            };
            if news != said {
                tracing::info!("{news}");
                said = news;
            }
            sleep(ASK_EVERY).await;
        }
    }
}

/// Returns when the dispatcher has gone.
async fn lead(
    term: Arc<Term>,
    current: watch::Sender<Option<Arc<Term>>>,
    late: mpsc::UnboundedReceiver<Aftermath>,
    keep_runs: Duration,
) -> Result<(), Diagnostic> {
    match launch::take_over(&term).await {
        Ok(()) => {}
        Err(_) if !term.is_valid() => return Ok(()),
        Err(cause) => return Err(cannot("read the runs in Redis")(cause)),
    }
    current.send_if_modified(|current| term.is_valid() && current.replace(term.clone()).is_none());
    tokio::select! {
        () = aftermath::record(&term, late) => Ok(()),
        () = aftermath::tidy(&term, keep_runs) => Ok(()),
    }
}

/// A term ends when its lease could have run out, whether or not Redis can be asked.
async fn renew(term: Arc<Term>, length: Duration) {
    while term.is_valid() {
        let (lease, asked) = (term.lease.clone(), Instant::now());
        match tokio::time::timeout(term.time_left(), spawn_blocking(move || lease.renew())).await {
            Ok(Ok(Ok(()))) => term.extend_to(asked + length),
            Ok(Ok(Err(error))) if !error.is_fenced() => tracing::warn!(%error, "the lease was not renewed"),
            _ => break,
        }
        sleep((length / 5).min(term.time_left())).await;
    }
    term.end();
}
