//! The provider registry protocol.

use std::env;

use nigari_config::{Registry, parse_version};
use nigari_http::Request;
use nigari_value::addr::ProviderSource;
use semver::Version;
use serde::Deserialize;

use super::package::{Location, Package};
use super::search::Supplier;
use super::signature::{Signer, signer};
use crate::error::{Error, Result};
use crate::http::Document;
use crate::{Platform, Services};

pub(super) struct ProviderRegistry<'a>(pub &'a Services<'a>);

#[derive(Deserialize)]
struct Versions {
    versions: Option<Vec<Release>>,
    warnings: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Release {
    version: String,
}

#[derive(Deserialize)]
struct Download {
    protocols: Option<Vec<String>>,
    os: String,
    arch: String,
    filename: String,
    download_url: String,
    shasum: String,
    shasums_url: String,
    shasums_signature_url: Option<String>,
    signing_keys: Option<SigningKeys>,
}

#[derive(Deserialize)]
struct SigningKeys {
    gpg_public_keys: Option<Vec<SigningKey>>,
}

#[derive(Deserialize)]
struct SigningKey {
    ascii_armor: String,
}

impl ProviderRegistry<'_> {
    fn find(&self, source: &ProviderSource, path: &[&str]) -> Result<Option<Document>> {
        let endpoint = self.0.discover(&source.host, "providers.v1")?;
        self.0.find(&endpoint, &[&[source.namespace.as_str(), source.name.as_str()], path].concat())
    }

    /// Checks the signature on the list of checksums, and says who made it.
    fn assurance(
        &self,
        source: &ProviderSource,
        document: &Document,
        download: &Download,
        sums: &[u8],
    ) -> Result<String> {
        let keys = download.signing_keys.iter().flat_map(|keys| keys.gpg_public_keys.iter().flatten());
        let keys: Vec<&str> = keys.map(|key| key.ascii_armor.as_str()).collect();
        // OpenTofu's registry lacks the keys of many authors, and OpenTofu accepts that from it alone.
        if keys.is_empty()
            && source.host == Registry::OpenTofu.host()
            && !is_on("OPENTOFU_ENFORCE_GPG_VALIDATION")
        {
            return Ok("checksum verified, but the registry has no signing key".to_owned());
        }
        let link = download
            .shasums_signature_url
            .as_deref()
            .ok_or(Error::Untrusted("it is not signed".to_owned()))?;
        let signature = self.0.http.get(&document.link(link)?, None)?.0.body;
        let Signer { id, has_expired } = signer(sums, &signature, &keys)?;
        if has_expired && is_on("OPENTOFU_ENFORCE_GPG_EXPIRATION") {
            return Err(Error::Untrusted(format!(
                "its key {id} has expired, and OPENTOFU_ENFORCE_GPG_EXPIRATION is set"
            )));
        }
        Ok(format!("signed with key {id}{}", if has_expired { ", which has expired" } else { "" }))
    }
}

fn is_on(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| value == "true")
}

impl Supplier for ProviderRegistry<'_> {
    fn versions(&self, source: &ProviderSource) -> Result<Vec<Version>> {
        let Some(document) = self.find(source, &["versions"])? else { return Ok(Vec::new()) };
        let Versions { versions, warnings } = document.json()?;
        for warning in warnings.into_iter().flatten() {
            self.0.progress.step(&format!("The registry warns about {}: {warning:?}", source.short()));
        }
        Ok(versions.iter().flatten().filter_map(|release| parse_version(&release.version)).collect())
    }

    fn package(
        &self,
        source: &ProviderSource,
        version: &Version,
        platform: &Platform,
    ) -> Result<Option<Package>> {
        let (os, arch) = (platform.os.as_str(), platform.arch.as_str());
        let Some(document) = self.find(source, &[&version.to_string(), "download", os, arch])? else {
            return Ok(None);
        };
        let download: Download = document.json()?;
        if (download.os.as_str(), download.arch.as_str()) != (os, arch) {
            return Err(document.invalid("it describes a package for another platform"));
        }
        let spoken = |protocol: &String| {
            parse_version(protocol).is_some_and(|protocol| matches!(protocol.major, 5 | 6))
        };
        if let Some(protocols) =
            download.protocols.as_ref().filter(|all| !all.is_empty() && !all.iter().any(spoken))
        {
            return Err(Error::Unsupported(format!(
                "plugin protocol {}, which version {version} speaks,",
                protocols.join(", ")
            )));
        }

        let sums = self.0.http.get(&document.link(&download.shasums_url)?, None)?.0.body;
        let assurance = self.assurance(source, &document, &download, &sums)?;
        let sums = String::from_utf8_lossy(&sums);
        let listed: Vec<(String, &str)> = sums.lines().filter_map(parse_sum).collect();
        let expected = format!("zh:{}", download.shasum.to_lowercase());
        if !listed.iter().any(|(hash, file)| *hash == expected && *file == download.filename) {
            return Err(Error::Untrusted("its checksum is not in its author's list of checksums".to_owned()));
        }
        Ok(Some(Package {
            location: Location::Remote(Box::new(Request::get(document.link(&download.download_url)?))),
            expected: vec![expected],
            vouched: listed.into_iter().map(|(hash, _)| hash).collect(),
            assurance,
        }))
    }
}

/// A line of `sha256sum`'s output, as a `zh:` checksum and a file name.
fn parse_sum(line: &str) -> Option<(String, &str)> {
    let (sum, file) = line.split_once(' ')?;
    let is_sha256 = sum.len() == 64 && sum.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_sha256.then(|| (format!("zh:{}", sum.to_lowercase()), file.trim().trim_start_matches('*')))
}
