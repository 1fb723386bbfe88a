//! Picks a worker for each job. Provider instances are dealt out over the workers as they are first needed,
//! balanced by their number of changes, and a chain of operations stays on one worker where it can. Both are
//! preferences; the home worker, and one process for a provider instance's changes, are rules.

use nigari_graph::WorkerId;
use nigari_value::addr::ProviderInstanceAddr;

use crate::fleet::Fleet;
use crate::policy::Sharing;
use crate::queue::{Gate, Job, Needs};
use crate::{Map, Presence, Workload};

/// How many of the least busy workers are compared for a provider instance. It bounds the cost of a choice.
const CANDIDATES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProviderIndex(usize);

struct Provider {
    addr: ProviderInstanceAddr,
    worker: Option<WorkerId>,
    /// One more than the number of its changes that cannot spread.
    weight: u64,
    /// Whether it has made such a change on `worker`.
    settled: bool,
    /// How many of them are running.
    changing: u32,
}

#[derive(Default)]
pub(crate) struct Partition {
    providers: Vec<Provider>,
    index: Map<ProviderInstanceAddr, ProviderIndex>,
    /// The weight of the provider instances on each worker.
    loads: Map<WorkerId, u64>,
    home: Option<WorkerId>,
}

/// The workers that a run may use.
#[derive(Clone, Copy)]
pub(crate) struct Workers<'a> {
    pub fleet: &'a Fleet,
    pub pool: &'a str,
}

impl Workers<'_> {
    fn presence(self, id: WorkerId) -> Option<Presence> {
        self.fleet.presence_in(self.pool, id)
    }

    fn is_free(self, id: WorkerId) -> bool {
        self.fleet.has_free_slot(self.pool, id)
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
            weight: 1,
            settled: false,
            changing: 0,
        });
        self.index.insert(addr.clone(), index);
        index
    }

    pub fn addr(&self, index: ProviderIndex) -> &ProviderInstanceAddr {
        &self.providers[index.0].addr
    }

    /// Starts afresh with a graph's weights. Providers are configured anew for it, so no process is wasted.
    pub fn weigh(&mut self, workload: &Workload) {
        self.loads.clear();
        for provider in &mut self.providers {
            (provider.worker, provider.weight, provider.settled) = (None, 1, false);
        }
        for stream in workload.streams.iter().filter(|stream| stream.route.sharing == Sharing::OneProcess) {
            if let Some(addr) = &stream.route.provider {
                let index = self.index_of(addr);
                self.providers[index.0].weight += stream.changes;
            }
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
        let assigned = provider.worker.filter(|&id| workers.presence(id) == Some(Presence::Present));
        if job.needs.exclusive && provider.changing > 0 {
            let usable = assigned.filter(|&id| home.is_none_or(|home| home == id));
            return workers.slot_on(usable.ok_or(Gate::Provider(index))?);
        }
        if let Some(home) = home {
            return workers.slot_on(home);
        }
        match assigned {
            Some(id) if job.needs.exclusive && workers.is_free(id) => Ok(id),
            Some(id) if job.needs.exclusive && provider.settled => {
                // Moving costs a process, so it has to even out the load by a wide margin.
                let gain = self.load(id).saturating_sub(self.load(spare));
                if 2 * gain >= 3 * provider.weight { Ok(spare) } else { Err(Gate::Worker(id)) }
            }
            Some(id) if !job.needs.exclusive => {
                Ok(Some(id).filter(|&id| workers.is_free(id)).or(near).unwrap_or(spare))
            }
            _ => {
                let id = self.least_loaded(workers, near).unwrap_or(spare);
                if self.providers[index.0].changing == 0 {
                    self.assign(index, id);
                }
                Ok(id)
            }
        }
    }

    /// A worker for a call that takes no slot: one that already has the provider's process, if any does.
    pub fn place_function(&self, job: &Job, workers: Workers) -> Option<WorkerId> {
        let assigned = job.needs.provider.and_then(|index| self.providers[index.0].worker);
        let preferred = if job.needs.at_home { self.home } else { assigned };
        let preferred = preferred.filter(|&id| workers.presence(id) == Some(Presence::Present));
        preferred.or_else(|| workers.fleet.pool(workers.pool)?.least_busy())
    }

    pub fn started(&mut self, needs: Needs, worker: WorkerId) {
        if let Some(index) = needs.provider.filter(|_| needs.exclusive) {
            self.assign(index, worker);
            let provider = &mut self.providers[index.0];
            provider.settled = true;
            provider.changing += 1;
        }
    }

    /// Gives the gate that the job's end opens, if any.
    pub fn stopped(&mut self, needs: Needs) -> Option<Gate> {
        let index = needs.provider.filter(|_| needs.exclusive)?;
        let provider = &mut self.providers[index.0];
        provider.changing -= 1;
        (provider.changing == 0).then_some(Gate::Provider(index))
    }

    /// The home worker is waited for while it is away, and replaced once it drains or is lost.
    fn home(&mut self, workers: Workers, spare: WorkerId) -> WorkerId {
        let stays = |&id: &WorkerId| matches!(workers.presence(id), Some(Presence::Present | Presence::Away));
        *self.home.insert(self.home.filter(stays).unwrap_or(spare))
    }

    /// `near` wins a tie, and so keeps dependent provider instances together.
    fn least_loaded(&self, workers: Workers, near: Option<WorkerId>) -> Option<WorkerId> {
        let free = workers.fleet.pool(workers.pool)?.free().take(CANDIDATES);
        near.into_iter().chain(free).min_by_key(|&id| self.load(id))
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
        provider.settled = false;
    }
}
