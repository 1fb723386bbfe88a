//! When a run's provider instances get their processes. Where there is room for only some, those that have one go on
//! while they have work, so that none is stopped only to be started again.

use std::collections::{BTreeSet, VecDeque};

use nigari_graph::{Opening, WorkerId};
use nigari_value::addr::ProviderInstanceAddr;

use super::{Context, Run};
use crate::execution::Execution;
use crate::partition::{ProviderIndex, Workers};
use crate::policy::Sharing;
use crate::queue::Gate;
use crate::{Command, Route};

#[derive(Default)]
pub(super) struct Residents {
    /// How many processes a worker has room for.
    room: Option<u32>,
    /// The instances that count as having one.
    members: BTreeSet<ProviderIndex>,
    /// Those that are to log in as soon as there is a worker.
    unopened: VecDeque<ProviderIndex>,
}

impl Run {
    pub fn limit_providers(&mut self, most: u32) {
        self.residents.room = Some(most.min(self.residents.room.unwrap_or(u32::MAX)).max(1));
    }

    pub fn open_provider(&mut self, route: &Route, meets_ephemerals: bool) {
        let Some(addr) = route.provider.as_ref().filter(|_| route.sharing != Sharing::NoRemoteObjects) else {
            return;
        };
        let index = self.partition.index_of(addr);
        if meets_ephemerals || route.uses_files {
            self.partition.keep_at_home(index);
        }
        if route.sharing == Sharing::OneProcess {
            self.partition.keep_to_one_login(index);
        }
        self.residents.unopened.push_back(index);
    }

    pub fn opened(&mut self, provider: &ProviderInstanceAddr, worker: WorkerId, opening: Opening) {
        let index = self.partition.index_of(provider);
        self.partition.opened(index, worker, opening);
        self.queue.lift(Gate::Processes(index));
        if let Opening::NoRoom(room) = opening {
            self.limit_providers(room);
            if !self.partition.is_running(index) {
                self.residents.members.remove(&index);
            }
        }
    }

    pub fn close_provider(&mut self, provider: &ProviderInstanceAddr) {
        let index = self.partition.index_of(provider);
        self.residents.members.remove(&index);
        self.residents.unopened.retain(|&other| other != index);
    }

    pub fn close_phase(&mut self) {
        self.partition.clear();
        self.residents = Residents { room: self.residents.room, ..Residents::default() };
    }

    pub fn stop_awaiting(&mut self, worker: WorkerId) {
        self.partition.stop_awaiting(worker);
    }

    pub fn forget_processes_on(&mut self, worker: WorkerId) {
        self.partition.forget_processes_on(worker);
    }

    /// Whether the instance has a process or can have one, if need be in the place of one that is idle.
    pub(super) fn make_room(&mut self, index: ProviderIndex, cx: &Context) -> bool {
        while !self.admit(index, cx) {
            let Some(idle) = self.idle_resident() else { return false };
            self.residents.members.remove(&idle);
        }
        true
    }

    fn admit(&mut self, index: ProviderIndex, cx: &Context) -> bool {
        if self.residents.members.contains(&index) || self.partition.addr(index).config.source.is_builtin() {
            return true;
        }
        self.has_room(cx) && self.residents.members.insert(index)
    }

    /// Lets the jobs try again that wait for a slot beside a process, or for room that can be made.
    pub(super) fn wake_providers(&mut self, cx: &Context) {
        if !cx.vacated.is_empty() {
            let waiting: Vec<_> = self.queue.waiting_at(Gate::Processes).collect();
            waiting.into_iter().for_each(|index| self.queue.lift(Gate::Processes(index)));
        }
        loop {
            let Some(next) = self.queue.waiting_at(Gate::Room).next() else { return };
            if !self.make_room(next, cx) {
                return;
            }
            self.queue.lift(Gate::Room(next));
        }
    }

    /// Asks the workers for the processes that are due. After a takeover they first say which they have.
    pub(super) fn open_processes(&mut self, cx: &mut Context) {
        while !self.cancelled
            && !self.takeover.is_calling_roll()
            && cx.fleet.pool(self.pool()).is_some()
            && let Some(index) = self.residents.unopened.pop_front()
        {
            if self.admit(index, cx) {
                self.partition.open(index, Workers::of(&cx.fleet, &self.policy.rules().pool));
            }
        }
        for (index, worker) in self.partition.take_wanted() {
            cx.commands.push(Command::Open {
                run: self.id,
                worker,
                provider: self.partition.addr(index).clone(),
            });
        }
    }

    fn has_room(&self, cx: &Context) -> bool {
        let workers = cx.fleet.pool(self.pool()).map_or(1, |pool| pool.workers());
        self.residents.room.is_none_or(|room| self.residents.members.len() < room as usize * workers)
    }

    fn idle_resident(&self) -> Option<ProviderIndex> {
        if self.execution.as_ref().is_some_and(Execution::is_evaluating) {
            return None;
        }
        let is_idle =
            |&index: &ProviderIndex| !self.partition.is_running(index) && !self.queue.has_jobs_of(index);
        self.residents.members.iter().copied().find(is_idle)
    }
}
