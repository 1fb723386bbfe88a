//! Fetches a module package from where its source says, by way of any pages that refer on.

use std::path::Path;

use nigari_config::RemoteSource;
use url::Url;

use super::gcs::Gcs;
use super::packed::Packed;
use super::s3::S3;
use super::{bucket, git, oci};
use crate::archive::{self, Format};
use crate::error::{Error, Result};
use crate::http::{Document, with_token};
use crate::staging::{self, Staging};
use crate::{Services, netrc};

const MAX_REFERRALS: usize = 10;

/// Puts the package at `target`. Gives the subdirectory that referrals on the way have named.
pub(super) fn fetch(services: &Services, source: &RemoteSource, target: &Path, name: &str) -> Result<String> {
    let mut source = RemoteSource { subdir: String::new(), ..source.clone() };
    for _ in 0..MAX_REFERRALS {
        let mut url = parse_url(&source.url)?;
        let method = source.method.clone().unwrap_or_else(|| url.scheme().to_owned());
        let path = url.to_file_path().ok().filter(|_| url.scheme() == "file");
        match method.as_str() {
            "git" => git::clone(url, target)?,
            "oci" => oci::fetch(services, &url, target, name)?,
            "s3" => {
                let (packed, (s3, key)) = (Packed::of(&mut url)?, S3::open(&url)?);
                bucket::fetch(services, &s3, &key, packed, target)?;
            }
            "gcs" => {
                let (packed, (gcs, key)) = (Packed::of(&mut url)?, Gcs::open(services, &url)?);
                bucket::fetch(services, &gcs, &key, packed, target)?;
            }
            "http" | "https" | "file" => match (Packed::of(&mut url)?, path) {
                (Some(packed), Some(path)) => {
                    packed.install(services, target, |file| staging::link(&path, file))?
                }
                (Some(packed), None) => packed.install(services, target, |file| {
                    services.http.download(&netrc::request(url)?, file, name, services.progress)
                })?,
                (None, Some(folder)) => staging::link(&folder, target)?,
                (None, None) => {
                    source = follow(services, url)?.join(&source.subdir)?;
                    continue;
                }
            },
            other => return Err(Error::Unsupported(format!("the module source type {other}"))),
        }
        return Ok(source.subdir);
    }
    Err(Error::Unavailable(format!("its address refers on more than {MAX_REFERRALS} times")))
}

/// Removes a parameter that is meant for us and not for the server. The others keep their spelling,
/// which a signed URL depends on.
pub(super) fn take_parameter(url: &mut Url, name: &str) -> Option<String> {
    let value = url.query_pairs().find(|(key, _)| key == name)?.1.into_owned();
    let others: Vec<_> =
        url.query()?.split('&').filter(|pair| pair.split('=').next() != Some(name)).collect();
    let query = others.join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    Some(value)
}

/// Fetches an archive that a registry serves itself, to those who have its token.
pub(super) fn fetch_with_token(
    services: &Services,
    url: &str,
    token: &str,
    target: &Path,
    name: &str,
) -> Result<()> {
    let staging = Staging::beside(target)?;
    let file = staging.scratch("archive");
    services.http.download(&with_token(&parse_url(url)?, Some(token)), &file, name, services.progress)?;
    archive::unpack(&file, Format::of_content(&file)?, &staging.content())?;
    staging.commit()
}

fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| Error::Unavailable(format!("its URL is invalid: {error}")))
}

/// Asks a page where the module really is.
fn follow(services: &Services, mut url: Url) -> Result<RemoteSource> {
    url.query_pairs_mut().append_pair("terraform-get", "1");
    let document = services.http.ask(&netrc::request(url)?)?.accepted()?;
    let location =
        document.module_location().or_else(|| meta_location(&String::from_utf8_lossy(&document.0.body)));
    referred_source(
        &document,
        &location.ok_or_else(|| document.invalid("it is no archive, and names no module"))?,
    )
}

/// The content of `<meta name="terraform-get" content="...">`.
fn meta_location(page: &str) -> Option<String> {
    let tag = page.split('<').find(|tag| tag.starts_with("meta") && tag.contains("terraform-get"))?;
    let mut value = tag.split_once("content=")?.1.chars();
    let quote = value.next()?;
    Some(value.as_str().split_once(quote)?.0.replace("&amp;", "&"))
}

/// Reads a source that a server has named. A server cannot point at this machine's files.
pub(super) fn referred_source(document: &Document, location: &str) -> Result<RemoteSource> {
    let source = match ["/", "./", "../"].iter().any(|prefix| location.starts_with(prefix)) {
        true => RemoteSource::parse(document.link(location)?.as_str())?,
        false => RemoteSource::parse(location)?,
    };
    if Url::parse(&source.url).is_ok_and(|url| url.scheme() == "file") {
        return Err(document.invalid("it refers to a file on this machine"));
    }
    Ok(source)
}
