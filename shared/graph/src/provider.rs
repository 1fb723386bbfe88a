//! What a worker needs to start and configure a provider.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use nigari_value::Value;
use nigari_value::addr::{ProviderInstanceAddr, ProviderSource};
use nigari_value::mock::Mocks;
use serde::{Deserialize, Serialize};

use crate::{TraitTable, Traits};

/// An installed provider binary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plugin {
    pub source: ProviderSource,
    pub version: String,
    /// Where the client has it. Workers on other machines fetch it by `sha256`.
    pub executable: PathBuf,
    /// Of the executable, in lower-case hex.
    pub sha256: String,
    /// From the user's table. With `None`, as in what an earlier release stored, the built-in table holds.
    #[serde(default)]
    pub traits: Option<Traits>,
    /// Set for a provider that runs already, and then it has neither executable nor checksum.
    #[serde(default)]
    pub reattach: Option<Reattach>,
}

/// How to reach a provider that `TF_REATTACH_PROVIDERS` names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reattach {
    pub protocol: u32,
    pub listener: Listener,
}

/// Where a plugin takes connections.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Listener {
    Unix(PathBuf),
    Tcp(String),
}

impl Plugin {
    pub fn traits(&self) -> &Traits {
        self.traits.as_ref().unwrap_or_else(|| TraitTable::built_in().of(&self.source))
    }

    /// The traits of whichever of `plugins` has this source, or of the built-in provider.
    pub fn traits_among<'a>(plugins: &'a [Arc<Self>], source: &ProviderSource) -> &'a Traits {
        let plugin = plugins.iter().find(|plugin| plugin.source == *source);
        plugin.map_or_else(|| TraitTable::built_in().of(source), |plugin| plugin.traits())
    }
}

/// Names a provider instance within one phase of a run. Ids are dense and start again in each phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProviderId(pub u32);

impl ProviderId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A provider instance. It holds credentials, so it is never stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProviderSetup {
    pub id: ProviderId,
    pub addr: ProviderInstanceAddr,
    /// `None` for the built-in provider.
    pub plugin: Option<Arc<Plugin>>,
    /// May hold unknown values while planning. `None` for a process that is not configured: it serves schemas,
    /// validation, and the functions of a provider that has no configuration.
    pub config: Option<Value>,
    /// Whether to tell the provider that it may defer.
    pub allow_deferral: bool,
    /// Whether it opens or is given an ephemeral resource, whose value may be good on one machine only.
    pub meets_ephemerals: bool,
    /// Whether a function call may need it after its own resources, so that only the phase's end closes it.
    pub has_late_users: bool,
    /// Only a test has them, and its worker is in the same process. A mock has no `config`.
    #[serde(skip)]
    pub mocks: Option<Arc<Mocks>>,
}

/// How a worker has fared with a provider instance that it was asked to start and configure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Opening {
    Open,
    /// Each of its calls there would fail, and say why.
    Failed,
    /// It was not started, since the worker has room for only this many processes.
    NoRoom(u32),
}

impl ProviderSetup {
    pub fn traits(&self) -> &Traits {
        Plugin::traits_among(self.plugin.as_slice(), &self.addr.config.source)
    }
}

impl fmt::Debug for ProviderSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderSetup")
            .field("id", &self.id)
            .field("addr", &self.addr)
            .finish_non_exhaustive()
    }
}
