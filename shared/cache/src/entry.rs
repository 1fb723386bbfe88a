//! One entry: a file of content, followed by a tag that only the holder of its key can have made.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::folder::Folder;
use crate::key::{Digest, Key, TAG_LENGTH};

pub struct Entry {
    folder: Arc<Folder>,
    key: Key,
}

impl Entry {
    pub(crate) fn new(folder: Arc<Folder>, key: Key) -> Self {
        Self { folder, key }
    }

    /// A guess at `subject` can be tested against it only with both the cache's key and this entry's name.
    pub fn digest(&self, subject: &impl Serialize) -> Digest {
        self.key.digest(subject)
    }

    pub fn is_writable(&self) -> bool {
        self.folder.is_writable()
    }

    pub fn read_bytes(&self) -> Option<Vec<u8>> {
        let mut content = self.folder.read(&self.key.file_name()).ok()?;
        let tag = content.split_off(content.len().checked_sub(TAG_LENGTH)?);
        (self.key.tag(&content).as_ref() == tag).then_some(content)
    }

    pub fn write_bytes(&self, content: &[u8]) {
        if let Err(error) =
            self.folder.write(&self.key.file_name(), [content, self.key.tag(content).as_ref()])
        {
            tracing::debug!(%error, "the cache cannot be written");
        }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        rmp_serde::from_slice(&self.read_bytes()?).ok()
    }

    pub fn write(&self, content: &impl Serialize) {
        rmp_serde::to_vec(content).iter().for_each(|bytes| self.write_bytes(bytes));
    }

    /// Changes it as it is now, so that what another process has written meanwhile stays.
    pub fn update<T: Serialize + DeserializeOwned + Default>(&self, change: impl FnOnce(&mut T)) {
        let _turn = self.folder.lock();
        let mut content = self.read().unwrap_or_default();
        change(&mut content);
        self.write(&content);
    }
}
