//! Key providers. Each is asked once for a key to encrypt with, and once for each key that it gave earlier.

mod aws_kms;
mod azure_vault;
mod external;
mod gcp_kms;
mod openbao;
mod pbkdf2;
mod service;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nigari_value::{Type, Value};
use ring::rand::{SecureRandom, SystemRandom};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::arguments::{Arguments, schema};
use crate::envelope::{Blob, Metadata};
use crate::site::Site;

/// Where a method, or a chained key provider, has its keys from.
#[derive(Clone, Serialize, Deserialize)]
pub enum Keys {
    Provided(Arc<KeyProvider>),
    Given { encryption: Vec<u8>, decryption: Vec<u8> },
}

/// A `key_provider` block, and the keys that it has given.
#[derive(Serialize, Deserialize)]
pub struct KeyProvider {
    kind: String,
    address: String,
    /// What its metadata is stored under.
    alias: String,
    arguments: Arguments,
    chain: Option<Keys>,
    memory: Mutex<Memory>,
}

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    encrypting: Option<Key>,
    /// Each with the chained key that it was made from.
    decrypting: Vec<(Option<Vec<u8>>, Key)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Key {
    bytes: Vec<u8>,
    /// JSON, from which its provider can give it again.
    metadata: Vec<u8>,
}

/// A type of key provider.
trait Kind {
    fn schema(&self) -> Type;

    /// Touches neither disk nor network.
    fn check(&self, arguments: &Arguments, is_chained: bool) -> Result<(), String>;

    fn generate(&self, call: &Call) -> Result<Key, String>;

    fn recover(&self, call: &Call, metadata: &[u8]) -> Result<Vec<u8>, String>;
}

struct Call<'a> {
    arguments: &'a Arguments,
    site: &'a Site,
    chained: Option<&'a [u8]>,
}

fn kind(name: &str) -> Result<&'static dyn Kind, String> {
    Ok(match name {
        pbkdf2::NAME => &pbkdf2::Pbkdf2,
        "aws_kms" => &aws_kms::AwsKms,
        "gcp_kms" => &gcp_kms::GcpKms,
        "azure_vault" => &azure_vault::AzureVault,
        "openbao" => &openbao::OpenBao,
        external::NAME => &external::External,
        _ => {
            Err("the types of key provider are pbkdf2, aws_kms, gcp_kms, azure_vault, openbao and external")?
        }
    })
}

impl Keys {
    /// From an object with `encryption_key` and `decryption_key`.
    pub fn given(value: &Value) -> Result<Self, String> {
        let arguments = Arguments::new(
            value,
            &schema(&[(Type::list(Type::Number), &["encryption_key", "decryption_key"])]),
        );
        let arguments = arguments.ok().filter(|arguments| arguments.get("encryption_key").is_some());
        let arguments = arguments.ok_or("This must be a key provider, as in key_provider.pbkdf2.main.")?;
        Ok(Self::Given {
            encryption: arguments.bytes("encryption_key")?,
            decryption: arguments.bytes("decryption_key")?,
        })
    }

    /// The provider, then the one that it is chained to, and so on.
    fn providers(&self) -> impl Iterator<Item = &KeyProvider> {
        std::iter::successors(self.provider(), |provider| provider.chain.as_ref()?.provider())
    }

    fn provider(&self) -> Option<&KeyProvider> {
        match self {
            Self::Provided(provider) => Some(provider),
            Self::Given { .. } => None,
        }
    }

    pub(crate) fn is_fetched(&self) -> bool {
        self.providers().any(|provider| provider.kind != pbkdf2::NAME)
    }

    pub(crate) fn source(&self) -> &str {
        self.provider().map_or("the configuration", |provider| &provider.address)
    }

    /// Adds to `metadata` what it takes to decrypt.
    pub(crate) fn for_encrypting(&self, site: &Site, metadata: &mut Metadata) -> Result<Vec<u8>, Error> {
        match self {
            Self::Provided(provider) => provider.for_encrypting(site, metadata),
            Self::Given { encryption, .. } => Ok(encryption.clone()),
        }
    }

    pub(crate) fn for_decrypting(&self, site: &Site, metadata: &Metadata) -> Result<Vec<u8>, Error> {
        match self {
            Self::Provided(provider) => provider.for_decrypting(site, metadata),
            Self::Given { decryption, .. } => Ok(decryption.clone()),
        }
    }
}

impl KeyProvider {
    /// `arguments` is an object of all but `chain` and `encrypted_metadata_alias`.
    pub fn new(
        kind_name: &str,
        name: &str,
        alias: Option<&str>,
        arguments: &Value,
        chain: Option<Keys>,
    ) -> Result<Self, Error> {
        let address = format!("key_provider.{kind_name}.{name}");
        let alias = alias.filter(|alias| !alias.is_empty()).unwrap_or(&address).to_owned();
        let checked = || {
            let kind = kind(kind_name)?;
            let arguments = Arguments::new(arguments, &kind.schema())?;
            if chain.is_some() && kind_name != pbkdf2::NAME {
                return Err("only pbkdf2 takes a chain".to_owned());
            }
            if let Some(other) = chain.iter().flat_map(Keys::providers).find(|other| other.alias == alias) {
                return Err(format!("{} stores its metadata under {alias:?} too", other.address));
            }
            kind.check(&arguments, chain.is_some()).map(|()| arguments)
        };
        let arguments = checked().map_err(Error::of(&address))?;
        Ok(Self { kind: kind_name.to_owned(), address, alias, arguments, chain, memory: Mutex::default() })
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn for_encrypting(&self, site: &Site, metadata: &mut Metadata) -> Result<Vec<u8>, Error> {
        let chained = self.chain.as_ref().map(|chain| chain.for_encrypting(site, metadata)).transpose()?;
        let mut memory = self.memory();
        let key = match &memory.encrypting {
            Some(key) => key.clone(),
            None => {
                let call = Call { arguments: &self.arguments, site, chained: chained.as_deref() };
                let key = kind(&self.kind)
                    .and_then(|kind| kind.generate(&call))
                    .map_err(Error::of(&self.address))?;
                // A program may decrypt with another key than it encrypts with.
                if self.kind != external::NAME {
                    memory.decrypting.push((chained, key.clone()));
                }
                memory.encrypting.insert(key).clone()
            }
        };
        metadata.insert(self.alias.clone(), Blob(key.metadata));
        Ok(key.bytes)
    }

    fn for_decrypting(&self, site: &Site, metadata: &Metadata) -> Result<Vec<u8>, Error> {
        let failed = Error::of(&self.address);
        let own = match metadata.get(&self.alias) {
            Some(own) => own.0.as_slice(),
            None if self.kind == external::NAME => external::NO_METADATA,
            None => return Err(failed(self.lacking(metadata))),
        };
        let chained = self.chain.as_ref().map(|chain| chain.for_decrypting(site, metadata)).transpose()?;
        let mut memory = self.memory();
        if let Some((_, key)) =
            memory.decrypting.iter().find(|(from, key)| *from == chained && key.metadata == own)
        {
            return Ok(key.bytes.clone());
        }
        let call = Call { arguments: &self.arguments, site, chained: chained.as_deref() };
        let bytes = kind(&self.kind).and_then(|kind| kind.recover(&call, own)).map_err(failed)?;
        memory.decrypting.push((chained, Key { bytes: bytes.clone(), metadata: own.to_vec() }));
        Ok(bytes)
    }

    fn lacking(&self, metadata: &Metadata) -> String {
        let found = Vec::from_iter(metadata.keys().map(|alias| format!("{alias:?}"))).join(" and ");
        format!(
            "there is no metadata under {:?}, but under {}; a key provider that was renamed needs the old name as \
             its encrypted_metadata_alias",
            self.alias,
            if found.is_empty() { "no name" } else { &found }
        )
    }
}

impl Key {
    fn new(bytes: Vec<u8>, metadata: &impl Serialize) -> Result<Self, String> {
        Ok(Self { bytes, metadata: serde_json::to_vec(metadata).map_err(|error| error.to_string())? })
    }
}

fn parse_metadata<T: DeserializeOwned>(metadata: &[u8]) -> Result<T, String> {
    serde_json::from_slice(metadata)
        .map_err(|cause| format!("the stored metadata is not that of this type of key provider: {cause}"))
}

pub(crate) fn random(bytes: &mut [u8]) -> Result<(), String> {
    SystemRandom::new().fill(bytes).map_err(|_| "the system gives no random numbers".to_owned())
}

fn random_bytes(length: u32) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; length as usize];
    random(&mut bytes).map(|()| bytes)
}
