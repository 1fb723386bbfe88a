//! A plan: all that is needed to show it and to apply it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use nigari_config::Snapshot;
use nigari_state::{CheckResult, State};
use nigari_value::addr::{InstanceAddr, Mode, ModuleInstance, ProviderInstanceAddr, ProviderSource, Target};
use nigari_value::schema::ProviderSchema;
use nigari_value::{Path, Value};
use serde::{Deserialize, Serialize};

use crate::{
    Action, Change, ChangeId, Coverage, Deferred, Graph, Half, Operation, OutputChange, Pending, Plugin,
    ProviderId, Refresh,
};

/// The schemas in use: only the types that the configuration or the state has.
pub type Schemas = BTreeMap<ProviderSource, Arc<ProviderSchema>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlanMode {
    #[default]
    Normal,
    Destroy,
    RefreshOnly,
}

/// Whether a reference such as `a[each.key]` narrows to that one instance, and a module's instances to themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dependencies {
    /// Always.
    Instance,
    /// Never, as in OpenTofu.
    Block,
    /// Unless what it would no longer wait for may write to the disk.
    #[default]
    Auto,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PlanOptions {
    pub mode: PlanMode,
    pub skip_refresh: bool,
    pub targets: Vec<Target>,
    pub excludes: Vec<Target>,
    pub replace: Vec<InstanceAddr>,
    pub dependencies: Dependencies,
    pub allow_deferral: bool,
    /// With `RefreshOnly`: record the state that a normal plan starts from, as the `refresh` command does.
    #[serde(default)]
    pub through_plan: bool,
    #[serde(default)]
    pub refresh: Refresh,
    /// Under `-all`: the states that other roots of the run are going to change.
    #[serde(default)]
    pub planned_states: Vec<crate::PlannedState>,
    /// Under `-all`: what is pending in the roots that this one is told to come after.
    #[serde(default)]
    pub follows: Option<Pending>,
    /// For a plan that checks an earlier one: that one's.
    #[serde(default)]
    pub timestamp: Option<String>,
}

/// Where a plan was made, and so where it may be applied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin {
    pub workspace: String,
    /// The state's name, which holds no credentials.
    pub backend: String,
    pub pool: Option<String>,
    /// Of the stored state that the plan builds on; `None` if there was none. Any other makes it stale.
    pub lineage: Option<String>,
    pub serial: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EphemeralInstance {
    pub addr: InstanceAddr,
    pub provider: ProviderId,
}

/// What an [`Operation::Evaluate`] is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ValueInstance {
    pub module: ModuleInstance,
    /// Its address within the module, such as `local.a`.
    pub name: Arc<str>,
    /// A module's output that the plan knew in full, and that stays so. As in OpenTofu, a saved plan forgets it.
    pub planned: Option<Value>,
}

impl fmt::Display for ValueInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.module.is_root() {
            f.write_str(&self.name)
        } else {
            write!(f, "{}.{}", self.module, self.name)
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    pub origin: Origin,
    pub options: PlanOptions,
    /// What `plantimestamp()` returns, in RFC 3339.
    pub timestamp: String,
    pub config: Arc<Snapshot>,
    /// The root variables as they were given, or their defaults, without the ephemeral ones.
    pub variables: BTreeMap<String, Value>,
    /// The ephemeral variables that were set, and have to be set again to apply.
    pub ephemeral_variables: Vec<String>,
    pub plugins: Vec<Arc<Plugin>>,
    pub schemas: Schemas,
    /// The stored state once moved, upgraded, refreshed and imported into. An apply starts from it.
    pub prior_state: State,
    /// Indexed by [`ProviderId`].
    pub providers: Vec<ProviderInstanceAddr>,
    /// The module instances that the configuration declares, parents first.
    pub modules: Vec<ModuleInstance>,
    pub ephemerals: Vec<EphemeralInstance>,
    /// Sorted by address, with a `NoOp` for each managed object that stays as it is.
    pub changes: Vec<Arc<Change>>,
    /// What refreshing found, as `Update` and `Delete`, and `NoOp` for an object that only moved.
    pub drift: Vec<Change>,
    pub deferred: Vec<Deferred>,
    /// The blocks and named values that wait for something deferred, which an apply does not evaluate.
    pub postponed: Vec<String>,
    pub outputs: Vec<OutputChange>,
    /// The attributes that the changes read, by which drift is judged worth showing.
    pub relevant_attributes: Vec<(InstanceAddr, Path)>,
    pub checks: Vec<CheckResult>,
    pub graph: Graph,
    /// Planning failed: this is the part that was done, to be shown and never applied.
    pub errored: bool,
    /// Indexed by [`ValueId`](crate::ValueId). A plan of format version 1 has none.
    #[serde(default)]
    pub values: Vec<ValueInstance>,
    #[serde(default)]
    pub coverage: Coverage,
    /// For the roots that read this one under `-all`.
    #[serde(default)]
    pub pending_outputs: BTreeMap<String, Pending>,
    /// The data sources and objects that were read though another root may be about to change what is found.
    #[serde(default)]
    pub early_reads: Vec<InstanceAddr>,
}

impl Plan {
    pub fn change(&self, id: ChangeId) -> Option<&Arc<Change>> {
        self.changes.get(id.index())
    }

    pub fn provider(&self, id: ProviderId) -> Option<&ProviderInstanceAddr> {
        self.providers.get(id.index())
    }

    /// Whether applying it would change, move or import an object, or change an output.
    pub fn has_changes(&self) -> bool {
        let acts = |change: &Arc<Change>| {
            change.action != Action::NoOp || change.previous_addr.is_some() || change.importing.is_some()
        };
        self.changes.iter().any(acts)
            || self.outputs.iter().any(|output| output.action != Action::NoOp)
            || (self.options.mode == PlanMode::RefreshOnly
                && self.drift.iter().any(|drift| drift.action != Action::NoOp))
    }

    /// Whether it is a whole destroy of a state that has data sources, which no change shows.
    pub fn drops_data_sources(&self) -> bool {
        let PlanOptions { mode, targets, excludes, .. } = &self.options;
        *mode == PlanMode::Destroy
            && targets.is_empty()
            && excludes.is_empty()
            && self.prior_state.resources().any(|(addr, _)| addr.resource.mode == Mode::Data)
    }

    /// The resource instance that an operation is about.
    pub fn address_of(&self, operation: Operation) -> Option<&InstanceAddr> {
        match operation {
            Operation::OpenEphemeral(id) | Operation::CloseEphemeral(id) => {
                self.ephemerals.get(id.index()).map(|ephemeral| &ephemeral.addr)
            }
            _ => self.change(operation.change()?).map(|change| &change.addr),
        }
    }

    /// The provider instance that an operation is about, or that its resource instance belongs to.
    pub fn provider_of(&self, operation: Operation) -> Option<ProviderId> {
        match operation {
            Operation::OpenProvider(id) | Operation::CloseProvider(id) => Some(id),
            Operation::OpenEphemeral(id) | Operation::CloseEphemeral(id) => {
                self.ephemerals.get(id.index()).map(|ephemeral| ephemeral.provider)
            }
            _ => self.change(operation.change()?).map(|change| change.provider),
        }
    }

    /// An operation in words, such as `create null_resource.a[0]`.
    pub fn describe(&self, operation: Operation) -> String {
        let change = operation.change().and_then(|id| self.change(id));
        let verb = match operation {
            Operation::OpenProvider(_) | Operation::OpenEphemeral(_) => "open",
            Operation::CloseProvider(_) | Operation::CloseEphemeral(_) => "close",
            Operation::Desired(_) => "evaluate",
            Operation::FinalPlan(_) => "plan",
            Operation::Apply(_, Half::Delete) => "delete",
            Operation::Apply(..) if change.is_some_and(|change| change.action == Action::Update) => "update",
            Operation::Apply(..) => "create",
            Operation::Provision(..) => "provision",
            Operation::ReadData(_) => "read",
            Operation::Forget(_) => "forget",
            Operation::Conditions(_) => "check",
            Operation::Join => "join",
            Operation::Barrier => "barrier",
            Operation::Evaluate(id) => match self.values.get(id.index()) {
                Some(value) => return format!("evaluate {value}"),
                None => "evaluate",
            },
        };
        let provider = || self.provider(self.provider_of(operation)?);
        match (self.address_of(operation), change.and_then(|change| change.deposed.as_ref())) {
            (Some(addr), Some(key)) => format!("{verb} {addr} (deposed object {key})"),
            (Some(addr), None) => format!("{verb} {addr}"),
            (None, _) => provider().map_or_else(|| verb.to_owned(), |provider| format!("{verb} {provider}")),
        }
    }
}
