//! Reads artifacts from a repository of an OCI registry.

mod credentials;
mod login;
mod template;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use nigari_http::Request;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

pub(crate) use self::credentials::OciCredentials;
pub(crate) use self::template::RepositoryTemplate;
use crate::Services;
use crate::error::{Error, Result};
use crate::http::{Document, under};

pub(crate) const IMAGE: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const ZIP: &str = "archive/zip";
const MAX_TAG_PAGES: usize = 1000;

/// A registry's host and a repository's name, or the beginning of one.
#[derive(Clone)]
pub(crate) struct Address {
    pub host: String,
    pub name: String,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (host, name) = text.split_once('/').unwrap_or((text, ""));
        let is_host =
            !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c));
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_part =
            |part: &str| part.starts_with(is_plain) && part.chars().all(|c| is_plain(c) || "._-".contains(c));
        if is_host && (name.is_empty() || name.split('/').all(is_part)) {
            return Ok(Self { host: host.to_owned(), name: name.to_owned() });
        }
        Err(format!("{text:?} is not a registry's host and a repository's name in lower case, without a tag"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.host, self.name)
    }
}

/// An image's manifest, or an index of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Manifest {
    media_type: String,
    artifact_type: String,
    layers: Vec<Descriptor>,
    pub manifests: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Descriptor {
    media_type: String,
    pub artifact_type: String,
    pub digest: String,
    pub platform: Option<Target>,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub os: String,
    pub architecture: String,
    #[serde(default, rename = "os.version")]
    pub os_version: String,
}

/// A zip archive in a repository.
pub(crate) struct Blob {
    pub request: Request<'static>,
    pub sha256: String,
}

pub(crate) struct Repository<'a> {
    services: &'a Services<'a>,
    pub address: Address,
    base: Url,
    /// The header that the registry last asked for.
    authorization: Mutex<Option<String>>,
}

impl<'a> Repository<'a> {
    pub fn new(services: &'a Services<'a>, address: Address) -> Result<Self> {
        let host = if address.host == "docker.io" { "registry-1.docker.io" } else { &address.host };
        let base = Url::parse(&format!("https://{host}/v2/{}", address.name))
            .ok()
            .filter(|_| !address.name.is_empty());
        let base = base.ok_or_else(|| Error::Unavailable(format!("{address} names no repository")))?;
        Ok(Self { services, address, base, authorization: Mutex::default() })
    }

    /// Empty if there is no such repository.
    pub fn tags(&self) -> Result<BTreeSet<String>> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut tags, mut url) = (BTreeSet::new(), under(&self.base, ["tags", "list"]));
        for _ in 0..MAX_TAG_PAGES {
            let Some(page) = self.find(&url, "application/json")? else { return Ok(tags) };
            tags.extend(page.json::<Page>()?.tags.unwrap_or_default());
            let next =
                page.0.header("link").and_then(|link| Some(link.strip_prefix('<')?.split_once('>')?.0));
            let Some(next) = next else { return Ok(tags) };
            url = page.link(next)?;
        }
        Err(Error::Unavailable(format!("{} lists more than {MAX_TAG_PAGES} pages of tags", self.address)))
    }

    /// The manifest with this tag or digest, which must be of these types.
    pub fn manifest(
        &self,
        reference: &str,
        media_type: &str,
        artifact_type: &str,
    ) -> Result<Option<Manifest>> {
        let url = under(&self.base, ["manifests", reference]);
        let Some(document) = self.find(&url, &format!("{IMAGE}, {INDEX}"))? else { return Ok(None) };
        if reference.contains(':') && sha256_of(reference)? != hex::encode(Sha256::digest(&document.0.body)) {
            return Err(Error::Untrusted(format!("its manifest does not match the digest {reference}")));
        }
        let manifest: Manifest = document.json()?;
        for (found, wanted) in [(&manifest.artifact_type, artifact_type), (&manifest.media_type, media_type)]
        {
            if found != wanted {
                return Err(document.invalid(format!("its type is {found:?}, and not {wanted}")));
            }
        }
        Ok(Some(manifest))
    }

    /// The one archive of an image.
    pub fn archive(&self, image: &Manifest) -> Result<Blob> {
        let [layer] = Vec::from_iter(image.layers.iter().filter(|layer| layer.media_type == ZIP))[..] else {
            let cause =
                format!("its manifest in {} must have exactly one layer of the type {ZIP}", self.address);
            return Err(Error::Unavailable(cause));
        };
        let sha256 = sha256_of(&layer.digest)?.to_owned();
        Ok(Blob { request: self.request(&under(&self.base, ["blobs", &layer.digest])), sha256 })
    }

    fn request(&self, url: &Url) -> Request<'static> {
        let header = self.authorization.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let header = header.filter(|_| url.origin() == self.base.origin());
        Request::get(url.clone()).headers(header.map(|value| ("authorization".to_owned(), value)))
    }

    fn find(&self, url: &Url, accept: &str) -> Result<Option<Document>> {
        let ask = || self.services.http.ask(&self.request(url).header("accept", accept));
        let mut document = ask()?;
        // Only the registry itself may say where its credentials go, not a server that it redirects to.
        if document.0.status == 401 && document.0.url.origin() == self.base.origin() {
            let header = login::authorization(self.services, &self.address, &document)?;
            *self.authorization.lock().unwrap_or_else(PoisonError::into_inner) = Some(header);
            document = ask()?;
        }
        login::allowed(document, &self.address)?.found()
    }
}

fn sha256_of(digest: &str) -> Result<&str> {
    let is_hex =
        |sum: &&str| sum.len() == 64 && sum.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let sum = digest.strip_prefix("sha256:").filter(is_hex);
    sum.ok_or_else(|| {
        Error::Unavailable(format!("the digest {digest:?} is not sha256: and 64 hexadecimal digits"))
    })
}
