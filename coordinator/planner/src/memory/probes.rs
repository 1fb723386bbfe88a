//! Without a record, nothing tells whether a provider's settings are new. So one such object of each provider
//! instance is read, and if that is gone, all of them.

use std::cell::RefCell;

use foldhash::HashMap;
use nigari_graph::ProviderId;
use nigari_value::addr::InstanceAddr;

/// Each with whether it is gone.
#[derive(Default)]
pub(crate) struct Probes(RefCell<HashMap<ProviderId, (InstanceAddr, bool)>>);

impl Probes {
    /// Whether an object without a record is to be read.
    pub fn calls_for(&self, provider: ProviderId, addr: &InstanceAddr) -> bool {
        let mut probes = self.0.borrow_mut();
        let (probe, is_gone) = probes.entry(provider).or_insert_with(|| (addr.clone(), false));
        *is_gone || probe == addr
    }

    /// Returns whether that is news of a probe.
    pub fn note_gone(&self, provider: ProviderId, addr: &InstanceAddr) -> bool {
        let mut probes = self.0.borrow_mut();
        probes
            .get_mut(&provider)
            .is_some_and(|(probe, is_gone)| probe == addr && !std::mem::replace(is_gone, true))
    }
}
