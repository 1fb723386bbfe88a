//! Selects provider versions, installs their packages and keeps the lock file.

mod folder_mirror;
mod network_mirror;
mod package;
mod registry;
mod signature;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use nigari_config::{Constraints, Registry};
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Diagnostics};
use semver::Version;

use self::package::{Fetcher, Package};
use crate::checksum::Checksums;
use crate::cli_config::{Method, Origin, implied_mirrors};
use crate::error::{Error, Result};
use crate::http::shown;
use crate::lock_file::{self, Lock, LockFile};
use crate::workdir::{executable, package_folder, platform_name};
use crate::{Selection, Services, Workdir, parallel, staging};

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

/// A place that offers versions of providers.
trait Supplier {
    /// Empty if it does not know the provider.
    fn versions(&self, source: &ProviderSource) -> Result<Vec<Version>>;

    /// `None` if it has no package of that version for this platform.
    fn package(&self, source: &ProviderSource, version: &Version) -> Result<Option<Package>>;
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

        let checksums = Checksums::open(&self.workdir.data());
        let locks = parallel::map(&Vec::from_iter(&needed), |(source, allowed)| {
            self.install_one(source, allowed, old.providers.get(source), &checksums).map_err(|error| {
                Diagnostic::error("Cannot install a provider", format!("{}: {error}.", source.short()))
            })
        });
        checksums.save();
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
        if let Err(error) = staging::write_file(&self.workdir.root.join(name), new.to_string().as_bytes()) {
            return Some(Diagnostic::error("Cannot write the lock file", format!("{error}.")));
        }
        self.services.progress.step(&format!("Recorded the selections in {name}; commit that file"));
        None
    }

    fn install_one(
        &self,
        source: &ProviderSource,
        allowed: &Constraints,
        locked: Option<&Lock>,
        checksums: &Checksums,
    ) -> Result<Lock> {
        let origins = self.origins(source);
        let version = match locked.filter(|_| self.selection == Selection::Keep) {
            Some(lock) if allowed.allows(&lock.version) => lock.version.clone(),
            Some(Lock { version, .. }) => {
                let cause =
                    format!("it is locked at {version}, but needs {allowed}; run \"nigari init -upgrade\"");
                return Err(Error::Unavailable(cause));
            }
            None => self.newest(source, allowed, &origins)?,
        };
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
        let package = self.package(source, &lock.version, &origins)?;
        let fetcher = Fetcher { services: self.services, checksums, source, name: &name };
        lock.hashes.extend(fetcher.install(&package, &lock, &target, cached.as_deref())?);
        step(format!("Installed {name} ({})", package.assurance));
        Ok(lock)
    }

    fn plugin_cache(&self) -> Option<PathBuf> {
        self.services.config.plugin_cache.clone().filter(|cache| *cache != self.workdir.providers_folder())
    }

    /// The places to ask for a provider, in order.
    fn origins(&self, source: &ProviderSource) -> Vec<Origin> {
        if let Some(methods) = &self.services.config.methods {
            let serving = methods.iter().filter(|method| method.serves(source, self.registry));
            return serving.map(|Method { origin, .. }| origin.clone()).collect();
        }
        let has_it = |folder: &PathBuf| {
            folder_mirror::FolderMirror(folder).versions(source).is_ok_and(|found| !found.is_empty())
        };
        let local: Vec<_> =
            implied_mirrors(self.start).into_iter().filter(has_it).map(Origin::Folder).collect();
        if local.is_empty() { vec![Origin::Direct] } else { local }
    }

    fn supplier<'a>(&'a self, origin: &'a Origin) -> Result<Box<dyn Supplier + 'a>> {
        Ok(match origin {
            Origin::Direct => Box::new(registry::ProviderRegistry(self.services)),
            Origin::Folder(folder) => Box::new(folder_mirror::FolderMirror(folder)),
            Origin::Network(url) => Box::new(network_mirror::NetworkMirror::new(self.services, url)?),
            Origin::Oci => return Err(Error::Unsupported("oci_mirror".to_owned())),
        })
    }

    fn newest(&self, source: &ProviderSource, allowed: &Constraints, origins: &[Origin]) -> Result<Version> {
        let mut versions = BTreeSet::new();
        for origin in origins {
            versions.extend(self.supplier(origin)?.versions(source)?);
        }
        versions.iter().rfind(|version| allowed.allows(version)).cloned().ok_or_else(|| {
            let places = places(source, origins);
            Error::Unavailable(match versions.last() {
                None => format!("it was not found in {places}; check its source in required_providers"),
                Some(newest) if allowed.is_empty() => {
                    format!("{places} has only pre-releases, such as {newest}")
                }
                Some(newest) => format!("no version in {places} meets {allowed}; the newest is {newest}"),
            })
        })
    }

    fn package(&self, source: &ProviderSource, version: &Version, origins: &[Origin]) -> Result<Package> {
        for origin in origins {
            if let Some(package) = self.supplier(origin)?.package(source, version)? {
                return Ok(package);
            }
        }
        let (platform, places) = (platform_name(), places(source, origins));
        Err(Error::Unavailable(format!("version {version} for {platform} was not found in {places}")))
    }
}

fn places(source: &ProviderSource, origins: &[Origin]) -> String {
    let name = |origin: &Origin| match origin {
        Origin::Direct => source.host.to_string(),
        Origin::Folder(folder) => folder.display().to_string(),
        Origin::Network(url) => shown(url),
        Origin::Oci => "oci_mirror".to_owned(),
    };
    if origins.is_empty() {
        return "any method of provider_installation, since none includes it".to_owned();
    }
    origins.iter().map(name).collect::<Vec<_>>().join(" or ")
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
