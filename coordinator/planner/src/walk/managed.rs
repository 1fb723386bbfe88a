//! Plans a managed object: what to ask its provider, and what to do with the answer.

use nigari_graph::{
    Action, Call, Desired, Goal, Outcome, PlanCall, PlanMode, Planned, Prior, Reason, Refreshed, Response,
};
use nigari_value::Value;
use nigari_value::addr::{DeposedKey, InstanceAddr, InstanceKey};

use super::preview::foregone_no_op;
use super::{Pass, Purpose, Role, Sent, Task, Walk};
use crate::checks::Round;
use crate::errors::{Attempt, Failed, unexpected_answer};
use crate::eval::{Each, Frame, Instance, Place};
use crate::outline::Block;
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
        let sent = Sent { task, provider, config, forced, pass: Pass::Plain };
        match self.foregone_delete(&sent.task).filter(|_| matches!(goal, Goal::Delete)) {
            Some(response) => eval.setup(provider).and_then(|_| self.finish_managed(sent, response)),
            None => self.plan_sparingly(sent, prior, goal),
        }
    }

    /// `is_fresh` says that this walk takes the object to be as it is stored.
    pub(super) fn ask_to_plan(
        &mut self,
        mut sent: Sent,
        prior: Prior,
        goal: Goal,
        is_fresh: bool,
    ) -> Attempt<()> {
        let (refresh, provider_meta) =
            (!(self.brief.options.skip_refresh || is_fresh), self.eval.provider_meta(sent.task.node)?);
        if refresh && matches!((&sent.pass, &prior), (Pass::Plain, Prior::Stored(_) | Prior::Moved { .. })) {
            sent.pass = Pass::Read;
        }
        let call = PlanCall { addr: sent.task.addr.clone(), prior, refresh, goal, provider_meta };
        self.send(sent, Call::Plan(Box::new(call)))
    }

    fn is_imported_by_command(&self, task: &Task) -> bool {
        matches!(self.brief.purpose, Purpose::Import { addr, .. } if *addr == task.addr)
    }

    pub(super) fn prior(&self, addr: &InstanceAddr, deposed: Option<&DeposedKey>) -> Prior {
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
        if is_import {
            self.findings.prior.notes.doubts.remove(&sent.task.addr);
        }
        let is_unchanged = proposal.as_ref().is_some_and(|proposal| proposal.action == Action::NoOp);
        if let Some(prior) = prior.filter(|_| !is_import) {
            if let Pass::Read = sent.pass {
                self.judge_reading(&sent, &prior, current.as_ref(), proposal.as_ref())?;
            }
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
            if change.action != Action::NoOp {
                self.read_inputs(&sent.task);
            }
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
}
