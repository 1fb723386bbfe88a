//! Keeps work from a worker whose disk does not let it work, and tells the leader why.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use nigari_graph::{Call, Outcome, RunId};
use nigari_proto::cluster::{FromWorker, Link, ToWorker, WorkerLink};
use rustix::fs::StatVfsMountFlags;

/// With less room than this, what is running could not store its results.
const RESERVE: u64 = 8 << 20;
const PROBE_EVERY: Duration = Duration::from_secs(2);
/// How long a run's calls are declined for a fault that the probe does not see, such as a provider too large for the
/// disk. After that they fail, so that one run cannot keep all workers from the others.
const PATIENCE: Duration = Duration::from_secs(300);

pub(super) struct Fitness {
    data_dir: PathBuf,
    trouble: Option<Trouble>,
    /// When each open run first had a call declined by the worker itself.
    declined: HashMap<RunId, Instant>,
}

struct Trouble {
    reason: String,
    /// If a call has shown it: that call's run, and the room that was not enough.
    shown_by: Option<(RunId, u64)>,
}

impl Fitness {
    pub fn new(data_dir: PathBuf) -> Rc<RefCell<Self>> {
        Rc::new(RefCell::new(Self { data_dir, trouble: None, declined: HashMap::default() }))
    }

    /// Stands between a link and the worker. It ends the link when the worker is fit again, since a leader gives
    /// work to one that joins.
    pub fn guard(this: Rc<RefCell<Self>>, mut leader: WorkerLink) -> WorkerLink {
        let (mut near, mut worker) = Link::pair();
        near.sender.relay_to(&leader.sender);
        actix::spawn(async move {
            let (mut is_greeted, mut has_told) = (false, false);
            let mut probes = tokio::time::interval(PROBE_EVERY);
            probes.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                let (mut up, mut down) = (Vec::new(), Vec::new());
                tokio::select! {
                    orders = leader.receiver.recv() => match orders {
                        Ok(orders) => (up, down) = this.borrow_mut().admit(orders),
                        Err(closed) => return worker.sender.close(closed),
                    },
                    messages = worker.receiver.recv() => match messages {
                        Ok(messages) => (up, down) = this.borrow_mut().pass_on(messages),
                        Err(closed) => return leader.sender.close(closed),
                    },
                    () = worker.sender.closed() => return,
                    _ = probes.tick() => this.borrow_mut().probe(),
                }
                is_greeted |= matches!(up.first(), Some(FromWorker::Hello(_)));
                match &this.borrow().trouble {
                    Some(trouble) if is_greeted && !std::mem::replace(&mut has_told, true) => {
                        // Ahead of what is declined, or that would be sent here again.
                        let place = usize::from(matches!(up.first(), Some(FromWorker::Hello(_))));
                        up.insert(place, FromWorker::Unfit(trouble.reason.clone()));
                    }
                    None if has_told => return,
                    _ => {}
                }
                leader.sender.send(up);
                worker.sender.send(down);
            }
        });
        near
    }

    /// Returns what to answer, and the orders that the worker gets.
    fn admit(&mut self, orders: Vec<ToWorker>) -> (Vec<FromWorker>, Vec<ToWorker>) {
        if let Err(reason) = room_in(&self.data_dir) {
            self.suffer(reason, None);
        }
        let (mut answers, mut admitted) = (Vec::new(), Vec::with_capacity(orders.len()));
        for order in orders {
            match &order {
                ToWorker::Dispatch { attempt, call, .. }
                    if self.trouble.is_some() && !matches!(call, Call::CloseEphemeral { .. }) =>
                {
                    answers.push(FromWorker::Declined(*attempt));
                    continue;
                }
                ToWorker::CloseRun(run) => drop(self.declined.remove(run)),
                _ => {}
            }
            admitted.push(order);
        }
        (answers, admitted)
    }

    /// Returns what the leader hears, and orders to forget the attempts that the worker has declined.
    fn pass_on(&mut self, mut messages: Vec<FromWorker>) -> (Vec<FromWorker>, Vec<ToWorker>) {
        let mut orders = Vec::new();
        for message in &mut messages {
            match message {
                FromWorker::Completed(done) if matches!(done.response.outcome, Outcome::Declined) => {
                    let attempt = done.attempt;
                    if self.declined.entry(attempt.run).or_insert_with(Instant::now).elapsed() > PATIENCE {
                        done.response.outcome = Outcome::Failed;
                        continue;
                    }
                    let why =
                        done.response.diagnostics.errors().map(|error| error.detail.trim_end_matches('.'));
                    let room = room_in(&self.data_dir).unwrap_or(0);
                    self.suffer(why.collect(), Some((attempt.run, room)));
                    orders.push(ToWorker::Release(vec![attempt]));
                    *message = FromWorker::Declined(attempt);
                }
                // It may be an earlier process's, for which this one can only bring a result.
                FromWorker::Hello(hello) => {
                    for outcome in hello.finished.iter_mut().map(|done| &mut done.response.outcome) {
                        if matches!(outcome, Outcome::Declined) {
                            *outcome = Outcome::Failed;
                        }
                    }
                }
                _ => {}
            }
        }
        (messages, orders)
    }

    fn suffer(&mut self, reason: String, shown_by: Option<(RunId, u64)>) {
        self.trouble.get_or_insert_with(|| {
            tracing::error!(reason, "taking no work");
            Trouble { reason, shown_by }
        });
    }

    fn probe(&mut self) {
        let written = || [&self.data_dir, &std::env::temp_dir()].into_iter().try_for_each(|it| write_in(it));
        let room = match room_in(&self.data_dir).and_then(|room| written().map(|()| room)) {
            Ok(room) => room,
            Err(reason) => return self.suffer(reason, None),
        };
        let may_persist = |(run, too_little): (RunId, u64)| {
            room < too_little + RESERVE
                && self.declined.get(&run).is_some_and(|since| since.elapsed() < PATIENCE)
        };
        if self.trouble.take_if(|trouble| !trouble.shown_by.is_some_and(may_persist)).is_some() {
            tracing::info!("taking work again");
        }
    }
}

/// How many bytes are free, or why the folder is of no use. It costs one system call.
fn room_in(folder: &Path) -> Result<u64, String> {
    let fault = |what: &str| format!("its data directory {} {what}", folder.display());
    let disk = rustix::fs::statvfs(folder).map_err(|cause| fault(&format!("cannot be used: {cause}")))?;
    let room = disk.f_bavail.saturating_mul(disk.f_frsize);
    #[cfg(target_os = "linux")]
    if disk.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(fault("is on a disk that is mounted noexec, so no provider can start"));
    }
    if disk.f_flag.contains(StatVfsMountFlags::RDONLY) {
        Err(fault("is on a read-only disk"))
    } else if (disk.f_blocks > 0 && room < RESERVE) || (disk.f_files > 0 && disk.f_favail == 0) {
        Err(fault("is on a full disk: no space is left"))
    } else {
        Ok(room)
    }
}

/// Plugins put their sockets in the temporary folder.
fn write_in(folder: &Path) -> Result<(), String> {
    let written = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&[0; 4096]));
    written.map_err(|cause| format!("it cannot write in {}: {cause}", folder.display()))
}

#[cfg(test)]
mod tests {
    use nigari_graph::{Attempt, Fence, Response, Task};
    use nigari_proto::cluster::Completion;
    use nigari_value::Diagnostic;

    use super::*;

    const ATTEMPT: Attempt = Attempt { run: RunId(1), fence: Fence(1), serial: 1, task: Task::Call(1) };

    fn declined() -> Vec<FromWorker> {
        let failure = Response::failure(Diagnostic::error("", "Too large."));
        let response = Response { outcome: Outcome::Declined, ..failure };
        vec![FromWorker::Completed(Completion { attempt: ATTEMPT, response, files: Vec::new() })]
    }

    #[test]
    fn a_fault_that_only_one_run_meets_lasts_no_longer_than_that_run_or_the_patience() {
        let folder = tempfile::tempdir().unwrap();
        let fitness = Fitness::new(folder.path().to_owned());
        let mut fitness = fitness.borrow_mut();
        let (up, down) = fitness.pass_on(declined());
        assert!(matches!((&up[..], &down[..]), ([FromWorker::Declined(ATTEMPT)], [ToWorker::Release(_)])));
        assert_eq!(fitness.trouble.as_ref().unwrap().reason, "Too large");
        fitness.admit(vec![ToWorker::CloseRun(ATTEMPT.run)]);
        fitness.probe();
        assert!(fitness.trouble.is_none());

        fitness.declined.insert(ATTEMPT.run, Instant::now() - 2 * PATIENCE);
        let (up, _) = fitness.pass_on(declined());
        assert!(
            matches!(&up[..], [FromWorker::Completed(it)] if matches!(it.response.outcome, Outcome::Failed))
        );
        assert!(fitness.trouble.is_none());
    }
}
