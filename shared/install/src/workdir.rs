//! A working directory, and the providers that are installed in it.

use std::fs;
use std::path::{Path, PathBuf};

use nigari_cache::Cache;
use nigari_config::{Config, Registry};
use nigari_graph::Plugin;
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Diagnostics};
use semver::Version;

use crate::checksum::Checksums;
use crate::error::{AtPath, Error, Result};
use crate::lock_file::{self, Lock, LockFile};
use crate::{CliConfig, Platform, parallel};

#[derive(Debug, Clone)]
pub struct Workdir {
    pub(crate) root: PathBuf,
    /// As it was given: relative to `root`, or absolute.
    pub(crate) data_dir: PathBuf,
}

impl Workdir {
    pub fn new(root: impl Into<PathBuf>, data_dir: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), data_dir: data_dir.into() }
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.root.join(&self.data_dir)
    }

    pub(crate) fn providers_folder(&self) -> PathBuf {
        self.data().join("providers")
    }

    /// The registry that addresses without a host belong to here.
    pub fn registry(&self) -> Registry {
        self.locked_registry().unwrap_or_default()
    }

    /// What the lock file shows of the tool that made it. A fault in the file is reported when it is used.
    pub fn locked_registry(&self) -> Option<Registry> {
        let file = LockFile::read(&self.root).ok()?;
        file.maker.or_else(|| Registry::of(file.providers.keys()))
    }

    /// The version of each provider in the lock file.
    pub fn locked_versions(&self) -> Result<Vec<(ProviderSource, String)>, Diagnostics> {
        let locks = LockFile::read(&self.root)?.providers;
        Ok(locks.into_iter().map(|(source, lock)| (source, lock.version.to_string())).collect())
    }

    /// Every locked provider, checked against its checksums, those of `dev_overrides`, and those that run already.
    /// With a configuration, it is an error if they do not meet its requirements.
    pub fn plugins(
        &self,
        config: Option<&Config>,
        cli_config: &CliConfig,
    ) -> Result<Vec<Plugin>, Diagnostics> {
        let mut locks = LockFile::read(&self.root)?.providers;
        let registry = config.map_or_else(|| self.registry(), |config| config.snapshot.registry);
        let running = crate::reattach::plugins(registry)?;
        let mut overrides = cli_config.dev_overrides(registry);
        overrides.retain(|source, _| !running.contains_key(source));
        let is_elsewhere = |source: &_| overrides.contains_key(source) || running.contains_key(source);
        locks.retain(|source, _| !is_elsewhere(source));

        let mut problems = Diagnostics::new();
        for (source, allowed) in config.map(Config::providers).unwrap_or_default() {
            let cause = match locks.get(&source) {
                _ if source.is_builtin() || is_elsewhere(&source) => continue,
                Some(lock) if allowed.allows(&lock.version) => continue,
                Some(lock) => format!(
                    "is locked at {}, but needs {allowed}. Run \"nigari init -upgrade\"",
                    lock.version
                ),
                None => format!("is not in {}. Run \"nigari init\"", lock_file::NAME),
            };
            problems.push(Diagnostic::error("Provider not installed", format!("{source} {cause}.")));
        }

        let checksums = Checksums::new(Cache::shared());
        let locked = parallel::map(&Vec::from_iter(&locks), |(source, lock)| {
            self.locked_plugin(source, lock, &checksums).map_err(|error| {
                let detail = format!("{source} {}: {error}. Run \"nigari init\".", lock.version);
                Diagnostic::error("Cannot use an installed provider", detail)
            })
        });
        let overridden = overrides.iter().map(|(source, folder)| {
            let failed =
                |error| Diagnostic::error("Cannot use a dev_overrides entry", format!("{source}: {error}."));
            plugin(source, "0.0.0-dev".to_owned(), folder, &checksums).map_err(failed)
        });
        let found = locked.into_iter().chain(overridden).filter_map(|found| problems.take(found));
        let plugins = found.chain(running.values().cloned()).collect();
        if problems.has_errors() { Err(problems) } else { Ok(plugins) }
    }

    fn locked_plugin(&self, source: &ProviderSource, lock: &Lock, checksums: &Checksums) -> Result<Plugin> {
        let folder = package_folder(&self.providers_folder(), source, &lock.version);
        if !folder.is_dir() {
            return Err(Error::Unavailable(format!("it is not in {}", self.data_dir.display())));
        }
        if lock.has_checksums() && !lock.hashes.contains(&checksums.package(&folder)?) {
            return Err(Error::Untrusted(format!("it matches no checksum in {}", lock_file::NAME)));
        }
        plugin(source, lock.version.to_string(), &folder, checksums)
    }
}

fn plugin(source: &ProviderSource, version: String, folder: &Path, checksums: &Checksums) -> Result<Plugin> {
    let executable = executable(folder, source)?;
    let sha256 = checksums.file(&executable)?;
    Ok(Plugin { source: source.clone(), version, sha256, executable, traits: None, reattach: None })
}

pub fn platform_name() -> String {
    Platform::current().to_string()
}

/// Where a data directory, a plugin cache or a mirror keeps all versions of a provider.
pub(crate) fn provider_folder(base: &Path, source: &ProviderSource) -> PathBuf {
    base.join(source.to_string())
}

pub(crate) fn package_folder(base: &Path, source: &ProviderSource, version: &Version) -> PathBuf {
    provider_folder(base, source).join(version.to_string()).join(platform_name())
}

pub(crate) fn executable(folder: &Path, source: &ProviderSource) -> Result<PathBuf> {
    let prefix = format!("terraform-provider-{}", source.name);
    let is_named = |name: &str| {
        name.strip_prefix(&prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
    };
    let entries = fs::read_dir(folder).at(folder)?.flatten();
    let named =
        entries.filter(|entry| entry.file_name().to_str().is_some_and(is_named)).map(|entry| entry.path());
    let first = named.filter(|path| path.is_file()).min();
    first.ok_or_else(|| Error::Unavailable(format!("its package has no file named {prefix}")))
}
