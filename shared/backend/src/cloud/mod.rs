//! The `cloud` block and the `remote` backend: a workspace of HCP Terraform, or of a service with the same API.
//!
//! The service keeps the state and its lock. Plans and applies run here.

mod api;
mod checks;
mod mapping;
mod organization;
mod store;

use nigari_install::Host;
use nigari_value::Type;

use self::api::Api;
use self::mapping::Mapping;
use self::organization::Organization;
use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore};
use crate::{BackendConfig, BackendKind, Naming, Result, versioned};

pub(crate) const PLACE_VARIABLES: &[(&str, &str)] =
    &[("hostname", "TF_CLOUD_HOSTNAME"), ("organization", "TF_CLOUD_ORGANIZATION")];

pub(crate) fn schema(kind: BackendKind) -> Type {
    let workspaces = match kind {
        BackendKind::Cloud => {
            object_type(&[(Type::String, "name project"), (Type::set(Type::String), "tags")])
        }
        _ => object_type(&[(Type::String, "name prefix")]),
    };
    object_type(&[(Type::String, "hostname organization token"), (workspaces, "workspaces")])
}

/// Invalid arguments show when the backend is used.
pub(crate) fn naming(kind: BackendKind, arguments: &Arguments) -> Naming {
    Mapping::new(kind, arguments).map_or(Naming::WithoutDefault, |mapping| mapping.naming())
}

impl BackendConfig {
    /// The host name by which sources may refer to this backend's own host, and that host.
    pub fn host_alias(&self) -> Option<(&'static str, Host)> {
        let alias = match self.kind {
            BackendKind::Cloud => "localterraform.com",
            BackendKind::Remote => "localtofu.com",
            _ => return None,
        };
        Some((alias, Cloud::new(self.kind, &Arguments::new(self)).ok()?.organization.api.host))
    }
}

pub(crate) struct Cloud {
    organization: Organization,
    mapping: Mapping,
    /// Where new workspaces are created, and tagged ones are looked for.
    project: Option<String>,
}

impl Cloud {
    pub fn new(kind: BackendKind, arguments: &Arguments) -> Result<Self> {
        // Only the `cloud` block has variables.
        let variables = |name: &'static [&'static str]| if kind == BackendKind::Cloud { name } else { &[] };
        let host = arguments.required("hostname", variables(&["TF_CLOUD_HOSTNAME"]))?;
        let name = arguments.required("organization", variables(&["TF_CLOUD_ORGANIZATION"]))?;
        Ok(Self {
            organization: Organization { api: Api::new(arguments, &host)?, name },
            mapping: Mapping::new(kind, arguments)?,
            project: arguments.text("workspaces.project", variables(&["TF_CLOUD_PROJECT"])),
        })
    }
}

impl Backend for Cloud {
    fn workspaces(mut self: Box<Self>) -> Result<Vec<String>> {
        match &self.mapping {
            Mapping::Default(_) => Ok(Vec::new()),
            Mapping::Name(name) => Ok(vec![name.clone()]),
            Mapping::Selected => Err(mapping::unnamed()),
            Mapping::Prefix(prefix) => {
                let names = self.organization.workspaces(&[("search[name]", prefix)])?;
                Ok(names.iter().filter_map(|name| name.strip_prefix(prefix)).map(str::to_owned).collect())
            }
            Mapping::Tags(tags) => {
                let project =
                    self.project.as_ref().map(|name| self.organization.project(name)).transpose()?.flatten();
                let (tags, project) =
                    (tags.join(","), project.as_deref().map(|id| ("filter[project][id]", id)));
                self.organization
                    .workspaces(&Vec::from_iter([("search[tags]", tags.as_str())].into_iter().chain(project)))
            }
        }
    }

    fn key(&self, workspace: &str) -> String {
        self.organization.place(&self.mapping.remote_name(workspace))
    }

    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        Ok(versioned::store(store::Store::new(self.organization, self.mapping.admit(workspace)?)))
    }
}
