//! Stands in for a provider where a test mocks or overrides an object. The real one still validates.

use std::sync::Arc;

use nigari_graph::{Call, Outcome, ProviderSetup, Traits};
use nigari_state::Object;
use nigari_value::addr::{Mode, ProviderSource};
use nigari_value::schema::ResourceSchema;
use nigari_value::{Value, mock};

use crate::lifecycle::{self, Report};
use crate::provider::{ApplyAnswer, Halt, Imported, PlanAnswer, Precision, Provider, Remote, Subject};

/// [`lifecycle::perform`], by the real provider or by its stand-in.
pub(crate) async fn perform(
    real: &impl Provider,
    setup: &ProviderSetup,
    call: &Call,
    report: &mut Report,
) -> Result<Outcome, Halt> {
    let Some(given) = given(setup, call) else {
        return lifecycle::perform(real, &setup.addr, call, report).await;
    };
    let mock = Mock { real, given };
    if let Call::OpenEphemeral { addr, config, .. } = call {
        let subject = lifecycle::subject_at(real, addr, &None, &mut report.diagnostics)?;
        return mock.object(&subject, &config.unmarked_deep()).map(Outcome::Value);
    }
    Box::pin(lifecycle::perform(&mock, &setup.addr, call, report)).await
}

/// What the test gives for the object of a call, or `None` if the real provider serves it.
pub(crate) fn given(setup: &ProviderSetup, call: &Call) -> Option<Value> {
    setup.mocks.as_ref()?.given(&setup.addr.config, call.addr()?)
}

struct Mock<'a, P> {
    real: &'a P,
    given: Value,
}

impl<P> Mock<'_, P> {
    fn object(&self, subject: &Subject<'_>, config: &Value) -> Result<Value, Halt> {
        mock::object(subject.kind, &subject.schema.block, config, &self.given).map_err(Halt::Failed)
    }
}

impl<P: Provider> Provider for Mock<'_, P> {
    fn source(&self) -> &ProviderSource {
        self.real.source()
    }

    fn traits(&self) -> &Traits {
        self.real.traits()
    }

    fn schema(&self, mode: Mode, kind: &str) -> Result<Option<Arc<ResourceSchema>>, Halt> {
        self.real.schema(mode, kind)
    }

    async fn validate(&self, subject: &mut Subject<'_>, config: &Value) -> Result<(), Halt> {
        self.real.validate(subject, config).await
    }

    async fn upgrade(&self, subject: &mut Subject<'_>, stored: &Object) -> Result<Value, Halt> {
        self.real.upgrade(subject, stored).await
    }

    async fn identity(&self, _: &mut Subject<'_>, _: &Object) -> Result<Option<Value>, Halt> {
        Ok(None)
    }

    async fn convert(
        &self,
        subject: &mut Subject<'_>,
        stored: &Object,
        source: &ProviderSource,
        kind: &str,
    ) -> Result<Remote, Halt> {
        self.real.convert(subject, stored, source, kind).await
    }

    async fn import(&self, _: &mut Subject<'_>, _: &str) -> Result<Vec<Imported>, Halt> {
        Err(Halt::error(
            "Cannot import the object",
            "The test mocks or overrides it, so there is none to read.",
        ))
    }

    async fn read(&self, _: &mut Subject<'_>, prior: &Remote) -> Result<Remote, Halt> {
        Ok(prior.clone())
    }

    async fn plan(
        &self,
        subject: &mut Subject<'_>,
        _: &Remote,
        _: &Value,
        config: &Value,
    ) -> Result<PlanAnswer, Halt> {
        let value = if config.is_null() { subject.null() } else { self.object(subject, config)? };
        Ok(PlanAnswer {
            planned: Remote::plain(value),
            requires_replace: Vec::new(),
            precision: Precision::Exact,
        })
    }

    async fn apply(
        &self,
        _: &mut Subject<'_>,
        _: &Value,
        planned: &Remote,
        _: &Value,
    ) -> Result<ApplyAnswer, Halt> {
        Ok(ApplyAnswer { applied: Remote::plain(planned.value.clone()), precision: Precision::Exact })
    }

    async fn read_data(&self, subject: &mut Subject<'_>, config: &Value) -> Result<Value, Halt> {
        self.object(subject, config)
    }
}
