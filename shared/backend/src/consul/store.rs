//! A workspace's key, which holds the state or, for a large one, the list of its chunks.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::agent::Agent;
use super::lock::{Held, Lock};
use crate::bytes::{Expected, Payload, expect_holder};
use crate::service::{gunzip, gzip};
use crate::versioned::Versioned;
use crate::{Error, LockInfo, Result};

/// By default Consul takes 512 KiB in a value, and as much in a transaction, where values are in Base64.
const CHUNK_BYTES: usize = 512 << 10;
const MAX_WHOLE_BYTES: usize = 380 << 10;
const GZIP_MARK: u8 = 0x1f;

pub(super) struct Store {
    pub agent: Agent,
    pub key: String,
    pub gzip: bool,
    /// `None` with `lock = false`.
    pub lock: Option<Lock>,
    pub held: Option<Held>,
}

pub(super) struct Version {
    index: u64,
    /// Names the folder of its chunks, if it has any.
    hash: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// The MD5 of the state before it was packed.
    #[serde(rename = "current-hash")]
    hash: String,
    chunks: Vec<String>,
}

impl Store {
    fn folder(&self, hash: &str) -> String {
        format!("{}/tfstate.{hash}/", self.key.trim_end_matches('/'))
    }

    fn unpack(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        if bytes.first() == Some(&GZIP_MARK) { gunzip(&bytes, &self.place()) } else { Ok(bytes) }
    }

    /// `None` if a chunk is gone.
    fn assemble(&self, manifest: &Manifest) -> Result<Option<Vec<u8>>> {
        let mut packed = Vec::new();
        for key in &manifest.chunks {
            let Some(chunk) = self.agent.get(key)? else { return Ok(None) };
            packed.extend(chunk.value);
        }
        let bytes = self.unpack(packed)?;
        if Expected::digest(&bytes) != manifest.hash {
            return Err(Error::rejected(
                format!("read {}", self.place()),
                "its chunks do not match their hash",
            ));
        }
        Ok(Some(bytes))
    }

    fn write_chunks(&self, packed: &[u8], hash: String) -> Result<Manifest> {
        let write = |(number, chunk)| {
            let key = format!("{}{number}", self.folder(&hash));
            self.agent.set(&key, chunk).map(|()| key)
        };
        let chunks = packed.chunks(CHUNK_BYTES).enumerate().map(write).collect::<Result<_>>()?;
        Ok(Manifest { hash, chunks })
    }
}

impl Versioned for Store {
    type Version = Version;

    fn place(&self) -> String {
        self.agent.place(&self.key)
    }

    fn get(&mut self) -> Result<Option<(Vec<u8>, Version)>> {
        let mut incomplete = None;
        while let Some(entry) = self.agent.get(&self.key)? {
            let index = entry.index;
            let Ok(manifest) = serde_json::from_slice::<Manifest>(&entry.value) else {
                return Ok(Some((self.unpack(entry.value)?, Version { index, hash: None })));
            };
            if let Some(bytes) = self.assemble(&manifest)? {
                return Ok(Some((bytes, Version { index, hash: Some(manifest.hash) })));
            }
            // A writer removes the old chunks while a reader without the lock may be fetching them.
            if incomplete.replace(index) == Some(index) {
                return Err(Error::rejected(
                    format!("read {}", self.place()),
                    "one of its chunks is missing",
                ));
            }
        }
        Ok(None)
    }

    fn put(&mut self, payload: &Payload, over: Option<&Version>) -> Result<Option<Version>> {
        let packed = if self.gzip { gzip(payload.bytes)? } else { payload.bytes.to_vec() };
        let (value, hash) = if packed.len() <= MAX_WHOLE_BYTES {
            (packed, None)
        } else {
            let manifest = self.write_chunks(&packed, Expected::digest(payload.bytes))?;
            (json!(manifest).to_string().into_bytes(), Some(manifest.hash))
        };
        let old = over.map_or(0, |version| version.index);
        let swap =
            json!({"Verb": "cas", "Key": self.key, "Index": old, "Value": BASE64_STANDARD.encode(value)});
        let answer = self.agent.transact("write", &self.key, &[swap], payload.wanted)?;
        // A missing permission has this status too.
        if answer.status() == 409 && self.agent.get(&self.key)?.map_or(0, |entry| entry.index) != old {
            return Ok(None);
        }
        let malformed = answer.malformed("it has no index");
        let index = answer.json::<Value>()?["Results"][0]["KV"]["ModifyIndex"].as_u64().ok_or(malformed)?;
        if let Some(stale) =
            over.and_then(|version| version.hash.as_ref()).filter(|old| Some(*old) != hash.as_ref())
            && let Err(error) = self.agent.delete_folder(&self.folder(stale))
        {
            tracing::warn!(%error, "the chunks of the state before stay in Consul");
        }
        Ok(Some(Version { index, hash }))
    }

    fn delete(&mut self) -> Result<()> {
        let entry = self.agent.get(&self.key)?;
        self.agent.delete(&self.key)?;
        let manifest = entry.and_then(|entry| serde_json::from_slice::<Manifest>(&entry.value).ok());
        manifest.map_or(Ok(()), |manifest| self.agent.delete_folder(&self.folder(&manifest.hash)))
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        if let Some(lock) = &self.lock {
            self.held = Some(lock.hold(info)?);
        }
        Ok(())
    }

    fn unlock(&mut self) -> Result<()> {
        let (Some(lock), Some(id)) = (&self.lock, self.held.take().map(Held::stop)) else { return Ok(()) };
        let own = lock.holder()?.filter(|(holder, _)| holder.id == id);
        own.map_or(Ok(()), |(_, session)| lock.release(&session))
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        let Some(lock) = &self.lock else { return Ok(()) };
        let (holder, session) = lock.holder()?.unzip();
        if session.as_deref() != Some(id) {
            expect_holder(holder, id)?;
        }
        session.map_or(Ok(()), |session| lock.release(&session))
    }
}
