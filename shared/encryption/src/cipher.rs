//! One target's method and its fallbacks.

use std::borrow::Cow;
use std::sync::Arc;

use ring::hmac;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::envelope::Envelope;
use crate::site::Site;
use crate::{Error, Keys, Label, Method};

/// A `state` or `plan` block, or that of a remote state. The default has no method: it writes and reads plain
/// text. Clones share the keys that any of them has fetched.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cipher {
    block: String,
    /// The first encrypts, and each in turn may decrypt.
    methods: Arc<[Method]>,
    #[serde(skip)]
    pub(crate) site: Site,
}

pub struct Decrypted<'a> {
    pub plain: Cow<'a, [u8]>,
    pub label: Label,
    /// Whether it took a fallback, so that it should be written again even if nothing in it changes.
    pub is_outdated: bool,
}

impl Cipher {
    /// `block` names the block in messages.
    pub fn new(block: &str, methods: Vec<Method>) -> Self {
        Self { block: block.to_owned(), methods: methods.into(), site: Site::Own }
    }

    /// Has its programs run in the root module's folder.
    #[must_use]
    pub fn in_folder(self, dir: &std::path::Path) -> Self {
        Self { site: Site::Root(dir.into()), ..self }
    }

    /// For nigari's own files, under a secret that is long and random, as a token is.
    pub fn of_secret(secret: &str) -> Self {
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"nigari files"), secret.as_bytes())
            .as_ref()
            .to_vec();
        Self::new("", vec![Method::aes_gcm(Keys::Given { encryption: key.clone(), decryption: key })])
    }

    pub fn is_configured(&self) -> bool {
        !self.methods.is_empty()
    }

    /// Whether what it writes is encrypted.
    pub fn encrypts(&self) -> bool {
        self.writer().is_some()
    }

    /// Whether each use of it runs a program.
    pub fn encrypts_by_program(&self) -> bool {
        self.writer().is_some_and(Method::is_program)
    }

    /// Whether any of its keys comes from a service or a program.
    pub fn fetches_keys(&self) -> bool {
        self.methods.iter().any(Method::fetches_keys)
    }

    fn writer(&self) -> Option<&Method> {
        self.methods.first().filter(|method| !method.is_unencrypted())
    }

    /// Fails now, before there is anything to lose, if a service or a program will not give what it takes to write
    /// and to read that again. Those keys are then at hand. One that is only derived cannot fail, and can wait.
    pub fn rehearse(&self) -> Result<(), Error> {
        const SAMPLE: &[u8] = b"{}";
        let Some(method) = self.writer().filter(|method| method.fetches_keys() || method.is_program()) else {
            return Ok(());
        };
        let (metadata, data) = method.encrypt(&self.site, SAMPLE)?;
        method.decrypt(&self.site, &metadata, &data).map(drop)
    }

    pub fn encrypt(&self, plain: Vec<u8>, label: Label) -> Result<Vec<u8>, Error> {
        let Some(method) = self.writer() else { return Ok(plain) };
        let (metadata, data) = method.encrypt(&self.site, &plain)?;
        serde_json::to_vec(&Envelope::new(label, metadata, data))
            .map_err(|cause| Error::Damaged(cause.to_string()))
    }

    /// Plain text passes only if a method allows it, or if there is no method.
    pub fn decrypt<'a>(&self, stored: &'a [u8]) -> Result<Decrypted<'a>, Error> {
        let Some(Envelope { serial, lineage, meta, encrypted_data, .. }) = Envelope::read(stored)? else {
            if self.is_configured() && !self.methods.iter().any(Method::is_unencrypted) {
                return Err(match serde_json::from_slice::<IgnoredAny>(stored) {
                    Err(cause) if stored.starts_with(b"{") => Error::Damaged(cause.to_string()),
                    _ => Error::Unencrypted(self.block.clone()),
                });
            }
            return Ok(Decrypted {
                plain: stored.into(),
                label: Label::default(),
                is_outdated: self.encrypts(),
            });
        };
        let (metadata, mut failures) = (meta.unwrap_or_default(), Vec::new());
        for (position, method) in
            self.methods.iter().enumerate().filter(|(_, method)| !method.is_unencrypted())
        {
            match method.decrypt(&self.site, &metadata, &encrypted_data.0) {
                Ok(plain) => {
                    let label = Label { serial, lineage };
                    return Ok(Decrypted { plain: plain.into(), label, is_outdated: position > 0 });
                }
                Err(failure) => failures.push(failure),
            }
        }
        Err(if failures.is_empty() { Error::NotConfigured } else { Error::Undecryptable(failures) })
    }
}
