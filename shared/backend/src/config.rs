//! Which backend holds a state: plain data that can travel to a coordinator and be opened there.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use nigari_encryption::Encryption;
use nigari_login::azure;
use nigari_value::{ArcStr, Type, Value};
use serde::{Deserialize, Serialize};

use crate::arguments::{self, Arguments};
use crate::bytes::Backend;
use crate::codec::Decoded;
use crate::{
    Error, Result, StatePaths, StateStore, azurerm, cloud, consul, gcs, http, kubernetes, local, pg, s3,
};

pub const DEFAULT_WORKSPACE: &str = "default";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BackendKind {
    Local,
    Http,
    S3,
    Pg,
    Gcs,
    AzureRm,
    Kubernetes,
    Consul,
    Remote,
    /// The `cloud` block.
    Cloud,
}

/// Which workspaces a backend can hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Naming {
    Any,
    DefaultOnly,
    WithoutDefault,
    /// This one, which is not the default one.
    Only(String),
}

impl BackendKind {
    const ALL: [Self; 10] = [
        Self::Local,
        Self::Http,
        Self::S3,
        Self::Pg,
        Self::Gcs,
        Self::AzureRm,
        Self::Kubernetes,
        Self::Consul,
        Self::Remote,
        Self::Cloud,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Http => "http",
            Self::S3 => "s3",
            Self::Pg => "pg",
            Self::Gcs => "gcs",
            Self::AzureRm => "azurerm",
            Self::Kubernetes => "kubernetes",
            Self::Consul => "consul",
            Self::Remote => "remote",
            Self::Cloud => "cloud",
        }
    }

    /// The object type of all the arguments that OpenTofu's backend of this name has.
    pub(crate) fn schema(self) -> Type {
        match self {
            Self::Local => local::schema(),
            Self::Http => http::schema(),
            Self::S3 => s3::schema(),
            Self::Pg => pg::schema(),
            Self::Gcs => gcs::schema(),
            Self::AzureRm => azurerm::schema(),
            Self::Kubernetes => kubernetes::schema(),
            Self::Consul => consul::schema(),
            Self::Remote | Self::Cloud => cloud::schema(self),
        }
    }
}

impl FromStr for BackendKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str).join(", ");
            Error::Config(format!("nigari does not support the backend {name:?}; it supports {known}"))
        })
    }
}

impl fmt::Display for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A backend with its arguments. Both they and `env` may hold credentials, so `Debug` shows neither.
#[derive(Clone, Serialize, Deserialize)]
pub struct BackendConfig {
    pub kind: BackendKind,
    /// An object of the kind's schema.
    pub(crate) arguments: Value,
    /// What relative paths start from.
    pub dir: PathBuf,
    /// Overrides from the command line, for `local` only.
    pub paths: StatePaths,
    /// Variables that take precedence over the process's environment.
    pub env: BTreeMap<String, String>,
    /// It holds keys, so it is left out of what is stored, and travels apart.
    #[serde(skip)]
    pub encryption: Encryption,
}

impl BackendConfig {
    /// Checks the names and types of the arguments. Whether they are complete shows when the backend is used.
    pub fn new(kind: BackendKind, arguments: &BTreeMap<ArcStr, Value>, dir: &Path) -> Result<Self> {
        let arguments = arguments::conform(kind, arguments)?;
        Ok(Self {
            kind,
            arguments,
            dir: dir.to_owned(),
            paths: StatePaths::default(),
            env: BTreeMap::new(),
            encryption: Encryption::default(),
        })
    }

    #[must_use]
    pub fn encrypted(self, encryption: Encryption) -> Self {
        Self { encryption, ..self }
    }

    /// The backend of a directory that has no `backend` block.
    pub fn implied(dir: &Path) -> Result<Self> {
        Self::new(BackendKind::Local, &BTreeMap::new(), dir)
    }

    /// Whether `name` is an argument that takes more than a string, a number or a bool.
    pub fn takes_structure(kind: BackendKind, name: &str) -> bool {
        kind.schema().attribute(name).is_some_and(|ty| !ty.is_primitive())
    }

    /// Whether both are the same backend with the same arguments.
    pub fn same_arguments(&self, other: &Self) -> bool {
        self.kind == other.kind && self.arguments == other.arguments
    }

    /// Whether it has every argument that `other` sets, with the same value.
    pub fn includes_arguments(&self, other: &Self) -> bool {
        let mut pairs = self.arguments.values().zip(other.arguments.values());
        self.kind == other.kind && pairs.all(|(own, theirs)| theirs.is_null() || own == theirs)
    }

    pub fn naming(&self) -> Naming {
        match self.kind {
            BackendKind::Http => Naming::DefaultOnly,
            BackendKind::Remote | BackendKind::Cloud => cloud::naming(self.kind, &Arguments::new(self)),
            _ => Naming::Any,
        }
    }

    /// Whether the backend can hold other workspaces than the default one.
    pub fn has_workspaces(&self) -> bool {
        self.naming() != Naming::DefaultOnly
    }

    /// The names of all workspaces: the default one if the backend has it, then the others in order.
    pub fn workspaces(&self) -> Result<Vec<String>> {
        let mut names = self.backend()?.workspaces()?;
        names.retain(|name| name != DEFAULT_WORKSPACE);
        names.sort();
        if matches!(self.naming(), Naming::Any | Naming::DefaultOnly) {
            names.insert(0, DEFAULT_WORKSPACE.to_owned());
        }
        Ok(names)
    }

    /// Turns the variables that choose the state's place into arguments, so that a coordinator opens the same state.
    pub fn pin(&mut self) {
        let variables = match self.kind {
            BackendKind::Http => http::PLACE_VARIABLES,
            BackendKind::S3 => s3::PLACE_VARIABLES,
            BackendKind::Pg => pg::PLACE_VARIABLES,
            BackendKind::Gcs => gcs::PLACE_VARIABLES,
            BackendKind::AzureRm => azurerm::PLACE_VARIABLES,
            BackendKind::Kubernetes => kubernetes::PLACE_VARIABLES,
            BackendKind::Cloud => cloud::PLACE_VARIABLES,
            _ => &[],
        };
        for &(name, variable) in variables {
            if let Some(text) = Arguments::new(self).text(name, &[variable]) {
                self.arguments = self.arguments.with_attr(name, Value::string(text));
            }
        }
    }

    /// Makes a client's configuration safe to open on a coordinator, whose own files it must not name as
    /// credentials: a token file is sent to an endpoint that the client chooses, and a profile can run a program.
    pub fn confine(&mut self) -> Result<()> {
        let variables =
            [s3::CREDENTIAL_FILE_VARIABLES, azure::FILE_VARIABLES, consul::CREDENTIAL_FILE_VARIABLES];
        self.env.retain(|name, _| !variables.iter().any(|names| names.contains(&name.as_str())));
        let arguments = Arguments::new(self);
        let mut files = s3::CREDENTIAL_FILE_ARGUMENTS.iter().chain(azure::FILE_ARGUMENTS);
        match (files.find(|name| arguments.get(name).is_some()), self.kind) {
            (Some(name), _) => Err(arguments.names_file(name)),
            (None, BackendKind::Local) => Err(arguments.invalid("the state is on another machine")),
            (None, BackendKind::Gcs) => gcs::confine(&arguments),
            (None, BackendKind::Kubernetes) => kubernetes::confine(&arguments),
            (None, _) => Ok(()),
        }
    }

    pub fn locate(&self, workspace: &str) -> StateLocation {
        StateLocation { backend: self.clone(), workspace: workspace.to_owned() }
    }

    fn backend(&self) -> Result<Box<dyn Backend>> {
        let arguments = Arguments::new(self);
        Ok(match self.kind {
            BackendKind::Local => Box::new(local::Local::new(self, &arguments)),
            BackendKind::Http => Box::new(http::Http::new(&arguments)?),
            BackendKind::S3 => Box::new(s3::S3::new(self, &arguments)?),
            BackendKind::Pg => Box::new(pg::Pg::new(&arguments)?),
            BackendKind::Gcs => Box::new(gcs::Gcs::new(&arguments)?),
            BackendKind::AzureRm => Box::new(azurerm::AzureRm::new(self, &arguments)?),
            BackendKind::Kubernetes => Box::new(kubernetes::Kubernetes::new(&arguments)?),
            BackendKind::Consul => Box::new(consul::Consul::new(&arguments)?),
            BackendKind::Remote | BackendKind::Cloud => Box::new(cloud::Cloud::new(self.kind, &arguments)?),
        })
    }
}

impl fmt::Debug for BackendConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackendConfig").field("kind", &self.kind).finish_non_exhaustive()
    }
}

/// One workspace of one backend.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateLocation {
    pub backend: BackendConfig,
    pub workspace: String,
}

impl StateLocation {
    /// Opens the store. Nothing is read, locked or created yet.
    pub fn open(&self) -> Result<Box<dyn StateStore>> {
        let bytes = self.checked_backend()?.open(&self.workspace)?;
        Ok(Box::new(Decoded::new(self.codec()?, bytes)))
    }

    /// A name for this state that holds no credentials and does not depend on how the backend is reached.
    pub fn key(&self) -> Result<String> {
        Ok(self.checked_backend()?.key(&self.workspace))
    }

    /// Whether the state is a file, which only the machine that has it can open.
    pub fn is_local(&self) -> bool {
        self.backend.kind == BackendKind::Local
    }

    /// Whether OpenTofu stores an empty state here as soon as it looks, so that none is ever missing.
    pub fn is_implicit(&self) -> bool {
        match self.backend.kind {
            BackendKind::Gcs | BackendKind::AzureRm | BackendKind::Kubernetes => true,
            BackendKind::S3 | BackendKind::Pg | BackendKind::Consul => self.workspace != DEFAULT_WORKSPACE,
            BackendKind::Local | BackendKind::Http | BackendKind::Remote | BackendKind::Cloud => false,
        }
    }

    /// The file that a local state is read from.
    pub fn file(&self) -> Option<PathBuf> {
        let local = || local::Local::new(&self.backend, &Arguments::new(&self.backend));
        self.is_local().then(|| local().source(&self.workspace))
    }

    /// Workspace names become parts of paths and URLs.
    pub fn check_workspace_name(name: &str) -> Result<()> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.~$&+=:@".contains(c);
        if matches!(name, "" | "." | "..") || !name.chars().all(allowed) {
            return Err(Error::Config(format!(
                "{name:?} is not a valid workspace name: use letters, digits and any of -_.~$&+=:@"
            )));
        }
        Ok(())
    }

    fn checked_backend(&self) -> Result<Box<dyn Backend>> {
        Self::check_workspace_name(&self.workspace)?;
        if self.workspace != DEFAULT_WORKSPACE && !self.backend.has_workspaces() {
            return Err(Error::Config(format!(
                "the backend \"{}\" has only the default workspace, and {:?} is selected",
                self.backend.kind, self.workspace
            )));
        }
        self.backend.backend()
    }
}

/// The state of another configuration that a `terraform_remote_state` names.
///
/// `config` is the data source's argument of that name. Relative paths start from `dir`.
pub fn locate_remote_state(
    backend: &str,
    config: &Value,
    workspace: &str,
    dir: &Path,
) -> Result<StateLocation> {
    let arguments = match config.as_entries() {
        Some(entries) => entries.iter().cloned().collect(),
        None if config.is_null() => BTreeMap::new(),
        None => return Err(Error::Config("\"config\" must be an object".to_owned())),
    };
    Ok(BackendConfig::new(backend.parse()?, &arguments, dir)?.locate(workspace))
}
