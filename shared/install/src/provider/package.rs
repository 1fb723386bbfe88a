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

pub(super) struct Fetcher<'a> {
    pub services: &'a Services<'a>,
    pub checksums: &'a Checksums,
    pub source: &'a ProviderSource,
    pub name: &'a str,
}

impl Fetcher<'_> {
    /// Installs at `target`, by way of `cached` if there is a plugin cache. Gives the checksums to record.
    pub fn install(
        &self,
        package: &Package,
        lock: &Lock,
        target: &Path,
        cached: Option<&Path>,
    ) -> Result<Vec<String>> {
        if let Location::Folder(folder) = &package.location {
            let hashes = self.verify(folder, None, package, lock)?;
            staging::link(folder, target)?;
            return Ok(hashes);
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
        let hashes = self.verify(&staging.content(), Some((&archive, archive_hash)), package, lock)?;
        // Another directory may be running the cached copy.
        let same = |cached: &Path| self.checksums.package(cached).is_ok_and(|hash| hashes.contains(&hash));
        if !cached.is_some_and(same) {
            staging.commit()?;
        }
        cached.map_or(Ok(()), |cached| staging::link(cached, target))?;
        Ok(hashes)
    }

    fn verify(
        &self,
        folder: &Path,
        archive: Option<(&Path, String)>,
        package: &Package,
        lock: &Lock,
    ) -> Result<Vec<String>> {
        let (archive, archive_hash) = archive.unzip();
        let files_hash = self.checksums.package(folder)?;
        let found: Vec<_> = archive_hash.iter().chain([&files_hash]).collect();
        check(&package.expected, &found, "that its supplier gives").or_else(|mismatch| match archive {
            Some(archive) if package.expected.contains(&checksum::zip(archive)?) => Ok(()),
            _ => Err(mismatch),
        })?;
        check(&lock.hashes, &found, &format!("in {}", lock_file::NAME))?;
        executable(folder, self.source)?;
        let confirmed = archive_hash.filter(|hash| package.expected.contains(hash));
        Ok(package.vouched.iter().cloned().chain(confirmed).chain([files_hash]).collect())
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
