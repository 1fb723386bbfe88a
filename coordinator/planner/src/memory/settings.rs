//! Digests of a provider instance's settings: its binary, its block, and its environment on the workers.

use nigari_cache::Digest;
use nigari_graph::{Call, Outcome, ProviderId, Request};
use nigari_value::{Marks, PathStep, Value};

use super::Memory;
use super::record::Target;
use crate::eval::Evaluator;
use crate::program::Program;

/// Many providers do not call their credentials sensitive, so these endings of a name tell them too.
const CREDENTIALS: [&str; 4] = ["token", "password", "secret", "_key"];

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub target: Target,
    /// All of them, if the provider's plans are pure.
    pub whole: Option<Digest>,
}

impl Memory {
    /// Without this, no provider's plans count as pure.
    pub fn ask_for_environments(&mut self, program: &Program) {
        let plugins = program.inputs.plugins.iter().filter(|plugin| {
            let traits = plugin.traits();
            self.is_on() && (traits.plans_are_pure || traits.plans_depend_on.is_some())
        });
        let setups: Vec<_> =
            plugins.filter_map(|plugin| program.providers.bare(&plugin.source).ok()).collect();
        let requests =
            setups.iter().map(|&setup| Request { provider: Some(setup.clone()), call: Call::Environment });
        let responses = program.host.call_all(requests.collect()).unwrap_or_default();
        for (setup, response) in setups.into_iter().zip(responses) {
            if let Outcome::Value(environment) = response.outcome {
                let digest = self.digest(&environment);
                self.environments.extend(digest.map(|digest| (setup.addr.config.source.clone(), digest)));
            }
        }
    }

    /// For another walk, in which the providers' configurations may have other values.
    pub fn forget_settings(&self) {
        self.settings.take();
    }

    /// `None` for a mock.
    pub(super) fn settings(&self, eval: &Evaluator, provider: ProviderId) -> Option<Settings> {
        self.entry.as_ref()?;
        if let Some(known) = self.settings.borrow().get(&provider) {
            return Some(*known);
        }
        let setup = eval.setup(provider).ok().filter(|setup| setup.mocks.is_none())?;
        let (source, traits, config) = (&setup.addr.config.source, setup.traits(), setup.config.as_ref()?);
        let binary = setup.plugin.as_ref().map(|plugin| (&plugin.sha256, &plugin.version));
        let by_schema = eval
            .program
            .schemas
            .get(source)?
            .provider
            .mark_sensitive(&config.without_marks(Marks::SENSITIVE));
        let open = by_schema.transform(|path, value| {
            let name = path.last().and_then(PathStep::name);
            let is_named = name.is_some_and(|name| CREDENTIALS.iter().any(|ending| name.ends_with(ending)));
            if is_named || value.marks().is_secret() { Value::null(value.ty().clone()) } else { value }
        });
        let environment = self.environments.get(source).copied();
        let target = Target {
            block: self.digest(&(source, binary, open))?,
            environment: environment.filter(|_| traits.plans_depend_on.is_some()),
        };
        let whole = environment.filter(|_| traits.plans_are_pure).and_then(|environment| {
            self.digest(&(
                env!("CARGO_PKG_VERSION"),
                source,
                binary,
                config,
                environment,
                setup.allow_deferral,
            ))
        });
        Some(*self.settings.borrow_mut().entry(provider).or_insert(Settings { target, whole }))
    }
}
