//! One state in S3, with its locks and its digest.

use std::sync::Arc;
use std::time::Duration;

use nigari_aws::Aws;

use super::S3;
use super::bucket::{Condition, Object, Written};
use crate::bytes::{ByteStore, Expected, Payload, admit, expect_holder};
use crate::{Error, LockInfo, Result};

const INFO: &str = "Info";
const DIGEST: &str = "Digest";

pub(super) struct ObjectStore {
    s3: S3,
    aws: Arc<Aws>,
    key: String,
    lock_key: String,
    /// `bucket/key`, which is also the id of the lock's item.
    path: String,
    digest_id: String,
    expected: Expected,
    condition: Condition,
    /// The id of the lock that this store holds.
    held: Option<String>,
    /// Whether it took the lock from a process that may have died between writing a state and its digest.
    inherited: bool,
}

impl ObjectStore {
    pub fn new(s3: S3, aws: Arc<Aws>, key: String) -> Self {
        let path = format!("{}/{key}", s3.bucket.name);
        Self {
            s3,
            aws,
            lock_key: format!("{key}.tflock"),
            key,
            digest_id: format!("{path}-md5"),
            path,
            expected: Expected::default(),
            condition: Condition::Always,
            held: None,
            inherited: false,
        }
    }

    fn place(&self) -> String {
        format!("s3://{}", self.path)
    }

    /// Whether the table, if there is one, has no other digest for the state.
    fn digest_agrees(&self, digest: &str) -> Result<bool> {
        let S3 { table: Some(table), .. } = &self.s3 else { return Ok(true) };
        // As in OpenTofu, a role that cannot use the table can still read the state.
        let recorded = table.get(&self.aws, &self.digest_id, DIGEST).unwrap_or_else(|error| {
            tracing::info!(%error, "the state's digest is not checked");
            None
        });
        let is_digest = |text: &String| hex::decode(text).is_ok_and(|bytes| bytes.len() == 16);
        match (recorded.filter(is_digest), &self.held) {
            (Some(recorded), _) if recorded.eq_ignore_ascii_case(digest) => Ok(true),
            (Some(_), Some(_)) if self.inherited => self.record_digest(digest).map(|()| true),
            (recorded, _) => Ok(recorded.is_none()),
        }
    }

    /// The state is stored by now, so only a failure that may pass is worth another write.
    fn record_digest(&self, digest: &str) -> Result<()> {
        match self.s3.table.iter().try_for_each(|table| table.put(&self.aws, &self.digest_id, DIGEST, digest))
        {
            Err(error @ (Error::Denied { .. } | Error::Missing { .. })) => {
                tracing::warn!(%error, "the state's digest is not recorded");
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn put_state(&self, bytes: &[u8], condition: &Condition) -> Result<Option<String>> {
        let S3 { bucket, state_tags, .. } = &self.s3;
        match bucket.put(&self.aws, &self.key, bytes, state_tags, condition)? {
            Written::Yes { etag } => Ok(etag),
            // Not always a conflict: our own earlier write may have landed, or the server lacks conditions.
            Written::No(_) => {
                let stored = bucket.get(&self.aws, &self.key)?.unwrap_or_default();
                if !self.expected.allows(&Expected::digest(&stored.bytes)) {
                    return Err(Error::Conflict(self.place()));
                }
                self.put_state(bytes, &Condition::Always)
            }
        }
    }

    /// Returns whether the lock was adopted, as does [`Self::lock_item`].
    fn lock_file(&self, info: &LockInfo, json: &str) -> Result<bool> {
        let S3 { bucket, lock_tags, use_lockfile: true, .. } = &self.s3 else { return Ok(false) };
        let mut raced = false;
        loop {
            let Written::No(refusal) =
                bucket.put(&self.aws, &self.lock_key, json.as_bytes(), lock_tags, &Condition::Absent)?
            else {
                return Ok(false);
            };
            match bucket.get(&self.aws, &self.lock_key)? {
                Some(lock) => return admit(LockInfo::from_json(&lock.bytes), info).map(|()| true),
                None if raced => return Err(refusal),
                None => raced = true,
            }
        }
    }

    fn lock_item(&self, info: &LockInfo, json: &str) -> Result<bool> {
        let S3 { table: Some(table), .. } = &self.s3 else { return Ok(false) };
        if table.insert(&self.aws, &self.path, INFO, json)? {
            return Ok(false);
        }
        let holder =
            table.get(&self.aws, &self.path, INFO)?.and_then(|json| LockInfo::from_json(json.as_bytes()));
        admit(holder, info).map(|()| true)
    }

    /// Deletes the lock file and the lock item if they have this id. Returns a holder that was found, one with
    /// this id by preference.
    fn release(&self, id: &str) -> Result<Option<Box<LockInfo>>> {
        let S3 { bucket, table, use_lockfile, .. } = &self.s3;
        let mut holders = Vec::new();
        if *use_lockfile
            && let Some(holder) =
                bucket.get(&self.aws, &self.lock_key)?.and_then(|lock| LockInfo::from_json(&lock.bytes))
        {
            if holder.id == id {
                bucket.delete(&self.aws, &self.lock_key)?;
            }
            holders.push(holder);
        }
        if let Some(table) = table
            && let Some(json) = table.get(&self.aws, &self.path, INFO)?
            && let Some(holder) = LockInfo::from_json(json.as_bytes())
        {
            if holder.id == id {
                table.delete(&self.aws, &self.path, INFO, &json)?;
            }
            holders.push(holder);
        }
        Ok(holders.into_iter().max_by_key(|holder| holder.id == id))
    }
}

impl ByteStore for ObjectStore {
    fn read(&mut self) -> Result<Option<Vec<u8>>> {
        // A reader without the lock may come between another's write of the state and of its digest.
        let mut pauses = [100, 400, 1500, 3000].into_iter().map(Duration::from_millis);
        loop {
            let object = self.s3.bucket.get(&self.aws, &self.key)?;
            let absent = object.is_none();
            let Object { bytes, etag } = object.unwrap_or_default();
            let digest = Expected::digest(&bytes);
            if self.digest_agrees(&digest)? {
                self.condition =
                    if absent { Condition::Absent } else { etag.map_or(Condition::Always, Condition::Etag) };
                self.expected.confirm(digest);
                return Ok(Some(bytes));
            }
            let Some(pause) = pauses.next() else {
                let cause = format!(
                    "it does not have the digest that DynamoDB records for it. If the object is the right one, \
                     set Digest to {digest} in the item {:?}, or delete that item",
                    self.digest_id
                );
                return Err(Error::rejected(format!("read {}", self.place()), cause));
            };
            std::thread::sleep(pause);
        }
    }

    fn write(&mut self, payload: &Payload) -> Result<()> {
        let digest = Expected::digest(payload.bytes);
        self.expected.attempt(&digest);
        self.condition =
            self.put_state(payload.bytes, &self.condition)?.map_or(Condition::Always, Condition::Etag);
        self.expected.confirm(digest.clone());
        self.record_digest(&digest)
    }

    fn delete(&mut self) -> Result<()> {
        let S3 { bucket, table, .. } = &self.s3;
        bucket.delete(&self.aws, &self.key)?;
        if let Some(table) = table
            && let Some(digest) = table.get(&self.aws, &self.digest_id, DIGEST)?
        {
            table.delete(&self.aws, &self.digest_id, DIGEST, &digest)?;
        }
        Ok(())
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        let json = info.to_json(&self.path)?;
        let adopted_file = self.lock_file(info, &json)?;
        let adopted_item = self.lock_item(info, &json).or_else(|error| {
            if self.s3.use_lockfile && !adopted_file {
                self.s3.bucket.delete(&self.aws, &self.lock_key)?;
            }
            Err(error)
        })?;
        self.held = Some(info.id.clone());
        self.inherited |= adopted_file || adopted_item;
        Ok(())
    }

    fn unlock(&mut self) -> Result<()> {
        self.held.iter().try_for_each(|id| self.release(id).map(drop))?;
        self.held = None;
        Ok(())
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        expect_holder(self.release(id)?, id)?;
        self.inherited = true;
        Ok(())
    }
}
