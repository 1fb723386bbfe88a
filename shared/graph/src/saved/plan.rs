//! The stored form of a plan, with its options and its providers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nigari_config::Snapshot;
use nigari_state::State;
use nigari_value::Value;
use nigari_value::schema::ProviderSchema;

use super::changes::{Change, Deferred, Graph, OutputChange, ProviderId};
use crate::stored::{
    CheckResult, InstanceAddr, ModuleInstance, Path, ProviderInstanceAddr, ProviderSource, Serde, Target,
};

crate::stored! {
    pub struct Plan for crate::Plan {
        origin: Origin,
        options: PlanOptions,
        timestamp: String,
        config: Serde<Arc<Snapshot>>,
        variables: BTreeMap<String, Value>,
        ephemeral_variables: Vec<String>,
        plugins: Vec<Arc<Plugin>>,
        schemas: BTreeMap<ProviderSource, Serde<Arc<ProviderSchema>>>,
        prior_state: State,
        providers: Vec<ProviderInstanceAddr>,
        modules: Vec<ModuleInstance>,
        ephemerals: Vec<EphemeralInstance>,
        changes: Vec<Arc<Change>>,
        drift: Vec<Change>,
        deferred: Vec<Deferred>,
        postponed: Vec<String>,
        outputs: Vec<OutputChange>,
        relevant_attributes: Vec<(InstanceAddr, Path)>,
        checks: Vec<CheckResult>,
        graph: Graph,
        errored: bool,
        #[serde(default)]
        values: Vec<ValueInstance>,
        #[serde(default)]
        coverage: Coverage,
        #[serde(default)]
        pending_outputs: BTreeMap<String, Pending>,
        #[serde(default)]
        early_reads: Vec<InstanceAddr>,
    }
    struct Coverage for crate::Coverage {
        read: u64,
        unread: u64,
        undated: u64,
        oldest: Option<Duration>,
        incidental: u64,
    }
    struct Origin for crate::Origin {
        workspace: String,
        backend: String,
        pool: Option<String>,
        lineage: Option<String>,
        serial: u64,
    }
    struct EphemeralInstance for crate::EphemeralInstance { addr: InstanceAddr, provider: ProviderId }
    struct ValueInstance for crate::ValueInstance without(planned) { module: ModuleInstance, name: Arc<str> }

    struct PlanOptions for crate::PlanOptions {
        mode: PlanMode,
        skip_refresh: bool,
        targets: Vec<Target>,
        excludes: Vec<Target>,
        replace: Vec<InstanceAddr>,
        dependencies: Dependencies,
        allow_deferral: bool,
        #[serde(default)]
        through_plan: bool,
        #[serde(default)]
        refresh: Refresh,
        #[serde(default)]
        planned_states: Vec<PlannedState>,
        #[serde(default)]
        follows: Option<Pending>,
        #[serde(default)]
        timestamp: Option<String>,
    }
    struct PlannedState for crate::PlannedState {
        backend: String,
        workspace: String,
        config: Value,
        open: Vec<String>,
        outputs: PlannedOutputs,
    }
    struct PlannedOutputs for crate::PlannedOutputs {
        values: Value,
        sensitive: Vec<String>,
        is_deferred: bool,
        #[serde(default)]
        is_stored: bool,
        #[serde(default)]
        pending: BTreeMap<String, Pending>,
    }
    enum Pending for crate::Pending { Updated, Changed, Replaced, Deferred }
    enum Refresh for crate::Refresh { Full, Minimal { older_than: Option<Duration> }, Drift }
    enum PlanMode for crate::PlanMode { Normal, Destroy, RefreshOnly }
    enum Dependencies for crate::Dependencies { Instance, Block, Auto }

    struct Plugin for crate::Plugin {
        source: ProviderSource,
        version: String,
        executable: PathBuf,
        sha256: String,
        #[serde(default)]
        traits: Option<Traits>,
        #[serde(default)]
        reattach: Option<Reattach>,
    }
    struct Traits for crate::Traits {
        no_remote_objects: bool,
        reads_may_spread: bool,
        quiet_logs: bool,
        schema_depends_on: Option<Vec<String>>,
        writes_files: bool,
        plans_are_pure: bool,
        impure_types: Vec<String>,
        plans_depend_on: Option<Vec<String>>,
    }
    struct Reattach for crate::Reattach { protocol: u32, listener: Listener }
    enum Listener for crate::Listener { Unix(path: PathBuf), Tcp(address: String) }
}
