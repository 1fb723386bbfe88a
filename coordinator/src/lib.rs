//! The actors and threads that carry out what the machines of `nigari-run` decide.
//!
//! There is one engine. A [`Machine`] and a [`cluster`] differ in their links to the workers, and in where a run's
//! state and journal are kept.

mod actors;
pub mod cluster;
mod evaluator;
mod handle;
mod job;
mod last_apply;
mod local;
pub mod page;
pub mod recovery;
mod rescue;

pub use evaluator::Metered;
pub use handle::{Control, Run};
pub use job::{Held, Job};
pub use last_apply::LastApply;
pub use local::Machine;
pub use nigari_run::evaluation::Written;
pub use nigari_run::wire::{ClusterStatus, WorkerSummary};
pub use nigari_run::{
    Activity, Applied, Approval, Event, Goal, IdKey, Limitation, Pace, Progress, Report, Rounds, Signal,
    StateFile, Step, Timeline, Timing, Verdict, check_origin, doubt, unusable,
};
pub use rescue::rescue;

/// Codecs recurse as deep as a value nests, on the actors' thread and on the runtime's.
const ACTOR_STACK: usize = 32 << 20;

/// A runtime for the network, apart from any thread that evaluates or prints.
pub fn runtime(threads: usize) -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(ACTOR_STACK)
        .enable_all()
        .build()
}

fn host_name() -> String {
    let who = nigari_backend::LockInfo::new("").who;
    who.rsplit_once('@').map_or(&*who, |(_, host)| host).to_owned()
}

/// Locks a mutex even if a thread panicked with it: a run must still save what it has.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
