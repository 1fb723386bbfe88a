//! The JSON document that stands in the place of an encrypted state or plan.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;

const VERSION: &str = "v0";

/// Bytes, which JSON holds in base64. Null is none.
#[derive(Clone, Default)]
pub(crate) struct Blob(pub Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
        STANDARD.decode(text).map(Self).map_err(|_| D::Error::custom("a string is not base64"))
    }
}

/// What each key provider needs to give its key again: a JSON document, under its address or its alias.
pub(crate) type Metadata = BTreeMap<String, Blob>;

/// What a state's envelope repeats in the clear, for the backends that check it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Label {
    pub serial: Option<u64>,
    pub lineage: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lineage: Option<String>,
    pub meta: Option<Metadata>,
    pub encrypted_data: Blob,
    encryption_version: String,
}

impl Envelope {
    pub fn new(Label { serial, lineage }: Label, meta: Metadata, data: Vec<u8>) -> Self {
        Self {
            serial,
            lineage,
            meta: Some(meta),
            encrypted_data: Blob(data),
            encryption_version: VERSION.into(),
        }
    }

    /// `None` if these bytes are something else.
    pub fn read(bytes: &[u8]) -> Result<Option<Self>, Error> {
        match header(bytes).map(|header| header.encryption_version) {
            None => Ok(None),
            Some(other) if other != VERSION => Err(Error::Version(other)),
            Some(_) => serde_json::from_slice(unmarked(bytes))
                .map(Some)
                .map_err(|cause| Error::Damaged(cause.to_string())),
        }
    }
}

#[derive(Deserialize)]
struct Header {
    serial: Option<u64>,
    lineage: Option<String>,
    encryption_version: String,
}

fn header(bytes: &[u8]) -> Option<Header> {
    serde_json::from_slice(unmarked(bytes))
        .ok()
        .filter(|header: &Header| !header.encryption_version.is_empty())
}

pub fn is_encrypted(bytes: &[u8]) -> bool {
    header(bytes).is_some()
}

/// `None` unless it is encrypted.
pub fn label(bytes: &[u8]) -> Option<Label> {
    header(bytes).map(|Header { serial, lineage, .. }| Label { serial, lineage })
}

/// Without the byte order mark that an editor may have added.
fn unmarked(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
