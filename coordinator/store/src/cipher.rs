//! Encrypts what goes into Redis or an encrypted journal: ChaCha20-Poly1305 under a key that HKDF derives from
//! a secret.

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf;
use ring::rand::{SecureRandom, SystemRandom};

use crate::StoreError;
use crate::format::VERSION;

const SALT: usize = 16;

/// A sealed value is the format's version, a salt, and the ciphertext. The salt gives each value a key of its
/// own, so there is no bound on how many one secret may seal.
pub(crate) struct Cipher {
    current: hkdf::Prk,
    /// Only opens.
    fallback: Option<hkdf::Prk>,
}

impl Cipher {
    pub fn new(secret: &str) -> Result<Self, StoreError> {
        if secret.is_empty() {
            return Err(StoreError::NoSecret);
        }
        Ok(Self { current: extract(secret), fallback: None })
    }

    pub fn with_fallback(self, secret: Option<&str>) -> Self {
        Self { fallback: secret.map(extract), ..self }
    }

    pub fn has_fallback(&self) -> bool {
        self.fallback.is_some()
    }

    /// The value opens only under the same `key` and `field`, so it cannot be moved to another place.
    pub fn seal(&self, key: &str, field: &str, plain: &[u8]) -> Result<Vec<u8>, StoreError> {
        let salt = random::<SALT>()?;
        let mut sealed = [&VERSION.to_le_bytes(), &salt[..], plain].concat();
        let body = sealed.len() - plain.len();
        let tag = expand(&self.current, &salt)?.seal_in_place_separate_tag(
            nonce(),
            place(key, field),
            &mut sealed[body..],
        );
        sealed.extend(tag.map_err(StoreError::encoding)?.as_ref());
        Ok(sealed)
    }

    pub fn open(&self, key: &str, field: &str, sealed: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        match self.open_fallback(key, field, &sealed) {
            Some(plain) => Ok(plain),
            None => self.open_current(key, field, sealed),
        }
    }

    pub fn open_current(&self, key: &str, field: &str, sealed: Vec<u8>) -> Result<Vec<u8>, StoreError> {
        open_with(&self.current, place(key, field), sealed)
    }

    /// Seals again what the fallback has sealed. `None` for anything else.
    pub fn reseal(&self, key: &str, field: &str, sealed: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.open_fallback(key, field, sealed).map(|plain| self.seal(key, field, &plain)).transpose()
    }

    fn open_fallback(&self, key: &str, field: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        open_with(self.fallback.as_ref()?, place(key, field), sealed.to_vec()).ok()
    }
}

fn open_with(secret: &hkdf::Prk, place: Aad<String>, mut sealed: Vec<u8>) -> Result<Vec<u8>, StoreError> {
    let (version, rest) = sealed.split_first_chunk_mut().ok_or(StoreError::Secret)?;
    let found = u32::from_le_bytes(*version);
    if found != VERSION {
        return Err(StoreError::Version { found });
    }
    let (salt, body) = rest.split_first_chunk_mut().ok_or(StoreError::Secret)?;
    let plain = expand(secret, salt)?.open_in_place(nonce(), place, body);
    Ok(plain.map_err(|_| StoreError::Secret)?.to_vec())
}

fn extract(secret: &str) -> hkdf::Prk {
    hkdf::Salt::new(hkdf::HKDF_SHA256, b"nigari store").extract(secret.as_bytes())
}

fn expand(secret: &hkdf::Prk, salt: &[u8; SALT]) -> Result<LessSafeKey, StoreError> {
    let info = [&salt[..]];
    Ok(LessSafeKey::new(secret.expand(&info, &CHACHA20_POLY1305).map_err(StoreError::encoding)?.into()))
}

/// Constant, since each key seals one value.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}

fn place(key: &str, field: &str) -> Aad<String> {
    Aad::from(format!("{key} {field}"))
}

/// A short stand-in for a name, for use in keys.
pub(crate) fn digest(name: &str) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, name.as_bytes()).as_ref()[..16])
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], StoreError> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(StoreError::encoding)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_unaltered_in_its_place_with_its_secret() {
        let cipher = Cipher::new("one").unwrap();
        let sealed = cipher.seal("runs", "a", b"hunter2").unwrap();
        assert!(!sealed.windows(7).any(|window| window == b"hunter2"));
        assert_ne!(cipher.seal("runs", "a", b"hunter2").unwrap(), sealed);
        assert_eq!(cipher.open("runs", "a", sealed.clone()).unwrap(), b"hunter2");
        assert!(matches!(cipher.open("runs", "b", sealed.clone()), Err(StoreError::Secret)));
        assert!(matches!(
            Cipher::new("two").unwrap().open("runs", "a", sealed.clone()),
            Err(StoreError::Secret)
        ));
        for index in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered[index] ^= 1;
            assert!(cipher.open("runs", "a", altered).is_err());
            assert!(cipher.open("runs", "a", sealed[..index].to_vec()).is_err());
        }
    }
}
