//! Has a program give the keys.

use nigari_value::Type;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Call, Key, Kind};
use crate::arguments::{Arguments, schema};
use crate::envelope::Blob;
use crate::program;

pub(super) const NAME: &str = "external";
/// What the program is told when nothing is to be decrypted.
pub(super) const NO_METADATA: &[u8] = br#"{"external_data":null}"#;
const MAGIC: &str = "OpenTofu-External-Key-Provider";

pub(super) struct External;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    keys: Pair,
    meta: Option<Metadata>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Pair {
    encryption_key: Blob,
    decryption_key: Blob,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    external_data: Option<Box<RawValue>>,
}

fn ask(call: &Call, metadata: &[u8]) -> Result<Answer, String> {
    program::ask(call.site, &call.arguments.command("command")?, MAGIC, metadata.to_vec())
}

fn present(key: Blob, name: &str) -> Result<Vec<u8>, String> {
    Some(key.0).filter(|key| !key.is_empty()).ok_or_else(|| format!("its program gave no {name}"))
}

impl Kind for External {
    fn schema(&self) -> Type {
        schema(&[(Type::list(Type::String), &["command"])])
    }

    fn check(&self, arguments: &Arguments, _: bool) -> Result<(), String> {
        arguments.command("command").map(drop)
    }

    fn generate(&self, call: &Call) -> Result<Key, String> {
        let Answer { keys, meta } = ask(call, NO_METADATA)?;
        Key::new(present(keys.encryption_key, "encryption_key")?, &meta.unwrap_or_default())
    }

    fn recover(&self, call: &Call, metadata: &[u8]) -> Result<Vec<u8>, String> {
        present(ask(call, metadata)?.keys.decryption_key, "decryption_key")
    }
}
