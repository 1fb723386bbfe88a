//! Selects provider versions, installs their packages and keeps the lock file.

mod folder_mirror;
mod locking;
mod mirroring;
mod network_mirror;
mod oci_mirror;
mod package;
mod registry;
mod search;
mod signature;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nigari_cache::Cache;
use nigari_config::{Constraints, Registry};
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Diagnostics};
use semver::Version;

pub use self::locking::{Authority, ProviderLocker};
pub use self::mirroring::ProviderMirrorer;
use self::package::Fetcher;
pub(crate) use self::package::Installed;
use self::search::{Search, Supplier};
use crate::checksum::Checksums;
use crate::cli_config::{InstallSource, Method, implied_mirrors};
use crate::error::Result;
use crate::lock_file::{self, Lock, LockFile};
use crate::workdir::{executable, package_folder};
use crate::{Platform, Selection, Services, Workdir, parallel, staging};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    Update,
    /// `-lockfile=readonly`.
    ReadOnly,
}

pub struct ProviderInstaller<'a> {
    pub workdir: &'a Workdir,
    pub services: &'a Services<'a>,
    /// The directory in which the command was started, whose `terraform.d/plugins` is an implied mirror.
    pub start: &'a Path,
    pub registry: Registry,
    pub selection: Selection,
    pub lock_mode: LockMode,
}

impl ProviderInstaller<'_> {
    /// Installs these providers and no others. The lock file changes only if all of them succeed.
    pub fn install(&self, mut needed: BTreeMap<ProviderSource, Constraints>) -> Diagnostics {
        let old = match LockFile::read(&self.workdir.root) {
            Ok(old) => old,
            Err(problems) => return problems,
        };
        let mut problems = check_builtins(&needed);
        let mut new = LockFile { maker: Some(self.registry), providers: BTreeMap::new() };
        for (source, folder) in self.services.config.dev_overrides(self.registry) {
            if needed.remove(&source).is_some() {
                self.services.progress.step(&format!("Using {} from {}", source.short(), folder.display()));
                new.providers.extend(old.providers.get(&source).cloned().map(|lock| (source, lock)));
            }
        }
        for source in problems.take(crate::reattach::plugins(self.registry)).unwrap_or_default().into_keys() {
            needed.remove(&source);
            new.providers.extend(old.providers.get(&source).cloned().map(|lock| (source, lock)));
        }
        needed.retain(|source, _| !source.is_builtin());

        let checksums = Checksums::new(Cache::shared());
        let locks = parallel::map(&Vec::from_iter(&needed), |(source, allowed)| {
            let search = Search { services: self.services, source, origins: &self.origins(source) };
            let locked = old.providers.get(source);
            let version = search.version(allowed, locked.filter(|_| self.selection == Selection::Keep))?;
            self.install_one(&search, version, allowed, locked, &checksums)
                .map_err(|error| search.failure("Failed to install provider", &error))
        });
        for (source, lock) in needed.into_keys().zip(locks) {
            new.providers.extend(problems.take(lock).map(|lock| (source, lock)));
        }
        if !problems.has_errors() && new.providers != old.providers {
            problems.extend(self.record(&old, &new));
        }
        problems
    }

    fn record(&self, old: &LockFile, new: &LockFile) -> Option<Diagnostic> {
        let name = lock_file::NAME;
        if self.lock_mode == LockMode::ReadOnly {
            let advice = format!("Run \"nigari init\" without -lockfile=readonly to update {name}.");
            return Some(match new.providers.keys().eq(old.providers.keys()) {
                true => Diagnostic::warning("The lock file lacks some checksums or constraints", advice),
                false => Diagnostic::error("The lock file lists other providers than are needed", advice),
            });
        }
        if let Err(error) = new.write(&self.workdir.root) {
            return Some(error);
        }
        self.services.progress.step(&format!("Recorded the selections in {name}; commit that file"));
        None
    }

    fn install_one(
        &self,
        search: &Search,
        version: Version,
        allowed: &Constraints,
        locked: Option<&Lock>,
        checksums: &Checksums,
    ) -> Result<Lock> {
        let source = search.source;
        let hashes = locked.filter(|lock| lock.version == version).map(|lock| lock.hashes.clone());
        let mut lock = Lock { version, constraints: allowed.clone(), hashes: hashes.unwrap_or_default() };
        let name = format!("{} {}", source.short(), lock.version);
        let step = |text: String| self.services.progress.step(&text);

        let is_locked = |folder: &Path| -> Result<bool> {
            Ok(lock.has_checksums()
                && executable(folder, source).is_ok()
                && lock.hashes.contains(&checksums.package(folder)?))
        };
        let target = package_folder(&self.workdir.providers_folder(), source, &lock.version);
        if is_locked(&target)? {
            step(format!("Keeping {name}"));
            return Ok(lock);
        }
        let cached = self.plugin_cache().map(|cache| package_folder(&cache, source, &lock.version));
        if let Some(cached) = &cached {
            let trusted = self.services.config.trust_plugin_cache && executable(cached, source).is_ok();
            if trusted || is_locked(cached)? {
                lock.hashes.insert(checksums.package(cached)?);
                staging::link(cached, &target)?;
                step(format!("Using {name} from the plugin cache"));
                return Ok(lock);
            }
        }
        let address = format!("{source} {} {:?}", lock.version, self.registry);
        let installed = self.services.packages.providers.get_or_fetch(address, || {
            let package = search.package(&lock.version, &Platform::current())?;
            let fetcher = Fetcher { services: self.services, checksums, source, name: &name };
            fetcher.install(&package, &lock, &target, cached.as_deref())
        })?;
        installed.share(&lock, &target)?;
        lock.hashes.extend(installed.hashes);
        step(format!("Installed {name} ({})", installed.assurance));
        Ok(lock)
    }

    fn plugin_cache(&self) -> Option<PathBuf> {
        self.services.config.plugin_cache.clone().filter(|cache| *cache != self.workdir.providers_folder())
    }

    /// The places to ask for a provider, in order.
    fn origins(&self, source: &ProviderSource) -> Vec<InstallSource> {
        if let Some(methods) = &self.services.config.methods {
            let serving = methods.iter().filter(|method| method.serves(source, self.registry));
            return serving.map(|Method { origin, .. }| origin.clone()).collect();
        }
        let has_it = |folder: &PathBuf| {
            folder_mirror::FolderMirror(folder).versions(source).is_ok_and(|found| !found.is_empty())
        };
        let local: Vec<_> =
            implied_mirrors(self.start).into_iter().filter(has_it).map(InstallSource::Folder).collect();
        if local.is_empty() { vec![InstallSource::Direct] } else { local }
    }
}

fn check_builtins(needed: &BTreeMap<ProviderSource, Constraints>) -> Diagnostics {
    let problem = |(source, allowed): (&ProviderSource, &Constraints)| {
        let cause = match () {
            () if *source != ProviderSource::builtin() => "is not a built-in provider",
            () if !allowed.is_empty() => "is built in, so it takes no version constraint",
            () => return None,
        };
        Some(Diagnostic::error("Invalid provider requirement", format!("{source} {cause}.")))
    };
    needed.iter().filter(|(source, _)| source.is_builtin()).filter_map(problem).collect()
}
