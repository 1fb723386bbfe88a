//! Refuses a write over somebody else's state, on any service that gives each content a version.

use crate::bytes::{ByteStore, Expected, Payload};
use crate::{Error, LockInfo, Result};

/// A version also changes for other reasons than a new content, such as a label or a lock, but not endlessly.
const ATTEMPTS: usize = 4;

/// One workspace's object and its lock. The last four calls mean what [`ByteStore`]'s do.
pub(crate) trait Versioned: Send + 'static {
    type Version: Send;

    fn place(&self) -> String;
    /// `None` only if the service says that there is no such object.
    fn get(&mut self) -> Result<Option<(Vec<u8>, Self::Version)>>;
    /// Replaces the version `over`, or else creates the object. `None` if that is not what the service has.
    fn put(&mut self, payload: &Payload, over: Option<&Self::Version>) -> Result<Option<Self::Version>>;
    fn delete(&mut self) -> Result<()>;
    fn try_lock(&mut self, info: &LockInfo) -> Result<()>;
    fn unlock(&mut self) -> Result<()>;
    fn force_unlock(&mut self, id: &str) -> Result<()>;
}

pub(crate) fn store<T: Versioned>(object: T) -> Box<dyn ByteStore> {
    Box::new(Conditional { object, seen: None, expected: Expected::default() })
}

struct Conditional<T: Versioned> {
    object: T,
    /// `None` until the service has been asked.
    seen: Option<Option<T::Version>>,
    expected: Expected,
}

impl<T: Versioned> ByteStore for Conditional<T> {
    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let (bytes, version) = self.object.get()?.unzip();
        self.expected.confirm(Expected::digest(bytes.as_deref().unwrap_or_default()));
        self.seen = Some(version);
        Ok(bytes)
    }

    fn write(&mut self, payload: &Payload) -> Result<()> {
        if self.seen.is_none() {
            self.read()?;
        }
        let digest = Expected::digest(payload.bytes);
        self.expected.attempt(&digest);
        for _ in 0..ATTEMPTS {
            let version = match self.object.put(payload, self.seen.as_ref().and_then(Option::as_ref))? {
                Some(version) => Some(version),
                None => {
                    let (bytes, version) = self.object.get()?.unzip();
                    let found = Expected::digest(&bytes.unwrap_or_default());
                    if !self.expected.allows(&found) {
                        break;
                    }
                    if found != digest {
                        self.seen = Some(version);
                        continue;
                    }
                    // The write arrived, and its answer was lost.
                    version
                }
            };
            self.seen = Some(version);
            self.expected.confirm(digest);
            return Ok(());
        }
        Err(Error::Conflict(self.object.place()))
    }

    fn delete(&mut self) -> Result<()> {
        self.seen = None;
        self.object.delete()
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        self.object.try_lock(info)
    }

    fn unlock(&mut self) -> Result<()> {
        self.object.unlock()
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        self.object.force_unlock(id)
    }
}
