//! `-minimal-refresh`: plans an object from its stored form, and reads it only if it would change or is an input of
//! one that would.
//!
//! An input has been planned by then, and expressions have seen it. If reading it shows anything that they could have
//! seen, the walk is outdated, and the next one reads it in its turn.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use nigari_cache::Digest;
use nigari_graph::{
    Action, Change, Coverage, Desired, Found, Goal, Outcome, Planned, Prior, Refresh, Refreshed, Response,
};
use nigari_state::{Object, Status};
use nigari_value::Value;
use nigari_value::addr::InstanceAddr;

use super::preview::{foregone, proposal};
use super::{Pass, Role, Sent, Task, Walk};
use crate::errors::{Attempt, Failed};
use crate::memory::Record;
use crate::outline::Block;
use crate::refresh::InputSearch;

#[derive(Default)]
pub(super) struct Minimal {
    /// Each with the age of its last reading.
    unread: HashMap<InstanceAddr, Option<Duration>>,
    search: InputSearch,
    /// The no-ops of inputs that turned out to differ where no expression looks.
    revised: HashMap<InstanceAddr, Change>,
}

/// The objects that a walk has read as inputs.
pub(crate) type InputsRead = HashSet<InstanceAddr>;

impl Walk<'_, '_> {
    /// Plans an object that has a configuration or none, and reads it first unless the options spare that.
    pub(super) fn plan_sparingly(&mut self, sent: Sent, prior: Prior, goal: Goal) -> Attempt<()> {
        let (
            Refresh::Minimal { older_than },
            Prior::Stored(object),
            Goal::Configure { desired, force_replace: false },
        ) = (self.brief.options.refresh, &prior, &goal)
        else {
            return self.ask_to_plan(sent, prior, goal, false);
        };
        let (eval, memory, addr) = (self.eval, self.brief.memory, &sent.task.addr);
        let block = eval.outline()[sent.task.node].block().ok_or(Failed)?;
        let record = memory.recall(addr, self.brief.moves.previous(addr), object);
        let age = record.and_then(|record| memory.age(record.read_at?));
        if older_than.is_some_and(|bound| age.is_none_or(|age| age >= bound))
            || self.is_due(&sent, block, object)
            || match record {
                Some(record) => self.is_suspect(&sent, block, object, record),
                None => memory.probes.calls_for(sent.provider, addr),
            }
        {
            return self.ask_to_plan(sent, prior, goal, false);
        }
        memory.note_unread(eval, sent.provider, addr, object);
        self.minimal.unread.insert(addr.clone(), age);

        let Object { schema_version, attributes, sensitive_paths, private, identity, .. } = &**object;
        let stored = (schema_version, attributes, sensitive_paths, private, identity);
        let request = (desired, eval.provider_meta(sent.task.node)?, stored);
        let question = memory.question(eval, sent.provider, addr, &request);
        let is_no_op = question.is_some_and(|question| memory.is_no_op(addr, question));
        match is_no_op.then(|| object.decode(&block.schema).ok()).flatten() {
            Some(value) => {
                let no_op = proposal(Action::NoOp, value.clone(), value.clone());
                self.finish_managed(sent, foregone(Found { object: object.clone(), value }, no_op))
            }
            None => self.ask_to_plan(Sent { pass: Pass::Unread(question), ..sent }, prior, goal, true),
        }
    }

    /// Whether the state and the configuration alone call for a reading.
    fn is_due(&self, sent: &Sent, block: &Block, object: &Object) -> bool {
        let (addr, program) = (&sent.task.addr, &self.eval.program);
        let made_by = self.brief.stored.instance(addr).map(|instance| &instance.provider);
        let traits = program.inputs.traits(&block.config.provider.config.source);
        self.brief.due.contains(addr)
            || object.status == Status::Tainted
            || object.schema_version != block.schema.version
            || made_by != program.providers.instances.get(sent.provider.index())
            // Its reading looks at the disk, which is part of the configuration.
            || traits.writes_files
            // Such a type looks at the clock when it is read, and that costs nothing.
            || (traits.no_remote_objects && traits.is_impure(&addr.resource.kind))
    }

    /// Whether what is remembered of the object does.
    fn is_suspect(&self, sent: &Sent, block: &Block, object: &Object, record: &Record) -> bool {
        let memory = self.brief.memory;
        let attributes = block.schema.block.implied_type().as_object().map(|ty| ty.attributes());
        let name = |place: &usize| attributes?.get(*place).map(|(name, _)| name);
        let is_used = |place| name(place).is_none_or(|name| self.is_used(sent, name));
        let is_read = |place| name(place).is_none_or(|name| self.read_attributes().has(sent.task.node, name));
        memory.is_of_another(record, object)
            || memory.has_other_target(self.eval, sent.provider, record)
            || record.difference.as_ref().is_some_and(|difference| {
                (difference.matters
                    || difference.attributes.iter().any(is_used)
                    || difference.unequal.iter().any(is_read))
                    && difference.found != memory.content(object)
            })
    }

    /// Takes the plan of a stored form if it is a no-op. Any change or error may be due to its age.
    pub(super) fn finish_unread(
        &mut self,
        sent: Sent,
        question: Option<Digest>,
        response: Response,
    ) -> Attempt<()> {
        let (block, addr) = (self.eval.outline()[sent.task.node].block().ok_or(Failed)?, &sent.task.addr);
        match &response.outcome {
            Outcome::Planned(planned) if is_no_op(planned) => {
                let stored = self.brief.stored.object(addr, None).filter(|_| response.diagnostics.is_empty());
                if let Some((question, stored)) = question.zip(stored)
                    && follows_from(planned, stored, block)
                {
                    self.brief.memory.note_no_op(addr, question);
                }
                self.finish_managed(sent, response)
            }
            Outcome::Planned(_) | Outcome::Failed => {
                self.minimal.unread.remove(addr);
                self.read_inputs(&sent.task);
                self.ask_again(Sent { pass: Pass::Plain, ..sent }, block)
            }
            _ => self.finish_managed(sent, response),
        }
    }

    fn ask_again(&mut self, sent: Sent, block: &Block) -> Attempt<()> {
        let desired = Desired { config: sent.config.clone(), ignore_changes: block.ignore_changes.clone() };
        let prior = self.prior(&sent.task.addr, None);
        self.ask_to_plan(sent, prior, Goal::Configure { desired, force_replace: false }, false)
    }

    /// Queues a reading of each unread object that the task's instance reads directly.
    pub(super) fn read_inputs(&mut self, task: &Task) {
        let (Role::Declared { frame, .. }, false) = (&task.role, self.minimal.unread.is_empty()) else {
            return;
        };
        for (frame, node, key) in self.minimal.search.inputs_of(self.eval, frame, (task.node, &task.addr.key))
        {
            let Some(block) = self.eval.outline()[node].block() else { continue };
            let addr =
                InstanceAddr { module: frame.addr.clone(), resource: block.addr.resource.clone(), key };
            if self.minimal.unread.remove(&addr).is_some() {
                self.findings.inputs_read.insert(addr.clone());
                self.enqueue(Task { node, addr, role: Role::Declared { frame, import: None, waits: false } });
            }
        }
    }

    pub(super) fn start_input(&mut self, task: Task) -> Attempt<()> {
        let (eval, Role::Declared { frame, .. }) = (self.eval, &task.role) else { return Err(Failed) };
        let (block, place) = (eval.outline()[task.node].block().ok_or(Failed)?, self.place(&task, frame));
        let (provider, config) =
            (eval.provider_for(&place, &block.config.provider)?, eval.arguments(&place, block)?);
        self.ask_again(Sent { task, provider, config, forced: None, pass: Pass::Input }, block)
    }

    pub(super) fn finish_input(&mut self, sent: Sent, response: Response) -> Attempt<()> {
        let block = self.eval.outline()[sent.task.node].block();
        let outcome = self.eval.receive(response, Some(sent.provider), block.map(Block::source));
        let (before, refreshed, no_op) = match outcome {
            Ok(Outcome::Planned(planned)) if is_no_op(&planned) => {
                (planned.prior, planned.refreshed, planned.proposal)
            }
            _ => (None, Refreshed::Gone, None),
        };
        match (before, refreshed) {
            (Some(before), Refreshed::Same) => {
                self.note_reading(&sent, &before, Some(&before), no_op.as_ref())
            }
            (Some(before), Refreshed::Changed(found))
                if !self.would_show(&sent, &before.value, &found.value) =>
            {
                self.note_reading(&sent, &before, Some(&found), no_op.as_ref());
                self.note_drift(&sent, before.value, Some(&found));
                self.record(&sent, Some(&found), true);
                let change = self.change(&sent, no_op, Some(&found), false);
                self.minimal.revised.extend(change.map(|change| (sent.task.addr, change)));
            }
            _ => self.findings.is_outdated = true,
        }
        Ok(())
    }

    /// Whether anything else in the plan might be different with the one value in place of the other.
    fn would_show(&self, sent: &Sent, before: &Value, after: &Value) -> bool {
        let mut attributes = before.as_entries().unwrap_or_default().iter();
        self.brief.moves.previous(&sent.task.addr).is_some()
            || attributes.any(|(name, was)| {
                after.get_attr(name) != Some(was) && self.read_attributes().has(sent.task.node, name)
            })
    }

    pub(super) fn conclude_minimal(&mut self) {
        let Minimal { unread, mut revised, .. } = std::mem::take(&mut self.minimal);
        for change in self.findings.changes.iter_mut().filter(|change| change.deposed.is_none()) {
            if let Some(revised) = revised.remove(&change.addr) {
                *change = revised;
            }
        }
        self.findings.coverage = Coverage {
            unread: unread.len() as u64,
            undated: unread.values().filter(|age| age.is_none()).count() as u64,
            oldest: unread.into_values().flatten().max(),
            ..self.findings.coverage
        };
    }
}

fn is_no_op(planned: &Planned) -> bool {
    planned.proposal.as_ref().is_some_and(|proposal| proposal.action == Action::NoOp)
}

/// Whether the stored object alone would give this very answer, so that a later plan can do without the call.
fn follows_from(planned: &Planned, stored: &Arc<Object>, block: &Block) -> bool {
    planned.prior.as_ref().zip(planned.proposal.as_ref()).is_some_and(|(prior, no_op)| {
        let is_as_stored = || stored.decode(&block.schema).is_ok_and(|value| value == prior.value);
        (no_op.before == prior.value && no_op.after == prior.value)
            && (prior.object == *stored || is_as_stored())
    })
}
