//! Plans a managed object: what to ask its provider, and which change the answer means.

use std::collections::BTreeSet;
use std::sync::Arc;

use nigari_graph::{
    Action, Call, Change, Desired, Found, Goal, Outcome, PlanCall, PlanMode, Planned, Prior, Proposal,
    Reason, Refreshed, Response,
};
use nigari_state::{Edit, Object, Status};
use nigari_value::Value;
use nigari_value::addr::{ConfigResource, DeposedKey, InstanceAddr, InstanceKey};

use super::preview::foregone_no_op;
use super::{Purpose, Role, Sent, Task, Walk};
use crate::checks::Round;
use crate::errors::{Attempt, Failed, unexpected_answer};
use crate::eval::{Each, Frame, Instance, Place};
use crate::outline::{Block, NodeId};
use crate::sources::unknown_result;

impl<'e, 'a> Walk<'e, 'a> {
    pub(super) fn place<'f>(&self, task: &Task, frame: &'f Frame) -> Place<'f, 'a>
    where
        'e: 'f,
    {
        Place::new(self.eval, frame, Each::Instance(task.node, task.addr.key.clone()))
    }

    pub(super) fn start_managed(&mut self, task: Task) -> Attempt<()> {
        let (eval, mode) = (self.eval, self.brief.options.mode);
        let (block, stored) = (eval.outline()[task.node].block(), self.brief.stored.instance(&task.addr));
        let (mut config, mut forced) = (Value::NULL, None);
        let (provider, prior, goal) = match &task.role {
            Role::Declared { frame, import, .. } => {
                let (block, place) = (block.ok_or(Failed)?, self.place(&task, frame));
                let prior = match import {
                    Some(id) if stored.is_none() => match id.as_str() {
                        Some(id) => Prior::Import { id: id.to_owned() },
                        None => Prior::ImportByIdentity(id.clone()),
                    },
                    _ => self.prior(&task.addr, None),
                };
                if !self.is_imported_by_command(&task) {
                    eval.check_instance(&place, task.node, Some(&task.addr), Round::First)?;
                }
                let provider = eval.provider_for(&place, &block.config.provider)?;
                let goal = match mode {
                    _ if eval.program.config.snapshot.is_placeholder(&block.addr) => Goal::Keep,
                    PlanMode::Normal => {
                        forced = self.forced(&place, block, &task)?;
                        let desired = eval.desired(&place, block)?;
                        config = desired.config.clone();
                        match forced {
                            None if matches!(prior, Prior::Stored(_)) && self.previews_alone(provider) => {
                                Goal::Keep
                            }
                            _ => Goal::Configure { desired, force_replace: forced.is_some() },
                        }
                    }
                    _ if matches!(prior, Prior::Absent) => return self.absent(&task, frame, block),
                    _ => Goal::Keep,
                };
                (provider, prior, goal)
            }
            Role::Surplus { deposed, .. } => {
                // It is deleted through the provider that its block names now, by the key that made it.
                let mut provider = stored.ok_or(Failed)?.provider.clone();
                if let Some(binding) = block.map(|block| &block.config.provider) {
                    provider = binding.config.instance(if binding.key.is_some() {
                        provider.key
                    } else {
                        InstanceKey::None
                    });
                }
                let goal = if mode == PlanMode::RefreshOnly || self.is_forgotten(&task) {
                    Goal::Keep
                } else {
                    Goal::Delete
                };
                (eval.provider_id(&provider)?, self.prior(&task.addr, deposed.as_ref()), goal)
            }
        };
        let sent = Sent { task, provider, config, forced };
        match self.foregone_delete(&sent.task).filter(|_| matches!(goal, Goal::Delete)) {
            Some(response) => eval.setup(provider).and_then(|_| self.finish_managed(sent, response)),
            None => self.ask_to_plan(sent, prior, goal, false),
        }
    }

    /// `is_fresh` says that this walk has read the object already, and found it as it is stored.
    fn ask_to_plan(&mut self, sent: Sent, prior: Prior, goal: Goal, is_fresh: bool) -> Attempt<()> {
        let (refresh, provider_meta) =
            (!(self.brief.options.skip_refresh || is_fresh), self.eval.provider_meta(sent.task.node)?);
        let call = PlanCall { addr: sent.task.addr.clone(), prior, refresh, goal, provider_meta };
        self.send(sent, Call::Plan(Box::new(call)))
    }

    fn is_imported_by_command(&self, task: &Task) -> bool {
        matches!(self.brief.purpose, Purpose::Import { addr, .. } if *addr == task.addr)
    }

    fn prior(&self, addr: &InstanceAddr, deposed: Option<&DeposedKey>) -> Prior {
        let Some((instance, object)) = self
            .brief
            .stored
            .instance(addr)
            .and_then(|instance| Some((instance, instance.object(deposed)?.clone())))
        else {
            return Prior::Absent;
        };
        match self.brief.moves.previous(addr).filter(|previous| previous.resource.kind != addr.resource.kind)
        {
            Some(previous) => Prior::Moved {
                object,
                provider: instance.provider.config.source.clone(),
                kind: previous.resource.kind.to_string(),
            },
            None => Prior::Stored(object),
        }
    }

    fn forced(&self, place: &Place, block: &Block, task: &Task) -> Attempt<Option<Reason>> {
        if !self.findings.progress[task.node.index()].postponed {
            for trigger in &block.config.lifecycle.replace_triggered_by {
                if self.triggers.fires(place, trigger)? {
                    return Ok(Some(Reason::ReplaceByTriggers));
                }
            }
        }
        Ok(self.brief.options.replace.contains(&task.addr).then_some(Reason::ReplaceByRequest))
    }

    /// An instance without an object, in a plan that creates none.
    pub(super) fn absent(&self, task: &Task, frame: &Frame, block: &Block) -> Attempt<()> {
        let place = self.place(task, frame).with_self(block.unknown());
        self.eval.check_instance(&place, task.node, Some(&task.addr), Round::Second)
    }

    pub(super) fn finish_managed(&mut self, sent: Sent, response: Response) -> Attempt<()> {
        let (eval, node) = (self.eval, sent.task.node);
        let block = eval.outline()[node].block();
        let Planned { prior, refreshed, mut proposal, companions } =
            match eval.receive(response, Some(sent.provider), block.map(Block::source))? {
                Outcome::Planned(planned) => *planned,
                Outcome::Deferred(reason) => {
                    self.defer(node, sent.task.addr.to_string(), reason, None);
                    return block.map_or(Ok(()), |block| {
                        self.publish(&sent.task, block, unknown_result(&block.schema.block, &sent.config))
                    });
                }
                _ => return Err(eval.fail(unexpected_answer())),
            };
        let is_fresh = matches!(refreshed, Refreshed::Same);
        let current = match refreshed {
            Refreshed::Same => prior.clone(),
            Refreshed::Changed(found) => Some(found),
            Refreshed::Gone => None,
        };
        if self.previews_alone(sent.provider) && sent.task.deposed().is_none() {
            if let (None, Some(block), Role::Declared { .. }) = (&proposal, block, &sent.task.role) {
                proposal = current.as_ref().and_then(|found| foregone_no_op(&sent, block, found));
                if proposal.is_none() {
                    let desired =
                        Desired { config: sent.config.clone(), ignore_changes: block.ignore_changes.clone() };
                    let prior = self.prior(&sent.task.addr, None);
                    let goal = Goal::Configure { desired, force_replace: false };
                    return self.ask_to_plan(sent, prior, goal, is_fresh);
                }
            }
            let value = current.as_ref().map(|found| (sent.task.addr.clone(), found.value.clone()));
            self.findings.previewed.extend(value);
        }
        let is_import = prior.is_some() && self.brief.stored.instance(&sent.task.addr).is_none();
        let is_unchanged = proposal.as_ref().is_some_and(|proposal| proposal.action == Action::NoOp);
        if let Some(prior) = prior.filter(|_| !is_import) {
            self.note_drift(&sent, prior.value, current.as_ref());
        }
        self.record(&sent, current.as_ref(), is_unchanged);
        self.adopt_companions(&sent, companions)?;

        let change = self.change(&sent, proposal, current.as_ref(), is_import);
        let value = match &change {
            Some(change) if self.brief.options.mode == PlanMode::Normal => Some(change.after.clone()),
            _ => current.map(|found| found.value),
        };
        if let Some(change) = change {
            let deleting = block.filter(|_| change.action.deletes() && change.deposed.is_none());
            self.triggers.note(node, &change);
            self.propose(node, change);
            deleting.map_or(Ok(()), |block| self.allow_delete(block, &sent.task.addr))?;
        }
        match (block, &sent.task.role, value) {
            (Some(block), Role::Declared { .. }, Some(value)) => self.publish(&sent.task, block, value),
            (Some(block), Role::Declared { frame, .. }, None) => self.absent(&sent.task, frame, block),
            // Expressions still see an object that is no longer declared and stays, or that a destroy deletes.
            (Some(block), Role::Surplus { deposed: None, .. }, Some(value))
                if self.brief.options.mode == PlanMode::RefreshOnly
                    || self.needed.get(node.index()) == Some(&true) =>
            {
                if let Some(frame) = eval.frame_at(&sent.task.addr.module) {
                    frame.set_from_state(node, sent.task.addr.key, Instance::Value(block.as_read(value)));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Lets expressions read a declared instance, and checks its postconditions.
    pub(super) fn publish(&self, task: &Task, block: &Block, value: Value) -> Attempt<()> {
        let Role::Declared { frame, .. } = &task.role else { return Ok(()) };
        let value = block.as_read(value);
        frame.set(task.node, task.addr.key.clone(), Instance::Value(value.clone()));
        if self.is_imported_by_command(task) {
            return Ok(());
        }
        self.eval.check_instance(
            &self.place(task, frame).with_self(value),
            task.node,
            Some(&task.addr),
            Round::Second,
        )
    }

    fn note_drift(&mut self, sent: &Sent, before: Value, current: Option<&Found>) {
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
    fn record(&mut self, sent: &Sent, current: Option<&Found>, is_unchanged: bool) {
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

    fn change(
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
