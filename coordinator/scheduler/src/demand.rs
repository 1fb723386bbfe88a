//! What a call needs of a worker.

use nigari_graph::{Call, Goal, Prior, Request, TypeSelection, Write};
use nigari_value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    pub effect: Effect,
    pub place: Affinity,
}

/// What a call does to the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// A provider's function: it takes no slot.
    Function,
    /// It does not ask the remote API (schema, validate, plan), so `-limit` and `-rate` leave it alone.
    Plan,
    /// It asks the remote API and changes nothing.
    Read,
    Apply,
    Provision,
}

impl Effect {
    pub fn is_change(self) -> bool {
        matches!(self, Self::Apply | Self::Provision)
    }
}

/// Where a call may run. Provisioners and the providers that use files run at home whatever this says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Affinity {
    Anywhere,
    /// On the run's home worker: it opens or closes an ephemeral resource.
    Home,
    /// It carries an ephemeral value, which may be good on one machine only, as a tunnel's port is. It runs
    /// at home once the run has opened an ephemeral resource; until then the value is a variable's.
    WithEphemerals,
}

impl Demand {
    pub fn of(request: &Request) -> Self {
        let (effect, config) = match &request.call {
            Call::OpenEphemeral { .. } | Call::CloseEphemeral { .. } => {
                return Self { effect: Effect::Read, place: Affinity::Home };
            }
            Call::Function { .. } | Call::Schema(TypeSelection::Functions) => (Effect::Function, None),
            Call::Schema(_) | Call::ValidateProvider { .. } | Call::Validate { .. } | Call::Environment => {
                (Effect::Plan, None)
            }
            Call::Plan(call) => {
                let effect = match call.prior {
                    Prior::Absent => Effect::Plan,
                    Prior::Stored(_) | Prior::Moved { .. } if !call.refresh => Effect::Plan,
                    _ => Effect::Read,
                };
                match &call.goal {
                    Goal::Configure { desired, .. } => (effect, Some(&desired.config)),
                    Goal::Keep | Goal::Delete => (effect, None),
                }
            }
            Call::FinalPlan(call) => (Effect::Plan, Some(&call.desired.config)),
            Call::ReadData(call) => (Effect::Read, Some(&call.config)),
            Call::Apply(call) => match &call.write {
                Write::Create { config, .. } | Write::Update { config, .. } => (Effect::Apply, Some(config)),
                Write::Delete { .. } => (Effect::Apply, None),
            },
            Call::Provision(_) => (Effect::Provision, None),
        };
        let provider_config = request.provider.as_ref().and_then(|provider| provider.config.as_ref());
        let is_ephemeral = |value: &Value| value.deep_marks().is_ephemeral();
        let ephemeral = config.into_iter().chain(provider_config).any(is_ephemeral);
        Self { effect, place: if ephemeral { Affinity::WithEphemerals } else { Affinity::Anywhere } }
    }
}
