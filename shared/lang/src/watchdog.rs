//! Lets a thread's owner end its evaluations, which may take any amount of time and memory.

use std::cell::OnceCell;

use nigari_value::Diagnostic;

type Watchdog = Box<dyn Fn() -> Option<Diagnostic>>;

thread_local! {
    static WATCHDOG: OnceCell<Watchdog> = const { OnceCell::new() };
}

/// Has this thread ask `watchdog` after each expression. Its error is fatal, so no `try` catches it. A thread keeps
/// its first watchdog.
pub fn watch_evaluation(watchdog: impl Fn() -> Option<Diagnostic> + 'static) {
    WATCHDOG.with(|slot| drop(slot.set(Box::new(watchdog))));
}

pub(crate) fn objection() -> Option<Diagnostic> {
    WATCHDOG.with(|slot| slot.get()?())
}
