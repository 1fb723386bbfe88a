//! A workspace's two objects. The lock is held by whoever created its object.

use super::bucket::{ABSENT, Bucket, Encryption};
use crate::bytes::{Payload, expect_holder};
use crate::versioned::Versioned;
use crate::{Error, LockInfo, Result};

pub(super) struct Store {
    pub bucket: Bucket,
    pub encryption: Encryption,
    pub state: String,
    pub lock: String,
    /// The generation of the lock's object, while this store holds it.
    pub held: Option<String>,
}

impl Store {
    /// The lock's holder and generation.
    ///
    /// OpenTofu knows a lock by its generation. A run of nigari is recovered by the ID that it chose, so its lock
    /// keeps that one.
    fn holder(&self) -> Result<Option<(Box<LockInfo>, String)>> {
        Ok(self.bucket.get(&self.lock, &Encryption::default())?.map(|(json, generation)| {
            let mut holder = LockInfo::from_json(&json).unwrap_or_default();
            match holder.is_of_nigari() {
                true => holder.annotate(&format!("generation {generation}")),
                false => holder.id.clone_from(&generation),
            }
            (holder, generation)
        }))
    }
}

impl Versioned for Store {
    type Version = String;

    fn place(&self) -> String {
        self.bucket.place(&self.state)
    }

    fn get(&mut self) -> Result<Option<(Vec<u8>, String)>> {
        self.bucket.get(&self.state, &self.encryption)
    }

    fn put(&mut self, payload: &Payload, over: Option<&String>) -> Result<Option<String>> {
        let over = over.map_or(ABSENT, String::as_str);
        self.bucket.put(&self.state, payload.bytes, over, &self.encryption, payload.wanted)
    }

    fn delete(&mut self) -> Result<()> {
        self.bucket.delete(&self.state, None)
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        let json = info.to_json(&self.bucket.place(&self.lock))?;
        // The holder may let go between the two calls.
        for _ in 0..2 {
            let created =
                self.bucket.put(&self.lock, json.as_bytes(), ABSENT, &Encryption::default(), &|| true)?;
            let generation = match created {
                Some(generation) => generation,
                None => match self.holder()? {
                    Some((holder, generation)) if holder.id == info.id => generation,
                    Some((holder, _)) => return Err(Error::Locked(Some(holder))),
                    None => continue,
                },
            };
            self.held = Some(generation);
            return Ok(());
        }
        Err(Error::Locked(None))
    }

    fn unlock(&mut self) -> Result<()> {
        if let Some(generation) = &self.held {
            self.bucket.delete(&self.lock, Some(generation))?;
        }
        self.held = None;
        Ok(())
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        let (holder, generation) = self.holder()?.unzip();
        if generation.as_deref() != Some(id) {
            expect_holder(holder, id)?;
        }
        self.bucket.delete(&self.lock, generation.as_deref())
    }
}
