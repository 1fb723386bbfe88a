//! A workspace's state versions, and its lock.
//!
//! The service's lock has no ID. A lock of nigari's keeps its description in the lock's reason, and any other is
//! known as `ORGANIZATION/WORKSPACE`, as it is to OpenTofu.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use nigari_http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::api::{resource, with_document};
use super::organization::{Document, Organization, Resource};
use crate::bytes::{Expected, Payload, admit, expect_holder};
use crate::service::Answer;
use crate::versioned::Versioned;
use crate::{Error, LockInfo, Result};

const REASON: &str = "Locked by nigari: ";
/// An unlock is refused until the service has taken in the last upload.
const UNLOCK_ATTEMPTS: u32 = 8;

pub(super) struct Store {
    organization: Organization,
    name: String,
    /// The service's ID for the workspace, once it is known.
    id: Option<String>,
    /// The ID of the lock that this store holds.
    held: Option<String>,
    /// The ID and serial of the version last read, and of those written since. An upload takes a moment to become
    /// the current version, so any of them may show.
    known: Vec<(String, u64)>,
    has_failed_upload: bool,
}

pub(super) struct Version {
    lineage: String,
    serial: u64,
}

/// What the service keeps beside a state. An encrypted one shows no outputs.
#[derive(Default, Deserialize)]
struct Summary<'a> {
    #[serde(default)]
    lineage: String,
    #[serde(borrow)]
    outputs: Option<&'a RawValue>,
}

fn identify(version: Resource) -> (String, u64) {
    (version.id, version.attributes["serial"].as_u64().unwrap_or_default())
}

impl Store {
    pub fn new(organization: Organization, name: String) -> Self {
        Self { organization, name, id: None, held: None, known: Vec::new(), has_failed_upload: false }
    }

    fn action(&self, verb: &str) -> String {
        format!("{verb} {}", self.place())
    }

    fn workspace(&mut self) -> Result<Resource> {
        self.organization.workspace(&self.name).inspect(|workspace| self.id = Some(workspace.id.clone()))
    }

    fn id(&mut self) -> Result<String> {
        self.id.clone().map_or_else(|| Ok(self.workspace()?.id), Ok)
    }

    /// `name` is `lock`, `unlock`, `force-unlock` or `safe-delete`.
    fn act(&mut self, name: &str, body: &Value) -> Result<Answer> {
        let (action, id) = (self.action(name), self.id()?);
        self.organization.api.change(action, Method::POST, &["workspaces", &id, "actions", name], body)
    }

    fn current(&mut self) -> Result<Option<Resource>> {
        let (action, id) = (self.action("read the state of"), self.id()?);
        let answer = self.organization.api.get(action, &["workspaces", &id, "current-state-version"])?;
        if answer.status() != 404 {
            return Ok(Some(answer.json::<Document>()?.data));
        }
        // The service answers alike for a state that it hides.
        match self.workspace()?.attributes["permissions"]["can-read-state-versions"] == false {
            true => Err(Error::denied(answer.action, "the token may not read its state versions")),
            false => Ok(None),
        }
    }

    fn shared_id(&self) -> String {
        format!("{}/{}", self.organization.name, self.name)
    }

    /// For a workspace that is known to be locked.
    fn holder(&self, workspace: &Resource) -> Box<LockInfo> {
        let reason = workspace.text("locked-reason").unwrap_or_default();
        let own = reason.strip_prefix(REASON).and_then(|json| LockInfo::from_json(json.as_bytes()));
        own.unwrap_or_else(|| {
            let who =
                workspace.relationships["locked-by"]["data"]["id"].as_str().unwrap_or_default().to_owned();
            Box::new(LockInfo { id: self.shared_id(), who, info: reason.to_owned(), ..LockInfo::default() })
        })
    }

    fn upload(&mut self, payload: &Payload, mut attributes: Value) -> Result<String> {
        let (action, id) = (self.action("write the state of"), self.id()?);
        let api = &mut self.organization.api;
        let request = api.request(Method::POST, &["workspaces", &id, "state-versions"])?;
        let announce = |attributes: &Value| {
            let mut document = resource("state-versions", attributes.clone());
            if let Some(run) = std::env::var("TFE_RUN_ID").ok().filter(|id| !id.is_empty()) {
                document["data"]["relationships"]["run"] = json!({"data": {"type": "runs", "id": run}});
            }
            api.send(action.clone(), &with_document(request.borrowed(), &document), payload.wanted)
        };
        let answer = announce(&attributes)?;
        let announced =
            if matches!(answer.status(), 400 | 422) { None } else { Some(answer.json::<Document>()?.data) };
        if let Some(version) = announced
            && let Some(link) = version.text("hosted-state-upload-url")
        {
            let request = api.follow(Method::PUT, link)?.header("content-type", "application/octet-stream");
            api.send(action, &request.body(payload.bytes), payload.wanted)?.success()?;
            return Ok(version.id);
        }
        // Older services take the state only inside the announcement.
        attributes["state"] = BASE64_STANDARD.encode(payload.bytes).into();
        Ok(announce(&attributes)?.json::<Document>()?.data.id)
    }
}

impl Versioned for Store {
    type Version = Version;

    fn place(&self) -> String {
        self.organization.place(&self.name)
    }

    fn get(&mut self) -> Result<Option<(Vec<u8>, Version)>> {
        let Some(current) = self.current()? else { return Ok(None) };
        let action = self.action("download the state of");
        let link = current.text("hosted-state-download-url");
        let link = link.ok_or_else(|| Error::denied(&action, "the server gives no address for it"))?;
        let request = self.organization.api.follow(Method::GET, link)?.header("accept", "application/json");
        let bytes = self.organization.api.send(action, &request, &|| true)?.success()?.response.body;
        let lineage = serde_json::from_slice::<Summary>(&bytes).unwrap_or_default().lineage;
        let (id, serial) = identify(current);
        self.known = vec![(id, serial)];
        Ok(Some((bytes, Version { lineage, serial })))
    }

    /// The service takes a state only from the lock's holder, and a lower serial or another lineage only by force.
    fn put(&mut self, payload: &Payload, over: Option<&Version>) -> Result<Option<Version>> {
        if self.current()?.is_some_and(|current| !self.known.contains(&identify(current))) {
            return Ok(None);
        }
        let (lineage, serial) = (payload.lineage.to_owned(), payload.serial);
        let mut attributes = json!({
            "lineage": lineage,
            "serial": serial,
            "md5": Expected::digest(payload.bytes),
            "force": over.is_some_and(|over| over.lineage != lineage || over.serial >= serial),
        });
        if let Some(outputs) = serde_json::from_slice::<Summary>(payload.bytes).unwrap_or_default().outputs {
            attributes["json-state-outputs"] = BASE64_STANDARD.encode(outputs.get()).into();
        }
        let uploaded = self.upload(payload, attributes);
        self.has_failed_upload = uploaded.is_err();
        self.known.push((uploaded?, serial));
        Ok(Some(Version { lineage, serial }))
    }

    fn delete(&mut self) -> Result<()> {
        let (action, organization) = (self.action("delete"), &mut self.organization);
        let path = ["organizations", &organization.name, "workspaces", &self.name];
        let answer = organization.api.change(action, Method::DELETE, &path, &Value::Null)?;
        if matches!(answer.status(), 403 | 404) && organization.find(&self.name)?.is_some() {
            // Some may delete only a workspace that is empty and unlocked.
            self.unlock()?;
            self.act("safe-delete", &Value::Null)?.success()?;
        } else {
            answer.success_or_gone()?;
        }
        (self.id, self.held) = (None, None);
        Ok(())
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        if self.held.as_ref() == Some(&info.id) {
            return Ok(());
        }
        let answer = self.act("lock", &json!({"reason": format!("{REASON}{}", info.to_json("")?)}))?;
        if answer.status() == 409 {
            let workspace = self.workspace()?;
            admit(Some(self.holder(&workspace)), info)?;
        } else {
            answer.success()?;
        }
        self.held = Some(info.id.clone());
        Ok(())
    }

    fn unlock(&mut self) -> Result<()> {
        let Some(id) = self.held.clone() else { return Ok(()) };
        if self.has_failed_upload {
            let cause = format!(
                "it lacks the newest state, so it stays locked, as with OpenTofu; \"nigari force-unlock {}\" releases it",
                self.shared_id()
            );
            return Err(Error::rejected(self.action("unlock"), cause));
        }
        let workspace = self.workspace()?;
        // The same token could release the lock that another run took after a forced unlock.
        if workspace.text("locked-reason").is_none() || self.holder(&workspace).id == id {
            let mut answer = self.act("unlock", &Value::Null)?;
            for attempt in 1..UNLOCK_ATTEMPTS {
                if answer.status() != 400 {
                    break;
                }
                std::thread::sleep(Duration::from_millis(500) * attempt);
                answer = self.act("unlock", &Value::Null)?;
            }
            if answer.status() != 409 || self.workspace()?.attributes["locked"] != false {
                answer.success()?;
            }
        }
        self.held = None;
        Ok(())
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        let workspace = self.workspace()?;
        let holder = Some(self.holder(&workspace)).filter(|_| workspace.attributes["locked"] != false);
        if holder.is_none() || id != self.shared_id() {
            expect_holder(holder, id)?;
        }
        // Force takes an administrator, which the recovery of one's own run should not.
        if !self.act("unlock", &Value::Null)?.response.status.is_success() {
            self.act("force-unlock", &Value::Null)?.success()?;
        }
        Ok(())
    }
}
