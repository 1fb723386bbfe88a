//! The results of conditions, validations and `check` blocks.

use nigari_state::{CheckKind, CheckObject, CheckResult};
use nigari_value::addr::InstanceAddr;
use serde::Serialize;

use super::value::{Known, key};

#[derive(Serialize)]
pub(super) struct CheckJson {
    address: Address,
    status: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    instances: Vec<InstanceJson>,
}

#[derive(Serialize)]
struct InstanceJson {
    address: Address,
    status: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    problems: Vec<Problem>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Problem {
    message: String,
}

/// A block's address has all parts but the key; an instance's has only its module and key.
#[derive(Default, Serialize)]
struct Address {
    to_display: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<&'static str>,
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    resource_type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    module: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    instance_key: Option<Known>,
}

impl Address {
    fn parse(kind: CheckKind, text: &str) -> Self {
        let kind_name = match kind {
            CheckKind::Resource => "resource",
            CheckKind::Output => "output_value",
            CheckKind::Check => "check",
            CheckKind::Variable => "var",
        };
        let address = Self { to_display: text.to_owned(), kind: Some(kind_name), ..Self::default() };
        if let (CheckKind::Resource, Ok(addr)) = (kind, text.parse::<InstanceAddr>()) {
            return Self {
                mode: Some(addr.resource.mode.as_str()),
                resource_type: addr.resource.kind.to_string(),
                name: addr.resource.name.to_string(),
                module: addr.module.to_string(),
                instance_key: key(&addr.key),
                ..address
            };
        }
        let mut parts = text.rsplitn(3, '.').map(str::to_owned);
        Self { name: parts.next().unwrap_or_default(), module: parts.nth(1).unwrap_or_default(), ..address }
    }
}

pub(super) fn checks(results: &[CheckResult]) -> Vec<CheckJson> {
    let mut checks: Vec<_> = results.iter().map(check).collect();
    checks.sort_by(|a, b| a.address.to_display.cmp(&b.address.to_display));
    checks
}

fn check(result: &CheckResult) -> CheckJson {
    let mut instances: Vec<_> = result.objects.iter().map(|object| instance(result.kind, object)).collect();
    instances.sort_by(|a, b| a.address.to_display.cmp(&b.address.to_display));
    CheckJson {
        address: Address::parse(result.kind, &result.config_addr),
        status: result.status.as_str(),
        instances,
    }
}

fn instance(kind: CheckKind, object: &CheckObject) -> InstanceJson {
    let Address { to_display, module, instance_key, .. } = Address::parse(kind, &object.addr);
    let mut problems: Vec<_> =
        object.failure_messages.iter().cloned().map(|message| Problem { message }).collect();
    problems.sort();
    let address = Address { to_display, module, instance_key, ..Address::default() };
    InstanceJson { address, status: object.status.as_str(), problems }
}
