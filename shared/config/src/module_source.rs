//! The `source` of a module call, in the normal form that the module manifest records.

use std::fmt;

use crate::Registry;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ModuleSource {
    /// A folder relative to the calling module.
    Local(String),
    Registry {
        package: RegistryPackage,
        subdir: String,
    },
    Remote(RemoteSource),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RegistryPackage {
    pub host: String,
    pub namespace: String,
    pub name: String,
    pub system: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemoteSource {
    /// The `git` of `git::https://...`.
    pub method: Option<String>,
    pub url: String,
    /// What follows `//`; empty for the package's own root.
    pub subdir: String,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidSource {
    #[error("the subdirectory {0:?} leads out of the package")]
    LeavesPackage(String),
    #[error("{0:?} is not a registry address, a URL or a path; for a folder here, write \"./{0}\"")]
    Unrecognised(String),
}

impl ModuleSource {
    pub fn parse(text: &str, registry: Registry) -> Result<Self, InvalidSource> {
        if ["./", "../", ".\\", "..\\"].iter().any(|prefix| text.starts_with(prefix)) {
            let path = clean_path(&text.replace('\\', "/"));
            return Ok(Self::Local(if path.starts_with("../") { path } else { format!("./{path}") }));
        }
        let (package, subdir) = split_subdir(text)?;
        match RegistryPackage::parse(&package, registry) {
            Some(package) => Ok(Self::Registry { package, subdir }),
            None => RemoteSource::parse(text).map(Self::Remote),
        }
    }
}

impl RegistryPackage {
    fn parse(text: &str, registry: Registry) -> Option<Self> {
        let parts: Vec<&str> = text.split('/').collect();
        let (host, namespace, name, system) = match parts[..] {
            [namespace, name, system] => (registry.host().to_owned(), namespace, name, system),
            [host, namespace, name, system] => (host.to_lowercase(), namespace, name, system),
            _ => return None,
        };
        let is_host = host.contains('.')
            && host.chars().all(|c| c.is_alphanumeric() || ".-:".contains(c))
            && !["github.com", "bitbucket.org"].contains(&host.as_str());
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_system =
            !system.is_empty() && system.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
        (is_host && is_name(namespace) && is_name(name) && is_system).then(|| Self {
            host: host.strip_suffix(":443").unwrap_or(&host).to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            system: system.to_owned(),
        })
    }
}

impl RemoteSource {
    /// Reads a URL, or one of the shorthands for GitHub, Bitbucket, SSH, S3, GCS and absolute paths.
    pub fn parse(text: &str) -> Result<Self, InvalidSource> {
        let (method, rest) = match text.split_once("::") {
            Some((method, rest)) if method.chars().all(|c| c.is_ascii_alphanumeric()) => (Some(method), rest),
            _ => (None, text),
        };
        let (address, subdir) = split_subdir(rest)?;
        let (location, query) = split_query(&address);
        let expanded = expand(location).ok_or_else(|| InvalidSource::Unrecognised(text.to_owned()))?;
        Ok(Self {
            method: method.or(expanded.method).map(str::to_owned),
            url: format!("{}{query}", expanded.url),
            subdir: join_subdirs(expanded.subdir, &subdir)?,
        })
    }

    /// The source of a folder inside this one.
    pub fn join(&self, subdir: &str) -> Result<Self, InvalidSource> {
        Ok(Self { subdir: join_subdirs(&self.subdir, subdir)?, ..self.clone() })
    }
}

struct Expanded<'a> {
    method: Option<&'static str>,
    url: String,
    subdir: &'a str,
}

fn expand(location: &str) -> Option<Expanded<'_>> {
    let whole = |method, url| Some(Expanded { method, url, subdir: "" });
    let (host, path) = location.split_once('/').unwrap_or((location, ""));
    if location.contains("://") {
        whole(None, location.to_owned())
    } else if location.starts_with('/') {
        whole(None, format!("file://{location}"))
    } else if host == "github.com" || host == "bitbucket.org" {
        let (owner, rest) = path.split_once('/')?;
        let (repository, subdir) = rest.split_once('/').unwrap_or((rest, ""));
        let url = format!("https://{host}/{owner}/{}.git", repository.trim_end_matches(".git"));
        Some(Expanded { method: Some("git"), url, subdir })
    } else if location.starts_with("git@") {
        let (account, path) = location.split_once(':')?;
        whole(Some("git"), format!("ssh://{account}/{}", path.trim_start_matches('/')))
    } else if host.ends_with(".googleapis.com") {
        whole(Some("gcs"), format!("https://{location}"))
    } else if host.ends_with(".amazonaws.com") {
        match host.split_once('.').filter(|(_, endpoint)| endpoint.starts_with("s3")) {
            Some((bucket, endpoint)) => whole(Some("s3"), format!("https://{endpoint}/{bucket}/{path}")),
            None => whole(Some("s3"), format!("https://{location}")),
        }
    } else {
        None
    }
}

/// Splits before the `?`.
fn split_query(text: &str) -> (&str, &str) {
    text.split_at(text.find('?').unwrap_or(text.len()))
}

/// Takes `//subdir` out of an address and leaves its query in place.
fn split_subdir(text: &str) -> Result<(String, String), InvalidSource> {
    let (location, query) = split_query(text);
    let (scheme, rest) = location.split_at(location.find("://").map_or(0, |at| at + "://".len()));
    let (package, subdir) = rest.split_once("//").unwrap_or((rest, ""));
    Ok((format!("{scheme}{package}{query}"), join_subdirs("", subdir)?))
}

fn join_subdirs(outer: &str, inner: &str) -> Result<String, InvalidSource> {
    match clean_path(&format!("./{outer}/{inner}")) {
        path if path.split('/').next() == Some("..") => Err(InvalidSource::LeavesPackage(path)),
        path if path == "." => Ok(String::new()),
        path => Ok(path),
    }
}

/// The shortest spelling of a slash-separated path, found without looking at a disk.
pub fn clean_path(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    match (path.starts_with('/'), parts.is_empty()) {
        (true, _) => format!("/{}", parts.join("/")),
        (false, true) => ".".to_owned(),
        (false, false) => parts.join("/"),
    }
}

impl fmt::Display for ModuleSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => f.write_str(path),
            Self::Registry { package, subdir } if subdir.is_empty() => write!(f, "{package}"),
            Self::Registry { package, subdir } => write!(f, "{package}//{subdir}"),
            Self::Remote(remote) => write!(f, "{remote}"),
        }
    }
}

impl fmt::Display for RegistryPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}/{}", self.host, self.namespace, self.name, self.system)
    }
}

impl fmt::Display for RemoteSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(method) = &self.method {
            write!(f, "{method}::")?;
        }
        let (location, query) = split_query(&self.url);
        let separator = if self.subdir.is_empty() { "" } else { "//" };
        write!(f, "{location}{separator}{}{query}", self.subdir)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_take_the_form_that_the_manifest_records() {
        for (text, normal) in [
            ("./a/../b/", "./b"),
            ("..\\a", "../a"),
            ("acme/vpc/aws//modules/x/", "registry.opentofu.org/acme/vpc/aws//modules/x"),
            ("Example.com:8443/acme/vpc/aws", "example.com:8443/acme/vpc/aws"),
            ("github.com/acme/repo/a//b?ref=v1", "git::https://github.com/acme/repo.git//a/b?ref=v1"),
            ("git@example.com:acme/repo.git//a", "git::ssh://git@example.com/acme/repo.git//a"),
            ("git::https://example.com/r.git//a?ref=x//y", "git::https://example.com/r.git//a?ref=x//y"),
            ("https://[::1]:8443/a.zip", "https://[::1]:8443/a.zip"),
            ("b.s3-eu-west-1.amazonaws.com/m.zip", "s3::https://s3-eu-west-1.amazonaws.com/b/m.zip"),
            ("/srv/modules//a", "file:///srv/modules//a"),
        ] {
            let source = ModuleSource::parse(text, Registry::OpenTofu).unwrap();
            assert_eq!(source.to_string(), normal);
            assert_eq!(ModuleSource::parse(normal, Registry::OpenTofu).unwrap(), source);
        }
    }

    #[test]
    fn bare_paths_and_escaping_subdirectories_are_refused() {
        for text in
            ["", "modules/a", "acme/vpc/aws//../x", "https://example.com/a.zip//a/../..", "github.com/a"]
        {
            assert!(ModuleSource::parse(text, Registry::OpenTofu).is_err(), "{text}");
        }
    }
}
