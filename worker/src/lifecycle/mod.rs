//! The life of one resource instance: which provider calls each step makes, and what it concludes.

mod apply;
mod blame;
mod data;
mod final_plan;
mod plan;
mod prior;

use nigari_graph::{Call, Outcome, Response};
use nigari_state::Edit;
use nigari_value::addr::{InstanceAddr, ProviderInstanceAddr};
use nigari_value::{Diagnostics, Value};

pub(crate) use self::data::require_complete;
use crate::provider::{Halt, Provider, Subject};

/// What a call has gathered, which is reported however it ends.
#[derive(Default)]
pub(crate) struct Report {
    pub edits: Vec<Edit>,
    pub diagnostics: Diagnostics,
}

impl Report {
    pub fn conclude(self, result: Result<Outcome, Halt>) -> Response {
        let Self { edits, mut diagnostics } = self;
        let (outcome, more) = match result {
            Ok(outcome) => (outcome, Diagnostics::new()),
            Err(Halt::Failed(more)) => (Outcome::Failed, more),
            Err(Halt::Unusable(more)) => (Outcome::ProviderFailed, more),
            Err(Halt::Lost(more)) => (Outcome::Lost, more),
            Err(Halt::Declined(more)) => (Outcome::Declined, more),
            Err(Halt::Deferred(reason)) => (Outcome::Deferred(reason), Diagnostics::new()),
        };
        diagnostics.extend(more);
        Response { outcome, edits, diagnostics }
    }
}

/// Carries out a call about a managed resource or a data source, for the provider instance at `owner`.
pub(crate) async fn perform(
    provider: &impl Provider,
    owner: &ProviderInstanceAddr,
    call: &Call,
    report: &mut Report,
) -> Result<Outcome, Halt> {
    let Report { edits, diagnostics } = report;
    match call {
        Call::Validate { mode, kind, config } => {
            let mut subject = Subject::new(provider, *mode, kind, None, diagnostics)?;
            provider.validate(&mut subject, &config.unmarked_deep()).await?;
            Ok(Outcome::Done)
        }
        Call::Plan(call) => {
            let mut subject = subject_at(provider, &call.addr, &call.provider_meta, diagnostics)?;
            Ok(Outcome::Planned(Box::new(plan::plan(provider, &mut subject, call).await?)))
        }
        Call::FinalPlan(call) => {
            let mut subject = subject_at(provider, &call.reviewed.addr, &call.provider_meta, diagnostics)?;
            Ok(Outcome::Proposed(Box::new(final_plan::final_plan(provider, &mut subject, call).await?)))
        }
        Call::Apply(call) => {
            let mut subject = subject_at(provider, &call.addr, &call.provider_meta, diagnostics)?;
            edits.extend(apply::apply(provider, &mut subject, owner, call).await?);
            subject.proceed().map(|()| Outcome::Done)
        }
        Call::ReadData(call) => {
            let mut subject = subject_at(provider, &call.addr, &call.provider_meta, diagnostics)?;
            let found = data::read(provider, &mut subject, call).await?;
            if call.record {
                let (addr, provider, object) = (call.addr.clone(), owner.clone(), found.object.clone());
                edits.push(Edit::Put { addr, deposed: None, provider, object, depose: None });
            }
            Ok(Outcome::Read(found))
        }
        _ => Err(Halt::error(
            "Unsupported operation",
            format!("Provider {} has no such feature.", provider.source()),
        )),
    }
}

pub(crate) fn subject_at<'a>(
    provider: &impl Provider,
    addr: &'a InstanceAddr,
    meta: &'a Option<Value>,
    diagnostics: &'a mut Diagnostics,
) -> Result<Subject<'a>, Halt> {
    Subject::new(provider, addr.resource.mode, &addr.resource.kind, meta.as_ref(), diagnostics)
}
