//! Fetches a module package from an OCI registry.

use std::path::Path;

use url::{Position, Url};

use crate::archive::{self, Format};
use crate::error::{Error, Result};
use crate::oci::{Address, IMAGE, Repository};
use crate::staging::Staging;
use crate::{Services, checksum};

const MODULE: &str = "application/vnd.opentofu.modulepkg";

pub(super) fn fetch(services: &Services, url: &Url, target: &Path, name: &str) -> Result<()> {
    let address =
        Address::parse(&url[Position::BeforeHost..Position::AfterPath]).map_err(Error::Unavailable)?;
    let reference = reference(url)?;
    let repository = Repository::new(services, address)?;
    let absent = || Error::Unavailable(format!("{} has no {reference}", repository.address));
    let blob = repository.archive(&repository.manifest(&reference, IMAGE, MODULE)?.ok_or_else(absent)?)?;

    let staging = Staging::beside(target)?;
    let download = staging.scratch("archive");
    services.http.download(&blob.request, &download, name, services.progress)?;
    if checksum::sha256(&download)? != blob.sha256 {
        return Err(Error::Untrusted("it does not match the digest in its manifest".to_owned()));
    }
    archive::unpack(&download, Format::Zip, &staging.content())?;
    staging.commit()
}

/// The tag or the digest.
fn reference(url: &Url) -> Result<String> {
    let is_tag = |tag: &str| {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        tag.starts_with(is_word) && tag.chars().all(|c| is_word(c) || ".-".contains(c))
    };
    match &Vec::from_iter(url.query_pairs())[..] {
        [] => Ok("latest".to_owned()),
        [(name, tag)] if name == "tag" && is_tag(tag) => Ok(tag.to_string()),
        [(name, digest)] if name == "digest" && digest.contains(':') => Ok(digest.to_string()),
        _ => Err(Error::Unavailable(
            "an oci:// source takes either ?tag=TAG or ?digest=sha256:DIGEST".to_owned(),
        )),
    }
}
