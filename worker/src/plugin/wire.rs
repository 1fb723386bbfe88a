//! Values, paths and diagnostics, to and from their form in the plugin protocol.

use nigari_graph::DeferralReason;
use nigari_proto::plugin as pb;
use nigari_state::Attributes;
use nigari_value::{Diagnostic, Path, PathError, PathStep, Severity, Type, Value, json, msgpack};

use super::process::PluginError;
use crate::provider::Halt;

pub fn encode(value: &Value, ty: &Type) -> Result<Option<pb::Encoded>, Halt> {
    match msgpack::encode(value, ty) {
        Ok(bytes) => Ok(Some(pb::Encoded { msgpack: bytes.into(), ..Default::default() })),
        Err(error) => Err(Halt::error("A value does not fit the provider's schema", format!("{error}."))),
    }
}

/// A missing value is a null.
pub fn decode(encoded: Option<pb::Encoded>, ty: &Type) -> Result<Value, PathError> {
    match encoded {
        Some(encoded) if !encoded.msgpack.is_empty() => msgpack::decode(&encoded.msgpack, ty),
        Some(encoded) if !encoded.json.is_empty() => {
            json::decode(&String::from_utf8_lossy(&encoded.json), ty)
        }
        _ => Ok(Value::null(ty.clone())),
    }
}

pub fn stored(attributes: &Attributes) -> Option<pb::Stored> {
    match attributes {
        Attributes::Json(text) => stored_json(text),
        Attributes::Flat(map) => {
            Some(pb::Stored { flatmap: map.clone().into_iter().collect(), ..Default::default() })
        }
    }
}

pub fn stored_json(text: &str) -> Option<pb::Stored> {
    Some(pb::Stored { json: text.to_owned().into(), ..Default::default() })
}

/// A path ends where a step cannot be understood, as one into a set cannot.
pub fn path(wire: pb::Path) -> Path {
    let step = |step: pb::Step| match step.selector? {
        pb::step::Selector::Attribute(name) => Some(PathStep::Attr(name.into())),
        pb::step::Selector::Key(key) => Some(PathStep::Key(key.into())),
        pb::step::Selector::Index(index) => index.try_into().ok().map(PathStep::Index),
    };
    wire.steps.into_iter().map_while(step).collect()
}

pub fn diagnostic(problem: pb::Problem) -> Diagnostic {
    let severity = if problem.severity() == pb::problem::Severity::Warning {
        Severity::Warning
    } else {
        Severity::Error
    };
    let plain = Diagnostic::new(
        severity,
        String::from_utf8_lossy(&problem.summary),
        String::from_utf8_lossy(&problem.detail),
    );
    Diagnostic { path: problem.path.map(path).filter(|path| !path.is_empty()), ..plain }
}

pub fn deferral_reason(deferral: pb::Deferral) -> DeferralReason {
    match deferral.reason() {
        pb::deferral::Reason::ResourceConfig => DeferralReason::ResourceConfigUnknown,
        pb::deferral::Reason::ProviderConfig => DeferralReason::ProviderConfigUnknown,
        pb::deferral::Reason::Prerequisite | pb::deferral::Reason::Unset => {
            DeferralReason::AbsentPrerequisite
        }
    }
}

impl PluginError {
    pub fn diagnostic(&self, provider: &impl std::fmt::Display) -> Diagnostic {
        let what = if matches!(self, Self::Lost(_)) { "crashed" } else { "failed" };
        Diagnostic::error(format!("Provider {provider} {what}"), self.to_string())
    }
}
