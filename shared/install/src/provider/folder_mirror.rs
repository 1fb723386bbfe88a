//! A filesystem mirror, whose packages are unpacked folders or zip archives.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use nigari_config::parse_version;
use nigari_value::addr::ProviderSource;
use semver::Version;

use super::package::{Location, Package};
use super::search::Supplier;
use crate::Platform;
use crate::error::{AtPath, Result};
use crate::workdir::provider_folder;

pub(super) struct FolderMirror<'a>(pub &'a Path);

pub(super) fn archive_name(source: &ProviderSource, version: &Version, platform: &Platform) -> String {
    format!("terraform-provider-{}_{version}_{platform}.zip", source.name)
}

/// The version and the platform, if this names an archive of that provider.
pub(super) fn parse_archive_name<'a>(provider: &str, file: &'a str) -> Option<(Version, &'a str)> {
    let rest = file.strip_prefix(&format!("terraform-provider-{provider}_"))?.strip_suffix(".zip")?;
    let (version, platform) = rest.split_once('_')?;
    Some((parse_version(version)?, platform))
}

impl FolderMirror<'_> {
    /// Each version that it has, and where its package for the platform is, if it has one.
    fn list(&self, source: &ProviderSource, platform: &Platform) -> Result<Vec<(Version, Option<Location>)>> {
        let folder = provider_folder(self.0, source);
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.at(&folder)?,
        };
        let platform = platform.to_string();
        let read = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            if let Some((version, target)) = parse_archive_name(&source.name, &name) {
                return Some((version, (target == platform).then(|| Location::Archive(entry.path()))));
            }
            let unpacked = entry.path().join(&platform);
            Some((parse_version(&name)?, unpacked.is_dir().then_some(Location::Folder(unpacked))))
        };
        Ok(entries.flatten().filter_map(read).collect())
    }
}

impl Supplier for FolderMirror<'_> {
    fn versions(&self, source: &ProviderSource) -> Result<Vec<Version>> {
        Ok(self.list(source, &Platform::current())?.into_iter().map(|(version, _)| version).collect())
    }

    fn package(
        &self,
        source: &ProviderSource,
        wanted: &Version,
        platform: &Platform,
    ) -> Result<Option<Package>> {
        let location = self
            .list(source, platform)?
            .into_iter()
            .find_map(|(version, location)| location.filter(|_| version == *wanted));
        let assurance = format!("from {}", self.0.display());
        Ok(location.map(|location| Package {
            location,
            expected: Vec::new(),
            vouched: Vec::new(),
            assurance,
        }))
    }
}
