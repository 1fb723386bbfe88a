//! Installs the modules that a configuration calls, and keeps the manifest of where they are.

mod bucket;
mod fetch;
mod gcs;
mod git;
mod oci;
mod packed;
mod registry;
mod s3;
mod template;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use globset::Glob;
use nigari_config::testing::{Rigour, Suite};
use nigari_config::{
    Constraints, InstalledModule, LoadOptions, Loaded, Locator, Manifest, ModuleRequest, ModuleSource,
    Registry, RemoteSource, clean_path,
};
use nigari_value::Diagnostic;
use semver::Version;

pub use self::template::copy_module;
use crate::error::{AtPath, Error, Result};
use crate::{Selection, Services, Workdir, parallel, staging};

/// How many symbolic links the path to a local module may pass through.
const MAX_LINKS: usize = 40;

pub struct ModuleInstaller<'a> {
    workdir: &'a Workdir,
    services: &'a Services<'a>,
    selection: Selection,
    manifest: Manifest,
    /// What this run has fetched, so that a package that is called many times is downloaded once.
    fetched: HashMap<String, Fetched>,
}

#[derive(Clone)]
pub(crate) struct Fetched {
    folder: PathBuf,
    /// Where the package's own address said its root is.
    subdir: String,
}

/// A remote module that has to be installed.
struct Wanted {
    source: RemoteSource,
    version: Option<Version>,
    /// That of its registry, if the registry wants it sent with the download.
    token: Option<String>,
}

impl Wanted {
    /// `None` for a local module.
    fn of(services: &Services, source: &ModuleSource, allowed: &Constraints) -> Result<Option<Self>> {
        Ok(match source {
            ModuleSource::Local(_) => None,
            ModuleSource::Remote(source) => Some(Self { source: source.clone(), version: None, token: None }),
            ModuleSource::Registry { package, subdir } => {
                let selected = registry::select(services, package, allowed)?;
                Some(Self { source: selected.source.join(subdir)?, ..selected })
            }
        })
    }

    /// See [`fetch::fetch`].
    fn fetch(&self, services: &Services, target: &Path, name: &str) -> Result<String> {
        match &self.token {
            Some(token) => fetch::fetch_with_token(services, &self.source.url, token, target, name)
                .map(|()| String::new()),
            None => fetch::fetch(services, &self.source, target, name),
        }
    }

    fn package(&self) -> String {
        RemoteSource { subdir: String::new(), ..self.source.clone() }.to_string()
    }
}

impl<'a> ModuleInstaller<'a> {
    pub fn new(workdir: &'a Workdir, services: &'a Services<'a>, selection: Selection) -> Self {
        // A damaged manifest is made anew, with all that it listed.
        let manifest = Manifest::read(&workdir.data()).unwrap_or_default();
        Self { workdir, services, selection, manifest, fetched: HashMap::new() }
    }

    /// Loads the configuration with the test files of the folder `tests`, installing each module on the way.
    pub fn install(mut self, options: &LoadOptions, tests: &str) -> Loaded<Suite> {
        let mut loaded = Suite::locate(&self.workdir.root, &mut self, tests, options, Rigour::Install);
        if let Err(error) = self.save_manifest() {
            loaded
                .diagnostics
                .push(Diagnostic::error("Cannot record the installed modules", format!("{error}.")));
            loaded.value = None;
        }
        loaded
    }

    fn save_manifest(&mut self) -> Result<()> {
        if self.manifest.modules.is_empty() {
            return Ok(());
        }
        self.manifest
            .modules
            .insert(String::new(), InstalledModule { dir: ".".to_owned(), ..Default::default() });
        let path = Manifest::path(&self.workdir.data());
        let bytes = self.manifest.to_json().at(&path)?;
        if fs::read(&path).is_ok_and(|old| old == bytes) {
            Ok(())
        } else {
            staging::write_file(&path, &bytes)
        }
    }

    /// The folder for remote packages, as the manifest spells it.
    fn packages_dir(&self) -> String {
        clean_path(&self.workdir.data_dir.join("modules").to_string_lossy())
    }

    fn package_folder(&self, request: &ModuleRequest<'_>) -> PathBuf {
        self.workdir.root.join(self.packages_dir()).join(&request.key)
    }

    /// The remote package to install for a request, unless its module is local or is there already.
    fn resolve(&self, request: &ModuleRequest<'_>, registry: Registry) -> Result<Option<Wanted>> {
        let installed = self
            .manifest
            .find(request, registry)
            .is_ok_and(|found| self.workdir.root.join(&found.dir).is_dir());
        if installed && self.selection == Selection::Keep {
            return Ok(None);
        }
        Wanted::of(self.services, &request.call.source, &request.call.version.clone().unwrap_or_default())
    }

    /// Fetches each new package into the folder of the first request that wants it.
    fn fetch_all(&mut self, wanted: &[(&ModuleRequest<'_>, &Wanted)]) -> HashMap<String, String> {
        let mut new = HashMap::new();
        for (request, wanted) in
            wanted.iter().filter(|(_, wanted)| !self.fetched.contains_key(&wanted.package()))
        {
            new.entry(wanted.package()).or_insert((*request, *wanted));
        }
        let new = Vec::from_iter(new);
        let results = parallel::map(&new, |(package, (request, wanted))| {
            self.services.packages.modules.get_or_fetch(package.clone(), || {
                let folder = self.package_folder(request);
                let subdir = wanted.fetch(self.services, &folder, &request.key)?;
                Ok(Fetched { folder, subdir })
            })
        });
        let mut failures = HashMap::new();
        for ((package, _), result) in new.into_iter().zip(results) {
            match result {
                Ok(fetched) => drop(self.fetched.insert(package, fetched)),
                Err(error) => drop(failures.insert(package, error.to_string())),
            }
        }
        failures
    }

    fn place_remote(
        &self,
        request: &ModuleRequest<'_>,
        wanted: &Wanted,
        fetched: &Fetched,
    ) -> Result<String> {
        let folder = self.package_folder(request);
        if fetched.folder != folder {
            staging::copy_folder(&fetched.folder, &folder)?;
        }
        let subdir = expand_subdir(&folder, &format!("{}/{}", fetched.subdir, wanted.source.subdir))?;
        Ok(clean_path(&format!("{}/{}/{subdir}", self.packages_dir(), request.key)))
    }

    fn place_local(&self, request: &ModuleRequest<'_>, path: &str) -> Result<String> {
        let dir = clean_path(&format!("{}/{path}", request.caller_dir));
        let packages = format!("{}/", self.packages_dir());
        let package_of = |dir: &str| Some(dir.strip_prefix(&packages)?.split('/').next()?.to_owned());
        if package_of(request.caller_dir).is_some_and(|package| Some(package) != package_of(&dir)) {
            return Err(Error::Unavailable(format!(
                "the path {path} leads out of the package that holds the call"
            )));
        }
        let dir = follow_links(&self.workdir.root, dir);
        fs::read_dir(self.workdir.root.join(&dir)).at(Path::new(&dir))?;
        Ok(dir)
    }

    fn place(
        &mut self,
        request: &ModuleRequest<'_>,
        wanted: Option<&Wanted>,
        failures: &HashMap<String, String>,
    ) -> Result<String> {
        let dir = match (wanted, &request.call.source) {
            (Some(wanted), _) => match self.fetched.get(&wanted.package()) {
                Some(fetched) => self.place_remote(request, wanted, fetched)?,
                None => {
                    return Err(Error::Unavailable(
                        failures.get(&wanted.package()).cloned().unwrap_or_default(),
                    ));
                }
            },
            (None, ModuleSource::Local(path)) => self.place_local(request, path)?,
            (None, _) => {
                return Ok(self
                    .manifest
                    .modules
                    .get(&request.key)
                    .map(|kept| kept.dir.clone())
                    .unwrap_or_default());
            }
        };
        let installed = InstalledModule {
            key: request.key.clone(),
            source: request.call.source.to_string(),
            version: wanted.and_then(|wanted| wanted.version.as_ref()).map(Version::to_string),
            dir: dir.clone(),
        };
        if self.manifest.modules.get(&request.key) != Some(&installed) {
            let version = installed.version.iter().map(|version| format!(" {version}")).collect::<String>();
            self.services.progress.step(&format!("Module {}{version} is in {dir}", request.key));
            self.manifest.modules.insert(request.key.clone(), installed);
        }
        Ok(dir)
    }
}

impl Locator for ModuleInstaller<'_> {
    fn locate(
        &mut self,
        requests: &[ModuleRequest<'_>],
        registry: Registry,
    ) -> Vec<Result<String, Diagnostic>> {
        let resolved = parallel::map(requests, |request| self.resolve(request, registry));
        let wanted: Vec<_> = (requests.iter().zip(&resolved))
            .filter_map(|(request, resolved)| Some((request, resolved.as_ref().ok()?.as_ref()?)))
            .collect();
        let failed = |request: &ModuleRequest<'_>, error: &Error| {
            Diagnostic::error("Cannot install a module", format!("module.{}: {error}.", request.call.name))
        };
        // If the command is interrupted, no record may describe a folder that has been replaced.
        let replaced =
            wanted.iter().filter_map(|(request, _)| self.manifest.modules.remove(&request.key)).count();
        if replaced > 0
            && let Err(error) = self.save_manifest()
        {
            return requests.iter().map(|request| Err(failed(request, &error))).collect();
        }
        let failures = self.fetch_all(&wanted);
        let place = |(request, resolved): (&ModuleRequest<'_>, &Result<Option<Wanted>>)| match resolved {
            Ok(wanted) => {
                self.place(request, wanted.as_ref(), &failures).map_err(|error| failed(request, &error))
            }
            Err(error) => Err(failed(request, error)),
        };
        requests.iter().zip(&resolved).map(place).collect()
    }
}

/// Finds a folder of a package. A part with `*` must match exactly one name.
fn expand_subdir(package: &Path, pattern: &str) -> Result<String> {
    let absent = || {
        Error::Unavailable(format!(
            "its package does not have exactly one folder {}",
            clean_path(&format!("./{pattern}"))
        ))
    };
    let mut found = PathBuf::new();
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let matcher = Glob::new(part).map_err(|_| absent())?.compile_matcher();
        let entries = fs::read_dir(package.join(&found)).map_err(|_| absent())?.flatten();
        let mut matching =
            entries.filter(|entry| matcher.is_match(entry.file_name()) && entry.path().is_dir());
        let (Some(only), None) = (matching.next(), matching.next()) else { return Err(absent()) };
        found.push(only.file_name());
    }
    Ok(found.to_string_lossy().into_owned())
}

/// Replaces each link in a path by its target, which keeps a relative path relative where it can.
/// `path.module`, and the meaning of `../` in that module's own calls, follow from the result.
fn follow_links(root: &Path, mut dir: String) -> String {
    for _ in 0..MAX_LINKS {
        let path = Path::new(&dir);
        let links = path.ancestors().filter_map(|link| Some((link, fs::read_link(root.join(link)).ok()?)));
        let Some((link, target)) = links.filter(|(link, _)| link.file_name().is_some()).last() else { break };
        let followed = link.with_file_name("").join(target).join(path.strip_prefix(link).unwrap_or(path));
        dir = clean_path(&followed.to_string_lossy());
    }
    dir
}
