//! Derives keys from a passphrase, or from the key of another provider.

use std::num::NonZeroU32;

use nigari_value::Type;
use ring::pbkdf2::{Algorithm, PBKDF2_HMAC_SHA256, PBKDF2_HMAC_SHA512};
use serde::{Deserialize, Serialize};

use super::{Call, Key, Kind, parse_metadata, random_bytes};
use crate::arguments::{Arguments, schema};
use crate::envelope::Blob;

pub(super) const NAME: &str = "pbkdf2";
const MIN_SECRET_BYTES: usize = 16;
const MIN_ITERATIONS: u32 = 200_000;
/// These also bound the work that stored metadata can ask for.
const MAX_ITERATIONS: u32 = 100_000_000;
const MAX_BYTES: u32 = 1024;

pub(super) struct Pbkdf2;

#[derive(Serialize, Deserialize)]
struct Recipe {
    salt: Blob,
    iterations: u32,
    hash_function: String,
    key_length: u32,
}

impl Recipe {
    /// With a new salt.
    fn new(arguments: &Arguments) -> Result<Self, String> {
        Ok(Self {
            salt: Blob(random_bytes(arguments.count("salt_length", Some(32), 1..=MAX_BYTES)?)?),
            iterations: arguments.count("iterations", Some(600_000), MIN_ITERATIONS..=MAX_ITERATIONS)?,
            hash_function: arguments.text("hash_function").unwrap_or("sha512").to_owned(),
            key_length: arguments.count("key_length", Some(32), 1..=MAX_BYTES)?,
        })
    }

    fn algorithm(&self) -> Result<Algorithm, String> {
        match self.hash_function.as_str() {
            "sha256" => Ok(PBKDF2_HMAC_SHA256),
            "sha512" => Ok(PBKDF2_HMAC_SHA512),
            other => Err(format!("\"hash_function\" must be sha256 or sha512, and is {other:?}")),
        }
    }

    fn derive(&self, call: &Call) -> Result<Vec<u8>, String> {
        let iterations = NonZeroU32::new(self.iterations)
            .filter(|count| count.get() <= MAX_ITERATIONS && self.key_length <= MAX_BYTES)
            .ok_or("the stored metadata has iterations or a key length beyond the limits")?;
        let secret = match call.chained {
            Some(key) => long_enough(key, "the key of its chain")?,
            None => call.arguments.required("passphrase")?.as_bytes(),
        };
        let mut key = vec![0; self.key_length as usize];
        ring::pbkdf2::derive(self.algorithm()?, iterations, &self.salt.0, secret, &mut key);
        Ok(key)
    }
}

fn long_enough<'a>(secret: &'a [u8], what: &str) -> Result<&'a [u8], String> {
    Some(secret)
        .filter(|secret| secret.len() >= MIN_SECRET_BYTES)
        .ok_or_else(|| format!("{what} is too short: it must have at least {MIN_SECRET_BYTES} characters"))
}

impl Kind for Pbkdf2 {
    fn schema(&self) -> Type {
        schema(&[
            (Type::String, &["passphrase", "hash_function"]),
            (Type::Number, &["key_length", "iterations", "salt_length"]),
        ])
    }

    fn check(&self, arguments: &Arguments, is_chained: bool) -> Result<(), String> {
        match (arguments.text("passphrase"), is_chained) {
            (Some(passphrase), false) => long_enough(passphrase.as_bytes(), "the passphrase").map(drop)?,
            (None, true) => {}
            _ => return Err("it needs either a passphrase or a chain".to_owned()),
        }
        Recipe::new(arguments)?.algorithm().map(drop)
    }

    fn generate(&self, call: &Call) -> Result<Key, String> {
        let recipe = Recipe::new(call.arguments)?;
        Key::new(recipe.derive(call)?, &recipe)
    }

    fn recover(&self, call: &Call, metadata: &[u8]) -> Result<Vec<u8>, String> {
        parse_metadata::<Recipe>(metadata)?.derive(call)
    }
}
