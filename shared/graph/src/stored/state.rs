//! The stored forms of edits, objects, doubts and check results, outside a state file.

use std::collections::BTreeMap;
use std::sync::Arc;

use arcstr::ArcStr;
use jiff::Timestamp;
use nigari_state::{self as state, UnknownFields};
use nigari_value::Value;

use super::{Bytes, ConfigResource, DeposedKey, InstanceAddr, Path, ProviderInstanceAddr};

crate::stored! {
    pub enum Edit for state::Edit {
        Put {
            addr: InstanceAddr,
            deposed: Option<DeposedKey>,
            provider: ProviderInstanceAddr,
            object: Arc<Object>,
            depose: Option<DeposedKey>,
        },
        Remove { addr: InstanceAddr, deposed: Option<DeposedKey> },
        Forget { addr: InstanceAddr },
        Depose { addr: InstanceAddr, key: DeposedKey },
        Move { from: InstanceAddr, to: InstanceAddr },
        SetStatus { addr: InstanceAddr, status: Status },
        AddDoubt(doubt: Box<Doubt>),
        RemoveDoubt { addr: InstanceAddr },
    }

    struct Object for state::Object {
        status: Status,
        schema_version: u64,
        attributes: Attributes,
        sensitive_paths: Vec<Path>,
        private: Bytes,
        identity: Option<Identity>,
        dependencies: Arc<[ConfigResource]>,
        create_before_destroy: bool,
        unknown_fields: UnknownFields,
    }
    enum Status for state::Status { Ready, Tainted }
    enum Attributes for state::Attributes { Json(text: ArcStr), Flat(keys: BTreeMap<String, String>) }
    struct Identity for state::Identity { schema_version: u64, json: ArcStr }

    pub struct Doubt for state::Doubt {
        addr: InstanceAddr,
        provider: ProviderInstanceAddr,
        attempt: String,
        run: String,
        worker: String,
        time: Timestamp,
        planned: BTreeMap<String, String>,
        depose: Option<DeposedKey>,
        dependencies: Arc<[ConfigResource]>,
        create_before_destroy: bool,
    }

    pub struct Output for state::Output { value: Value, sensitive: bool, deprecated: Option<String> }

    pub struct CheckResult for state::CheckResult {
        kind: CheckKind,
        config_addr: String,
        status: CheckStatus,
        objects: Vec<CheckObject>,
    }
    struct CheckObject for state::CheckObject { addr: String, status: CheckStatus, failure_messages: Vec<String> }
    enum CheckKind for state::CheckKind { Resource, Output, Check, Variable }
    enum CheckStatus for state::CheckStatus {
        #[serde(rename = "pass")]
        Pass,
        #[serde(rename = "fail")]
        Fail,
        #[serde(rename = "error")]
        Error,
        #[serde(rename = "unknown")]
        Unknown,
    }
}
