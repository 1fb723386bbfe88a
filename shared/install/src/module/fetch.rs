//! Fetches a module package from git, an archive, a page that refers to one, or a folder.

use std::path::Path;

use nigari_config::RemoteSource;
use url::Url;

use super::git;
use crate::archive::{self, Format};
use crate::error::{Error, Result};
use crate::http::Document;
use crate::staging::{self, Staging};
use crate::{Services, checksum};

const MAX_REFERRALS: usize = 10;

/// Puts the package at `target`. Gives the subdirectory that referrals on the way have named.
pub(super) fn fetch(services: &Services, source: &RemoteSource, target: &Path, name: &str) -> Result<String> {
    let mut source = RemoteSource { subdir: String::new(), ..source.clone() };
    for _ in 0..MAX_REFERRALS {
        let mut url = Url::parse(&source.url)
            .map_err(|error| Error::Unavailable(format!("its URL is invalid: {error}")))?;
        let method = source.method.clone().unwrap_or_else(|| url.scheme().to_owned());
        match method.as_str() {
            "git" => git::clone(url, target)?,
            "http" | "https" | "file" => match (archive_format(&mut url)?, url.to_file_path()) {
                (Some(format), _) => fetch_archive(services, url, format, target, name)?,
                (None, Ok(folder)) if url.scheme() == "file" => staging::link(&folder, target)?,
                (None, _) => {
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

fn archive_format(url: &mut Url) -> Result<Option<Format>> {
    match take_parameter(url, "archive") {
        Some(kind) if kind == "false" => Ok(None),
        Some(kind) => {
            Format::of(&kind)?.map(Some).ok_or(Error::Unsupported(format!("the archive format {kind}")))
        }
        None => Format::of(url.path()),
    }
}

fn fetch_archive(services: &Services, mut url: Url, format: Format, target: &Path, name: &str) -> Result<()> {
    let expected = take_parameter(&mut url, "checksum");
    let staging = Staging::beside(target)?;
    let archive = match url.to_file_path() {
        Ok(path) if url.scheme() == "file" => path,
        _ => {
            let download = staging.scratch("archive");
            services.http.download(&url, &download, name, services.progress)?;
            download
        }
    };
    if let Some(expected) = expected {
        let expected = expected.strip_prefix("sha256:").unwrap_or(&expected);
        if expected.len() != 64 || expected.contains(':') {
            return Err(Error::Unsupported("a checksum parameter other than sha256".to_owned()));
        }
        if !checksum::sha256(&archive)?.eq_ignore_ascii_case(expected) {
            return Err(Error::Untrusted("it does not match the checksum in its address".to_owned()));
        }
    }
    archive::unpack(&archive, format, &staging.content())?;
    staging.commit()
}

/// Asks a page where the module really is.
fn follow(services: &Services, mut url: Url) -> Result<RemoteSource> {
    url.query_pairs_mut().append_pair("terraform-get", "1");
    let document = services.http.get(&url, None)?;
    let location =
        document.module_location.clone().or_else(|| meta_location(&String::from_utf8_lossy(&document.body)));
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
