//! The addresses of resources and their instances.

use std::fmt;
use std::hash::{BuildHasher, RandomState};

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use super::{InstanceKey, ModuleInstance, ModulePath};

/// Displays as in a state file: `managed`, `data` or `ephemeral`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Ephemeral,
    Data,
    Managed,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ephemeral => "ephemeral",
            Self::Data => "data",
            Self::Managed => "managed",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A resource block within its module: `data.aws_ami.base`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Resource {
    pub mode: Mode,
    /// The resource type.
    pub kind: ArcStr,
    pub name: ArcStr,
}

impl Resource {
    pub fn new(mode: Mode, kind: impl Into<ArcStr>, name: impl Into<ArcStr>) -> Self {
        Self { mode, kind: kind.into(), name: name.into() }
    }

    /// The local name of the provider that the type's prefix implies.
    pub fn implied_provider(&self) -> &str {
        self.kind.split_once('_').map_or(&self.kind, |(prefix, _)| prefix)
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mode {
            Mode::Managed => write!(f, "{}.{}", self.kind, self.name),
            mode => write!(f, "{mode}.{}.{}", self.kind, self.name),
        }
    }
}

/// A resource block in the configuration, whatever the instance of its module.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConfigResource {
    pub module: ModulePath,
    pub resource: Resource,
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.write_inside(f, &self.resource)
    }
}

/// A resource block in one instance of its module.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AbsResource {
    pub module: ModuleInstance,
    pub resource: Resource,
}

impl AbsResource {
    pub fn instance(&self, key: InstanceKey) -> InstanceAddr {
        InstanceAddr { module: self.module.clone(), resource: self.resource.clone(), key }
    }

    pub fn config(&self) -> ConfigResource {
        ConfigResource { module: self.module.path(), resource: self.resource.clone() }
    }
}

impl fmt::Display for AbsResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.write_inside(f, &self.resource)
    }
}

/// A resource instance: `module.a[0].aws_subnet.b["c"]`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InstanceAddr {
    pub module: ModuleInstance,
    pub resource: Resource,
    pub key: InstanceKey,
}

impl InstanceAddr {
    pub fn abs_resource(&self) -> AbsResource {
        AbsResource { module: self.module.clone(), resource: self.resource.clone() }
    }

    pub fn config(&self) -> ConfigResource {
        ConfigResource { module: self.module.path(), resource: self.resource.clone() }
    }
}

impl fmt::Display for InstanceAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.module.write_inside(f, format_args!("{}{}", self.resource, self.key))
    }
}

/// Tells apart an instance's replaced objects that still await deletion. Displays as eight hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeposedKey(pub u32);

impl DeposedKey {
    pub fn random() -> Self {
        Self(RandomState::new().hash_one(()) as u32)
    }
}

impl fmt::Display for DeposedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}", self.0)
    }
}
