//! Keeps one run's evaluation from taking the memory that a coordinator needs for the others.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicI64, Ordering};

use nigari_value::Diagnostic;
use nigari_value::watchdog::Claim;
use rustix::process::{Resource, getrlimit};

/// A meter is read after each expression, and adds to the total only in steps of this.
const STEP: i64 = 1 << 20;
/// What a process's own limits count though it is never touched: threads' stacks, and the allocator's reserve.
const MAPPED: u64 = 256 << 20;

thread_local! {
    /// What this thread has allocated, less what it has freed. An evaluator frees about as much of other threads'
    /// memory, in responses, as they do of its own, in requests.
    static HELD: Cell<i64> = const { Cell::new(0) };
}

/// Over all evaluators, and how many those are.
static TOTAL: AtomicI64 = AtomicI64::new(0);
static METERS: AtomicI64 = AtomicI64::new(0);

/// An allocator that counts for each thread. Budgets hold only in a program that allocates with it.
pub struct Metered<A>(pub A);

fn count(change: i64) {
    HELD.with(|held| held.set(held.get().wrapping_add(change)));
}

// SAFETY: each call goes to the inner allocator unchanged. Counting neither allocates nor unwinds.
#[expect(unsafe_code, reason = "only an allocator can tell how much one thread holds")]
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        unsafe { self.0.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as i64 - layout.size() as i64);
        unsafe { self.0.realloc(pointer, layout, size) }
    }
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Budget {
    each: i64,
    /// Above this, the runs that hold more than the average are failed.
    together: i64,
}

pub(super) struct Meter {
    budget: Budget,
    counted: Cell<i64>,
}

impl Budget {
    /// By default a run may take a third of this process's memory, and all together half.
    pub fn new(each: Option<u64>) -> Self {
        let bytes = |amount: u64| i64::try_from(amount).unwrap_or(i64::MAX);
        let (limit, each) = (memory_limit().map_or(i64::MAX, bytes), each.map(bytes));
        let each = each.unwrap_or(limit / 3);
        Self { each, together: each.max(limit / 2) }
    }

    /// For the calling thread.
    pub(super) fn meter(self) -> Meter {
        METERS.fetch_add(1, Ordering::Relaxed);
        Meter { budget: self, counted: Cell::new(0) }
    }
}

impl Meter {
    /// What is claimed counts as held until the next reading, so that two runs are not promised the same memory.
    pub fn objection(&self, claim: Claim) -> Option<Diagnostic> {
        let Budget { each, together } = self.budget;
        let bytes = |amount: usize| i64::try_from(amount).unwrap_or(i64::MAX);
        let held = HELD.get().max(0).saturating_add(bytes(claim.more));
        let is_over = held.max(bytes(claim.weight)) > each;
        let change = held - self.counted.get();
        if change.abs() < STEP && !is_over {
            return None;
        }
        // What is refused is never allocated, and must not fail another run.
        let total = TOTAL.load(Ordering::Relaxed).saturating_add(change);
        let cause = if is_over {
            format!(
                "Its evaluation takes more than {} MB, which is the coordinator's -run-memory.",
                each >> 20
            )
        } else if change > 0 && total > together && held >= total / METERS.load(Ordering::Relaxed).max(1) {
            format!(
                "Its evaluation takes {} MB, and the coordinator has no more to give beside its other runs.",
                held >> 20
            )
        } else {
            self.counted.set(held);
            TOTAL.fetch_add(change, Ordering::Relaxed);
            return None;
        };
        let advice =
            "Look for an expression that multiplies large collections, or give the coordinator more memory.";
        Some(Diagnostic::error("The run needs too much memory", format!("{cause} {advice}")))
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        TOTAL.fetch_sub(self.counted.get(), Ordering::Relaxed);
        METERS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The least of the process's, its container's and its machine's.
fn memory_limit() -> Option<u64> {
    let read = |path| std::fs::read_to_string(path).ok();
    let containers = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let containers = containers.map(|path| read(path)?.trim().parse().ok());
    let machine = || Some(read("/proc/meminfo")?.split_whitespace().nth(1)?.parse::<u64>().ok()? << 10);
    let usable = |limit: u64| limit - MAPPED.min(limit / 2);
    let own = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current.map(usable));
    containers.into_iter().chain(own).chain([machine()]).flatten().min()
}
