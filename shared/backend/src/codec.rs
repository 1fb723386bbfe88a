//! The one place where a state becomes the bytes that a backend stores, and back.

use nigari_encryption::{Cipher, Decrypted, Label};
use nigari_state::State;
use nigari_state::file::{self, ReadError};

use crate::bytes::{ByteStore, Payload};
use crate::{Error, LockInfo, Result, StateLocation, StateStore};

/// How the state of one location is written.
pub struct Codec {
    /// Names the state in errors.
    place: String,
    cipher: Cipher,
}

impl Codec {
    /// Backends keep no bytes, or none at all, for "no state".
    pub fn decode(&self, bytes: &[u8]) -> Result<Option<State>> {
        Ok(self.decrypt(bytes)?.map(|(state, _)| state))
    }

    /// The state, and whether it took a fallback method.
    fn decrypt(&self, bytes: &[u8]) -> Result<Option<(State, bool)>> {
        let undecryptable = |cause| Error::Undecryptable { place: self.place.clone(), cause };
        let read = |plain| match file::read(plain) {
            Err(ReadError::Encrypted) => Err(undecryptable(nigari_encryption::Error::NotConfigured)),
            other => other.map_err(|cause| Error::Unreadable { place: self.place.clone(), cause }),
        };
        if bytes.is_empty() {
            return Ok(None);
        } else if !self.cipher.is_configured() {
            return Ok(Some((read(bytes)?, false)));
        }
        let Decrypted { plain, label, is_outdated } = self.cipher.decrypt(bytes).map_err(undecryptable)?;
        let state = read(&plain)?;
        if label.serial.is_some_and(|serial| serial != state.serial)
            || label.lineage.is_some_and(|lineage| !lineage.is_empty() && lineage != state.lineage)
        {
            let cause = "its serial or lineage is not that of the state inside".to_owned();
            return Err(undecryptable(nigari_encryption::Error::Damaged(cause)));
        }
        Ok(Some((state, is_outdated)))
    }

    pub fn encode(&self, state: &State) -> Result<Vec<u8>> {
        let plain = file::to_vec(state).map_err(|error| Error::rejected("encode the state", error))?;
        let label = Label { serial: Some(state.serial), lineage: Some(state.lineage.clone()) };
        // An external method may fail once and then work.
        self.cipher.encrypt(plain, label).map_err(|error| Error::failed("encrypt the state", error))
    }

    /// A migration must not leave the old state behind in plain text, or under a key that is being retired.
    fn backup_of(&self, old: Vec<u8>) -> Result<Vec<u8>> {
        match self.cipher.is_configured().then(|| self.decrypt(&old)) {
            Some(Ok(Some((state, true)))) => self.encode(&state),
            _ => Ok(old),
        }
    }
}

impl StateLocation {
    pub fn codec(&self) -> Result<Codec> {
        let place = match self.file() {
            Some(file) => file.display().to_string(),
            None => self.key()?,
        };
        Ok(Codec { place, cipher: self.backend.encryption.state.clone() })
    }
}

/// A backend's bytes, seen as states.
pub(crate) struct Decoded {
    codec: Codec,
    bytes: Box<dyn ByteStore>,
    is_outdated: bool,
}

impl Decoded {
    pub fn new(codec: Codec, bytes: Box<dyn ByteStore>) -> Self {
        Self { codec, bytes, is_outdated: false }
    }
}

impl StateStore for Decoded {
    fn read(&mut self) -> Result<Option<State>> {
        let (state, is_outdated) = self.codec.decrypt(&self.bytes.read()?.unwrap_or_default())?.unzip();
        self.is_outdated = is_outdated.unwrap_or_default();
        Ok(state)
    }

    fn write(&mut self, state: &State) -> Result<()> {
        self.write_while(state, &|| true)
    }

    fn write_while(&mut self, state: &State, wanted: &dyn Fn() -> bool) -> Result<()> {
        let bytes = self.codec.encode(state)?;
        let backup_of = &|old| self.codec.backup_of(old);
        self.bytes.write(&Payload {
            bytes: &bytes,
            lineage: &state.lineage,
            serial: state.serial,
            wanted,
            backup_of,
        })?;
        self.is_outdated = false;
        Ok(())
    }

    fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    fn delete(&mut self) -> Result<()> {
        self.bytes.delete()
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        self.bytes.try_lock(info)?;
        if self.bytes.awaits_first_write() { self.write(&State::with_new_lineage()) } else { Ok(()) }
    }

    fn unlock(&mut self) -> Result<()> {
        self.bytes.unlock()
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        self.bytes.force_unlock(id)
    }
}
