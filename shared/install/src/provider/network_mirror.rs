//! The provider network mirror protocol.

use std::collections::BTreeMap;

use nigari_config::parse_version;
use nigari_http::Request;
use nigari_value::addr::ProviderSource;
use semver::Version;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::{Position, Url};

use super::package::{Location, Package};
use super::search::Supplier;
use crate::error::Result;
use crate::http::{Document, shown};
use crate::services::Endpoint;
use crate::{Platform, Services};

pub(super) struct NetworkMirror<'a> {
    services: &'a Services<'a>,
    endpoint: Endpoint,
    is_trusted: bool,
}

#[derive(Deserialize)]
struct Index {
    versions: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Release {
    archives: BTreeMap<String, Archive>,
}

#[derive(Deserialize)]
struct Archive {
    url: String,
    hashes: Option<Vec<String>>,
}

impl<'a> NetworkMirror<'a> {
    pub fn new(services: &'a Services<'a>, url: &Url, is_trusted: bool) -> Result<Self> {
        let token = services.token(&url[Position::BeforeHost..Position::AfterPort])?;
        Ok(Self { services, endpoint: Endpoint { base: url.clone(), token }, is_trusted })
    }

    fn find(&self, source: &ProviderSource, file: &str) -> Result<Option<Document>> {
        self.services.find(&self.endpoint, &[&source.host, &source.namespace, &source.name, file])
    }
}

impl Supplier for NetworkMirror<'_> {
    fn versions(&self, source: &ProviderSource) -> Result<Vec<Version>> {
        let Some(document) = self.find(source, "index.json")? else { return Ok(Vec::new()) };
        Ok(document.json::<Index>()?.versions.keys().filter_map(|version| parse_version(version)).collect())
    }

    fn package(
        &self,
        source: &ProviderSource,
        version: &Version,
        platform: &Platform,
    ) -> Result<Option<Package>> {
        let Some(document) = self.find(source, &format!("{version}.json"))? else { return Ok(None) };
        let Release { archives } = document.json()?;
        let Some(archive) = archives.get(&platform.to_string()) else { return Ok(None) };
        let trusted = archives.values().filter(|_| self.is_trusted);
        Ok(Some(Package {
            location: Location::Remote(Box::new(Request::get(document.link(&archive.url)?))),
            expected: archive.hashes.clone().unwrap_or_default(),
            vouched: trusted.flat_map(|archive| archive.hashes.clone().unwrap_or_default()).collect(),
            assurance: format!("from {}", shown(&self.endpoint.base)),
        }))
    }
}
