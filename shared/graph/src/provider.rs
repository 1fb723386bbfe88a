//! What a worker needs to start and configure a provider.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use nigari_value::Value;
use nigari_value::addr::{ProviderInstanceAddr, ProviderSource};
use serde::{Deserialize, Serialize};

/// An installed provider binary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plugin {
    pub source: ProviderSource,
    pub version: String,
    /// Where the client has it. Workers on other machines fetch it by `sha256`.
    pub executable: PathBuf,
    /// Of the executable, in lower-case hex.
    pub sha256: String,
}

/// Names a provider instance within one phase of a run. Ids are dense and start again in each phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProviderId(pub u32);

impl ProviderId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A provider instance, which a worker starts when it is first called. It holds credentials, so it is
/// never stored.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProviderSetup {
    pub id: ProviderId,
    pub addr: ProviderInstanceAddr,
    /// `None` for the built-in provider.
    pub plugin: Option<Arc<Plugin>>,
    /// May hold unknown values while planning. `None` where any process of the binary will do, configured
    /// or not: schemas, validation, and functions of a provider that has no configuration.
    pub config: Option<Value>,
    /// Whether to tell the provider that it may defer.
    pub allow_deferral: bool,
}

impl ProviderSetup {
    /// Whether a create can leave something behind that outlives the call. Other providers' changes spread
    /// over workers, and may be repeated when an answer is lost.
    pub fn has_remote_objects(source: &ProviderSource) -> bool {
        let local = matches!(&*source.name, "null" | "random" | "tls" | "time");
        !(source.is_builtin() || (local && is_official(source)))
    }

    /// Whether the provider works on the run's files, and so has to stay on the run's home worker.
    pub fn uses_files(source: &ProviderSource) -> bool {
        matches!(&*source.name, "local" | "archive" | "external") && is_official(source)
    }
}

fn is_official(source: &ProviderSource) -> bool {
    matches!(&*source.namespace, "hashicorp" | "opentofu")
}

impl fmt::Debug for ProviderSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderSetup")
            .field("id", &self.id)
            .field("addr", &self.addr)
            .finish_non_exhaustive()
    }
}
