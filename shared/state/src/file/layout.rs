//! The objects of a state file, field for field.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::record::{Record, Text, fields};
use crate::{CheckKind, CheckObject, CheckResult, CheckStatus};

fields!(FileRecord<'a> {
    version: u64,
    terraform_version: IgnoredAny,
    serial: u64,
    lineage: String,
    outputs: BTreeMap<String, OutputRecord<'a>>,
    resources: Vec<Record<ResourceRecord<'a>>>,
    check_results: Vec<CheckRecord>,
    nigari: Option<&'a RawValue>,
});

fields!(ResourceRecord<'a> {
    module: Text<'a>,
    mode: Text<'a>,
    r#type: Text<'a>,
    name: Text<'a>,
    each: IgnoredAny,
    provider: Text<'a>,
    instances: Vec<Record<ObjectRecord<'a>>>,
});

fields!(ObjectRecord<'a> {
    index_key: Option<serde_json::Value>,
    status: Text<'a>,
    deposed: Text<'a>,
    provider: Text<'a>,
    schema_version: u64,
    attributes: Option<&'a RawValue>,
    attributes_flat: Option<BTreeMap<String, String>>,
    sensitive_attributes: Vec<Vec<super::paths::PathElement>>,
    identity_schema_version: u64,
    identity: Option<&'a RawValue>,
    private: Text<'a>,
    dependencies: Option<&'a RawValue>,
    create_before_destroy: bool,
});

#[derive(Deserialize)]
pub(super) struct OutputRecord<'a> {
    #[serde(borrow)]
    pub value: &'a RawValue,
    #[serde(borrow)]
    pub r#type: &'a RawValue,
    #[serde(default)]
    pub sensitive: bool,
    pub deprecated: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct CheckRecord {
    object_kind: String,
    config_addr: String,
    status: CheckStatus,
    objects: Option<Vec<CheckObjectRecord>>,
}

#[derive(Serialize, Deserialize)]
struct CheckObjectRecord {
    object_addr: String,
    status: CheckStatus,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    failure_messages: Vec<String>,
}

fn check_kind_name(kind: CheckKind) -> &'static str {
    match kind {
        CheckKind::Resource => "resource",
        CheckKind::Output => "output",
        CheckKind::Check => "check",
        CheckKind::Variable => "var",
    }
}

impl CheckRecord {
    pub fn new(result: &CheckResult) -> Self {
        let objects = result.objects.iter().map(|object| CheckObjectRecord {
            object_addr: object.addr.clone(),
            status: object.status,
            failure_messages: object.failure_messages.clone(),
        });
        Self {
            object_kind: check_kind_name(result.kind).to_owned(),
            config_addr: result.config_addr.clone(),
            status: result.status,
            objects: (!result.objects.is_empty()).then(|| objects.collect()),
        }
    }

    /// `None` for a kind of block from a newer tool. Nothing is lost: every run computes its results anew.
    pub fn into_result(self) -> Option<CheckResult> {
        let kind = [CheckKind::Resource, CheckKind::Output, CheckKind::Check, CheckKind::Variable]
            .into_iter()
            .find(|kind| check_kind_name(*kind) == self.object_kind)?;
        let objects = self.objects.into_iter().flatten().map(|object| CheckObject {
            addr: object.object_addr,
            status: object.status,
            failure_messages: object.failure_messages,
        });
        Some(CheckResult {
            kind,
            config_addr: self.config_addr,
            status: self.status,
            objects: objects.collect(),
        })
    }
}
