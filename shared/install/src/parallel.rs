//! Runs a few blocking jobs at a time.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

const WIDTH: usize = 8;

/// The results are in the order of the items.
pub(crate) fn map<T: Sync, R: Send + Sync>(items: &[T], job: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let slots: Vec<(&T, OnceLock<R>)> = items.iter().map(|item| (item, OnceLock::new())).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((item, slot)) = slots.get(next.fetch_add(1, Ordering::Relaxed)) {
            slot.get_or_init(|| job(item));
        }
    };
    thread::scope(|scope| {
        for _ in 1..items.len().min(WIDTH) {
            scope.spawn(work);
        }
        work();
    });
    slots.into_iter().filter_map(|(_, slot)| slot.into_inner()).collect()
}
