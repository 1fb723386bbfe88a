//! Passes the openings and closings of provider instances between a run, the scheduler and the workers.

use std::sync::Arc;

use nigari_graph::{ProviderId, ProviderSetup, RunId, WorkerId};
use nigari_scheduler::{Event as Input, Route};
use nigari_value::addr::ProviderInstanceAddr;

use super::Dispatcher;

impl Dispatcher {
    pub(super) fn open_provider(&mut self, id: RunId, setup: Arc<ProviderSetup>, route: Route) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        let meets_ephemerals = setup.meets_ephemerals;
        run.provider_ids.insert(setup.addr.clone(), (setup.id, route.is_spread()));
        run.providers.insert(setup.id, setup);
        self.feed(Input::OpenProvider { run: id, route, meets_ephemerals });
    }

    /// Returns `None` if the run, the instance or the worker has gone.
    pub(super) fn open_process(
        &mut self,
        id: RunId,
        worker: WorkerId,
        provider: &ProviderInstanceAddr,
    ) -> Option<()> {
        let (run, peer) = (self.runs.get(&id)?, self.peers.get_mut(&worker)?);
        let (provider, spread) = run.provider_ids.get(provider)?;
        peer.open_provider(
            run.providers.get(provider)?,
            *spread,
            run.context.as_ref()?,
            &run.live.files.borrow(),
        );
        Some(())
    }

    pub(super) fn close_provider(&mut self, id: RunId, provider: ProviderId) {
        let setup = self.runs.get(&id).and_then(|run| run.providers.get(&provider));
        let Some(addr) = setup.filter(|setup| !setup.has_late_users).map(|setup| setup.addr.clone()) else {
            return;
        };
        self.peers.values_mut().for_each(|peer| peer.close_provider(id, provider));
        self.feed(Input::CloseProvider { run: id, provider: addr });
    }

    pub(super) fn close_phase(&mut self, id: RunId) {
        let Some(run) = self.runs.get_mut(&id) else { return };
        run.providers.clear();
        run.provider_ids.clear();
        self.peers.values_mut().for_each(|peer| peer.close_phase(id));
        self.feed(Input::ClosePhase { run: id });
    }
}
