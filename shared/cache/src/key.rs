//! Keys, and the digests that only their holders can make.

use ring::hmac::{self, HMAC_SHA256};
use serde::{Deserialize, Serialize};

pub(crate) const TAG_LENGTH: usize = 32;

/// The first half of an HMAC-SHA256.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] [u8; 16]);

pub(crate) struct Key(hmac::Key);

/// Keeps what a key makes for one purpose from standing in for another.
#[derive(Clone, Copy)]
enum Purpose {
    Key,
    FileName,
    Content,
    Digest,
}

impl Key {
    pub fn new(secret: &[u8]) -> Self {
        Self(hmac::Key::new(HMAC_SHA256, secret))
    }

    pub fn derive(&self, name: &impl Serialize) -> Self {
        Self::new(self.sign(Purpose::Key, &encoded(name)).as_ref())
    }

    pub fn file_name(&self) -> String {
        hex::encode(self.sign(Purpose::FileName, &[]))
    }

    pub fn tag(&self, content: &[u8]) -> hmac::Tag {
        self.sign(Purpose::Content, content)
    }

    pub fn digest(&self, subject: &impl Serialize) -> Digest {
        let tag = self.sign(Purpose::Digest, &encoded(subject));
        Digest(std::array::from_fn(|index| tag.as_ref()[index]))
    }

    fn sign(&self, purpose: Purpose, bytes: &[u8]) -> hmac::Tag {
        let mut context = hmac::Context::with_key(&self.0);
        context.update(&[purpose as u8]);
        context.update(bytes);
        context.sign()
    }
}

/// What cannot be encoded equals nothing, not even itself.
fn encoded(subject: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(1024);
    match rmp_serde::encode::write(&mut bytes, subject) {
        Ok(()) => bytes,
        Err(_) => rand::random::<[u8; 32]>().into(),
    }
}
