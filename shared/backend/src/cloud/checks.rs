//! What a command does about a service's workspace before it uses the state. Other backends need none of it.

use nigari_config::{Constrained, Constraints, LANGUAGE_VERSION, parse_version};

use super::Cloud;
use super::mapping::Mapping;
use crate::arguments::Arguments;
use crate::{BackendKind, Error, Result, StateLocation};

impl StateLocation {
    /// Creates the workspace if the service does not have it yet.
    pub fn provide(&self) -> Result<()> {
        let Some((mut cloud, name)) = self.in_cloud()? else { return Ok(()) };
        let tags = if let Mapping::Tags(tags) = &cloud.mapping { tags.as_slice() } else { &[] };
        cloud.organization.provide(&name, cloud.project.as_deref(), tags)
    }

    /// Refuses a workspace whose plans and applies the service runs, with its own variables and policies.
    pub fn check_executes_locally(&self) -> Result<()> {
        let Some((mut cloud, name)) = self.in_cloud()? else { return Ok(()) };
        let workspace = cloud.organization.workspace(&name)?;
        let mode = workspace.text("execution-mode").unwrap_or("remote");
        let is_forced = Arguments::new(&self.backend).env(&["TF_FORCE_LOCAL_BACKEND"]).is_some();
        if mode == "local" || is_forced || !cloud.organization.has_operations()? {
            return Ok(());
        }
        Err(Error::Config(format!(
            "the workspace {} has the execution mode {mode:?}, and nigari does not start remote runs. Set its \
             execution mode to \"local\" in its general settings, and give its variables and credentials here. To \
             run here once, without them and without its policies, set TF_FORCE_LOCAL_BACKEND=1",
            cloud.organization.place(&name)
        )))
    }

    /// Why the service's own runs might not read a state that nigari has edited.
    pub fn version_conflict(&self) -> Result<Option<String>> {
        let Some((mut cloud, name)) = self.in_cloud()? else { return Ok(None) };
        let Some(workspace) = cloud.organization.find(&name)? else { return Ok(None) };
        let version = workspace.text("terraform-version").unwrap_or("latest");
        Ok((workspace.text("execution-mode") != Some("local") && !is_compatible(version)).then(|| {
            let place = cloud.organization.place(&name);
            format!("The workspace {place} runs version {version}, and nigari writes states as {LANGUAGE_VERSION} does.")
        }))
    }

    /// The service's own name for the workspace.
    pub fn remote_name(&self) -> Result<Option<String>> {
        Ok(self.in_cloud()?.map(|(_, name)| name))
    }

    /// The backend, and its name for the workspace.
    fn in_cloud(&self) -> Result<Option<(Cloud, String)>> {
        if !matches!(self.backend.kind, BackendKind::Cloud | BackendKind::Remote) {
            return Ok(None);
        }
        self.key()?;
        let cloud = Cloud::new(self.backend.kind, &Arguments::new(&self.backend))?;
        let name = cloud.mapping.admit(&self.workspace)?;
        Ok(Some((cloud, name)))
    }
}

/// `wanted` is a version, a constraint, or `latest`.
fn is_compatible(wanted: &str) -> bool {
    match parse_version(wanted) {
        Some(exact) => (exact.major, exact.minor) == (LANGUAGE_VERSION.major, LANGUAGE_VERSION.minor),
        None if wanted == "latest" => true,
        None => Constraints::parse(wanted, Constrained::Module)
            .is_ok_and(|allowed| allowed.allows(&LANGUAGE_VERSION)),
    }
}

#[cfg(test)]
mod tests {
    use super::is_compatible;

    #[test]
    fn versions_of_one_minor_release_are_compatible() {
        assert!(["latest", "1.11.0", "1.11.9", "~> 1.11.0", ">= 1.5"].into_iter().all(is_compatible));
        assert!(!["1.5.7", "1.13.0", "~> 1.9.0", "newest"].into_iter().any(is_compatible));
    }
}
