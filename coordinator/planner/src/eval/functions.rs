//! Routes function calls to the built-in library or to a provider, and remembers the results that must not
//! be worked out twice.

use foldhash::HashMap;
use nigari_functions::Context;
use nigari_lang::CallError;
use nigari_value::{Span, Value};

use super::Impure;
use super::{Each, Evaluator, Phase, Place};

#[derive(Default)]
pub(super) struct Memory {
    counts: HashMap<String, u32>,
    restored: HashMap<(String, u32), Value>,
    fresh: Vec<Impure>,
    pub providers: super::provider_functions::Answers,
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
            return self.call_provider(name, arguments, None);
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
        let mut value = call()?;
        if let Some(Ok(mut drawn)) = self.eval.program.config.mocks.as_ref().map(|mocks| mocks.drawn.lock()) {
            value = drawn.entry((site.clone(), ordinal)).or_insert(value).clone();
        }
        // What is ephemeral is never stored, not even in a journal.
        if !value.deep_marks().is_ephemeral() {
            self.eval.calls.borrow_mut().fresh.push(Impure { site, ordinal, value: value.clone() });
        }
        Ok(value)
    }
}
