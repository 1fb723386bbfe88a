//! Keeps the roots' plans out of memory until their turn, in a file without a name and under a key of this process.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};

use nigari_encryption::{Cipher, Label};
use nigari_graph::{Plan, saved};
use nigari_roots::RootId;
use uuid::Uuid;

use crate::error::{Error, OrFail, Result};

const SUMMARY: &str = "Cannot keep a plan in the temporary folder";

pub(super) struct Spool {
    file: File,
    cipher: Cipher,
    /// Offsets and lengths.
    places: Mutex<HashMap<RootId, (u64, usize)>>,
}

impl Spool {
    pub fn new() -> Result<Self> {
        let cipher = Cipher::of_secret(&format!("{}{}", Uuid::new_v4(), Uuid::new_v4()));
        Ok(Self { file: tempfile::tempfile().or_fail(SUMMARY)?, cipher, places: Mutex::default() })
    }

    pub fn put(&self, root: RootId, plan: &Plan) -> Result {
        let bytes =
            self.cipher.encrypt(saved::encode(plan).or_fail(SUMMARY)?, Label::default()).or_fail(SUMMARY)?;
        let (mut places, mut file) = (self.places.lock().unwrap_or_else(PoisonError::into_inner), &self.file);
        let offset = file.stream_position().or_fail(SUMMARY)?;
        file.write_all(&bytes).or_fail(SUMMARY)?;
        places.insert(root, (offset, bytes.len()));
        Ok(())
    }

    pub fn has(&self, root: RootId) -> bool {
        self.places.lock().unwrap_or_else(PoisonError::into_inner).contains_key(&root)
    }

    pub fn get(&self, root: RootId) -> Result<Plan> {
        saved::decode(&self.encoded(root)?).or_fail(SUMMARY)
    }

    /// As a saved plan of that root alone.
    pub fn encoded(&self, root: RootId) -> Result<Vec<u8>> {
        let place = self.places.lock().unwrap_or_else(PoisonError::into_inner).get(&root).copied();
        let (offset, length) = place.ok_or_else(|| Error::new(SUMMARY, "It is not there."))?;
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset).or_fail(SUMMARY)?;
        Ok(self.cipher.decrypt(&bytes).or_fail(SUMMARY)?.plain.into_owned())
    }
}
