//! The module registry protocol.

use nigari_config::{Constraints, RegistryPackage, RemoteSource, parse_module_version};
use serde::Deserialize;

use super::Wanted;
use super::fetch::referred_source;
use crate::Services;
use crate::error::{Error, Result};

#[derive(Deserialize)]
struct Listing {
    modules: Vec<Versions>,
}

#[derive(Deserialize)]
struct Versions {
    versions: Option<Vec<Release>>,
}

#[derive(Deserialize)]
struct Release {
    version: String,
}

#[derive(Deserialize)]
struct Download {
    location: String,
    use_registry_credentials: Option<bool>,
}

/// The newest version that is allowed, and where its package is.
pub(super) fn select(
    services: &Services,
    package: &RegistryPackage,
    allowed: &Constraints,
) -> Result<Wanted> {
    let RegistryPackage { host, namespace, name, system } = package;
    let endpoint = services.discover(host, "modules.v1")?;
    let absent = || Error::Unavailable(format!("{host} has no module {namespace}/{name}/{system}"));

    let listing: Listing =
        services.find(&endpoint, &[namespace, name, system, "versions"])?.ok_or_else(absent)?.json()?;
    let releases = listing.modules.into_iter().next().and_then(|first| first.versions).unwrap_or_default();
    let mut versions: Vec<_> = releases
        .into_iter()
        .filter_map(|release| Some((parse_module_version(&release.version)?, release.version)))
        .collect();
    versions.sort();
    let (newest, _) = versions.last().ok_or_else(absent)?;
    let (version, spelling) =
        versions.iter().rfind(|(version, _)| allowed.allows(version)).ok_or_else(|| {
            Error::Unavailable(format!(
                "no released version of {package} meets {:?}; the newest is {newest}",
                allowed.to_string()
            ))
        })?;

    let document =
        services.find(&endpoint, &[namespace, name, system, spelling, "download"])?.ok_or_else(absent)?;
    let in_body = document.json::<Download>().ok().filter(|download| !download.location.is_empty());
    let version = Some(version.clone());
    if let (Some(Download { location, use_registry_credentials: Some(true) }), Some(_)) =
        (&in_body, &endpoint.token)
    {
        let source =
            RemoteSource { method: None, url: document.link(location)?.into(), subdir: String::new() };
        return Ok(Wanted { source, version, token: endpoint.token });
    }
    let location = in_body.map(|download| download.location).or_else(|| document.module_location());
    let location = location.ok_or_else(|| document.invalid("it does not say where the module is"))?;
    Ok(Wanted { source: referred_source(&document, &location)?, version, token: None })
}
