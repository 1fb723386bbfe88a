//! What a provider's answer about a managed object comes to: drift, an edit of the prior state, and a change.

use std::collections::BTreeSet;
use std::sync::Arc;

use nigari_graph::{Action, Change, Found, PlanMode, Proposal, Reason};
use nigari_state::{Edit, Object, Status};
use nigari_value::Value;
use nigari_value::addr::{ConfigResource, DeposedKey};

use super::{Purpose, Role, Sent, Walk};
use crate::outline::{Block, NodeId};

impl Walk<'_, '_> {
    pub(super) fn note_drift(&mut self, sent: &Sent, before: Value, current: Option<&Found>) {
        let previous = self.brief.moves.previous(&sent.task.addr);
        let (action, after) = match current {
            None => (Action::Delete, Value::null(before.ty().clone())),
            Some(found) if found.value != before => (Action::Update, found.value.clone()),
            Some(_) if previous.is_some() => (Action::NoOp, before.clone()),
            Some(_) => return,
        };
        let drift = Change { previous_addr: previous.cloned(), ..sent.change(action, before, after) };
        let keeps_type = previous.is_none_or(|previous| previous.resource.kind == drift.addr.resource.kind);
        if keeps_type && drift.deposed.is_none() {
            self.findings.drift.push(drift);
        }
    }

    /// Writes what the provider found into the prior state.
    pub(super) fn record(&mut self, sent: &Sent, current: Option<&Found>, is_unchanged: bool) {
        let (task, addr) = (&sent.task, sent.task.addr.clone());
        let deposed = task.deposed();
        let Some(mut object) = current.map(|found| found.object.clone()) else {
            if self.brief.stored.object(&addr, deposed.as_ref()).is_some() {
                self.findings.prior.apply(&Edit::Remove { addr, deposed });
            }
            return;
        };
        if let (Some(block), Role::Declared { .. }) = (self.eval.outline()[task.node].block(), &task.role) {
            let create_before_destroy = self.creates_first[task.node.index()];
            let dependencies = match is_unchanged {
                true => block.dependencies.clone(),
                false if self.brief.options.skip_refresh => object.dependencies.clone(),
                false => self.merged_dependencies(task.node, block, &object.dependencies),
            };
            if dependencies != object.dependencies || create_before_destroy != object.create_before_destroy {
                object = Arc::new(Object { dependencies, create_before_destroy, ..Object::clone(&object) });
            }
            if object.skips_destroy() != block.config.lifecycle.skip_destroy {
                object =
                    Arc::new(Object::clone(&object).with_skip_destroy(block.config.lifecycle.skip_destroy));
            }
        }
        let Some(provider) = self.eval.program.providers.instances.get(sent.provider.index()) else { return };
        let stored = self.brief.stored.instance(&addr).filter(|instance| instance.provider == *provider);
        if stored.and_then(|instance| instance.object(deposed.as_ref())) != Some(&object) {
            self.findings.prior.apply(&Edit::Put {
                addr,
                deposed,
                provider: provider.clone(),
                object,
                depose: None,
            });
        }
    }

    /// Until it is updated, an object may still rely on what it used to depend on. A destroy updates nothing,
    /// so there a dependency that the configuration has turned round gives way.
    fn merged_dependencies(
        &self,
        node: NodeId,
        block: &Block,
        stored: &Arc<[ConfigResource]>,
    ) -> Arc<[ConfigResource]> {
        if *stored == block.dependencies {
            return block.dependencies.clone();
        }
        let outline = self.eval.outline();
        let is_turned = |addr: &ConfigResource| {
            outline.block_of(addr).is_some_and(|other| outline[other].ancestors.contains(&node))
                && self.brief.stored.resources_of(addr).next().is_some()
        };
        let kept =
            stored.iter().filter(|addr| !matches!(self.brief.purpose, Purpose::Preview) || !is_turned(addr));
        let mut all: Vec<_> =
            kept.chain(block.dependencies.iter()).collect::<BTreeSet<_>>().into_iter().cloned().collect();
        all.sort_by_cached_key(ToString::to_string);
        all.into()
    }

    pub(super) fn change(
        &self,
        sent: &Sent,
        proposal: Option<Proposal>,
        current: Option<&Found>,
        is_import: bool,
    ) -> Option<Change> {
        let task = &sent.task;
        let mut change = match (proposal, current) {
            (Some(Proposal { action, before, after, replace_paths, private, settled, .. }), _) => {
                Change { replace_paths, private, settled, ..sent.change(action, before, after) }
            }
            (None, Some(found)) if matches!(task.role, Role::Surplus { .. }) && self.is_forgotten(task) => {
                sent.change(Action::Forget, found.value.clone(), Value::null(found.value.ty().clone()))
            }
            (None, None) if task.deposed().is_some() && self.brief.options.mode == PlanMode::Normal => {
                sent.change(Action::NoOp, Value::NULL, Value::NULL)
            }
            (None, Some(found)) if self.eval.program.config.snapshot.is_placeholder(&task.addr.config()) => {
                sent.change(Action::NoOp, found.value.clone(), found.value.clone())
            }
            (None, _) => return None,
        };
        change.previous_addr = self.brief.moves.previous(&task.addr).cloned();
        change.reason = match &task.role {
            Role::Surplus { reason, .. } => {
                self.spared(task).filter(|_| change.action == Action::Forget).or(*reason)
            }
            Role::Declared { import, .. } => {
                let id = import.as_ref().filter(|_| is_import);
                change.importing = id.map(|id| id.as_str().unwrap_or_default().to_owned());
                change.import_identity = id.filter(|id| id.as_str().is_none()).cloned();
                match sent.forced {
                    Some(Reason::ReplaceByTriggers) => sent.forced,
                    _ if !change.action.is_replace() => None,
                    _ if current.is_some_and(|found| found.object.status == Status::Tainted) => {
                        Some(Reason::ReplaceBecauseTainted)
                    }
                    forced => forced.or(Some(Reason::ReplaceBecauseCannotUpdate)),
                }
            }
        };
        if change.action.is_replace() && self.spared(task) == Some(Reason::ForgetBecauseOfConfig) {
            change.action = Action::ForgetThenCreate;
        } else if change.action.is_replace() && self.creates_first[task.node.index()] {
            let is_free = |key: &DeposedKey| self.brief.stored.object(&task.addr, Some(key)).is_none();
            change.action = Action::CreateThenDelete;
            change.depose_as = std::iter::repeat_with(DeposedKey::random).find(is_free);
        }
        Some(change)
    }
}
