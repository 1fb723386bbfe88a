//! A module package that is an archive: its format, and the checksum that its address may give.

use std::path::Path;

use md5::Md5;
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use url::Url;

use super::fetch::take_parameter;
use crate::archive::{self, Format};
use crate::error::{AtPath, Error, Result};
use crate::staging::Staging;
use crate::{Services, checksum, netrc};

pub(super) struct Packed {
    format: Format,
    checksum: Option<String>,
    file_name: String,
}

impl Packed {
    /// `None` if the address is not that of an archive. Takes the parameters that say so out of it.
    pub fn of(url: &mut Url) -> Result<Option<Self>> {
        let format = match take_parameter(url, "archive") {
            Some(kind) if kind == "false" => None,
            Some(kind) => {
                Some(Format::of(&kind).ok_or(Error::Unsupported(format!("the archive format {kind}")))?)
            }
            None => Format::of(url.path()),
        };
        let checksum = take_parameter(url, "checksum").filter(|sum| !sum.is_empty());
        if format.is_none() && checksum.is_some() {
            return Err(Error::Unavailable("only an archive can have a checksum".to_owned()));
        }
        let file_name = url.path().rsplit('/').next().unwrap_or_default().to_owned();
        Ok(format.map(|format| Self { format, checksum, file_name }))
    }

    /// Unpacks at `target` the file that `download` makes.
    pub fn install(
        &self,
        services: &Services,
        target: &Path,
        download: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let staging = Staging::beside(target)?;
        let file = staging.scratch("archive");
        download(&file)?;
        if let Some(checksum) = &self.checksum {
            match checksum.strip_prefix("file:") {
                Some(list) => verify(&file, &self.listed(services, list)?),
                None => verify(&file, checksum),
            }?;
        }
        archive::unpack(&file, self.format, &staging.content())?;
        staging.commit()
    }

    /// Its checksum in a list as `sha256sum` and its like write one, with or without `--tag`.
    fn listed(&self, services: &Services, list: &str) -> Result<String> {
        let url =
            Url::parse(list).map_err(|cause| Error::Unavailable(format!("its checksum file: {cause}")))?;
        let bytes = match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => std::fs::read(&path).at(&path)?,
            _ => services.http.ask(&netrc::request(url)?)?.accepted()?.0.body,
        };
        let is_own =
            |name: &str| name.trim_matches(['*', '(', ')']).rsplit('/').next() == Some(&self.file_name);
        let own = String::from_utf8_lossy(&bytes).lines().find_map(|line| {
            match Vec::from_iter(line.split_whitespace())[..] {
                [sum] => Some(sum.to_owned()),
                [sum, name] | [_, name, "=", sum] if is_own(name) => Some(sum.to_owned()),
                _ => None,
            }
        });
        own.ok_or_else(|| Error::Untrusted(format!("its checksum file has no line for {}", self.file_name)))
    }
}

/// `expected` is `TYPE:HEX`, or the digits alone, whose number tells the type.
fn verify(file: &Path, expected: &str) -> Result<()> {
    let (kind, sum) = expected.split_once(':').unwrap_or(("", expected));
    let found = match (kind, sum.len()) {
        ("md5" | "", 32) => checksum::digest::<Md5>(file),
        ("sha1" | "", 40) => checksum::digest::<Sha1>(file),
        ("sha256" | "", 64) => checksum::digest::<Sha256>(file),
        ("sha512" | "", 128) => checksum::digest::<Sha512>(file),
        _ => Err(Error::Unavailable("its checksum is not one of md5, sha1, sha256 or sha512".to_owned())),
    }?;
    if found.eq_ignore_ascii_case(sum) {
        return Ok(());
    }
    Err(Error::Untrusted("it does not match the checksum in its address".to_owned()))
}
