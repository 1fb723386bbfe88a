//! Passes SIGINT and SIGTERM on to a run. A person's Ctrl-C is gentle at first. Any other signal comes from something
//! that kills within seconds, so it stops the providers at once.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Run;

/// How long providers have to answer after a job's second signal. CI systems kill 2.5 s later at the soonest.
const LAST_CHANCE: Duration = Duration::from_secs(1);

struct Signals {
    interrupts: Signal,
    terminations: Signal,
}

impl Signals {
    /// Waits for a signal, and tells whether it was typed.
    async fn next(&mut self) -> bool {
        tokio::select! {
            _ = self.interrupts.recv() => nigari_worker::is_in_foreground(),
            _ = self.terminations.recv() => false,
        }
    }
}

pub fn catch_interrupts(run: &Run) {
    run.supervise(|interrupt| {
        let signals = signal(SignalKind::interrupt()).and_then(|interrupts| {
            Ok(Signals { interrupts, terminations: signal(SignalKind::terminate())? })
        });
        async move {
            // Uncaught, a signal ends the process, and the journal has what a recovery needs.
            let Ok(mut signals) = signals else { return };
            let is_typed = signals.next().await;
            interrupt();
            if is_typed {
                signals.next().await;
            }
            interrupt();
            if !is_typed {
                signals.next().await;
                tokio::time::sleep(LAST_CHANCE).await;
                interrupt();
            }
            signals.next().await;
            std::process::exit(1);
        }
    });
}
