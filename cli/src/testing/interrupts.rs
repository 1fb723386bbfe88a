//! A first SIGINT or SIGTERM skips the runs that have not begun, and a second gives up even the clean-up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{io, thread};

use crossbeam_channel::Receiver;
use tokio::signal::unix::{SignalKind, signal};

use super::view::View;
use crate::error::{OrFail, Result};

pub(super) struct Interrupts {
    count: Arc<AtomicU32>,
    /// Nothing is ever sent: it disconnects at the second interrupt.
    pub cancelled: Receiver<()>,
}

impl Interrupts {
    pub fn watch(view: View) -> Result<Self> {
        Self::start(view).or_fail("Cannot watch for interrupts")
    }

    fn start(view: View) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (mut interrupts, mut terminations) = {
            let _inside = runtime.enter();
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        let (count, (cancel, cancelled)) = (Arc::new(AtomicU32::new(0)), crossbeam_channel::bounded(0));
        let counted = count.clone();
        let mut next = move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = interrupts.recv() => {}
                    _ = terminations.recv() => {}
                }
            });
            counted.fetch_add(1, Ordering::SeqCst);
        };
        thread::Builder::new().name("interrupts".into()).spawn(move || {
            next();
            view.notice(
                "Interrupt received. The current run will finish, and what the test made will be destroyed.",
            );
            next();
            view.notice("Two interrupts received. Stopping now, without cleaning up.");
            drop(cancel);
            next();
            std::process::exit(1);
        })?;
        Ok(Self { count, cancelled })
    }

    pub fn is_stopped(&self) -> bool {
        self.count.load(Ordering::SeqCst) >= 1
    }

    pub fn is_cancelled(&self) -> bool {
        self.count.load(Ordering::SeqCst) >= 2
    }
}
