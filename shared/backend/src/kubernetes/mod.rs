//! The `kubernetes` backend: a Secret for each workspace, locked by a Lease.

mod access;
mod api;
mod kubeconfig;
mod plugin;
mod store;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use nigari_value::Type;
use regex::Regex;

use self::access::Access;
use self::api::{Api, Kind};
pub(crate) use self::kubeconfig::confine;
use crate::arguments::{Arguments, object_type};
use crate::bytes::{Backend, ByteStore};
use crate::{Error, Result, versioned};

const STATE_LABEL: &str = "tfstate";
const SUFFIX_LABEL: &str = "tfstateSecretSuffix";
const WORKSPACE_LABEL: &str = "tfstateWorkspace";

pub(crate) const PLACE_VARIABLES: &[(&str, &str)] = &[
    ("namespace", "KUBE_NAMESPACE"),
    ("config_context", "KUBE_CTX"),
    ("config_context_cluster", "KUBE_CTX_CLUSTER"),
];

pub(crate) fn schema() -> Type {
    let (list, map) = (Type::list(Type::String), Type::map(Type::String));
    let exec =
        object_type(&[(Type::String, "api_version command"), (list.clone(), "args"), (map.clone(), "env")]);
    object_type(&[
        (
            Type::String,
            "secret_suffix namespace host username password token client_certificate client_key
             cluster_ca_certificate config_path config_context config_context_auth_info config_context_cluster",
        ),
        (Type::Bool, "in_cluster_config load_config_file insecure"),
        (list, "config_paths"),
        (map, "labels"),
        (Type::list(exec), "exec"),
    ])
}

pub(crate) struct Kubernetes {
    api: Api,
    suffix: String,
    labels: Vec<(String, String)>,
}

impl Kubernetes {
    /// Reads the kubeconfig, which alone can say which cluster has the state.
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let suffix = arguments.required("secret_suffix", &[])?;
        let namespace =
            arguments.text("namespace", &["KUBE_NAMESPACE"]).unwrap_or_else(|| "default".to_owned());
        Ok(Self {
            api: Api::new(Access::new(arguments)?, namespace),
            suffix,
            labels: arguments.pairs("labels"),
        })
    }

    fn secret(&self, workspace: &str) -> String {
        format!("tfstate-{workspace}-{}", self.suffix)
    }
}

impl Backend for Kubernetes {
    fn workspaces(mut self: Box<Self>) -> Result<Vec<String>> {
        let secrets = self.api.list(Kind::Secret, &format!("{STATE_LABEL}=true"))?;
        let labels = secrets.iter().map(|secret| &secret["metadata"]["labels"]);
        let own = labels.filter(|labels| labels[SUFFIX_LABEL] == self.suffix);
        Ok(own.filter_map(|labels| labels[WORKSPACE_LABEL].as_str()).map(str::to_owned).collect())
    }

    fn key(&self, workspace: &str) -> String {
        self.api.place(Kind::Secret, &self.secret(workspace))
    }

    fn open(self: Box<Self>, workspace: &str) -> Result<Box<dyn ByteStore>> {
        static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$").ok()
        });
        let secret = self.secret(workspace);
        if !NAME.as_ref().is_some_and(|name| name.is_match(&secret)) {
            return Err(Error::Config(format!(
                "{secret:?} cannot name a Secret: the workspace and \"secret_suffix\" may have only lower-case \
                 letters, digits, and hyphens or dots between them"
            )));
        }
        let usual = [
            (STATE_LABEL, "true"),
            (SUFFIX_LABEL, &self.suffix),
            (WORKSPACE_LABEL, workspace),
            ("app.kubernetes.io/managed-by", "terraform"),
        ];
        let usual = usual.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let labels = BTreeMap::from_iter(usual.into_iter().chain(self.labels));
        Ok(versioned::store(store::Store {
            api: self.api,
            lease: format!("lock-{secret}"),
            secret,
            labels,
            held: None,
        }))
    }
}
