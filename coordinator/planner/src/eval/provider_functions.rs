//! Calls providers' functions, each in the provider instance that its module is given.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use nigari_config::KeySite;
use nigari_graph::{Call, Outcome, ProviderId, ProviderSetup, Request, Response, TypeSelection};
use nigari_lang::{CallError, Error};
use nigari_value::schema::ProviderSchema;
use nigari_value::{Diagnostic, Value, did_you_mean};

use super::{Evaluator, Phase, Place};
use crate::errors::{Attempt, unexpected_answer};
use crate::outline::{NodeId, provider_function};

/// A function's result follows from its provider's configuration, its name and its arguments.
type Question = (ProviderId, String, Vec<Value>);

/// Calls that are yet to be made.
pub(super) type Wanted = HashMap<Question, Arc<ProviderSetup>>;

#[derive(Default)]
pub(super) struct Answers {
    results: HashMap<Question, Result<Value, Error>>,
    /// The functions that each instance lists once it is configured.
    listed: HashMap<ProviderId, Arc<ProviderSchema>>,
    /// Whether each node that has been looked at calls any.
    pub callers: HashMap<NodeId, bool>,
}

impl Evaluator<'_> {
    /// Makes these calls together, and tells whether there were any.
    pub(super) fn fetch(&self, wanted: Wanted) -> bool {
        let request = |(question, setup): (Question, _)| {
            let call = Call::Function { name: question.1.clone(), arguments: question.2.clone() };
            (question, Request { provider: Some(setup), call })
        };
        let (questions, requests): (Vec<_>, Vec<_>) = wanted.into_iter().map(request).unzip();
        let results = self.program.host.workers.call_together(requests).into_iter().map(|response| {
            match response.outcome {
                Outcome::Value(value) => Ok(value),
                // Only the function's own refusal is for `try` to catch.
                Outcome::Failed => Err(Error::from(response.diagnostics)),
                _ => Err(fatal(response)),
            }
        });
        let any = !questions.is_empty();
        self.calls.borrow_mut().providers.results.extend(questions.into_iter().zip(results));
        any
    }

    /// Fails if the instance cannot log in. Listing its functions is the one harmless call that needs the login.
    pub fn await_login(&self, id: ProviderId) -> Attempt<()> {
        let setup = self.setup(id)?;
        if setup.traits().no_remote_objects || self.calls.borrow().providers.listed.contains_key(&id) {
            return Ok(());
        }
        let request = Request { provider: Some(setup), call: Call::Schema(TypeSelection::Functions) };
        let response = self.program.host.workers.call(request);
        match &response.outcome {
            Outcome::Schema(listed) => {
                self.calls.borrow_mut().providers.listed.insert(id, listed.clone());
            }
            Outcome::ProviderFailed => {}
            _ => return Ok(()),
        }
        self.receive(response, Some(id), None).map(drop)
    }
}

impl Place<'_, '_> {
    /// With `wanted`, a call that has not been made yet is only noted there, and its result is unknown.
    pub(super) fn call_provider(
        &self,
        name: &str,
        arguments: &[Value],
        wanted: Option<&RefCell<Wanted>>,
    ) -> Result<Value, CallError> {
        let (eval, program) = (self.eval, &self.eval.program);
        let module = &program.config[self.frame.module];
        let (local, function) =
            provider_function(name).ok_or(CallError::NoSuchFunction { suggestion: None })?;
        let unusable = |detail: String| {
            CallError::Other(Error::fatal(Diagnostic::error("Unknown provider function", detail)))
        };
        let Some(source) = module.required_providers.get(&local.name).map(|required| &required.source) else {
            return Err(unusable(format!(
                "To call {name}, list \"{}\" in this module's required_providers.",
                local.name
            )));
        };
        if source.is_builtin() {
            return nigari_functions::call_builtin_provider(function, arguments);
        }
        let binding = module.bindings.get(&local).filter(|binding| {
            program.config.provider_block(&binding.config).is_some()
                && binding.key.as_ref().is_none_or(|key| key.site != KeySite::Block)
        });
        let setup = || match binding.filter(|_| eval.settings.phase != Phase::Validate) {
            Some(binding) => {
                eval.provider_for(self, binding).and_then(|id| eval.setup(id)).map_err(Error::from)
            }
            None => program.providers.bare(source).cloned().map_err(Error::fatal),
        };
        let known = program.schemas.get(source).map(|schema| &schema.functions);
        let signature = match known.and_then(|functions| functions.get(function)) {
            Some(signature) => Some(signature.clone()),
            // Only a configured provider can tell whether it has more than its schema lists.
            None if eval.settings.phase == Phase::Validate => return Ok(Value::DYNAMIC),
            None => self.listed_by(setup()?)?.functions.get(function).cloned(),
        };
        let Some(signature) = signature else {
            let advice = did_you_mean(function, known.into_iter().flat_map(|functions| functions.keys()));
            return Err(unusable(format!(
                "The provider {} has no function \"{function}\".{advice}",
                source.short()
            )));
        };
        nigari_functions::call_with_signature(&signature, arguments, |arguments| {
            let setup = setup()?;
            let question = (setup.id, function.to_owned(), arguments.to_vec());
            let result = || eval.calls.borrow().providers.results.get(&question).cloned();
            match (result(), wanted) {
                (Some(known), _) => return Ok(known?),
                (None, Some(wanted)) => drop(wanted.borrow_mut().insert(question.clone(), setup)),
                (None, None) => drop(eval.fetch(Wanted::from_iter([(question.clone(), setup)]))),
            }
            Ok(result().unwrap_or_else(|| Ok(Value::unknown(signature.return_type.clone())))?)
        })
    }

    fn listed_by(&self, setup: Arc<ProviderSetup>) -> Result<Arc<ProviderSchema>, Error> {
        let id = setup.id;
        if let Some(listed) = self.eval.calls.borrow().providers.listed.get(&id) {
            return Ok(listed.clone());
        }
        let request = Request { provider: Some(setup), call: Call::Schema(TypeSelection::Functions) };
        let response = self.eval.program.host.workers.call(request);
        let Outcome::Schema(listed) = &response.outcome else { return Err(fatal(response)) };
        self.eval.calls.borrow_mut().providers.listed.insert(id, listed.clone());
        Ok(listed.clone())
    }
}

fn fatal(response: Response) -> Error {
    match response.diagnostics.has_errors() {
        true => Error::fatal(response.diagnostics),
        false => Error::fatal(unexpected_answer()),
    }
}
