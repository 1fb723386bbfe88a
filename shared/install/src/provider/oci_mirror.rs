//! A mirror in an OCI registry: a repository for each provider, and an index of its platforms for each version.

use nigari_config::parse_version;
use nigari_value::addr::ProviderSource;
use semver::Version;

use super::package::{Location, Package};
use super::search::Supplier;
use crate::error::{Error, Result};
use crate::oci::{Descriptor, IMAGE, INDEX, Repository, RepositoryTemplate};
use crate::{Platform, Services};

const PROVIDER: &str = "application/vnd.opentofu.provider";
const TARGET: &str = "application/vnd.opentofu.provider-target";

pub(super) struct OciMirror<'a> {
    pub services: &'a Services<'a>,
    pub template: &'a RepositoryTemplate,
}

impl OciMirror<'_> {
    fn repository(&self, source: &ProviderSource) -> Result<Repository<'_>> {
        Repository::new(self.services, self.template.address(source).map_err(Error::Unavailable)?)
    }
}

impl Supplier for OciMirror<'_> {
    fn versions(&self, source: &ProviderSource) -> Result<Vec<Version>> {
        // A tag has an underscore for a plus sign, and one such as `1.2` or `v1.2.0` is no version here.
        let version =
            |tag: &String| parse_version(&tag.replace('_', "+")).filter(|version| tag_of(version) == *tag);
        Ok(self.repository(source)?.tags()?.iter().filter_map(version).collect())
    }

    fn package(
        &self,
        source: &ProviderSource,
        version: &Version,
        platform: &Platform,
    ) -> Result<Option<Package>> {
        let repository = self.repository(source)?;
        let Some(index) = repository.manifest(&tag_of(version), INDEX, PROVIDER)? else { return Ok(None) };
        let fits = |entry: &&Descriptor| {
            entry.artifact_type == TARGET
                && entry.platform.as_ref().is_some_and(|target| {
                    (&target.os, &target.architecture) == (&platform.os, &platform.arch)
                        && target.os_version.is_empty()
                })
        };
        let faulty = |fault| Error::Unavailable(format!("{} {fault} for {platform}", repository.address));
        let image = match Vec::from_iter(index.manifests.iter().filter(fits))[..] {
            [] => return Ok(None),
            [entry] => repository.manifest(&entry.digest, IMAGE, TARGET)?,
            _ => return Err(faulty("has several packages")),
        };
        let blob = repository.archive(&image.ok_or_else(|| faulty("lacks the manifest that it lists"))?)?;
        Ok(Some(Package {
            location: Location::Remote(Box::new(blob.request)),
            expected: vec![format!("zh:{}", blob.sha256)],
            vouched: Vec::new(),
            assurance: format!("from {}", repository.address),
        }))
    }
}

fn tag_of(version: &Version) -> String {
    version.to_string().replace('+', "_")
}
