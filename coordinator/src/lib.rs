//! Drives runs: plans, dispatches operations to workers, and journals their results.
//!
//! There is one engine. A run's `driver` works through its phases on a thread of its own, and the
//! `dispatcher` actor places its calls on workers. Two seams tell a [`Machine`] from a [`cluster`]: the
//! link to the workers, and the `custody` of state and journal.

mod book;
pub mod cluster;
mod custody;
mod dispatcher;
pub mod doubt;
mod driver;
mod event;
mod handle;
mod job;
mod last_apply;
mod local;
mod metrics;
pub mod page;
pub mod recovery;
mod remote_state;
mod rescue;
mod snapshot;
mod step;
mod stored;
mod summary;
mod timeline;

pub use dispatcher::{Census, WorkerSummary, Written};
pub use event::{Activity, Applied, Event, IdKey, Limitation, Pace, Progress, Report, Step, Verdict};
pub use handle::{Control, Run, Signal};
pub use job::{Approval, Goal, Held, Job, Rounds, check_origin, unusable};
pub use last_apply::LastApply;
pub use local::Machine;
pub use rescue::rescue;
pub use timeline::{Timeline, Timing};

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
