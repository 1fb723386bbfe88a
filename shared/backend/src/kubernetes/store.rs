//! A workspace's Secret, and its Lease, whose holder is the lock's ID.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::STATE_LABEL;
use super::api::{Api, Kind};
use crate::bytes::{Payload, admit, expect_holder};
use crate::service::{gunzip, gzip};
use crate::versioned::Versioned;
use crate::{Error, LockInfo, Result};

const DATA_KEY: &str = "tfstate";
const DESCRIPTION: &str = "app.terraform.io/lock-info";
/// How often a change to the Lease may lose to another one.
const ATTEMPTS: usize = 3;

pub(super) struct Store {
    pub api: Api,
    pub secret: String,
    pub lease: String,
    pub labels: BTreeMap<String, String>,
    /// The ID of the lock that this store holds.
    pub held: Option<String>,
}

fn holder(lease: &Value) -> Option<Box<LockInfo>> {
    let id = lease["spec"]["holderIdentity"].as_str()?.to_owned();
    let description = lease["metadata"]["annotations"][DESCRIPTION].as_str().unwrap_or_default();
    Some(Box::new(LockInfo { id, ..*LockInfo::from_json(description.as_bytes()).unwrap_or_default() }))
}

/// Sets or removes a member of the object at `path`, which is made if it is missing.
fn set(object: &mut Value, path: &[&str], name: &str, value: Option<&str>) {
    let Some(members) = object.as_object_mut() else { return };
    match (path, value) {
        ([first, rest @ ..], _) => set(members.entry(*first).or_insert(json!({})), rest, name, value),
        ([], Some(value)) => drop(members.insert(name.to_owned(), value.into())),
        ([], None) => drop(members.remove(name)),
    }
}

impl Store {
    fn metadata(&self, name: &str) -> Value {
        json!({"name": name, "labels": self.labels})
    }

    /// Whether the Lease was still as it had been read.
    fn set_holder(&mut self, mut lease: Value, info: Option<&LockInfo>) -> Result<bool> {
        let description = info.map(|info| info.to_json(&self.place())).transpose()?;
        set(&mut lease, &["spec"], "holderIdentity", info.map(|info| info.id.as_str()));
        set(&mut lease, &["metadata", "annotations"], DESCRIPTION, description.as_deref());
        Ok(self.api.put(Kind::Lease, &lease, &|| true)?.is_some())
    }

    fn release(&mut self, id: &str) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let own =
                self.api.get(Kind::Lease, &self.lease)?.filter(|lease| lease["spec"]["holderIdentity"] == id);
            if own.map_or(Ok(true), |lease| self.set_holder(lease, None))? {
                return Ok(());
            }
        }
        Err(Error::failed("unlock the state", "its Lease keeps changing"))
    }
}

impl Versioned for Store {
    /// The Secret without the state, so that a write keeps what others have added to it.
    type Version = Value;

    fn place(&self) -> String {
        self.api.place(Kind::Secret, &self.secret)
    }

    fn get(&mut self) -> Result<Option<(Vec<u8>, Value)>> {
        let Some(mut secret) = self.api.get(Kind::Secret, &self.secret)? else {
            return self.api.check_namespace().map(|()| None);
        };
        let bytes = match secret["data"][DATA_KEY].as_str().map(|text| BASE64_STANDARD.decode(text)) {
            None => Vec::new(),
            Some(Ok(packed)) => gunzip(&packed, &self.place())?,
            Some(Err(error)) => return Err(Error::rejected(format!("read {}", self.place()), error)),
        };
        set(&mut secret, &["data"], DATA_KEY, None);
        Ok(Some((bytes, secret)))
    }

    fn put(&mut self, payload: &Payload, over: Option<&Value>) -> Result<Option<Value>> {
        let mut secret = over.cloned().unwrap_or_else(|| json!({"metadata": self.metadata(&self.secret)}));
        set(&mut secret, &["metadata", "annotations"], "encoding", Some("gzip"));
        set(&mut secret, &["data"], DATA_KEY, Some(&BASE64_STANDARD.encode(gzip(payload.bytes)?)));
        let mut stored = self.api.put(Kind::Secret, &secret, payload.wanted)?;
        stored.iter_mut().for_each(|secret| set(secret, &["data"], DATA_KEY, None));
        Ok(stored)
    }

    fn delete(&mut self) -> Result<()> {
        for (kind, name) in [(Kind::Secret, &self.secret), (Kind::Lease, &self.lease)] {
            match self.api.get(kind, name)? {
                Some(object) if object["metadata"]["labels"][STATE_LABEL] == "true" => {
                    self.api.delete(kind, name)?
                }
                Some(_) => {
                    return Err(Error::rejected(format!("delete {name}"), "it lacks the label tfstate=true"));
                }
                None => {}
            }
        }
        self.held = None;
        Ok(())
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let lease = self.api.get(Kind::Lease, &self.lease)?;
            let lease = lease.unwrap_or_else(|| json!({"metadata": self.metadata(&self.lease)}));
            let is_taken = match holder(&lease) {
                Some(holder) => admit(Some(holder), info).map(|()| true)?,
                None => self.set_holder(lease, Some(info))?,
            };
            if is_taken {
                self.held = Some(info.id.clone());
                return Ok(());
            }
        }
        Err(Error::Locked(None))
    }

    fn unlock(&mut self) -> Result<()> {
        if let Some(id) = self.held.clone() {
            self.release(&id)?;
        }
        self.held = None;
        Ok(())
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        expect_holder(self.api.get(Kind::Lease, &self.lease)?.as_ref().and_then(holder), id)?;
        self.release(id)
    }
}
