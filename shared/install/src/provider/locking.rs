//! `providers lock`: records the checksums of packages for any platforms, and installs none.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nigari_config::{Constraints, Registry};
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Diagnostics};

use super::package::Fetcher;
use super::search::Search;
use crate::checksum::Checksums;
use crate::cli_config::InstallSource;
use crate::error::{AtPath, Result};
use crate::lock_file::{Lock, LockFile};
use crate::{Platform, Services, Workdir, parallel};

/// Whose word is taken for a package. The CLI configuration's `provider_installation` plays no part.
pub enum Authority {
    Registry,
    FilesystemMirror(PathBuf),
    NetworkMirror(String),
}

pub struct ProviderLocker<'a> {
    pub workdir: &'a Workdir,
    pub services: &'a Services<'a>,
    pub registry: Registry,
    pub authority: Authority,
    pub platforms: &'a [Platform],
}

impl ProviderLocker<'_> {
    /// Says whether the lock file has changed, which it does only if all succeed. Other providers stay in it.
    pub fn lock(&self, needed: &BTreeMap<ProviderSource, Constraints>) -> Result<bool, Diagnostics> {
        let origins = [match &self.authority {
            Authority::Registry => InstallSource::Direct,
            Authority::FilesystemMirror(folder) => InstallSource::Folder(folder.clone()),
            Authority::NetworkMirror(url) => InstallSource::network(url, false)
                .map_err(|cause| Diagnostic::error("Invalid -net-mirror", cause))?,
        }];
        let old = LockFile::read(&self.workdir.root)?;
        let needed = Vec::from_iter(needed.iter().filter(|(source, _)| !source.is_builtin()));
        let locks = parallel::map(&needed, |(source, allowed)| {
            let (search, locked) =
                (Search { services: self.services, source, origins: &origins }, old.providers.get(source));
            let version = search.version(allowed, locked)?;
            let mut lock =
                Lock { version, constraints: Constraints::clone(allowed), hashes: Default::default() };
            let hashes: Result<Vec<_>> =
                self.platforms.iter().map(|platform| self.hashes(&search, &lock, platform)).collect();
            lock.hashes
                .extend(hashes.map_err(|error| search.failure("Cannot lock a provider", &error))?.concat());
            lock.hashes.extend(locked.iter().flat_map(|old| old.hashes.clone()));
            Ok::<_, Diagnostic>((ProviderSource::clone(source), lock))
        });
        let (mut new, mut problems) =
            (LockFile { maker: Some(self.registry), ..old.clone() }, Diagnostics::new());
        new.providers.extend(locks.into_iter().filter_map(|lock| problems.take(lock)));
        if problems.has_errors() {
            return Err(problems);
        }
        let has_changed = new.providers != old.providers;
        if has_changed {
            new.write(&self.workdir.root)?;
        }
        Ok(has_changed)
    }

    /// `lock` has no checksums, since those of other platforms say nothing of this one.
    fn hashes(&self, search: &Search, lock: &Lock, platform: &Platform) -> Result<Vec<String>> {
        let package = search.package(&lock.version, platform)?;
        let scratch = tempfile::tempdir().at(&std::env::temp_dir())?;
        let name = format!("{} {} for {platform}", search.source.short(), lock.version);
        let checksums = Checksums::new(None);
        let fetcher =
            Fetcher { services: self.services, checksums: &checksums, source: search.source, name: &name };
        let hashes = fetcher.install(&package, lock, &scratch.path().join("package"), None)?.hashes;
        self.services.progress.step(&format!("Checked {name} ({})", package.assurance));
        Ok(hashes)
    }
}
