//! Picks a worker for each job. Provider instances are dealt out over the workers, balanced by their number of
//! changes, and each stays with its first process while that worker does. Where it may have further ones, a job goes
//! to one only once it is configured, so that none fails or waits for it.

use std::collections::hash_map::Entry;

use nigari_graph::{Opening, WorkerId};
use nigari_value::addr::ProviderInstanceAddr;

use crate::fleet::{CANDIDATES, Claim, Fleet};
use crate::queue::{Gate, Job, Needs, Reach};
use crate::{Map, Presence, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProviderIndex(usize);

impl ProviderIndex {
    pub const FIRST: Self = Self(0);
    pub const LAST: Self = Self(usize::MAX);
}

struct Provider {
    addr: ProviderInstanceAddr,
    /// Where its first process is.
    worker: Option<WorkerId>,
    /// Whether that has to be the home worker.
    at_home: bool,
    /// Whether it may not be able to log in again, so that its worker is waited for while it is away.
    logs_in_once: bool,
    /// The workers that were asked for a process, with their answers.
    processes: Map<WorkerId, Option<Opening>>,
    /// How many of them have not answered.
    opening: usize,
    /// Whether any has failed, so that no more are asked.
    has_failed: bool,
    /// One more than the number of its changes that cannot spread.
    weight: u64,
    /// How many of them are running.
    changing: u32,
    /// How many calls of any kind are.
    running: u32,
}

#[derive(Default)]
pub(crate) struct Partition {
    providers: Vec<Provider>,
    index: Map<ProviderInstanceAddr, ProviderIndex>,
    /// The weight of the provider instances on each worker.
    loads: Map<WorkerId, u64>,
    home: Option<WorkerId>,
    /// The processes that workers are yet to be asked for.
    wanted: Vec<(ProviderIndex, WorkerId)>,
}

/// The workers that a run may use.
#[derive(Clone, Copy)]
pub(crate) struct Workers<'a> {
    pub fleet: &'a Fleet,
    pub pool: &'a str,
    pub claim: Claim,
}

impl<'a> Workers<'a> {
    pub fn of(fleet: &'a Fleet, pool: &'a str) -> Self {
        Self { fleet, pool, claim: Claim::Own }
    }

    fn presence(self, id: WorkerId) -> Option<Presence> {
        self.fleet.presence_in(self.pool, id)
    }

    fn is_present(self, id: WorkerId) -> bool {
        self.presence(id) == Some(Presence::Present)
    }

    fn free(self) -> impl Iterator<Item = WorkerId> + use<'a> {
        self.fleet.pool(self.pool).into_iter().flat_map(|pool| pool.free())
    }

    fn least_busy(self) -> Option<WorkerId> {
        self.fleet.pool(self.pool)?.least_busy()
    }

    fn is_free(self, id: WorkerId) -> bool {
        self.fleet.has_free_slot(self.pool, id, self.claim)
    }

    fn slot_on(self, id: WorkerId) -> Result<WorkerId, Gate> {
        if self.is_free(id) { Ok(id) } else { Err(Gate::Worker(id)) }
    }
}

impl Partition {
    pub fn index_of(&mut self, addr: &ProviderInstanceAddr) -> ProviderIndex {
        if let Some(&index) = self.index.get(addr) {
            return index;
        }
        let index = ProviderIndex(self.providers.len());
        self.providers.push(Provider {
            addr: addr.clone(),
            worker: None,
            at_home: false,
            logs_in_once: false,
            processes: Map::default(),
            opening: 0,
            has_failed: false,
            weight: 1,
            changing: 0,
            running: 0,
        });
        self.index.insert(addr.clone(), index);
        index
    }

    pub fn addr(&self, index: ProviderIndex) -> &ProviderInstanceAddr {
        &self.providers[index.0].addr
    }

    pub fn is_running(&self, index: ProviderIndex) -> bool {
        self.providers[index.0].running > 0
    }

    pub fn is_at_home(&self, index: ProviderIndex) -> bool {
        self.providers[index.0].at_home
    }

    pub fn keep_at_home(&mut self, index: ProviderIndex) {
        self.providers[index.0].at_home = true;
    }

    pub fn keep_to_one_login(&mut self, index: ProviderIndex) {
        self.providers[index.0].logs_in_once = true;
    }

    /// Every process has stopped.
    pub fn clear(&mut self) {
        self.loads.clear();
        for provider in &mut self.providers {
            (provider.worker, provider.weight, provider.opening, provider.has_failed) = (None, 1, 0, false);
            provider.processes.clear();
        }
    }

    pub fn weigh(&mut self, workload: &Workload) {
        self.providers.iter_mut().for_each(|provider| provider.weight = 1);
        for stream in workload.streams.iter().filter(|stream| stream.route.sharing.keeps_changes_together()) {
            if let Some(addr) = &stream.route.provider {
                let index = self.index_of(addr);
                self.providers[index.0].weight += stream.changes;
            }
        }
        self.loads.clear();
        for (worker, weight) in self.providers.iter().filter_map(|each| Some((each.worker?, each.weight))) {
            *self.loads.entry(worker).or_default() += weight;
        }
    }

    /// Asks for a provider instance's first process.
    pub fn open(&mut self, index: ProviderIndex, workers: Workers) {
        if let Some(Ok(first)) = workers.least_busy().map(|spare| self.first(index, None, workers, spare)) {
            self.ask(index, first);
        }
    }

    pub fn take_wanted(&mut self) -> Vec<(ProviderIndex, WorkerId)> {
        std::mem::take(&mut self.wanted)
    }

    pub fn opened(&mut self, index: ProviderIndex, worker: WorkerId, opening: Opening) {
        let provider = &mut self.providers[index.0];
        provider.opening -= usize::from(provider.processes.insert(worker, Some(opening)) == Some(None));
        provider.has_failed |= opening == Opening::Failed;
        if provider.worker.is_none() && opening == Opening::Open {
            self.assign(index, worker);
        }
    }

    /// The worker has gone, and will not answer what it was asked.
    pub fn stop_awaiting(&mut self, worker: WorkerId) {
        for provider in self.providers.iter_mut().filter(|each| each.processes.get(&worker) == Some(&None)) {
            provider.processes.remove(&worker);
            provider.opening -= 1;
        }
    }

    /// The worker has connected anew, and tells what it still has.
    pub fn forget_processes_on(&mut self, worker: WorkerId) {
        for provider in &mut self.providers {
            provider.opening -= usize::from(provider.processes.remove(&worker) == Some(None));
        }
    }

    /// Takes up the home worker of an earlier leader, where the run's ephemeral resources and files are.
    pub fn set_home(&mut self, worker: WorkerId) {
        self.home = Some(worker);
    }

    /// A worker with a free slot for the job, or what it has to wait for. `spare` is one with a free slot.
    pub fn place(&mut self, job: &Job, workers: Workers, spare: WorkerId) -> Result<WorkerId, Gate> {
        let home = job.needs.at_home.then(|| self.home(workers, spare));
        let near = job.near.filter(|&near| workers.is_free(near));
        let Some(index) = job.needs.provider else { return workers.slot_on(home.or(near).unwrap_or(spare)) };
        let provider = &self.providers[index.0];
        if job.needs.exclusive && provider.changing > 0 {
            let usable =
                provider.worker.filter(|&id| workers.is_present(id) && home.is_none_or(|home| home == id));
            return workers.slot_on(usable.ok_or(Gate::Provider(index))?);
        }
        if let Some(home) = home {
            return workers.slot_on(home);
        }
        let first = self.first(index, near, workers, spare)?;
        match job.needs.reach {
            _ if workers.is_free(first) => Ok(first),
            Reach::First => Err(Gate::Worker(first)),
            Reach::Configured => self.further(index, first, near, workers).ok_or(Gate::Processes(index)),
            Reach::Any => Ok(near.unwrap_or(spare)),
        }
    }

    /// A worker for a call that takes no slot: the one with the provider's first process, while that may have calls.
    pub fn place_function(&mut self, job: &Job, workers: Workers) -> Option<WorkerId> {
        let spare = workers.least_busy()?;
        let preferred = match job.needs.provider {
            _ if job.needs.at_home => Some(self.home(workers, spare)),
            Some(index) => match self.first(index, None, workers, spare) {
                Err(Gate::Worker(_)) => return None,
                first => first.ok(),
            },
            None => None,
        };
        preferred.filter(|&id| workers.is_present(id)).or(Some(spare))
    }

    pub fn started(&mut self, needs: Needs, worker: WorkerId) {
        let Some(index) = needs.provider else { return };
        self.providers[index.0].running += 1;
        if needs.exclusive {
            self.assign(index, worker);
            self.providers[index.0].changing += 1;
        }
    }

    /// Gives the gate that the job's end opens, if any.
    pub fn stopped(&mut self, needs: Needs) -> Option<Gate> {
        let index = needs.provider?;
        let provider = &mut self.providers[index.0];
        provider.running -= 1;
        provider.changing -= u32::from(needs.exclusive);
        (needs.exclusive && provider.changing == 0).then_some(Gate::Provider(index))
    }

    /// The worker of a provider instance's first process. Another takes its place once it has gone with its changes.
    fn first(
        &mut self,
        index: ProviderIndex,
        near: Option<WorkerId>,
        workers: Workers,
        spare: WorkerId,
    ) -> Result<WorkerId, Gate> {
        let provider = &self.providers[index.0];
        let assigned = provider.worker.filter(|&id| workers.is_present(id));
        let is_away =
            |&id: &WorkerId| workers.presence(id) == Some(Presence::Away) && provider.is_open_on(id);
        if let Some(away) = provider.worker.filter(is_away).filter(|_| provider.logs_in_once) {
            return Err(Gate::Worker(away));
        }
        let first = match assigned {
            _ if provider.changing > 0 => return assigned.ok_or(Gate::Provider(index)),
            _ if provider.at_home => self.home(workers, assigned.unwrap_or(spare)),
            Some(first) => return Ok(first),
            None => {
                let open = provider.processes.keys().copied();
                let open = open.filter(|&id| provider.is_open_on(id) && workers.is_present(id)).min();
                open.or_else(|| self.least_loaded(workers, near)).unwrap_or(spare)
            }
        };
        self.assign(index, first);
        Ok(first)
    }

    /// A free worker with a further process. If there is none, more are asked for, but only once the first has logged
    /// in, and at most as many at a time as there are.
    fn further(
        &mut self,
        index: ProviderIndex,
        first: WorkerId,
        near: Option<WorkerId>,
        workers: Workers,
    ) -> Option<WorkerId> {
        let provider = &self.providers[index.0];
        let found = near.into_iter().chain(workers.free()).find(|&id| provider.is_open_on(id));
        if found.is_some() {
            return found;
        }
        let more = match provider.processes.get(&first) {
            None => vec![first],
            Some(Some(Opening::Open)) if !provider.has_failed => {
                let allowed = (provider.processes.len() - provider.opening).saturating_sub(provider.opening);
                workers.free().filter(|id| !provider.processes.contains_key(id)).take(allowed).collect()
            }
            Some(_) => Vec::new(),
        };
        more.into_iter().for_each(|worker| self.ask(index, worker));
        None
    }

    fn ask(&mut self, index: ProviderIndex, worker: WorkerId) {
        let provider = &mut self.providers[index.0];
        if let Entry::Vacant(unasked) = provider.processes.entry(worker) {
            unasked.insert(None);
            provider.opening += 1;
            self.wanted.push((index, worker));
        }
    }

    /// The home worker is waited for while it is away, and replaced once it drains or is lost.
    fn home(&mut self, workers: Workers, spare: WorkerId) -> WorkerId {
        let stays = |&id: &WorkerId| matches!(workers.presence(id), Some(Presence::Present | Presence::Away));
        *self.home.insert(self.home.filter(stays).unwrap_or(spare))
    }

    /// `near` wins a tie, and so keeps dependent provider instances together.
    fn least_loaded(&self, workers: Workers, near: Option<WorkerId>) -> Option<WorkerId> {
        near.into_iter().chain(workers.free().take(CANDIDATES)).min_by_key(|&id| self.load(id))
    }

    fn load(&self, worker: WorkerId) -> u64 {
        self.loads.get(&worker).copied().unwrap_or(0)
    }

    fn assign(&mut self, index: ProviderIndex, worker: WorkerId) {
        let provider = &mut self.providers[index.0];
        if provider.worker == Some(worker) {
            return;
        }
        if let Some(before) = provider.worker.replace(worker) {
            *self.loads.entry(before).or_default() -= provider.weight;
        }
        *self.loads.entry(worker).or_default() += provider.weight;
    }
}

impl Provider {
    fn is_open_on(&self, worker: WorkerId) -> bool {
        self.processes.get(&worker) == Some(&Some(Opening::Open))
    }
}
