//! Work that each root does by itself, for several roots at a time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::{Estate, Findings, Root};
use crate::error::{Error, OrFail, Result};
use crate::ui::Ui;

const WIDTH: usize = 8;

impl Estate {
    /// Goes on after a failure, shows the diagnostics, and gives `None` for each root that failed.
    pub fn each<T: Send>(&self, ui: &Ui, work: impl Fn(&Root) -> Result<T> + Sync) -> Result<Vec<Option<T>>> {
        let findings = Findings::default();
        let results = map(&self.roots, |it| findings.attempt(&it.root, || work(&it.root)))?;
        findings.show(ui);
        Ok(results)
    }

    /// Fails if any root did. `verb` says at what.
    pub fn require_all<T>(&self, results: &[Option<T>], verb: &str) -> Result {
        let failed = self.roots.iter().zip(results).filter(|(_, result)| result.is_none());
        match Vec::from_iter(failed.map(|(it, _)| it.root.path.as_str())) {
            failed if failed.is_empty() => Ok(()),
            failed => Err(Error::new(
                format!("{} of {} roots cannot be {verb}", failed.len(), results.len()),
                format!("{}.", failed.join(", ")),
            )),
        }
    }
}

/// With the stack that evaluation needs.
pub(super) fn thread() -> thread::Builder {
    thread::Builder::new().name("root".into()).stack_size(nigari_planner::STACK_SIZE)
}

/// The results are in the order of the items.
pub(super) fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let take = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        Some((index, work(items.get(index)?)))
    };
    thread::scope(|scope| {
        let spawn = |_| thread().spawn_scoped(scope, || Vec::from_iter(std::iter::from_fn(&take)));
        let threads = (0..WIDTH.min(items.len())).map(spawn).collect::<std::io::Result<Vec<_>>>();
        let mut results = Vec::new();
        for thread in threads.or_fail("Cannot start a thread")? {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    })
}
