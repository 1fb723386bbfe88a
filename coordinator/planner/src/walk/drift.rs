//! Judges what reading an object has shown, and remembers it for later minimal plans.
//!
//! Providers fill in much at their first read, and show one resource's objects in another's attributes. So a
//! difference matters only if the object is gone, if the configuration could set it or does read it, or if the plan is
//! then no no-op.

use nigari_graph::{Action, Call, Found, Goal, Outcome, PlanCall, Prior, Proposal, Refresh, Response};
use nigari_value::{ArcStr, Value};

use super::{Pass, Role, Sent, Task, Walk};
use crate::errors::{Attempt, Failed};
use crate::memory::Difference;
use crate::refresh::{ReadAttributes, differing, is_blank};

impl Walk<'_, '_> {
    pub(super) fn read_attributes(&self) -> &ReadAttributes {
        self.read_attributes.get_or_init(|| ReadAttributes::of(self.eval.outline()))
    }

    /// Notes what was `found` of an object, and with which plan. Without a plan, any difference is taken to matter.
    pub(super) fn note_reading(
        &mut self,
        sent: &Sent,
        before: &Found,
        found: Option<&Found>,
        plan: Option<&Proposal>,
    ) {
        self.findings.coverage.read += 1;
        let (memory, addr) = (self.brief.memory, &sent.task.addr);
        self.findings.is_outdated |= found.is_none() && memory.probes.note_gone(sent.provider, addr);
        if sent.task.deposed().is_some() || !(memory.is_on() || self.brief.options.refresh == Refresh::Drift)
        {
            return;
        }
        let forms = [self.brief.stored.object(addr, None), found.map(|found| &found.object)];
        if found.is_some_and(|found| found.value == before.value) {
            return memory.note_reading(self.eval, sent.provider, addr, forms, None);
        }
        let differing = found.map(|found| differing(&before.value, &found.value)).unwrap_or_default();
        let matters = found.is_none()
            || match plan.map(|plan| plan.action) {
                Some(Action::NoOp) => {
                    differing.iter().any(|(_, name)| self.is_argument(sent, name) || self.is_used(sent, name))
                }
                Some(_) => true,
                None => !differing.is_empty(),
            };
        if !matters {
            self.incidental.insert(addr.clone());
        }
        let entries = before.value.as_entries().unwrap_or_default().iter().enumerate();
        let unequal =
            entries.filter(|(_, (name, was))| found.is_some_and(|it| it.value.get_attr(name) != Some(was)));
        let difference = Difference {
            found: found.and_then(|found| memory.content(&found.object)),
            attributes: differing.into_iter().map(|(place, _)| place).collect(),
            unequal: unequal.map(|(place, _)| place).collect(),
            matters,
        };
        memory.note_reading(self.eval, sent.provider, addr, forms, Some(difference));
    }

    fn is_argument(&self, sent: &Sent, name: &ArcStr) -> bool {
        let block = self.eval.outline()[sent.task.node].block();
        block
            .and_then(|block| block.schema.block.attributes.get(name))
            .is_some_and(|attribute| !attribute.computed)
    }

    /// Whether the configuration sets or reads an attribute.
    pub(super) fn is_used(&self, sent: &Sent, name: &ArcStr) -> bool {
        sent.config.get_attr(name).is_some_and(|value| !is_blank(value))
            || self.read_attributes().has(sent.task.node, name)
    }

    /// The same, but `drift` first has an object that differs planned, since its own walk plans nothing.
    pub(super) fn judge_reading(
        &mut self,
        sent: &Sent,
        before: &Found,
        found: Option<&Found>,
        plan: Option<&Proposal>,
    ) -> Attempt<()> {
        let is_open =
            |found: &&Found| self.brief.options.refresh == Refresh::Drift && found.value != before.value;
        let Some((found, (task, goal, config))) =
            found.filter(is_open).and_then(|it| Some((it, self.goal_of(&sent.task)?)))
        else {
            self.note_reading(sent, before, found, plan);
            return Ok(());
        };
        let (prior, provider_meta) =
            (Prior::Stored(found.object.clone()), self.eval.provider_meta(task.node)?);
        let call = PlanCall { addr: task.addr.clone(), prior, refresh: false, goal, provider_meta };
        let pass = Pass::Drifted(Box::new([before.clone(), found.clone()]));
        self.send(
            Sent { task, provider: sent.provider, config, forced: None, pass },
            Call::Plan(Box::new(call)),
        )
    }

    /// `None` if the object has no configuration, or a faulty one.
    fn goal_of(&self, task: &Task) -> Option<(Task, Goal, Value)> {
        let (Role::Declared { frame, .. }, eval) = (&task.role, self.eval) else { return None };
        let block = eval.outline()[task.node].block()?;
        let desired = eval.quietly(|| eval.desired(&self.place(task, frame), block)).ok()?;
        let (role, config) =
            (Role::Declared { frame: frame.clone(), import: None, waits: false }, desired.config.clone());
        Some((
            Task { node: task.node, addr: task.addr.clone(), role },
            Goal::Configure { desired, force_replace: false },
            config,
        ))
    }

    /// A plan that fails is no fault of `drift`, and counts as a change.
    pub(super) fn finish_drifted(&mut self, sent: &Sent, response: &Response) -> Attempt<()> {
        let Pass::Drifted(forms) = &sent.pass else { return Err(Failed) };
        let plan =
            if let Outcome::Planned(planned) = &response.outcome { planned.proposal.as_ref() } else { None };
        self.note_reading(sent, &forms[0], Some(&forms[1]), plan);
        Ok(())
    }

    pub(super) fn conclude_drift(&mut self) {
        if self.brief.options.refresh == Refresh::Drift {
            self.findings.drift.retain(|it| it.action != Action::NoOp && !self.incidental.contains(&it.addr));
            self.findings.coverage.incidental = self.incidental.len() as u64;
        }
    }
}
