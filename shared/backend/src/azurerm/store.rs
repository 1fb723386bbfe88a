//! A workspace's blob. Its lease has the lock's ID, and its metadata describe the holder.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use nigari_http::{Method, Request};

use super::container::Container;
use crate::bytes::{Payload, expect_holder};
use crate::service::Answer;
use crate::versioned::Versioned;
use crate::{Error, LockInfo, Result};

const HOLDER: &str = "x-ms-meta-terraformlockid";

pub(super) struct Store {
    pub container: Container,
    pub blob: String,
    pub snapshot: bool,
    /// While this store holds it.
    pub lease: Option<String>,
}

#[derive(Default)]
struct Properties {
    /// As headers. Each write replaces all of them.
    metadata: Vec<(String, String)>,
    is_leased: bool,
}

impl Properties {
    /// A lease that was broken from outside leaves its description behind.
    fn holder(&self) -> Option<Box<LockInfo>> {
        let (_, text) = self.metadata.iter().find(|(name, _)| name == HOLDER).filter(|_| self.is_leased)?;
        LockInfo::from_json(&BASE64_STANDARD.decode(text).ok()?)
    }
}

fn code(answer: &Answer) -> &str {
    answer.header("x-ms-error-code").unwrap_or_default()
}

/// `None` for a blob that does not exist, but not for a container that does not.
fn found(answer: Answer) -> Result<Option<Answer>> {
    match (answer.status(), code(&answer)) {
        (404, "BlobNotFound" | "") => Ok(None),
        _ => answer.success().map(Some),
    }
}

fn lease_header(id: Option<&str>) -> Option<(String, String)> {
    id.map(|id| ("x-ms-lease-id".to_owned(), id.to_owned()))
}

impl Store {
    fn request<'a>(&self, method: Method, part: Option<&str>) -> Result<Request<'a>> {
        self.container.request(method, &self.blob, part)
    }

    fn send(&mut self, verb: &str, request: Request) -> Result<Answer> {
        self.container.send(verb, &self.blob, request, &|| true)
    }

    fn properties(&mut self) -> Result<Option<Properties>> {
        Ok(found(self.send("read", self.request(Method::HEAD, None)?)?)?.map(|answer| {
            let own =
                answer.response.headers.iter().filter(|(name, _)| name.as_str().starts_with("x-ms-meta-"));
            Properties {
                metadata: own
                    .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())))
                    .collect(),
                is_leased: answer.header("x-ms-lease-status") == Some("locked"),
            }
        }))
    }

    fn upload<'a>(&self, content: &'a [u8], over: Option<&String>) -> Result<Request<'a>> {
        let (condition, tag) = over.map_or(("if-none-match", "*"), |tag| ("if-match", tag));
        let request =
            self.request(Method::PUT, None)?.header(condition, tag).header("x-ms-blob-type", "BlockBlob");
        let digest = BASE64_STANDARD.encode(Md5::digest(content));
        Ok(request.header("content-type", "application/json").header("content-md5", digest).body(content))
    }

    /// Replaces the description of the holder, as the one who has the lease `id`.
    fn describe(&mut self, id: &str, mut properties: Properties, holder: Option<String>) -> Result<Answer> {
        properties.metadata.retain(|(name, _)| name != HOLDER);
        properties.metadata.extend(holder.map(|json| (HOLDER.to_owned(), BASE64_STANDARD.encode(json))));
        let request = self.request(Method::PUT, Some("metadata"))?.headers(lease_header(Some(id)));
        self.send("describe the lock of", request.headers(properties.metadata))
    }

    /// Whether `id` was the lease.
    fn release(&mut self, id: &str, properties: Properties) -> Result<bool> {
        let described = self.describe(id, properties, None)?;
        if matches!(described.status(), 404 | 412) {
            return Ok(false);
        }
        described.success()?;
        let request = self.request(Method::PUT, Some("lease"))?.header("x-ms-lease-action", "release");
        let released = self.send("unlock", request.headers(lease_header(Some(id))))?;
        // A repeated request can find the next holder's lease.
        if released.status() == 409 { Ok(true) } else { released.success().map(|_| true) }
    }
}

impl Versioned for Store {
    /// The entity tag.
    type Version = String;

    fn place(&self) -> String {
        self.container.place(&self.blob)
    }

    fn get(&mut self) -> Result<Option<(Vec<u8>, String)>> {
        let Some(answer) = found(self.send("read", self.request(Method::GET, None)?)?)? else {
            return Ok(None);
        };
        let tag = answer.required_header("etag")?;
        Ok(Some((answer.response.body, tag)))
    }

    fn put(&mut self, payload: &Payload, over: Option<&String>) -> Result<Option<String>> {
        let properties = self.properties()?;
        if self.snapshot && properties.is_some() {
            self.send("take a snapshot of", self.request(Method::PUT, Some("snapshot"))?)?.success()?;
        }
        let properties = properties.unwrap_or_default();
        let request = self.upload(payload.bytes, over)?.headers(lease_header(self.lease.as_deref()));
        let request = request.headers(properties.metadata.clone());
        let answer = self.container.send("write", &self.blob, request, payload.wanted)?;
        match (answer.status(), code(&answer)) {
            (_, "LeaseIdMissing") => Err(Error::Locked(properties.holder())),
            (_, "LeaseIdMismatchWithBlobOperation" | "LeaseNotPresentWithBlobOperation" | "LeaseLost") => {
                Err(Error::Conflict(format!("the lock of {}", self.place())))
            }
            (412, _) | (_, "BlobAlreadyExists" | "BlobNotFound") => Ok(None),
            _ => answer.success()?.required_header("etag").map(Some),
        }
    }

    fn delete(&mut self) -> Result<()> {
        let request = self.request(Method::DELETE, None)?.headers(lease_header(self.lease.as_deref()));
        self.send("delete", request.header("x-ms-delete-snapshots", "include"))?.success_or_gone()?;
        self.lease = None;
        Ok(())
    }

    fn try_lock(&mut self, info: &LockInfo) -> Result<()> {
        if self.properties()?.is_none() {
            // Only a blob can be leased. Somebody else may be quicker to create it.
            let created = self.send("create", self.upload(&[], None)?)?;
            if !matches!(created.status(), 409 | 412) {
                created.success()?;
            }
        }
        let request = self.request(Method::PUT, Some("lease"))?.header("x-ms-lease-action", "acquire");
        let request = request.header("x-ms-lease-duration", "-1").header("x-ms-proposed-lease-id", &info.id);
        let answer = self.send("lock", request)?;
        if answer.status() == 409 {
            return Err(Error::Locked(self.properties()?.and_then(|properties| properties.holder())));
        }
        answer.success()?;
        self.lease = Some(info.id.clone());
        let json = info.to_json(&self.place())?;
        let described = self.properties().and_then(|properties| {
            self.describe(&info.id, properties.unwrap_or_default(), Some(json))?.success().map(drop)
        });
        // Nobody could tell the ID of a lease without a description.
        described.inspect_err(|_| drop(self.unlock()))
    }

    fn unlock(&mut self) -> Result<()> {
        if let Some(id) = self.lease.clone() {
            let properties = self.properties()?.unwrap_or_default();
            self.release(&id, properties)?;
        }
        self.lease = None;
        Ok(())
    }

    fn force_unlock(&mut self, id: &str) -> Result<()> {
        let properties = self.properties()?.unwrap_or_default();
        if !properties.is_leased || properties.holder().is_some() {
            expect_holder(properties.holder(), id)?;
        }
        match self.release(id, properties)? {
            true => Ok(()),
            false => Err(Error::rejected("unlock the state", "its lease has another ID")),
        }
    }
}
