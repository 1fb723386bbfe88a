//! What a root is told of another that is planned with it, in place of that one's stored state.

use nigari_value::{Number, Value};
use serde::{Deserialize, Serialize};

use crate::{Action, Plan};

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
    /// As [`Plan::pending_outputs`].
    #[serde(default)]
    pub pending: Vec<String>,
    /// Those that only a later round stores.
    #[serde(default)]
    pub deferred: Vec<String>,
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
        pending: Vec::new(),
        deferred: Vec::new(),
    };

    pub fn defers(&self) -> bool {
        self.is_deferred || !self.deferred.is_empty()
    }

    /// `None` if the stored state has them all already, and nothing is pending.
    pub fn of(plan: &Plan) -> Option<Self> {
        let is_deferred =
            |name: &str| plan.postponed.iter().any(|it| it.strip_prefix("output.") == Some(name));
        let is_stored = plan.origin.lineage.is_some();
        let pending = plan.pending_outputs.clone();
        let mut planned = Self { is_deferred: false, is_stored, pending, ..Self::UNKNOWN };
        let mut values = Vec::new();
        for output in &plan.outputs {
            let is_deferred = is_deferred(&output.name);
            planned.deferred.extend(is_deferred.then(|| output.name.clone()));
            planned.sensitive.extend(output.after_sensitive.then(|| output.name.clone()));
            let value = if is_deferred { Value::DYNAMIC } else { as_stored(&output.after) };
            values.extend((!value.is_null()).then_some((output.name.as_str(), value)));
        }
        let changes = plan.outputs.iter().any(|output| output.action != Action::NoOp);
        (changes || planned.defers() || !planned.pending.is_empty() || !is_stored)
            .then(|| Self { values: Value::object(values), ..planned })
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
