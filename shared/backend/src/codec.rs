//! The one place where a state becomes the bytes that a backend stores, and back.

use nigari_state::{State, file};

use crate::bytes::{ByteStore, Payload};
use crate::{Error, LockInfo, Result, StateLocation, StateStore};

/// How the state of one location is written.
pub struct Codec {
    /// Names the state in errors.
    place: String,
}

impl Codec {
    /// Backends keep no bytes, or none at all, for "no state".
    pub fn decode(&self, bytes: &[u8]) -> Result<Option<State>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        file::read(bytes).map(Some).map_err(|cause| Error::Unreadable { place: self.place.clone(), cause })
    }

    pub fn encode(&self, state: &State) -> Result<Vec<u8>> {
        file::to_vec(state).map_err(|error| Error::rejected("encode the state", error))
    }
}

impl StateLocation {
    pub fn codec(&self) -> Result<Codec> {
        let place = match self.file() {
            Some(file) => file.display().to_string(),
            None => self.key()?,
        };
        Ok(Codec { place })
    }
}

/// A backend's bytes, seen as states.
pub(crate) struct Decoded {
    pub codec: Codec,
    pub bytes: Box<dyn ByteStore>,
}

impl StateStore for Decoded {
    fn read(&mut self) -> Result<Option<State>> {
        self.codec.decode(&self.bytes.read()?.unwrap_or_default())
    }

    fn write(&mut self, state: &State) -> Result<()> {
        self.write_while(state, &|| true)
    }

    fn write_while(&mut self, state: &State, wanted: &dyn Fn() -> bool) -> Result<()> {
        let bytes = self.codec.encode(state)?;
        self.bytes.write(&Payload { bytes: &bytes, lineage: &state.lineage, serial: state.serial, wanted })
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
