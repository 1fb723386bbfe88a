//! `providers mirror`: fills a folder that serves as a filesystem mirror, and over HTTPS as a network mirror.

use std::collections::BTreeMap;
use std::path::Path;

use nigari_config::Constraints;
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Diagnostics};
use semver::Version;
use serde_json::json;
use walkdir::WalkDir;

use super::folder_mirror::{archive_name, parse_archive_name};
use super::package::{Location, check};
use super::search::Search;
use crate::cli_config::InstallSource;
use crate::error::{AtPath, Error, Result};
use crate::lock_file::{self, LockFile};
use crate::staging::{self, Staging};
use crate::workdir::provider_folder;
use crate::{Platform, Services, Workdir, checksum, netrc, parallel};

const FAILED: &str = "Cannot mirror a provider";

pub struct ProviderMirrorer<'a> {
    pub workdir: &'a Workdir,
    pub services: &'a Services<'a>,
    pub folder: &'a Path,
    pub platforms: &'a [Platform],
}

impl ProviderMirrorer<'_> {
    /// Adds these providers from their registries, at their locked versions if there is a lock file.
    pub fn mirror(&self, needed: &BTreeMap<ProviderSource, Constraints>) -> Result<(), Diagnostics> {
        let locks = LockFile::read(&self.workdir.root)?.providers;
        let needed = Vec::from_iter(needed.iter().filter(|(source, _)| !source.is_builtin()));
        let outcomes = parallel::map(&needed, |(source, allowed)| {
            let search = Search { services: self.services, source, origins: &[InstallSource::Direct] };
            if !locks.is_empty() && !locks.contains_key(source) {
                let cause = format!("it is not in {}; run \"nigari init\"", lock_file::NAME);
                return Err(search.failure(FAILED, &Error::Unavailable(cause)));
            }
            let version = search.version(allowed, locks.get(source))?;
            let mut added = self.platforms.iter().map(|platform| self.add(&search, &version, platform));
            added.try_for_each(|outcome| outcome.map_err(|error| search.failure(FAILED, &error)))
        });
        let indexed =
            write_indexes(self.folder).map_err(|error| Diagnostic::error(FAILED, format!("{error}.")));
        let problems: Diagnostics = outcomes.into_iter().chain([indexed]).filter_map(Result::err).collect();
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    fn add(&self, search: &Search, version: &Version, platform: &Platform) -> Result<()> {
        let (source, package) = (search.source, search.package(version, platform)?);
        let Location::Remote(request) = package.location else {
            return Err(Error::Unavailable("its registry gives no download".to_owned()));
        };
        let name = format!("{} {version} for {platform}", source.short());
        let staging = Staging::beside(
            &provider_folder(self.folder, source).join(archive_name(source, version, platform)),
        )?;
        self.services.http.download(
            &netrc::request(request.url)?,
            &staging.content(),
            &name,
            self.services.progress,
        )?;
        let hash = format!("zh:{}", checksum::sha256(&staging.content())?);
        check(&package.expected, &[&hash], "that its registry gives")?;
        staging.commit()?;
        self.services.progress.step(&format!("Mirrored {name} ({})", package.assurance));
        Ok(())
    }
}

/// Describes all the archives in a mirror, also those of earlier commands, as the network mirror protocol does.
fn write_indexes(mirror: &Path) -> Result<()> {
    let mut providers = BTreeMap::<_, BTreeMap<String, BTreeMap<String, serde_json::Value>>>::new();
    for entry in WalkDir::new(mirror).follow_links(true).min_depth(4).max_depth(4).into_iter().flatten() {
        let (file, folder) = (entry.file_name().to_string_lossy(), entry.path().with_file_name(""));
        let provider = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if let Some((version, platform)) = parse_archive_name(&provider, &file) {
            let archive = json!({ "hashes": [checksum::zip(entry.path())?], "url": file });
            let versions = providers.entry(folder).or_default();
            versions.entry(version.to_string()).or_default().insert(platform.to_owned(), archive);
        }
    }
    for (folder, versions) in providers {
        let write = |name: &str, document: serde_json::Value| {
            let path = folder.join(format!("{name}.json"));
            staging::write_file(&path, &serde_json::to_vec_pretty(&document).at(&path)?)
        };
        versions
            .iter()
            .try_for_each(|(version, archives)| write(version, json!({ "archives": archives })))?;
        let listed = BTreeMap::from_iter(versions.keys().map(|version| (version, json!({}))));
        write("index", json!({ "versions": listed }))?;
    }
    Ok(())
}
