//! What the users of each provider block ask of its process: where it runs, and for how long.

use foldhash::HashSet;
use nigari_value::addr::{Mode, ProviderConfigAddr};

use crate::outline::{Kind, NodeId, Outline};

#[derive(Default)]
pub(super) struct ProviderUsers {
    /// Those that open an ephemeral resource, or may be given the value of one.
    pub with_ephemerals: HashSet<ProviderConfigAddr>,
    /// Those whose functions are called outside their own resources.
    pub with_late_users: HashSet<ProviderConfigAddr>,
}

impl ProviderUsers {
    pub fn of(outline: &Outline) -> Self {
        let is_ephemeral =
            |id: NodeId| outline[id].resource().is_some_and(|addr| addr.resource.mode == Mode::Ephemeral);
        let mut after_ephemerals = outline.marked(is_ephemeral);
        outline.spread_to_dependents(&mut after_ephemerals);
        let mut users = Self::default();
        for id in outline.ids() {
            let node = &outline[id];
            let own = node.block().map(|block| &block.config.provider.config);
            for read in node.reads.iter().chain(&node.argument_reads) {
                let Kind::Provider(addr, _) = &outline[read.node].kind else { continue };
                if after_ephemerals[id.index()] {
                    users.with_ephemerals.insert(ProviderConfigAddr::clone(addr));
                }
                if own.is_none_or(|own| *own != *addr) {
                    users.with_late_users.insert(ProviderConfigAddr::clone(addr));
                }
            }
        }
        users
    }
}
