//! Data sources and ephemeral resources: the parts of reading them that planning and applying share.

use std::sync::Arc;
use std::time::Instant;

use nigari_graph::{Call, Outcome, ProviderId, ReadCall, Response};
use nigari_state::{CheckStatus, Edit, Object};
use nigari_value::addr::{InstanceAddr, Mode};
use nigari_value::schema::{Block as Schema, Nesting};
use nigari_value::{Checkable, Severity, Value};

use crate::checks::{Round, Verdict};
use crate::errors::{Attempt, Failed};
use crate::eval::{Evaluator, Frame, Phase};
use crate::outline::NodeId;
use crate::remote_state;

pub(crate) enum Reading {
    Call(Call),
    Answered(Response),
}

impl Evaluator<'_> {
    pub fn reading(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        provider: ProviderId,
        config: Value,
    ) -> Attempt<Reading> {
        let (block, addr) = (self.outline()[node].block().ok_or(Failed)?, addr.clone());
        if addr.resource.mode == Mode::Ephemeral {
            return Ok(Reading::Call(Call::OpenEphemeral { addr, config, is_in_use: false }));
        }
        let mocks = self.program.config.mocks.as_ref();
        let mocked = mocks.and_then(|mocks| mocks.given(&block.config.provider.config, &addr));
        let (record, began) = (self.settings.phase == Phase::Apply, Instant::now());
        let read_here =
            || remote_state::read(self.outline(), block, &addr, &config, self.program.host.remote_states);
        let Some(mut response) = mocked.is_none().then(read_here).flatten() else {
            let call = ReadCall {
                addr,
                config,
                provider_meta: self.provider_meta(node)?,
                record,
                is_validated: false,
            };
            return Ok(Reading::Call(Call::ReadData(Box::new(call))));
        };
        self.program.host.workers.note_read(&addr, response.succeeded(), began.elapsed());
        if let (Outcome::Read(found), true) = (&response.outcome, record) {
            response.edits.push(self.store(addr, provider, found.object.clone())?);
        }
        Ok(Reading::Answered(response))
    }

    pub fn store(&self, addr: InstanceAddr, provider: ProviderId, object: Arc<Object>) -> Attempt<Edit> {
        let provider = self.program.providers.instances.get(provider.index()).ok_or(Failed)?.clone();
        Ok(Edit::Put { addr, deposed: None, provider, object, depose: None })
    }

    /// If the data source belongs to a `check` block, records how reading it went there, and turns its errors
    /// into warnings: a check never stops a run. Returns whether it does belong to one.
    pub fn excuse_for_check(&self, frame: &Frame, node: NodeId, response: &mut Response) -> bool {
        let name = self.outline()[node].block().and_then(|block| block.config.check.as_ref());
        let Some(check) = name.and_then(|name| self.outline().check(frame.module, name)) else {
            return false;
        };
        let messages: Vec<_> = response
            .diagnostics
            .errors()
            .map(|error| format!("{}: {}", error.summary, error.detail))
            .collect();
        let status = if response.succeeded() { CheckStatus::Pass } else { CheckStatus::Fail };
        self.checks.borrow_mut().record(
            check,
            self.object_name(frame, check),
            Round::First,
            Verdict { status, messages },
        );
        for error in response.diagnostics.iter_mut().filter(|diagnostic| diagnostic.is_error()) {
            let checkable = Checkable { address: self.object_name(frame, check), is_check_block: true };
            (error.severity, error.checkable) = (Severity::Warning, Some(checkable.into()));
        }
        true
    }
}

/// What is known of an object that has not been read: its arguments, with all that the provider computes unknown.
pub(crate) fn unknown_result(schema: &Schema, config: &Value) -> Value {
    if config.is_null() || config.is_unknown() {
        return Value::unknown(schema.implied_type().clone()).with_marks(config.marks());
    }
    config.map_children(|step, value| {
        let name = step.name().map_or("", |name| name.as_str());
        match (schema.attributes.get(name), schema.nested(name)) {
            (Some(attribute), _) if attribute.computed && value.is_null() => {
                Value::unknown(attribute.ty.clone()).with_marks(value.marks())
            }
            _ if value.is_null() || value.is_unknown() => value.clone(),
            (_, Some((Nesting::Single | Nesting::Group, inner))) => unknown_result(inner, value),
            (_, Some((Nesting::List | Nesting::Map, inner))) => {
                value.map_children(|_, element| unknown_result(inner, element))
            }
            // A set's elements are their own identity, so nothing in them is expected to change.
            _ => value.clone(),
        }
    })
}
