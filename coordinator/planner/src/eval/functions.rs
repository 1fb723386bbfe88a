//! Routes function calls to the built-in library or to a provider, and remembers the results that must not
//! be worked out twice.

use foldhash::HashMap;
use nigari_functions::Context;
use nigari_graph::{Call, Outcome, Request};
use nigari_lang::{CallError, Error};
use nigari_value::addr::ProviderSource;
use nigari_value::{Diagnostic, Span, Value, did_you_mean};
use serde::{Deserialize, Serialize};

use super::{Each, Evaluator, Phase, Place};
use crate::errors::unexpected_answer;
use crate::outline::provider_function;

/// What one call of `uuid()`, `timestamp()`, `bcrypt()` or a named value's `file()` returned. A coordinator that
/// takes a run over has to see the same, or two readers of one local would disagree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Impure {
    site: String,
    /// How many calls the site had made before, as in a `for` expression.
    ordinal: u32,
    value: Value,
}

#[derive(Default)]
pub(super) struct Memory {
    counts: HashMap<String, u32>,
    restored: HashMap<(String, u32), Value>,
    fresh: Vec<Impure>,
    /// Providers' functions are pure.
    answers: HashMap<(ProviderSource, String, Vec<Value>), Value>,
}

impl Evaluator<'_> {
    pub fn restore_impure(&self, Impure { site, ordinal, value }: Impure) {
        self.calls.borrow_mut().restored.insert((site, ordinal), value);
    }

    pub fn take_impure(&self) -> Vec<Impure> {
        std::mem::take(&mut self.calls.borrow_mut().fresh)
    }
}

impl Place<'_, '_> {
    pub(super) fn call_function(
        &self,
        name: &str,
        arguments: &[Value],
        span: &Span,
    ) -> Result<Value, CallError> {
        if name.starts_with("provider::") {
            return self.call_provider(name, arguments);
        }
        let settings = &self.eval.settings;
        let impure = match settings.phase {
            Phase::Validate | Phase::Plan => nigari_functions::Impure::Unknown,
            Phase::Apply | Phase::Inspect => nigari_functions::Impure::Evaluate,
        };
        let files = self.eval.program.host.files;
        let context = Context { files, impure, plan_timestamp: settings.timestamp.as_deref(), scope: self };
        let call = || nigari_functions::call(name, arguments, span, &context);
        let (is_impure, reads_files) =
            (nigari_functions::is_impure(name), nigari_functions::reads_files(name));
        if is_impure || reads_files {
            self.eval.watch.unsettle();
        }
        // A named value is evaluated early, and by a takeover the apply may have changed the files that it read.
        if settings.phase == Phase::Apply && (is_impure || (reads_files && self.eval.watch.is_on())) {
            self.once(span, call)
        } else {
            call()
        }
    }

    fn once(&self, span: &Span, call: impl FnOnce() -> Result<Value, CallError>) -> Result<Value, CallError> {
        let instance = match &self.each {
            Each::Instance(node, key) => format!("{}{key}", self.eval.outline()[*node].kind.name()),
            Each::Key(key) => key.to_string(),
            _ => String::new(),
        };
        let site = format!("{} {instance} {}:{}", self.frame.addr, span.file, span.start);
        let ordinal = {
            let memory = &mut *self.eval.calls.borrow_mut();
            let ordinal = *memory.counts.entry(site.clone()).and_modify(|count| *count += 1).or_default();
            if let Some(value) = memory.restored.remove(&(site.clone(), ordinal)) {
                return Ok(value);
            }
            ordinal
        };
        let value = call()?;
        // What is ephemeral is never stored, not even in a journal.
        if !value.deep_marks().is_ephemeral() {
            self.eval.calls.borrow_mut().fresh.push(Impure { site, ordinal, value: value.clone() });
        }
        Ok(value)
    }

    fn call_provider(&self, name: &str, arguments: &[Value]) -> Result<Value, CallError> {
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
        let functions = program.schemas.get(source).map(|schema| &schema.functions);
        let Some(signature) = functions.and_then(|functions| functions.get(function)) else {
            let advice = did_you_mean(function, functions.into_iter().flat_map(|functions| functions.keys()));
            return Err(unusable(format!(
                "The provider {} has no function \"{function}\".{advice}",
                source.short()
            )));
        };
        let binding = module
            .bindings
            .get(&local)
            .filter(|binding| program.config.provider_block(&binding.config).is_some());
        nigari_functions::call_with_signature(signature, arguments, |arguments| {
            let question = (source.clone(), format!("{local}::{function}"), arguments.to_vec());
            if let Some(answer) = eval.calls.borrow().answers.get(&question) {
                return Ok(answer.clone());
            }
            let setup = match binding {
                Some(binding) if eval.settings.phase != Phase::Validate && binding.key.is_none() => {
                    eval.provider_for(self, binding).and_then(|id| eval.setup(id)).map_err(Error::from)?
                }
                _ => program.providers.bare(source).map_err(Error::fatal)?.clone(),
            };
            let call = Call::Function { name: function.to_owned(), arguments: arguments.to_vec() };
            let response = program.host.workers.call(Request { provider: Some(setup), call });
            match response.outcome {
                Outcome::Value(value) => {
                    eval.calls.borrow_mut().answers.insert(question, value.clone());
                    Ok(value)
                }
                // Only the function's own refusal is for `try` to catch.
                Outcome::Failed => Err(Error::from(response.diagnostics).into()),
                _ if response.diagnostics.has_errors() => Err(Error::fatal(response.diagnostics).into()),
                _ => Err(Error::fatal(unexpected_answer()).into()),
            }
        })
    }
}
