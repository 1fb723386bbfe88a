//! Which of an organization's workspaces a directory's workspaces stand for.

use crate::arguments::Arguments;
use crate::{BackendKind, DEFAULT_WORKSPACE, Error, Naming, Result};

pub(super) enum Mapping {
    /// `remote` with a name, for which the default workspace stands.
    Default(String),
    /// `remote`: a workspace's name follows this.
    Prefix(String),
    /// `cloud`: the one workspace, under its own name.
    Name(String),
    /// `cloud`: those that have all these tags.
    Tags(Vec<String>),
    /// `cloud` without either, in a process that lacks `TF_WORKSPACE`, as a coordinator does.
    Selected,
}

impl Mapping {
    pub fn new(kind: BackendKind, arguments: &Arguments) -> Result<Self> {
        let name = arguments.text("workspaces.name", &[]);
        if kind == BackendKind::Remote {
            return match (name, arguments.text("workspaces.prefix", &[])) {
                (Some(name), None) => Ok(Self::Default(name)),
                (None, Some(prefix)) => Ok(Self::Prefix(prefix)),
                _ => Err(arguments.invalid("the \"workspaces\" block needs either \"name\" or \"prefix\"")),
            };
        }
        match (name, arguments.texts("workspaces.tags")) {
            (Some(name), tags) if tags.is_empty() => Ok(Self::Name(name)),
            (Some(_), _) => {
                Err(arguments.invalid("the \"workspaces\" block cannot have both \"name\" and \"tags\""))
            }
            (None, tags) if tags.is_empty() => {
                Ok(arguments.env(&["TF_WORKSPACE"]).map_or(Self::Selected, Self::Name))
            }
            (None, tags) => Ok(Self::Tags(tags)),
        }
    }

    pub fn naming(&self) -> Naming {
        match self {
            Self::Default(_) => Naming::DefaultOnly,
            Self::Name(name) => Naming::Only(name.clone()),
            Self::Prefix(_) | Self::Tags(_) | Self::Selected => Naming::WithoutDefault,
        }
    }

    pub fn remote_name(&self, workspace: &str) -> String {
        match self {
            Self::Default(name) => name.clone(),
            Self::Prefix(prefix) if !workspace.starts_with(prefix) => format!("{prefix}{workspace}"),
            _ => workspace.to_owned(),
        }
    }

    /// As [`Self::remote_name`], if this mapping has a place for `workspace`.
    pub fn admit(&self, workspace: &str) -> Result<String> {
        match (self, workspace) {
            (Self::Name(name), _) if name != workspace => Err(Error::Config(format!(
                "the cloud block has only the workspace {name:?}, and {workspace:?} is selected; unset \
                 TF_WORKSPACE, or run \"nigari init\""
            ))),
            (Self::Selected, DEFAULT_WORKSPACE) => Err(unnamed()),
            (Self::Prefix(_) | Self::Tags(_), DEFAULT_WORKSPACE) => Err(Error::Config(
                "this backend has no default workspace; use \"nigari workspace select\" or \"nigari workspace new\""
                    .to_owned(),
            )),
            _ => Ok(self.remote_name(workspace)),
        }
    }
}

pub(super) fn unnamed() -> Error {
    Error::Config(
        "the cloud block needs a \"workspaces\" block with \"name\" or \"tags\", or TF_WORKSPACE".to_owned(),
    )
}
