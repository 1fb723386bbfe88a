//! Looks for a provider's versions and packages in a list of places.

use std::collections::BTreeSet;

use nigari_config::Constraints;
use nigari_value::Diagnostic;
use nigari_value::addr::ProviderSource;
use semver::Version;

use super::folder_mirror::FolderMirror;
use super::network_mirror::NetworkMirror;
use super::oci_mirror::OciMirror;
use super::package::Package;
use super::registry::ProviderRegistry;
use crate::cli_config::InstallSource;
use crate::error::{Error, Result};
use crate::http::shown;
use crate::lock_file::Lock;
use crate::{Platform, Services};

/// A place that offers versions of providers.
pub(super) trait Supplier {
    /// Empty if it does not know the provider.
    fn versions(&self, source: &ProviderSource) -> Result<Vec<Version>>;

    /// `None` if it has no package of that version for that platform.
    fn package(
        &self,
        source: &ProviderSource,
        version: &Version,
        platform: &Platform,
    ) -> Result<Option<Package>>;
}

pub(super) struct Search<'a> {
    pub services: &'a Services<'a>,
    pub source: &'a ProviderSource,
    /// In the order in which they are asked.
    pub origins: &'a [InstallSource],
}

impl Search<'_> {
    /// The locked version, or else the newest that is allowed.
    pub fn version(&self, allowed: &Constraints, locked: Option<&Lock>) -> Result<Version, Diagnostic> {
        let version = match locked {
            Some(lock) if allowed.allows(&lock.version) => Ok(lock.version.clone()),
            Some(Lock { version, .. }) => Err(Error::Unavailable(format!(
                "it is locked at {version}, but needs {allowed}; run \"nigari init -upgrade\""
            ))),
            None => self.newest(allowed),
        };
        version.map_err(|error| self.failure("Failed to query available provider packages", &error))
    }

    pub fn package(&self, version: &Version, platform: &Platform) -> Result<Package> {
        for origin in self.origins {
            if let Some(package) = self.supplier(origin)?.package(self.source, version, platform)? {
                return Ok(package);
            }
        }
        Err(Error::Unavailable(format!(
            "version {version} for {platform} was not found in {}",
            self.places()
        )))
    }

    pub fn failure(&self, summary: &str, error: &Error) -> Diagnostic {
        Diagnostic::error(summary, format!("{}: {error}.", self.source.short()))
    }

    fn newest(&self, allowed: &Constraints) -> Result<Version> {
        let mut versions = BTreeSet::new();
        for origin in self.origins {
            versions.extend(self.supplier(origin)?.versions(self.source)?);
        }
        versions.iter().rfind(|version| allowed.allows(version)).cloned().ok_or_else(|| {
            let places = self.places();
            Error::Unavailable(match versions.last() {
                None => format!("it was not found in {places}; check its source in required_providers"),
                Some(newest) if allowed.is_empty() => {
                    format!("{places} has only pre-releases, such as {newest}")
                }
                Some(newest) => format!("no version in {places} meets {allowed}; the newest is {newest}"),
            })
        })
    }

    fn supplier<'a>(&'a self, origin: &'a InstallSource) -> Result<Box<dyn Supplier + 'a>> {
        let services = self.services;
        Ok(match origin {
            InstallSource::Direct => Box::new(ProviderRegistry(services)),
            InstallSource::Folder(folder) => Box::new(FolderMirror(folder)),
            InstallSource::Network { url, is_trusted } => {
                Box::new(NetworkMirror::new(services, url, *is_trusted)?)
            }
            InstallSource::Oci(template) => Box::new(OciMirror { services, template }),
        })
    }

    fn places(&self) -> String {
        let name = |origin: &InstallSource| match origin {
            InstallSource::Direct => self.source.host.to_string(),
            InstallSource::Folder(folder) => folder.display().to_string(),
            InstallSource::Network { url, .. } => shown(url),
            InstallSource::Oci(template) => {
                template.address(self.source).map_or_else(|cause| cause, |found| found.to_string())
            }
        };
        if self.origins.is_empty() {
            return "any method of provider_installation, since none includes it".to_owned();
        }
        self.origins.iter().map(name).collect::<Vec<_>>().join(" or ")
    }
}
