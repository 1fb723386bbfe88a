//! The stored forms of addresses and attribute paths.
//!
//! An address is a tuple of its parts. That is short, and unlike its text holds whatever names a state may have.

use arcstr::ArcStr;
use nigari_value::addr::{self, ModulePath};
use nigari_value::{self as value, Value};
use serde::{Deserializer, Serializer};

use super::{Form, Writing};

crate::stored! {
    pub struct InstanceAddr for addr::InstanceAddr as tuple {
        module: ModuleInstance,
        resource: Resource,
        key: InstanceKey,
    }
    pub struct ConfigResource for addr::ConfigResource as tuple { module: ModulePath, resource: Resource }
    struct AbsResource for addr::AbsResource as tuple { module: ModuleInstance, resource: Resource }
    struct Resource for addr::Resource as tuple { mode: Mode, kind: ArcStr, name: ArcStr }
    struct ModuleStep for addr::ModuleStep as tuple { name: ArcStr, key: InstanceKey }
    enum InstanceKey for addr::InstanceKey { None, Int(index: i64), Str(key: ArcStr) }
    enum Mode for addr::Mode {
        #[serde(rename = "ephemeral")]
        Ephemeral,
        #[serde(rename = "data")]
        Data,
        #[serde(rename = "managed")]
        Managed,
    }
    pub struct DeposedKey(u32) for addr::DeposedKey;
    pub enum Target for addr::Target {
        Module(module: ModuleInstance),
        Resource(resource: AbsResource),
        Instance(instance: InstanceAddr),
    }

    pub struct ProviderInstanceAddr for addr::ProviderInstanceAddr as tuple {
        config: ProviderConfigAddr,
        key: InstanceKey,
    }
    struct ProviderConfigAddr for addr::ProviderConfigAddr as tuple {
        module: ModulePath,
        source: ProviderSource,
        alias: Option<ArcStr>,
    }
    pub struct ProviderSource for addr::ProviderSource as tuple { host: ArcStr, namespace: ArcStr, name: ArcStr }

    pub struct Path(Vec<PathStep>) for value::Path;
    enum PathStep for value::PathStep { Attr(name: ArcStr), Key(key: ArcStr), Index(index: usize), Element(value: Value) }
}

pub enum ModuleInstance {}

impl Form for ModuleInstance {
    type Of = addr::ModuleInstance;

    fn write<S: Serializer>(of: &Self::Of, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(of.steps().iter().map(Writing::<ModuleStep>))
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Of, D::Error> {
        Vec::<ModuleStep>::read(deserializer).map(Self::Of::from_iter)
    }
}
