//! Fetches one provider package, and puts it in place only once it matches its checksums.

use std::path::{Path, PathBuf};

use nigari_http::Request;
use nigari_value::addr::ProviderSource;

use crate::Services;
use crate::archive::{self, Format};
use crate::checksum::{self, Checksums};
use crate::error::{Error, Result};
use crate::lock_file::{self, Lock, is_checkable};
use crate::staging::{self, Staging};
use crate::workdir::executable;

pub(super) struct Package {
    pub location: Location,
    /// If there are any, the package must match one.
    pub expected: Vec<String>,
    /// Its supplier's checksums for all platforms, which the lock file takes once the package has matched.
    pub vouched: Vec<String>,
    /// Why the package is believed, for display.
    pub assurance: String,
}

pub(super) enum Location {
    Folder(PathBuf),
    Archive(PathBuf),
    Remote(Box<Request<'static>>),
}

/// A package that has matched its checksums, and is in one working directory.
#[derive(Clone)]
pub(crate) struct Installed {
    target: PathBuf,
    /// The checksums that it was seen to have.
    found: Vec<String>,
    /// Those to record.
    pub hashes: Vec<String>,
    pub assurance: String,
}

impl Installed {
    /// Puts it into a further directory, which does not come to depend on the first.
    pub(super) fn share(&self, lock: &Lock, target: &Path) -> Result<()> {
        if target == self.target {
            return Ok(());
        }
        check(&lock.hashes, &Vec::from_iter(&self.found), &format!("in {}", lock_file::NAME))?;
        match self.target.read_link() {
            Ok(mirrored) => staging::link(&mirrored, target),
            Err(_) => staging::hard_link_folder(&self.target, target),
        }
    }
}

pub(super) struct Fetcher<'a> {
    pub services: &'a Services<'a>,
    pub checksums: &'a Checksums,
    pub source: &'a ProviderSource,
    pub name: &'a str,
}

impl Fetcher<'_> {
    /// Installs at `target`, by way of `cached` if there is a plugin cache.
    pub fn install(
        &self,
        package: &Package,
        lock: &Lock,
        target: &Path,
        cached: Option<&Path>,
    ) -> Result<Installed> {
        if let Location::Folder(folder) = &package.location {
            let installed = self.verify(folder, None, package, lock, target)?;
            staging::link(folder, target)?;
            return Ok(installed);
        }
        let staging = Staging::beside(cached.unwrap_or(target))?;
        let archive = match &package.location {
            Location::Remote(request) => {
                let download = staging.scratch("package.zip");
                self.services.http.download(request, &download, self.name, self.services.progress)?;
                download
            }
            Location::Archive(path) | Location::Folder(path) => path.clone(),
        };
        let archive_sum = self.checksums.file(&archive)?;
        let archive_hash = format!("zh:{archive_sum}");
        if !package.expected.iter().any(|hash| hash.starts_with("h1:")) {
            // Without a checksum of the files there is no reason to open an archive that does not match.
            check(&package.expected, &[&archive_hash], "that its supplier gives")?;
        }
        archive::unpack(&archive, Format::Zip, &staging.content())?;
        if self.checksums.file(&archive)? == archive_sum {
            self.checksums.unpacked(&staging.content(), &archive_sum)?;
        }
        let installed =
            self.verify(&staging.content(), Some((&archive, archive_hash)), package, lock, target)?;
        // Another directory may be running the cached copy.
        let same =
            |cached: &Path| self.checksums.package(cached).is_ok_and(|hash| installed.hashes.contains(&hash));
        if !cached.is_some_and(same) {
            staging.commit()?;
        }
        cached.map_or(Ok(()), |cached| staging::link(cached, target))?;
        Ok(installed)
    }

    fn verify(
        &self,
        folder: &Path,
        archive: Option<(&Path, String)>,
        package: &Package,
        lock: &Lock,
        target: &Path,
    ) -> Result<Installed> {
        let (archive, archive_hash) = archive.unzip();
        let files_hash = self.checksums.package(folder)?;
        let found: Vec<_> = archive_hash.iter().chain([&files_hash]).collect();
        check(&package.expected, &found, "that its supplier gives").or_else(|mismatch| match archive {
            Some(archive) if package.expected.contains(&checksum::zip(archive)?) => Ok(()),
            _ => Err(mismatch),
        })?;
        check(&lock.hashes, &found, &format!("in {}", lock_file::NAME))?;
        executable(folder, self.source)?;
        let found = found.into_iter().cloned().collect();
        let confirmed = archive_hash.filter(|hash| package.expected.contains(hash));
        let hashes = package.vouched.iter().cloned().chain(confirmed).chain([files_hash]).collect();
        Ok(Installed { target: target.to_owned(), found, hashes, assurance: package.assurance.clone() })
    }
}

pub(super) fn check<'a>(
    expected: impl IntoIterator<Item = &'a String>,
    found: &[&String],
    whose: &str,
) -> Result<()> {
    let mut expected = expected.into_iter().filter(|hash| is_checkable(hash)).peekable();
    if expected.peek().is_none() || expected.any(|hash| found.contains(&hash)) {
        return Ok(());
    }
    Err(Error::Untrusted(format!("it matches no checksum {whose}")))
}
