//! AES-GCM, laid out as a random nonce, the ciphertext and the tag.

use aes_gcm::aes::Aes192;
use aes_gcm::aes::cipher::consts::U12;
use aes_gcm::{AeadInOut, AesGcm, KeyInit};
use ring::aead::{AES_128_GCM, AES_256_GCM, Aad, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};

use crate::keys::random;

pub(crate) enum Key {
    Common(Box<LessSafeKey>),
    /// `ring` lacks this size.
    Aes192(Box<AesGcm<Aes192, U12>>),
}

impl Key {
    pub fn new(key: &[u8]) -> Result<Self, String> {
        let common =
            |algorithm| Some(Self::Common(LessSafeKey::new(UnboundKey::new(algorithm, key).ok()?).into()));
        let made = match key.len() {
            16 => common(&AES_128_GCM),
            24 => AesGcm::new_from_slice(key).ok().map(|key| Self::Aes192(Box::new(key))),
            _ => common(&AES_256_GCM),
        };
        made.ok_or_else(|| {
            format!("it takes a key of 16, 24 or 32 bytes, and was given one of {}", key.len())
        })
    }

    pub fn encrypt(&self, aad: &[u8], plain: &[u8]) -> Result<Vec<u8>, String> {
        let mut nonce = [0; NONCE_LEN];
        random(&mut nonce)?;
        let mut sealed = Vec::with_capacity(NONCE_LEN + plain.len() + MAX_TAG_LEN);
        sealed.extend(nonce);
        sealed.extend_from_slice(plain);
        let body = &mut sealed[NONCE_LEN..];
        let tag = match self {
            Self::Common(key) => key
                .seal_in_place_separate_tag(Nonce::assume_unique_for_key(nonce), Aad::from(aad), body)
                .ok()
                .map(|tag| tag.as_ref().to_vec()),
            Self::Aes192(key) => {
                key.encrypt_inout_detached(&nonce.into(), aad, body.into()).ok().map(|tag| tag.to_vec())
            }
        };
        sealed.extend(tag.ok_or("there is too much to encrypt")?);
        Ok(sealed)
    }

    /// `None` if the key or the additional data is another, or a byte has changed.
    pub fn decrypt(&self, aad: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk::<NONCE_LEN>()?;
        let (body, tag) = rest.split_last_chunk::<MAX_TAG_LEN>()?;
        let mut plain = body.to_vec();
        match self {
            Self::Common(key) => {
                let nonce = Nonce::assume_unique_for_key(*nonce);
                key.open_in_place_separate_tag(nonce, Aad::from(aad), (*tag).into(), &mut plain, 0..).ok()?;
            }
            Self::Aes192(key) => {
                let buffer = plain.as_mut_slice().into();
                key.decrypt_inout_detached(&(*nonce).into(), aad, buffer, &(*tag).into()).ok()?;
            }
        }
        Some(plain)
    }
}
