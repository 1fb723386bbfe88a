//! What each backend implements: it stores and locks bytes, and does not know what they mean.

use md5::{Digest, Md5};

use crate::{Error, LockInfo, Result};

/// The bytes of one workspace's state, and its lock. Each call means what [`crate::StateStore`]'s does.
pub(crate) trait ByteStore: Send {
    /// `None` only if the service says that there is no state. Empty bytes count as none too.
    fn read(&mut self) -> Result<Option<Vec<u8>>>;
    fn write(&mut self, payload: &Payload) -> Result<()>;
    fn delete(&mut self) -> Result<()>;
    fn try_lock(&mut self, info: &LockInfo) -> Result<()>;
    fn unlock(&mut self) -> Result<()>;
    fn force_unlock(&mut self, id: &str) -> Result<()>;

    /// Whether the lock just taken keeps other workspaces locked too, until this one has a state.
    fn awaits_first_write(&self) -> bool {
        false
    }
}

/// A state as it is to be stored.
pub(crate) struct Payload<'a> {
    pub bytes: &'a [u8],
    /// For a service that keeps these two beside the bytes.
    pub lineage: &'a str,
    pub serial: u64,
    /// Whether the writer still has the right to write. A backend that cannot refuse a stale write itself asks
    /// at the last moment.
    pub wanted: &'a dyn Fn() -> bool,
    /// Makes a backup of the bytes that these replace: the same state, but encrypted as this one is.
    pub backup_of: &'a dyn Fn(Vec<u8>) -> Result<Vec<u8>>,
}

/// Checks that the lock to be released by force is the one that the user named.
pub(crate) fn expect_holder(holder: Option<Box<LockInfo>>, id: &str) -> Result<()> {
    match holder {
        Some(holder) if holder.id == id => Ok(()),
        Some(holder) => {
            Err(Error::rejected("unlock the state", format!("its lock has another ID:\n{holder}")))
        }
        None => Err(Error::rejected("unlock the state", "it is not locked")),
    }
}

/// A configured backend. Making one touches neither disk nor network.
pub(crate) trait Backend {
    fn workspaces(self: Box<Self>) -> Result<Vec<String>>;
    fn key(&self, workspace: &str) -> String;
    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>>;
}

/// The contents that a write may replace, by MD5: the one last read or written, and those of later writes whose
/// answer was lost. No content counts as the empty one.
#[derive(Default)]
pub(crate) struct Expected(Vec<String>);

impl Expected {
    pub fn digest(bytes: &[u8]) -> String {
        hex::encode(Md5::digest(bytes))
    }

    pub fn confirm(&mut self, digest: String) {
        self.0 = vec![digest];
    }

    /// Notes a write that is about to be sent.
    pub fn attempt(&mut self, digest: &str) {
        if !self.0.is_empty() && !self.allows(digest) {
            self.0.push(digest.to_owned());
        }
    }

    /// Everything is allowed until something has been read.
    pub fn allows(&self, digest: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|known| known == digest)
    }
}

/// Lets `info` adopt a lock that was found taken, if it is its own.
pub(crate) fn admit(holder: Option<Box<LockInfo>>, info: &LockInfo) -> Result<()> {
    match holder {
        Some(holder) if holder.id == info.id => Ok(()),
        other => Err(Error::Locked(other)),
    }
}
