//! Plans a data source or an ephemeral resource: reads it now if it can, and else leaves it to the apply.

use nigari_graph::{
    Action, Call, Change, DeferralReason, Deferred, EphemeralInstance, Outcome, Pending, PlanMode,
    PlannedOutputs, Reason, Request, Response,
};
use nigari_state::Edit;
use nigari_value::addr::Mode;
use nigari_value::{Diagnostics, Marks, Value};

use super::{Pass, Purpose, Role, Sent, Task, Walk};
use crate::checks::Round;
use crate::errors::{Attempt, Failed, unexpected_answer};
use crate::outline::Block;
use crate::remote_state;
use crate::sources::{Reading, unknown_result};

impl Walk<'_, '_> {
    pub(super) fn start_reading(&mut self, task: Task) -> Attempt<()> {
        let eval = self.eval;
        let (Some(block), Role::Declared { frame, waits, .. }) =
            (eval.outline()[task.node].block(), &task.role)
        else {
            return Err(Failed);
        };
        let (frame, is_ephemeral) = (frame.clone(), task.addr.resource.mode == Mode::Ephemeral);
        let postponed = self.progress(task.node).postponed;
        let waits = *waits || postponed;
        let place = self.place(&task, &frame);
        eval.check_instance(&place, task.node, Some(&task.addr), Round::First)?;
        let (config, provider) =
            (eval.arguments(&place, block)?, eval.provider_for(&place, &block.config.provider)?);
        if is_ephemeral && !postponed {
            self.progress(task.node).pending.insert(frame.addr.clone());
            self.findings.ephemerals.push(EphemeralInstance { addr: task.addr.clone(), provider });
        }
        let sent = Sent { task, provider, config: config.clone(), forced: None, pass: Pass::Plain };
        let waits_for_root = self.waits_for_root(&sent, block);
        self.progress(sent.task.node).is_downstream |= waits_for_root;
        let can_read = !waits && config.is_wholly_known() && !waits_for_root;
        let is_early = self.exposure(sent.task.node).is_some();
        if let Some(planned) = remote_state::planned(block, &config, &self.brief.options.planned_states)
            && (can_read || planned.defers())
        {
            self.progress(sent.task.node).awaited.add_outputs(&planned.pending);
            // What another root is still to make may be the very role that the state is read with.
            let diagnostics = if can_read && planned.is_stored && !is_early {
                let states = eval.program.host.remote_states;
                remote_state::rehearse(eval.outline(), block, &sent.task.addr, &config, states)
            } else {
                Diagnostics::new()
            };
            if diagnostics.has_errors() {
                return self.finish_reading(sent, Response { diagnostics, ..Response::new(Outcome::Failed) });
            }
            eval.report(diagnostics);
            return self.read_planned(sent, block, planned, can_read);
        }
        if !can_read {
            let reason = if config.is_wholly_known() {
                Reason::ReadBecauseDependencyPending
            } else {
                Reason::ReadBecauseConfigUnknown
            };
            return self.read_later(&sent, block, reason);
        }
        if is_early && !is_ephemeral {
            self.findings.early_reads.push(sent.task.addr.clone());
        }
        match eval.reading(sent.task.node, &sent.task.addr, provider, config)? {
            Reading::Call(Call::ReadData(mut call)) if self.brief.options.refresh.is_minimal() => {
                let question = self.brief.memory.question(eval, provider, &call.addr, &call.config);
                call.is_validated = question.is_some_and(|it| self.brief.memory.is_no_op(&call.addr, it));
                let pass = Pass::Unread(question.filter(|_| !call.is_validated));
                self.send(Sent { pass, ..sent }, Call::ReadData(call))
            }
            Reading::Call(call) => self.send(sent, call),
            Reading::Answered(response) => self.finish_reading(sent, response),
        }
    }

    /// Gives a `terraform_remote_state` the outputs that another root plans to have. If some are unknown, the apply
    /// reads the state that the other root has stored by then.
    fn read_planned(
        &mut self,
        sent: Sent,
        block: &Block,
        planned: &PlannedOutputs,
        can_read: bool,
    ) -> Attempt<()> {
        let value = remote_state::with_outputs(&sent.config, &planned.values);
        if planned.is_deferred || !can_read {
            self.progress(sent.task.node).is_downstream = true;
            self.defer(
                sent.task.node,
                sent.task.addr.to_string(),
                DeferralReason::DeferredPrerequisite,
                None,
            );
            return self.publish(&sent.task, block, value);
        }
        if planned.defers() {
            // Only what uses those outputs is postponed.
            let (address, reason) = (sent.task.addr.to_string(), DeferralReason::DeferredPrerequisite);
            self.findings.deferred.push(Deferred { address, reason, change: None });
        }
        if planned.values.is_wholly_known() {
            let read = remote_state::read_from(block, &sent.config, &planned.values);
            let response = read.map_or_else(Response::failure, |found| Response::new(Outcome::Read(found)));
            return self.finish_reading(sent, response);
        }
        // Expressions get no marks from a state, as in OpenTofu. But its plans never show a state's outputs.
        let hidden = planned.values.map_children(|step, output| {
            let is_sensitive =
                step.name().is_some_and(|name| planned.sensitive.iter().any(|it| it == name.as_str()));
            output.clone().with_marks(if is_sensitive { Marks::SENSITIVE } else { Marks::NONE })
        });
        let shown = remote_state::with_outputs(&sent.config, &hidden);
        self.read_later_as(&sent, block, Reason::ReadBecauseDependencyPending, value, shown)
    }

    fn read_later(&mut self, sent: &Sent, block: &Block, reason: Reason) -> Attempt<()> {
        let value = unknown_result(&block.schema.block, &sent.config);
        self.read_later_as(sent, block, reason, value.clone(), value)
    }

    fn read_later_as(
        &mut self,
        sent: &Sent,
        block: &Block,
        reason: Reason,
        value: Value,
        shown: Value,
    ) -> Attempt<()> {
        let task = &sent.task;
        if task.addr.resource.mode == Mode::Data {
            self.findings.prior.apply(&Edit::Remove { addr: task.addr.clone(), deposed: None });
            self.propose_read(sent, block, shown, reason);
            if let (PlanMode::RefreshOnly, Purpose::Plan, Role::Declared { frame, .. }) =
                (self.brief.options.mode, self.brief.purpose, &task.role)
            {
                return self.absent(task, frame, block);
            }
        }
        self.publish(task, block, value)
    }

    fn propose_read(&mut self, sent: &Sent, block: &Block, after: Value, reason: Reason) {
        if self.brief.options.mode == PlanMode::Normal {
            let before = Value::null(block.schema.block.implied_type().clone());
            let previous_addr = self.brief.moves.previous(&sent.task.addr).cloned();
            self.propose(
                sent.task.node,
                Change { reason: Some(reason), previous_addr, ..sent.change(Action::Read, before, after) },
            );
        }
    }

    pub(super) fn finish_reading(&mut self, sent: Sent, mut response: Response) -> Attempt<()> {
        let (eval, task) = (self.eval, &sent.task);
        let (Some(block), Role::Declared { frame, .. }) = (eval.outline()[task.node].block(), &task.role)
        else {
            return Err(Failed);
        };
        if let (&Pass::Unread(Some(question)), Outcome::Read(_), true) =
            (&sent.pass, &response.outcome, response.diagnostics.is_empty())
        {
            self.brief.memory.note_no_op(&task.addr, question);
        }
        // What it looks for may be about to be made. To excuse one that has worked before could force replacements.
        if matches!(response.outcome, Outcome::Failed)
            && self.exposure(task.node) >= Some(Pending::Changed)
            && !self.has_been_read(&sent, block)
        {
            self.progress(task.node).is_downstream = true;
            return self.read_later(&sent, block, Reason::ReadBecauseDependencyPending);
        }
        let in_check = eval.excuse_for_check(frame, task.node, &mut response);
        let value = match eval.receive(response, Some(sent.provider), Some(block.source())) {
            Ok(Outcome::Read(found)) => {
                self.findings.prior.apply(&eval.store(task.addr.clone(), sent.provider, found.object)?);
                found.value
            }
            Ok(Outcome::Value(value)) => {
                let call = Call::CloseEphemeral { addr: task.addr.clone() };
                self.opened.push(Request { provider: Some(eval.setup(sent.provider)?), call });
                value.mark_sensitive(&sent.config.sensitive_paths())
            }
            Ok(Outcome::Deferred(reason)) => {
                self.findings.ephemerals.retain(|ephemeral| ephemeral.addr != task.addr);
                self.defer(task.node, task.addr.to_string(), reason, None);
                return self.publish(task, block, unknown_result(&block.schema.block, &sent.config));
            }
            Ok(_) => return Err(eval.fail(unexpected_answer())),
            Err(_) if in_check => return self.read_later(&sent, block, Reason::ReadBecauseCheckNested),
            Err(failed) => return Err(failed),
        };
        if in_check {
            self.propose_read(&sent, block, value.clone(), Reason::ReadBecauseCheckNested);
        }
        self.publish(task, block, value)
    }
}
