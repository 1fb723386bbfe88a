//! A resource in one module instance, its instances, and their current and deposed objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use nigari_value::addr::{DeposedKey, InstanceKey, ProviderConfigAddr, ProviderInstanceAddr};
use serde::{Deserialize, Serialize};

use crate::{Object, UnknownFields};

/// The instances of one resource. A [`State`](crate::State) never holds one without instances.
#[derive(Clone, Debug)]
pub struct ResourceState {
    /// The provider configuration that last wrote an instance. The file has room for only one a resource.
    pub provider: ProviderConfigAddr,
    pub instances: BTreeMap<InstanceKey, Instance>,
    pub unknown_fields: UnknownFields,
}

/// One resource instance. A [`State`](crate::State) never holds one without objects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub provider: ProviderInstanceAddr,
    pub current: Option<Arc<Object>>,
    pub deposed: BTreeMap<DeposedKey, Arc<Object>>,
}

impl ResourceState {
    /// Whether both would be written to a file alike.
    pub(crate) fn same_content(&self, other: &Self) -> bool {
        self.provider == other.provider
            && self.unknown_fields == other.unknown_fields
            && self.instances.len() == other.instances.len()
            && self.instances.iter().zip(&other.instances).all(|((a_key, a), (b_key, b))| {
                a_key == b_key
                    && a.provider.key == b.provider.key
                    && a.current == b.current
                    && a.deposed == b.deposed
            })
    }
}

impl Instance {
    pub(crate) fn without_objects(provider: ProviderInstanceAddr) -> Self {
        Self { provider, current: None, deposed: BTreeMap::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.current.is_none() && self.deposed.is_empty()
    }

    /// The deposed object with this key, or the current one for `None`.
    pub fn object(&self, deposed: Option<&DeposedKey>) -> Option<&Arc<Object>> {
        match deposed {
            None => self.current.as_ref(),
            Some(key) => self.deposed.get(key),
        }
    }

    /// The current object, then the deposed ones with their keys.
    pub fn objects(&self) -> impl Iterator<Item = (Option<&DeposedKey>, &Arc<Object>)> {
        let current = self.current.iter().map(|object| (None, object));
        current.chain(self.deposed.iter().map(|(key, object)| (Some(key), object)))
    }
}
