//! Instance keys, and the addresses of modules and their instances.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use crate::Value;
use crate::text::quote;

/// Which instance of a block. Displays as nothing, `[0]` or `["a"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum InstanceKey {
    #[default]
    None,
    Int(i64),
    Str(ArcStr),
}

impl InstanceKey {
    /// From a known string or whole number.
    pub fn from_value(value: &Value) -> Option<Self> {
        value.as_arcstr().cloned().map(Self::Str).or_else(|| value.as_i64().map(Self::Int))
    }

    pub fn to_value(&self) -> Option<Value> {
        match self {
            Self::None => None,
            Self::Int(index) => Some(Value::number(*index)),
            Self::Str(key) => Some(Value::string(key)),
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => Ok(()),
            Self::Int(index) => write!(f, "[{index}]"),
            Self::Str(key) => write!(f, "[{}]", quote(key)),
        }
    }
}

/// A module in the configuration, by the names of the calls that lead to it: `module.a.module.b`. The root
/// displays as nothing.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModulePath(Arc<[ArcStr]>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ModuleStep {
    pub name: ArcStr,
    pub key: InstanceKey,
}

/// One instance of a module: `module.a[0].module.b`. The root displays as nothing.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModuleInstance(Arc<[ModuleStep]>);

macro_rules! module_address {
    ($address:ty, $step:ty) => {
        impl $address {
            pub fn root() -> Self {
                Self::default()
            }

            pub fn is_root(&self) -> bool {
                self.0.is_empty()
            }

            pub fn steps(&self) -> &[$step] {
                &self.0
            }

            pub fn last(&self) -> Option<&$step> {
                self.0.last()
            }

            pub fn parent(&self) -> Option<Self> {
                self.0.split_last().map(|(_, parent)| Self(parent.into()))
            }

            /// Whether this is `ancestor` or lies inside it.
            pub fn starts_with(&self, ancestor: &Self) -> bool {
                self.0.starts_with(&ancestor.0)
            }

            /// `relative`, as seen from inside this module.
            #[must_use]
            pub fn join(&self, relative: &Self) -> Self {
                self.0.iter().chain(relative.steps()).cloned().collect()
            }

            /// Writes `rest` as an address inside this module.
            pub(super) fn write_inside(
                &self,
                f: &mut fmt::Formatter<'_>,
                rest: impl fmt::Display,
            ) -> fmt::Result {
                if self.is_root() { write!(f, "{rest}") } else { write!(f, "{self}.{rest}") }
            }
        }

        impl FromIterator<$step> for $address {
            fn from_iter<I: IntoIterator<Item = $step>>(steps: I) -> Self {
                Self(steps.into_iter().collect())
            }
        }

        /// Shallower modules come first.
        impl Ord for $address {
            fn cmp(&self, other: &Self) -> Ordering {
                (self.0.len(), &self.0).cmp(&(other.0.len(), &other.0))
            }
        }

        impl PartialOrd for $address {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl fmt::Display for $address {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut steps = self.0.iter().enumerate();
                steps.try_for_each(|(depth, step)| {
                    write!(f, "{}module.{step}", if depth == 0 { "" } else { "." })
                })
            }
        }
    };
}

module_address!(ModulePath, ArcStr);
module_address!(ModuleInstance, ModuleStep);

impl fmt::Display for ModuleStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.key)
    }
}

impl ModulePath {
    #[must_use]
    pub fn child(&self, name: impl Into<ArcStr>) -> Self {
        self.0.iter().cloned().chain([name.into()]).collect()
    }

    /// The instance that has no key at any step.
    pub fn unkeyed(&self) -> ModuleInstance {
        self.0.iter().map(|name| ModuleStep { name: name.clone(), key: InstanceKey::None }).collect()
    }
}

impl ModuleInstance {
    #[must_use]
    pub fn child(&self, name: impl Into<ArcStr>, key: InstanceKey) -> Self {
        self.0.iter().cloned().chain([ModuleStep { name: name.into(), key }]).collect()
    }

    /// The module of which this is an instance.
    pub fn path(&self) -> ModulePath {
        self.0.iter().map(|step| step.name.clone()).collect()
    }

    /// `self.path() == *path`, without allocating.
    pub fn is_instance_of(&self, path: &ModulePath) -> bool {
        self.0.iter().map(|step| &step.name).eq(path.steps())
    }
}
