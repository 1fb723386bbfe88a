//! All the plugin processes of a worker: who is using each, and when one is stopped.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::path::Path;
use std::rc::{Rc, Weak};

use nigari_cache::Cache;
use nigari_graph::Plugin;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use super::process::{PluginError, Process};
use super::reserve::{Kind, Reserve};
use crate::platform;
use crate::site::Site;

/// How many processes start at once, so that hundreds of provider instances do not starve each other.
const STARTS_AT_ONCE: usize = 10;

pub(crate) struct Pool {
    cap: Option<u32>,
    pub(super) cache: Option<Cache>,
    /// Those that have not been told to stop.
    members: RefCell<Vec<Rc<Member>>>,
    starts: Semaphore,
    early_starts: Semaphore,
    stopping: Cell<usize>,
    /// Orders the members by their last use.
    clock: Cell<u64>,
    changed: Notify,
    reserve: Reserve,
}

pub(super) struct Member {
    pub process: Rc<Process>,
    /// While another run could use it.
    pub kind: Cell<Option<Kind>>,
    /// Whether it has logged in, and is not known to be able to do so again. Such a one is stopped last.
    pub is_precious: Cell<bool>,
    /// The cap of the run that it serves.
    cap: usize,
    /// The number of leases for each [`Purpose`].
    leases: [Cell<u32>; 3],
    last_used: Cell<u64>,
    retired: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Change,
    /// Holds an ephemeral resource open.
    Pin,
}

/// Keeps a process from being stopped.
pub(super) struct Lease {
    pool: Rc<Pool>,
    member: Rc<Member>,
    purpose: Purpose,
}

impl Member {
    fn count(&self, purpose: Purpose) -> &Cell<u32> {
        &self.leases[purpose as usize]
    }

    pub fn is_leased_for(&self, purpose: Purpose) -> bool {
        self.count(purpose).get() > 0
    }

    fn is_idle(&self) -> bool {
        self.leases.iter().all(|count| count.get() == 0)
    }

    /// The member, if it still takes calls.
    pub fn usable(member: &Weak<Self>) -> Option<Rc<Self>> {
        member.upgrade().filter(|member| !member.retired.get() && member.process.is_alive())
    }
}

impl Pool {
    pub fn new(cap: Option<u32>, cache: Option<Cache>) -> Rc<Self> {
        let (members, stopping, clock, changed, reserve) = Default::default();
        let [starts, early_starts] = [STARTS_AT_ONCE; 2].map(Semaphore::new);
        Rc::new(Self { cap, cache, members, starts, early_starts, stopping, clock, changed, reserve })
    }

    /// See [`Reserve`].
    pub fn reuse_processes(&self) {
        self.reserve.open();
    }

    /// The most processes that there should be: no more than now if memory is short.
    fn room(&self, run_cap: Option<u32>) -> usize {
        let is_short = !self.members.borrow().is_empty() && platform::is_memory_short();
        self.cap(run_cap).min(if is_short { self.members.borrow().len() } else { usize::MAX })
    }

    fn cap(&self, run_cap: Option<u32>) -> usize {
        self.cap.into_iter().chain(run_cap).min().map_or(usize::MAX, |cap| cap as usize)
    }

    /// A turn to start and configure a process that no call needs yet, or else how many there is room for.
    pub(super) async fn early_turn(
        &self,
        run_cap: Option<u32>,
    ) -> Result<Option<SemaphorePermit<'_>>, usize> {
        let turn = self.early_starts.acquire().await.ok();
        let room = self.room(run_cap);
        if self.occupied() < room { Ok(turn) } else { Err(room) }
    }

    /// Idle processes make room first. Busy ones never do, so the cap is soft and cannot deadlock.
    pub(super) async fn start(
        self: &Rc<Self>,
        executable: &Path,
        plugin: &Plugin,
        site: &Site,
        run_cap: Option<u32>,
        kind: Option<Kind>,
    ) -> Result<Lease, PluginError> {
        let _turn = self.starts.acquire().await;
        let room = self.room(run_cap);
        self.trim(room);
        self.until(|| self.stopping.get() == 0 || self.occupied() + self.stopping.get() <= room).await;
        let process = match kind.as_ref().and_then(|kind| self.reserve.take(kind)) {
            Some(process) => process,
            None => Process::start(executable, plugin, site).await?.into(),
        };
        // One that is kept would not count against a cap.
        let kind = kind.filter(|_| room == usize::MAX).into();
        let (is_precious, leases, last_used, retired) = Default::default();
        let member = Rc::new(Member {
            process,
            kind,
            is_precious,
            cap: self.cap(run_cap),
            leases,
            last_used,
            retired,
        });
        self.members.borrow_mut().push(member.clone());
        Ok(self.lease(member, Purpose::Read))
    }

    pub(super) fn lease(self: &Rc<Self>, member: Rc<Member>, purpose: Purpose) -> Lease {
        member.count(purpose).update(|count| count + 1);
        Lease { pool: self.clone(), member, purpose }
    }

    /// The process gets no more calls, and stops after those that it has.
    pub(super) fn retire(self: &Rc<Self>, member: &Rc<Member>) {
        member.retired.set(true);
        let mut members = self.members.borrow_mut();
        let Some(position) = members.iter().position(|other| Rc::ptr_eq(other, member) && member.is_idle())
        else {
            return;
        };
        let member = members.swap_remove(position);
        if !member.kind.take().is_some_and(|kind| self.reserve.keep(kind, &member.process)) {
            self.stop(member.process.clone());
        }
    }

    fn stop(self: &Rc<Self>, process: Rc<Process>) {
        let pool = self.clone();
        pool.stopping.update(|count| count + 1);
        actix::spawn(async move {
            process.stop().await;
            pool.stopping.update(|count| count - 1);
            pool.changed.notify_waiters();
        });
    }

    /// Returns when every process has ended. A call that is still running is waited for.
    pub async fn shut_down(self: &Rc<Self>) {
        self.reserve.close().for_each(|process| self.stop(process));
        let members = self.members.borrow().clone();
        members.iter().for_each(|member| self.retire(member));
        self.until(|| self.members.borrow().is_empty() && self.stopping.get() == 0).await;
    }

    /// Looks again whenever a lease or a process ends.
    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.changed.notified().await;
        }
    }

    fn occupied(&self) -> usize {
        self.members.borrow().len() + STARTS_AT_ONCE - self.starts.available_permits()
    }

    fn trim(self: &Rc<Self>, cap: usize) {
        while self.occupied() > cap {
            let members = self.members.borrow();
            let Some(oldest) = members
                .iter()
                .filter(|member| member.is_idle())
                .min_by_key(|member| (member.is_precious.get(), member.last_used.get()))
                .cloned()
            else {
                return;
            };
            drop(members);
            self.retire(&oldest);
        }
    }
}

impl Lease {
    pub fn member(&self) -> &Rc<Member> {
        &self.member
    }

    /// The process gets no more calls, and stops after those that it has.
    pub fn retire(&self) {
        self.pool.retire(&self.member);
    }

    pub fn again(&self, purpose: Purpose) -> Self {
        self.pool.lease(self.member.clone(), purpose)
    }
}

impl Deref for Lease {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.member.process
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Self { pool, member, purpose } = self;
        member.count(*purpose).update(|count| count - 1);
        pool.clock.update(|time| time + 1);
        member.last_used.set(pool.clock.get());
        if member.retired.get() || !member.process.is_alive() {
            pool.retire(member);
        }
        pool.trim(member.cap);
        pool.changed.notify_waiters();
    }
}
