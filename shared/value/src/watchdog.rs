//! Lets a thread's owner end its evaluations, which may take any amount of time and memory.

use std::cell::{Cell, OnceCell};

use crate::{Diagnostic, Value};

/// What an evaluation asks for, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Claim {
    /// What it is about to allocate.
    pub more: usize,
    /// The [weight](Value::weight) of a value that it has made. That bounds every later walk through the value.
    pub weight: usize,
}

type Watchdog = Box<dyn Fn(Claim) -> Option<Diagnostic>>;

thread_local! {
    static WATCHDOG: OnceCell<Watchdog> = const { OnceCell::new() };
    static HAS_BUDGET: Cell<bool> = const { Cell::new(false) };
}

/// Has this thread ask `watchdog` after each expression and, if it `has_budget`, before whatever takes much memory.
/// A thread keeps its first watchdog.
pub fn install(has_budget: bool, watchdog: impl Fn(Claim) -> Option<Diagnostic> + 'static) {
    if WATCHDOG.with(|slot| slot.set(Box::new(watchdog)).is_ok()) {
        HAS_BUDGET.set(has_budget);
    }
}

/// Whether this thread shares its process with other people's runs.
#[inline]
pub fn has_budget() -> bool {
    HAS_BUDGET.get()
}

fn objection(claim: Claim) -> Option<Diagnostic> {
    WATCHDOG.with(|slot| slot.get()?(claim))
}

/// Why the evaluation must not go on with a value that it has made.
pub fn objection_to(value: &Value) -> Option<Diagnostic> {
    objection(Claim { more: 0, weight: if has_budget() { value.weight() } else { 0 } })
}

/// Asks for memory before it is allocated. Without a budget, `bytes` is not even worked out.
#[inline]
pub fn afford(bytes: impl FnOnce() -> usize) -> Result<(), Diagnostic> {
    if !has_budget() {
        return Ok(());
    }
    objection(Claim { more: bytes(), weight: 0 }).map_or(Ok(()), Err)
}
