//! Warns where a value comes from a deprecated output. The output's value gets a tracer as it leaves its module, and
//! loses it at the end of the expression that reads it, so a part that the expression leaves out gives no warning.

use nigari_config::{Module, Output, Reference, Subject};
use nigari_value::{Diagnostic, Marks, Span, Value};

use super::{Evaluator, Frame, Place};
use crate::errors::Attempt;
use crate::outline::{Kind, NodeId};

const OUTPUT: &str = "Deprecated output";
pub(super) const VARIABLE: &str = "Deprecated variable";

/// For a warning of a called module's deprecated variable or output, its address, without instance keys.
pub fn deprecated(diagnostic: &Diagnostic) -> Option<&str> {
    diagnostic.address.as_deref().filter(|_| [OUTPUT, VARIABLE].contains(&diagnostic.summary.as_str()))
}

/// Outputs of one module get different tracers, as far as these go round.
fn tracer(module: &Module, output: &Output) -> Marks {
    let earlier = module.outputs.values().take_while(|other| other.name != output.name);
    Marks::tracer(module.id.index() + earlier.filter(|other| other.deprecated.is_some()).count())
}

impl Evaluator<'_> {
    /// An output as the calling module sees it.
    pub(super) fn exported(&self, child: &Frame, node: NodeId) -> Attempt<Value> {
        let marks = match self.outline()[node].kind {
            Kind::Output(output) if output.deprecated.is_some() => {
                tracer(&self.program.config[child.module], output)
            }
            _ => Marks::NONE,
        };
        Ok(self.named(child, node)?.with_marks(marks))
    }
}

impl Place<'_, '_> {
    /// The value without its tracers. `references` are those of what it was evaluated from.
    pub(super) fn untraced(
        &self,
        value: Value,
        references: impl FnOnce() -> Vec<nigari_lang::Reference>,
    ) -> Value {
        let tracers = value.deep_marks().without(Marks::SECRET);
        if tracers.is_empty() {
            return value;
        }
        let config = self.eval.program.config;
        for traversal in references().into_iter().map(|found| found.traversal) {
            let Ok(Reference { subject: Subject::Call(name), .. }) = Reference::parse(&traversal) else {
                continue;
            };
            let Some(&child) = config[self.frame.module].children.get(&name) else { continue };
            let named = traversal.steps.iter().skip(1).find_map(|step| step.name());
            let outputs = config[child].outputs.values().filter(|output| output.deprecated.is_some());
            for output in outputs.filter(|output| named.is_none_or(|name| *name == output.name)) {
                if tracers.contains(tracer(&config[child], output)) {
                    self.eval.report(warning(&name, &config[child], output, &traversal.span));
                }
            }
        }
        value.without_marks(tracers)
    }
}

fn warning(call: &str, module: &Module, output: &Output, span: &Span) -> Diagnostic {
    let advice = output.deprecated.as_deref().unwrap_or_default();
    let detail = format!(
        "This value comes from the output {:?} of module.{call}, which is deprecated: {advice}",
        output.name
    );
    Diagnostic::warning(OUTPUT, detail)
        .at(span)
        .with_address(format_args!("{}.output.{}", module.path, output.name))
}
