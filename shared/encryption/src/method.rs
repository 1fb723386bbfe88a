//! The methods that encrypt: `aes_gcm`, `external`, and `unencrypted`, which does not.

use nigari_value::{Type, Value};
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, schema};
use crate::envelope::{Blob, Metadata};
use crate::site::Site;
use crate::{Error, Keys, aes, program};

const MAGIC: &str = "OpenTofu-External-Encryption-Method";

/// A `method` block.
#[derive(Clone, Serialize, Deserialize)]
pub struct Method {
    address: String,
    keys: Option<Keys>,
    kind: Kind,
}

#[derive(Clone, Serialize, Deserialize)]
enum Kind {
    Unencrypted,
    AesGcm { aad: Vec<u8> },
    External { encrypt: Vec<String>, decrypt: Vec<String> },
    Unusable(String),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exchange {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Blob>,
    payload: Blob,
}

impl Method {
    /// `arguments` is an object of all but `keys`.
    pub fn new(kind: &str, name: &str, arguments: &Value, keys: Option<Keys>) -> Result<Self, Error> {
        let address = format!("method.{kind}.{name}");
        let kind = Kind::new(kind, arguments, keys.is_some()).map_err(Error::of(&address))?;
        Ok(Self { address, keys, kind })
    }

    pub(crate) fn aes_gcm(keys: Keys) -> Self {
        Self { address: "aes_gcm".to_owned(), keys: Some(keys), kind: Kind::AesGcm { aad: Vec::new() } }
    }

    /// Stands for a fallback that is configured wrongly, which matters only once it is needed.
    pub fn unusable(address: String, cause: String) -> Self {
        Self { address, keys: None, kind: Kind::Unusable(cause) }
    }

    pub fn is_unencrypted(&self) -> bool {
        matches!(self.kind, Kind::Unencrypted)
    }

    pub(crate) fn is_program(&self) -> bool {
        matches!(self.kind, Kind::External { .. })
    }

    /// Whether its key comes from a service or a program.
    pub(crate) fn fetches_keys(&self) -> bool {
        self.keys.as_ref().is_some_and(Keys::is_fetched)
    }

    pub(crate) fn encrypt(&self, site: &Site, plain: &[u8]) -> Result<(Metadata, Vec<u8>), Error> {
        let mut metadata = Metadata::new();
        let key = self.keys.as_ref().map(|keys| keys.for_encrypting(site, &mut metadata)).transpose()?;
        let encrypted = match &self.kind {
            Kind::Unencrypted => Ok(plain.to_vec()),
            Kind::AesGcm { aad } => {
                aes::Key::new(&key.unwrap_or_default()).and_then(|key| key.encrypt(aad, plain))
            }
            Kind::External { encrypt, .. } => exchange(site, encrypt, key, plain),
            Kind::Unusable(cause) => Err(cause.clone()),
        };
        Ok((metadata, encrypted.map_err(Error::of(&self.address))?))
    }

    pub(crate) fn decrypt(&self, site: &Site, metadata: &Metadata, data: &[u8]) -> Result<Vec<u8>, Error> {
        let key = self.keys.as_ref().map(|keys| keys.for_decrypting(site, metadata)).transpose()?;
        let plain = match &self.kind {
            Kind::Unencrypted => Err("it does not decrypt".to_owned()),
            Kind::AesGcm { aad } => aes::Key::new(&key.unwrap_or_default()).and_then(|key| {
                let source = self.keys.as_ref().map(Keys::source).unwrap_or_default();
                let wrong =
                    || format!("the key from {source} is the wrong one, or the data has been altered");
                key.decrypt(aad, data).ok_or_else(wrong)
            }),
            Kind::External { decrypt, .. } => exchange(site, decrypt, key, data),
            Kind::Unusable(cause) => Err(cause.clone()),
        };
        plain.map_err(Error::of(&self.address))
    }
}

impl Kind {
    fn new(kind: &str, given: &Value, has_keys: bool) -> Result<Self, String> {
        match kind {
            "unencrypted" if has_keys => Err("it takes no keys".to_owned()),
            "unencrypted" => Arguments::new(given, &schema(&[])).map(|_| Self::Unencrypted),
            "aes_gcm" => {
                let arguments = Arguments::new(given, &schema(&[(Type::list(Type::Number), &["aad"])]))?;
                let aad = arguments.bytes("aad")?;
                has_keys
                    .then_some(Self::AesGcm { aad })
                    .ok_or_else(|| "the argument \"keys\" is required".into())
            }
            "external" => {
                let commands = schema(&[(Type::list(Type::String), &["encrypt_command", "decrypt_command"])]);
                let arguments = Arguments::new(given, &commands)?;
                Ok(Self::External {
                    encrypt: arguments.command("encrypt_command")?,
                    decrypt: arguments.command("decrypt_command")?,
                })
            }
            _ => Err("the types of method are aes_gcm, external and unencrypted".to_owned()),
        }
    }
}

fn exchange(site: &Site, command: &[String], key: Option<Vec<u8>>, data: &[u8]) -> Result<Vec<u8>, String> {
    let question = Exchange { key: key.map(Blob), payload: Blob(data.to_vec()) };
    let input = serde_json::to_vec(&question).map_err(|error| error.to_string())?;
    let answer: Exchange = program::ask(site, command, MAGIC, input)?;
    // Stored, nothing would replace the state; read, it would pass for an empty one.
    Some(answer.payload.0)
        .filter(|payload| !payload.is_empty())
        .ok_or_else(|| "its program gave nothing".into())
}
