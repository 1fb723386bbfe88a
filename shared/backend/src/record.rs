//! `.terraform/terraform.tfstate`: the backend that a working directory was initialised with.

use std::fmt::Write;
use std::io::ErrorKind;
use std::path::Path;

use nigari_value::{ArcStr, Kind, Value, is_printable, json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::azurerm::LATER_ARGUMENTS;
use crate::local::replace_file;
use crate::{BackendConfig, Error, Result};

const FILE_NAME: &str = "terraform.tfstate";
const VERSION: u64 = 3;

/// The recorded backend, shared with OpenTofu.
#[derive(Clone, Debug)]
pub struct BackendRecord {
    /// The `backend` block together with `-backend-config`.
    pub config: BackendConfig,
    /// The hash of the block alone, which tells whether the block has changed since.
    hash: u64,
}

#[derive(Serialize, Deserialize)]
struct RecordFile {
    version: u64,
    #[serde(default)]
    terraform_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<Entry>,
    /// How Terraform 0.8 and older said where the state is.
    #[serde(skip_serializing)]
    remote: Option<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    r#type: String,
    config: Box<RawValue>,
    hash: u64,
}

impl BackendRecord {
    pub fn new(block: &BackendConfig, config: BackendConfig) -> Self {
        Self { config, hash: hash(block) }
    }

    /// Whether this record was made from the same `backend` block.
    pub fn is_for(&self, block: &BackendConfig) -> bool {
        self.hash == hash(block) || self.config.same_arguments(block)
    }

    /// The record in `data_dir` for the root module in `dir`.
    pub fn load(data_dir: &Path, dir: &Path) -> Result<Option<Self>> {
        let path = data_dir.join(FILE_NAME);
        let action = format!("read {}", path.display());
        let unusable = |cause: &dyn std::fmt::Display| Error::rejected(&action, cause);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| Error::io(&action, error))?,
        };
        if bytes.is_empty() {
            return Ok(None);
        }
        let file: RecordFile = serde_json::from_slice(&bytes).map_err(|error| unusable(&error))?;
        if file.version != VERSION {
            return Err(unusable(&format!("it has version {}, and not {VERSION}", file.version)));
        }
        if file.remote.is_some_and(|remote| remote["type"].as_str().is_some_and(|kind| !kind.is_empty())) {
            return Err(unusable(
                &"it names a legacy remote state; `terraform init` of release 0.11 migrates that",
            ));
        }
        let Some(entry) = file.backend.filter(|entry| !entry.r#type.is_empty()) else { return Ok(None) };
        let arguments = json::decode_implied(entry.config.get()).map_err(|error| unusable(&error))?;
        let arguments = arguments.as_entries().unwrap_or_default().iter().cloned().collect();
        Ok(Some(Self {
            config: BackendConfig::new(entry.r#type.parse()?, &arguments, dir)?,
            hash: entry.hash,
        }))
    }

    pub fn save(&self, data_dir: &Path) -> Result<()> {
        let path = data_dir.join(FILE_NAME);
        let write = || -> std::io::Result<()> {
            let arguments = recorded_arguments(&self.config);
            let config = RawValue::from_string(
                json::encode(&arguments, arguments.ty()).map_err(std::io::Error::other)?,
            )?;
            let file = RecordFile {
                version: VERSION,
                terraform_version: nigari_state::file::TERRAFORM_VERSION.to_owned(),
                backend: Some(Entry { r#type: self.config.kind.to_string(), config, hash: self.hash }),
                remote: None,
            };
            replace_file(&path, |out| Ok(serde_json::to_writer_pretty(out, &file)?)).map(drop)
        };
        write().map_err(|error| Error::io(format!("write {}", path.display()), error))
    }

    pub fn remove(data_dir: &Path) -> Result<()> {
        let path = data_dir.join(FILE_NAME);
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::io(format!("remove {}", path.display()), error))
            }
            _ => Ok(()),
        }
    }
}

/// OpenTofu 1.11 refuses a record that has an argument of a later version, even as a null.
fn recorded_arguments(config: &BackendConfig) -> Value {
    let entries = config.arguments.as_entries().unwrap_or_default().iter();
    let is_needed =
        |(name, value): &&(_, Value)| !value.is_null() || !LATER_ARGUMENTS.contains(&ArcStr::as_str(name));
    Value::object(entries.filter(is_needed).cloned())
}

/// The number that OpenTofu expects for a block: the CRC-32 of a fixed spelling of its type and arguments.
fn hash(block: &BackendConfig) -> u64 {
    let mut text = String::new();
    spell(&Value::tuple([Value::string(block.kind.as_str()), recorded_arguments(block)]), &mut text);
    let mut crc = flate2::Crc::new();
    crc.update(text.as_bytes());
    crc.sum().into()
}

fn spell(value: &Value, out: &mut String) {
    let (open, close) = match value.kind() {
        Kind::Null(_) | Kind::Unknown(_) => return out.push('~'),
        Kind::Bool(flag) => return out.push(if *flag { 'T' } else { 'F' }),
        Kind::Number(number) => return out.push_str(&number.to_string()),
        Kind::String(text) => return spell_string(text, out),
        Kind::List(_) | Kind::Set(_) => ('[', ']'),
        Kind::Tuple(_) | Kind::Object(_) => ('<', '>'),
        Kind::Map(_) => ('{', '}'),
    };
    out.push(open);
    for (key, element) in value.iter() {
        if matches!(value.kind(), Kind::Map(_)) {
            spell(&key, out);
            out.push(':');
        }
        spell(element, out);
        out.push(';');
    }
    out.push(close);
}

/// Quotes as Go does.
fn spell_string(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        // Writing to a string cannot fail.
        let _ = match (c, u32::from(c)) {
            ('"' | '\\', _) => write!(out, "\\{c}"),
            (_, code @ 7..=13) => write!(out, "\\{}", ['a', 'b', 't', 'n', 'v', 'f', 'r'][code as usize - 7]),
            _ if is_printable(c) => write!(out, "{c}"),
            (_, code @ ..0x80) => write!(out, "\\x{code:02x}"),
            (_, code @ ..0x10000) => write!(out, "\\u{code:04x}"),
            (_, code) => write!(out, "\\U{code:08x}"),
        };
    }
    out.push('"');
}
