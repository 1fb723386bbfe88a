//! What each kind of operation evaluates, and what it then asks of a worker.

use std::sync::Arc;

use nigari_config::{OnFailure, Provisioner};
use nigari_graph::{
    Action, ApplyCall, Call, Change, ChangeId, FinalPlanCall, Half, Operation, Outcome, ProviderId,
    ProvisionCall, Record, Request, Response, Write,
};
use nigari_state::{Edit, Object, Status};
use nigari_value::addr::InstanceAddr;
use nigari_value::{Diagnostic, Severity, Value};

use super::settled::still_final;
use super::{Applier, Step, Work, out_of_turn};
use crate::checks::Round;
use crate::errors::{Attempt, Failed};
use crate::eval::{Each, Instance, Place};
use crate::outline::{Block, NodeId};
use crate::sources::{Reading, unknown_result};
use crate::{advice, provisioners, removed};

fn done(edits: Vec<Edit>) -> Step {
    Step::Done(Response { edits, ..Response::new(Outcome::Done) })
}

impl<'a> Applier<'a> {
    pub(super) fn step(&mut self, operation: Operation) -> Attempt<Step> {
        let plan = self.plan;
        if let Some(id) = operation.change() {
            let change = self.expect(plan.change(id))?;
            return match operation {
                Operation::Desired(_) => self.desire(id, change),
                Operation::FinalPlan(_) => self.final_plan(id, change),
                Operation::Apply(_, Half::Put) => self.put(id, change),
                Operation::Apply(_, Half::Delete) => self.delete(change),
                Operation::Provision(_, half, index) => self.provision(id, change, half, index),
                Operation::ReadData(_) => self.read(&change.addr, change.provider),
                Operation::Forget(_) => {
                    Ok(done(vec![Edit::Remove { addr: change.addr.clone(), deposed: change.deposed }]))
                }
                _ => self.check(change).map(|()| done(Vec::new())),
            };
        }
        match (operation, plan.address_of(operation), plan.provider_of(operation)) {
            (Operation::OpenProvider(id), ..) => self.eval.setup(id).map(|_| done(Vec::new())),
            (Operation::Evaluate(id), ..) => self.evaluate_step(id).map(|()| done(Vec::new())),
            (Operation::OpenEphemeral(_), Some(addr), Some(provider)) => self.read(addr, provider),
            (Operation::CloseEphemeral(_), Some(addr), Some(provider)) if self.eval.has_setup(provider) => {
                self.call(provider, Call::CloseEphemeral { addr: addr.clone() })
            }
            _ => Ok(done(Vec::new())),
        }
    }

    pub(super) fn expect<T>(&self, found: Option<T>) -> Attempt<T> {
        found.ok_or_else(|| self.eval.fail(out_of_turn()))
    }

    fn call(&self, provider: ProviderId, call: Call) -> Attempt<Step> {
        Ok(Step::Call(Request { provider: Some(self.eval.setup(provider)?), call }))
    }

    /// Works where an instance is declared.
    pub(super) fn at<T>(
        &self,
        addr: &InstanceAddr,
        work: impl FnOnce(Place, NodeId, &Block<'a>) -> Attempt<T>,
    ) -> Attempt<T> {
        let (frame, node) = self.expect(self.eval.site(addr))?;
        let block = self.expect(self.eval.outline()[node].block())?;
        work(Place::new(&self.eval, &frame, Each::Instance(node, addr.key.clone())), node, block)
    }

    fn provider_meta(&self, addr: &InstanceAddr) -> Attempt<Option<Value>> {
        self.block(addr).map_or(Ok(None), |(node, _)| self.eval.provider_meta(node))
    }

    fn stored(&self, change: &Change) -> Attempt<Arc<Object>> {
        self.expect(self.plan.prior_state.object(&change.addr, change.deposed.as_ref()).cloned())
    }

    /// Creating it again could leave two.
    fn refuse_if_in_doubt(&self, change: &Change) -> Attempt<()> {
        let doubt = self.plan.prior_state.notes.doubts.get(&change.addr).filter(|_| change.action.creates());
        doubt.map_or(Ok(()), |doubt| Err(self.eval.fail(advice::in_doubt(Severity::Error, doubt))))
    }

    fn desire(&mut self, id: ChangeId, change: &Change) -> Attempt<Step> {
        self.refuse_if_in_doubt(change)?;
        let desired = self.at(&change.addr, |place, node, block| {
            self.eval.check_instance(&place, node, Some(&change.addr), Round::First)?;
            self.eval.desired(&place, block)
        });
        let desired = desired.inspect_err(|_| self.unplanned.push(id))?;
        self.work.insert(id, Work::Desired(desired));
        Ok(done(Vec::new()))
    }

    fn final_plan(&mut self, id: ChangeId, change: &Arc<Change>) -> Attempt<Step> {
        let Some(Work::Desired(desired)) = self.work.remove(&id) else { return self.expect(None) };
        let (provider, (_, block)) =
            self.expect(self.plan.provider(change.provider).zip(self.block(&change.addr)))?;
        let traits = self.eval.program.inputs.traits(&provider.config.source);
        if let Some(proposal) = still_final(change, traits, &block.schema.block, &desired.config) {
            self.work.insert(id, Work::Planned(desired.config, Box::new(proposal)));
            return Ok(done(Vec::new()));
        }
        self.work.insert(id, Work::Planning(desired.config.clone()));
        let prior = (change.action == Action::Update).then(|| self.stored(change)).transpose()?;
        let call = FinalPlanCall {
            reviewed: change.clone(),
            prior,
            desired,
            provider_meta: self.provider_meta(&change.addr)?,
        };
        self.call(change.provider, Call::FinalPlan(Box::new(call)))
    }

    fn put(&mut self, id: ChangeId, change: &Change) -> Attempt<Step> {
        let Some(Work::Planned(config, planned)) = self.work.remove(&id) else { return self.expect(None) };
        let (_, block) = self.expect(self.block(&change.addr))?;
        let record = Record {
            dependencies: block.dependencies.clone(),
            create_before_destroy: self.creates_first.contains(&change.addr),
            skip_destroy: block.config.lifecycle.skip_destroy,
        };
        let write = if change.action != Action::Update {
            let tainted = self.provisioner(id, Half::Put, 0).is_some();
            Write::Create { config, planned: *planned, record, depose: change.depose_as, tainted }
        } else if planned.action == Action::NoOp {
            // What was unknown turned out to be what the object has.
            let (addr, provider) =
                (change.addr.clone(), self.expect(self.plan.provider(change.provider))?.clone());
            return Ok(done(vec![Edit::Put {
                addr,
                deposed: None,
                provider,
                object: self.stored(change)?,
                depose: None,
            }]));
        } else {
            Write::Update {
                prior: self.stored(change)?,
                before: change.before.clone(),
                config,
                planned: *planned,
                record,
            }
        };
        self.write(change, write)
    }

    fn delete(&self, change: &Change) -> Attempt<Step> {
        self.refuse_if_in_doubt(change)?;
        let (before, deposed) = (change.before.clone(), change.deposed.or(change.depose_as));
        self.write(
            change,
            Write::Delete { prior: self.stored(change)?, before, deposed, private: change.private.clone() },
        )
    }

    fn write(&self, change: &Change, write: Write) -> Attempt<Step> {
        let call =
            ApplyCall { addr: change.addr.clone(), write, provider_meta: self.provider_meta(&change.addr)? };
        self.call(change.provider, Call::Apply(Box::new(call)))
    }

    pub(super) fn provisioner(&self, id: ChangeId, half: Half, index: u32) -> Option<&'a Provisioner> {
        let all =
            provisioners::of_change(self.eval.outline(), &self.plan.prior_state, self.plan.change(id)?, half);
        all.get(index as usize).copied()
    }

    fn provision(&self, id: ChangeId, change: &Change, half: Half, index: u32) -> Attempt<Step> {
        let (eval, addr) = (&self.eval, &change.addr);
        let provisioner = self.expect(self.provisioner(id, half, index))?;
        let shared = self.block(addr).and_then(|(_, block)| block.config.connection.as_ref());
        let (config, connection) = match half {
            Half::Put => self.at(addr, |place, node, _| {
                let own = self.expect(eval.instance(place.frame, node, &addr.key)?)?;
                provisioners::evaluate(&place.with_self(own), provisioner, shared)
            })?,
            // Its module instance may be gone, and it reads nothing of it but `path.module`.
            Half::Delete => {
                // It must not tear down what belongs to an object that then cannot be deleted.
                eval.await_login(change.provider)?;
                let written_in =
                    eval.program.config.module(&addr.module.path()).filter(|_| self.block(addr).is_some());
                let module = written_in
                    .map(|module| module.id)
                    .or_else(|| Some(removed::provisioning(eval.program.config, addr)?.module.id));
                let frame = eval.detached_frame(self.expect(module)?, addr.module.clone());
                let place =
                    Place::new(eval, &frame, Each::Key(addr.key.clone())).with_self(change.before.clone());
                provisioners::evaluate(&place, provisioner, shared)?
            }
        };
        let is_last_of_create = half == Half::Put && self.provisioner(id, half, index + 1).is_none();
        let call = ProvisionCall {
            addr: addr.clone(),
            provisioner: provisioner.kind.to_string(),
            config,
            connection,
            continue_on_failure: provisioner.on_failure == OnFailure::Continue,
            on_success: Vec::from_iter(
                is_last_of_create.then(|| Edit::SetStatus { addr: addr.clone(), status: Status::Ready }),
            ),
        };
        Ok(Step::Call(Request { provider: None, call: Call::Provision(Box::new(call)) }))
    }

    /// Reads a data source or opens an ephemeral resource.
    pub(super) fn read(&self, addr: &InstanceAddr, provider: ProviderId) -> Attempt<Step> {
        self.at(addr, |place, node, block| {
            self.eval.check_instance(&place, node, Some(addr), Round::First)?;
            let config = self.eval.arguments(&place, block)?;
            if !config.is_wholly_known() {
                return self.unreadable(addr, block, &config);
            }
            match self.eval.reading(node, addr, provider, config)? {
                Reading::Call(call) => self.call(provider, call),
                Reading::Answered(mut response) => {
                    let edits = std::mem::take(&mut response.edits);
                    let is_excused = self.eval.excuse_for_check(place.frame, node, &mut response);
                    match self.eval.receive(response, None, Some(block.source())) {
                        Err(failed) if !is_excused => Err(failed),
                        _ => Ok(done(edits)),
                    }
                }
            }
        })
    }

    /// Only in a destroy can an argument stay unknown: it may come from an object that is gone already.
    fn unreadable(&self, addr: &InstanceAddr, block: &Block, config: &Value) -> Attempt<Step> {
        if self.plan.options.mode == nigari_graph::PlanMode::Destroy {
            return self.opened(addr, unknown_result(&block.schema.block, config)).map(|()| done(Vec::new()));
        }
        let detail = "Its arguments depend on something that this plan leaves out.";
        Err(self.eval.fail(Diagnostic::error("Arguments are still unknown", detail).at(&block.config.span)))
    }

    pub(super) fn opened(&self, addr: &InstanceAddr, value: Value) -> Attempt<()> {
        self.at(addr, |place, node, block| {
            let value = block.as_read(value);
            self.eval.check_instance(
                &place.clone().with_self(value.clone()),
                node,
                Some(addr),
                Round::Second,
            )?;
            place.frame.set(node, addr.key.clone(), Instance::Value(value));
            Ok(())
        })
    }

    pub(super) fn check(&self, change: &Change) -> Attempt<()> {
        self.at(&change.addr, |place, node, _| {
            if change.action == Action::NoOp {
                self.eval.check_instance(&place, node, Some(&change.addr), Round::First)?;
            }
            let own = self.eval.instance(place.frame, node, &change.addr.key)?.ok_or(Failed)?;
            self.eval.check_instance(&place.with_self(own), node, Some(&change.addr), Round::Second)
        })
    }
}
