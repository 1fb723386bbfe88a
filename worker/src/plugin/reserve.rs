//! Processes that one root's run has finished with and the next can use. To start a small provider costs more than
//! all of a small root's calls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use nigari_graph::Plugin;
use nigari_value::schema::ProviderSchema;

use super::process::Process;
use crate::site::Site;

const MOST_KEPT: usize = 16;

/// The default keeps none.
#[derive(Default)]
pub(super) struct Reserve {
    is_open: Cell<bool>,
    kept: RefCell<Vec<(Kind, Rc<Process>)>>,
}

/// A checksum and the extra environment. Any two processes of a kind give the same answers.
#[derive(PartialEq)]
pub(super) struct Kind(String, Vec<(String, String)>);

impl Kind {
    /// `None` unless it has nothing to configure, and its traits show that its folder does not matter.
    pub fn of(plugin: &Plugin, schema: &ProviderSchema, site: &Site) -> Option<Self> {
        let (traits, block) = (plugin.traits(), &schema.provider);
        let is_plain = traits.no_remote_objects && traits.plans_are_pure && !traits.writes_files;
        (is_plain && plugin.reattach.is_none() && block.attributes.is_empty() && block.blocks.is_empty())
            .then(|| Self(plugin.sha256.clone(), site.env.clone()))
    }
}

impl Reserve {
    pub fn open(&self) {
        self.is_open.set(true);
    }

    /// Returns whether it was kept.
    pub fn keep(&self, kind: Kind, process: &Rc<Process>) -> bool {
        let mut kept = self.kept.borrow_mut();
        let is_kept =
            self.is_open.get() && kept.len() < MOST_KEPT && process.is_alive() && !process.is_worn();
        kept.extend(is_kept.then(|| (kind, process.clone())));
        is_kept
    }

    pub fn take(&self, kind: &Kind) -> Option<Rc<Process>> {
        let mut kept = self.kept.borrow_mut();
        kept.retain(|(_, process)| process.is_alive());
        let position = kept.iter().rposition(|(other, _)| other == kind)?;
        Some(kept.remove(position).1)
    }

    /// Returns those that it had.
    pub fn close(&self) -> impl Iterator<Item = Rc<Process>> + use<> {
        self.is_open.set(false);
        self.kept.take().into_iter().map(|(_, process)| process)
    }
}
