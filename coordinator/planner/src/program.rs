//! A configuration with all that is known about it before anything is evaluated.

use std::rc::Rc;

use nigari_config::Config;
use nigari_graph::{Action, Plan, Schemas};
use nigari_state::State;
use nigari_value::{Diagnostic, Diagnostics};

use crate::outline::Outline;
use crate::providers::Providers;
use crate::{Host, Inputs, SchemaScope};

pub(crate) struct Program<'a> {
    pub inputs: &'a Inputs,
    pub config: &'a Config,
    pub host: &'a Host<'a>,
    pub schemas: Schemas,
    pub providers: Providers,
    pub outline: Outline<'a>,
}

impl<'a> Program<'a> {
    /// Asks the providers for their schemas. `None` on errors.
    pub fn load(
        inputs: &'a Inputs,
        state: &State,
        host: &'a Host<'a>,
        found: &mut Diagnostics,
    ) -> Option<Rc<Self>> {
        let providers = Providers::new(inputs, state.resources().map(|(_, resource)| &resource.provider));
        let (schemas, diagnostics) = providers.load_schemas(inputs, state, SchemaScope::InUse, host);
        found.extend(diagnostics);
        if found.has_errors() {
            return None;
        }
        let outline = Outline::new(&inputs.config, &schemas, &providers, state, found)?;
        Some(Rc::new(Self { inputs, config: &inputs.config, host, schemas, providers, outline }))
    }

    /// With the schemas that a plan was made with. Of the blocks that only the state has, it keeps those being
    /// forgotten: OpenTofu records them among the dependencies of what reads their module.
    pub fn of_plan(plan: &Plan, inputs: &'a Inputs, host: &'a Host<'a>) -> Result<Rc<Self>, Diagnostics> {
        let providers = Providers::new(inputs, plan.providers.iter().map(|instance| &instance.config));
        if providers.instances != plan.providers {
            let detail = "The provider instances are not those that the plan was made for. Make a new plan.";
            return Err(Diagnostic::error("Plan does not fit the configuration", detail).into());
        }
        let mut forgotten = State::default();
        for change in plan.changes.iter().filter(|change| change.action == Action::Forget) {
            if let Some(instance) = plan.prior_state.instance(&change.addr) {
                forgotten.put_instance(&change.addr, instance.clone());
            }
        }
        let mut found = Diagnostics::new();
        let outline = Outline::new(&inputs.config, &plan.schemas, &providers, &forgotten, &mut found);
        let schemas = plan.schemas.clone();
        Ok(Rc::new(Self {
            inputs,
            config: &inputs.config,
            host,
            schemas,
            providers,
            outline: outline.ok_or(found)?.without_import_dependencies(),
        }))
    }
}
