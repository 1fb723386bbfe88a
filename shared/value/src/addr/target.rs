//! Addresses that select a group of resource instances, as `-target` and `-exclude` take them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{AbsResource, ConfigResource, InstanceAddr, ModuleInstance};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Target {
    /// Everything inside it. Without a key at its last step, that of every instance of the call.
    Module(ModuleInstance),
    Resource(AbsResource),
    Instance(InstanceAddr),
}

impl Target {
    pub fn module(&self) -> &ModuleInstance {
        match self {
            Self::Module(module)
            | Self::Resource(AbsResource { module, .. })
            | Self::Instance(InstanceAddr { module, .. }) => module,
        }
    }

    /// Whether it selects this instance.
    pub fn contains(&self, instance: &InstanceAddr) -> bool {
        match self {
            Self::Module(_) => self.contains_module(&instance.module),
            Self::Resource(own) => own.resource == instance.resource && own.module == instance.module,
            Self::Instance(own) => own == instance,
        }
    }

    /// Whether it selects all of the resource's instances.
    pub fn contains_resource(&self, resource: &AbsResource) -> bool {
        matches!(self, Self::Resource(own) if own == resource) || self.contains_module(&resource.module)
    }

    /// Whether it selects everything in the module instance.
    pub fn contains_module(&self, module: &ModuleInstance) -> bool {
        let Self::Module(own) = self else { return false };
        let Some((last, parents)) = own.steps().split_last() else { return true };
        let step = module.steps().strip_prefix(parents).and_then(<[_]>::first);
        step.is_some_and(|step| step.name == last.name && (last.key.is_none() || step.key == last.key))
    }

    /// Whether it may select some instance of the block, with all keys ignored.
    pub fn touches(&self, block: &ConfigResource) -> bool {
        match self {
            Self::Module(own) => block.module.starts_with(&own.path()),
            Self::Resource(AbsResource { module, resource })
            | Self::Instance(InstanceAddr { module, resource, .. }) => {
                *resource == block.resource && module.is_instance_of(&block.module)
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Module(module) => module.fmt(f),
            Self::Resource(resource) => resource.fmt(f),
            Self::Instance(instance) => instance.fmt(f),
        }
    }
}
