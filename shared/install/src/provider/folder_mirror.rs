//! A filesystem mirror, whose packages are unpacked folders or zip archives.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use nigari_config::parse_version;
use nigari_value::addr::ProviderSource;
use semver::Version;

use super::Supplier;
use super::package::{Location, Package};
use crate::error::{AtPath, Result};
use crate::workdir::{platform_name, provider_folder};

pub(super) struct FolderMirror<'a>(pub &'a Path);

impl FolderMirror<'_> {
    /// Each version that it has, and where its package for this platform is, if it has one.
    fn list(&self, source: &ProviderSource) -> Result<Vec<(Version, Option<Location>)>> {
        let folder = provider_folder(self.0, source);
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.at(&folder)?,
        };
        let (prefix, platform) = (format!("terraform-provider-{}_", source.name), platform_name());
        let read = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let (version, location) =
                match name.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(".zip")) {
                    Some(packed) => {
                        let (version, target) = packed.split_once('_')?;
                        (version, (target == platform).then(|| Location::Archive(entry.path())))
                    }
                    None => {
                        let unpacked = entry.path().join(&platform);
                        (name.as_str(), unpacked.is_dir().then_some(Location::Folder(unpacked)))
                    }
                };
            Some((parse_version(version)?, location))
        };
        Ok(entries.flatten().filter_map(read).collect())
    }
}

impl Supplier for FolderMirror<'_> {
    fn versions(&self, source: &ProviderSource) -> Result<Vec<Version>> {
        Ok(self.list(source)?.into_iter().map(|(version, _)| version).collect())
    }

    fn package(&self, source: &ProviderSource, wanted: &Version) -> Result<Option<Package>> {
        let location = self
            .list(source)?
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
