//! Passes SIGINT and SIGTERM on to a run. A person's Ctrl-C is gentle at first. Any other signal comes from something
//! that kills within seconds, so it stops the providers at once.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Run;
use crate::error::{OrFail, Result};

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
    run.supervise(pass_on);
}

/// For a command with many runs.
pub fn on_interrupts(interrupt: impl Fn() + Send + 'static) -> Result {
    const SUMMARY: &str = "Cannot listen for signals";
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().or_fail(SUMMARY)?;
    let inside = runtime.enter();
    let listening = pass_on(Box::new(interrupt));
    drop(inside);
    std::thread::Builder::new().spawn(move || runtime.block_on(listening)).map(drop).or_fail(SUMMARY)
}

/// It has to be called within a runtime, and catches the signals from then on.
fn pass_on(interrupt: Box<dyn Fn() + Send>) -> impl Future<Output = ()> + Send {
    let signals = signal(SignalKind::interrupt())
        .and_then(|interrupts| Ok(Signals { interrupts, terminations: signal(SignalKind::terminate())? }));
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
}
