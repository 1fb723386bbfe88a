//! What a root is told of another that is planned with it, in place of that one's stored state.

use std::collections::BTreeMap;

use nigari_value::addr::Mode;
use nigari_value::{Number, Value};
use serde::{Deserialize, Serialize};

use crate::{Action, Plan};

/// Why other roots cannot rely on an output yet, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Pending {
    /// It stays the same, and an object behind it is going to change.
    Updated,
    /// It may name an object that is not there yet: it gets another value, or an object behind it is to be created.
    Changed,
    /// It stays the same, and an object behind it is going to be replaced.
    Replaced,
    /// Only a later round stores it.
    Deferred,
}

impl Pending {
    /// For an output that stays the same, with this action behind it.
    pub fn of(action: Action) -> Option<Self> {
        match action {
            Action::NoOp => None,
            Action::Create => Some(Self::Changed),
            _ if action.is_replace() => Some(Self::Replaced),
            _ => Some(Self::Updated),
        }
    }
}

/// A root's outputs as its plan leaves them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedOutputs {
    /// An object without marks. It is unknown if the root could not be planned.
    pub values: Value,
    pub sensitive: Vec<String>,
    /// Whether this round cannot read the state at all.
    pub is_deferred: bool,
    /// Whether it has a state already.
    #[serde(default)]
    pub is_stored: bool,
    #[serde(default)]
    pub pending: BTreeMap<String, Pending>,
}

/// The outputs that a `terraform_remote_state` with these arguments is planned against.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedState {
    pub backend: String,
    pub workspace: String,
    /// Those entries of its `config` that are known before planning, which are all that say where the state is.
    pub config: Value,
    /// The names of the others.
    pub open: Vec<String>,
    pub outputs: PlannedOutputs,
}

impl PlannedOutputs {
    pub const UNKNOWN: Self = Self {
        values: Value::DYNAMIC,
        sensitive: Vec::new(),
        is_deferred: true,
        is_stored: false,
        pending: BTreeMap::new(),
    };

    pub fn defers(&self) -> bool {
        self.is_deferred || self.pending.values().any(|it| *it == Pending::Deferred)
    }

    /// `None` if the stored state has them all already, and nothing is pending.
    pub fn of(plan: &Plan) -> Option<Self> {
        let is_stored = plan.origin.lineage.is_some();
        let pending = plan.pending_outputs.clone();
        let mut planned = Self { is_deferred: false, is_stored, pending, ..Self::UNKNOWN };
        let mut values = Vec::new();
        for output in &plan.outputs {
            let is_deferred = planned.pending.get(&output.name) == Some(&Pending::Deferred);
            planned.sensitive.extend(output.after_sensitive.then(|| output.name.clone()));
            let value = if is_deferred { Value::DYNAMIC } else { as_stored(&output.after) };
            values.extend((!value.is_null()).then_some((output.name.as_str(), value)));
        }
        let changes = plan.outputs.iter().any(|output| output.action != Action::NoOp);
        (changes || !planned.pending.is_empty() || !is_stored)
            .then(|| Self { values: Value::object(values), ..planned })
    }
}

impl Plan {
    /// What all its changes are to a root that comes after it, and those of the roots that it comes after itself.
    pub fn pending(&self) -> Option<Pending> {
        let managed = self.changes.iter().filter(|it| it.addr.resource.mode == Mode::Managed);
        let own = managed.filter_map(|change| Pending::of(change.action));
        own.chain((!self.deferred.is_empty()).then_some(Pending::Changed)).chain(self.options.follows).max()
    }
}

/// A state keeps a number's digits and not its precision, on which a reader's arithmetic depends.
fn as_stored(value: &Value) -> Value {
    value.transform(|_, part| {
        part.as_number().and_then(|it| it.to_string().parse::<Number>().ok()).map_or(part, Value::number)
    })
}

impl PlannedState {
    /// `config` is the data source's argument of that name, without marks.
    pub fn is_named_by(&self, backend: &str, workspace: &str, config: &Value) -> bool {
        let entries = config.as_entries().unwrap_or_default().iter();
        let entries = entries.filter(|(name, _)| !self.open.iter().any(|open| open == name.as_str()));
        (backend, workspace) == (&self.backend, &self.workspace)
            && config.is_known()
            && entries.eq(self.config.as_entries().unwrap_or_default())
    }
}
