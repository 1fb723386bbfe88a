//! `templatefile` and `templatestring`.

use std::cell::Cell;

use nigari_lang::{
    CallError, Error, ErrorKind, Keys, Resolved, Scope, Traversal, evaluate, parse_template, references,
};
use nigari_value::{
    ArcStr, Diagnostic, Diagnostics, Sources, Span, Type, Value, did_you_mean, is_identifier, normalize,
};

use crate::budget::{self, afford};
use crate::call::{Call, Outcome, bad_argument, failed};
use crate::filesystem::read_text;
use crate::function::{ANY, Function, STRING};

/// How many templates may be rendered one inside the other.
const MAX_TEMPLATE_DEPTH: usize = 1024;
/// Enough to parse and evaluate one template, however deeply its expressions nest.
const STACK_PER_TEMPLATE: usize = 8 << 20;

thread_local! {
    /// Kept here because a template's calls pass through the caller's scope, which knows nothing of it.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("templatefile", [STRING.marked(), ANY], Type::Dynamic, |call| {
            render(call, call.text(0)?, read_text(call)?.into())
        })
        .nullable(),
        Function::new("templatestring", [STRING.marked(), ANY.marked()], Type::Dynamic, |call| {
            render(call, "template", call.text(0)?.into())
        })
        .nullable(),
    ]
}

/// A template sees its variables and the caller's functions.
struct TemplateScope<'a> {
    variables: &'a Value,
    call: &'a Call<'a>,
}

impl TemplateScope<'_> {
    fn variable(&self, traversal: &Traversal) -> Result<&Value, Diagnostic> {
        self.variables.get_attr(&traversal.root).ok_or_else(|| {
            let names = self.variables.as_entries().unwrap_or_default().iter().map(|(name, _)| name);
            let hint = did_you_mean(&traversal.root, names);
            let detail = format!("No variable {:?} was passed to the template.{hint}", traversal.root);
            Diagnostic::error("Unknown template variable", detail).at(&traversal.span)
        })
    }
}

impl Scope for TemplateScope<'_> {
    fn resolve(&self, traversal: &Traversal, _: &dyn Keys) -> Result<Resolved, Error> {
        Ok(Resolved { value: self.variable(traversal)?.clone(), consumed: 0 })
    }

    fn call(&self, name: &str, arguments: &[Value], _: &Span) -> Result<Value, CallError> {
        if !crate::exists(name) && name.contains("::") {
            return Err(failed("a template can call only built-in functions"));
        }
        self.call.context.scope.call(name, arguments, self.call.span)
    }
}

fn render(call: &Call, name: &str, text: ArcStr) -> Outcome {
    let entries = call.args[1].as_entries().ok_or_else(|| call.expected(1, "a map or object"))?;
    if call.args[1].marks().is_secret() {
        return Err(bad_argument(1, "single variables can be sensitive or ephemeral, but not the whole map"));
    }
    if let Some((name, _)) = entries.iter().find(|(name, _)| !is_identifier(name)) {
        return Err(call.invalid(
            1,
            "each key must be a valid variable name",
            format_args!("{name:?} is not"),
        ));
    }
    if DEPTH.get() == MAX_TEMPLATE_DEPTH {
        return Err(failed(format!(
            "templates are nested more than {MAX_TEMPLATE_DEPTH} deep, as when one includes itself"
        )));
    }
    afford(|| budget::to_parse(&text))?;
    let (name, text) = (ArcStr::from(name), normalize(text));
    let scope = TemplateScope { variables: &call.args[1], call };
    DEPTH.set(DEPTH.get() + 1);
    let rendered = stacker::maybe_grow(STACK_PER_TEMPLATE, 4 * STACK_PER_TEMPLATE, || {
        let template = parse_template(&name, &text)?;
        // Even a branch that is not taken may not name a missing variable.
        references(&template)
            .iter()
            .try_for_each(|reference| scope.variable(&reference.traversal).map(drop))?;
        evaluate(&template, &scope)
    });
    DEPTH.set(DEPTH.get() - 1);
    let mut source = Sources::new();
    source.insert(name, text);
    rendered
        .map(|value| value.with_marks(call.args[0].marks()))
        .map_err(|error| at_call(call, &source, error))
}

/// Moves a template's errors to the call, since nobody else has the template's text to show a place in.
fn at_call(call: &Call, source: &Sources, error: Error) -> CallError {
    let secret = call.given.iter().any(|argument| argument.deep_marks().is_secret());
    if error.kind == ErrorKind::Ordinary && call.args[0].marks().is_secret() {
        return bad_argument(
            0,
            "the template has an error, which is not shown because it could reveal the template",
        );
    }
    let relocate = |mut diagnostic: Diagnostic| {
        if let Some(span) = diagnostic.span.take().filter(|span| source.get(&span.file).is_some()) {
            let detail = if secret && error.kind == ErrorKind::Ordinary {
                "Details are hidden, as a variable is sensitive."
            } else {
                &diagnostic.detail
            };
            diagnostic.detail = format!("At {}: {detail}", source.locate(&span));
        }
        diagnostic.at(call.span)
    };
    Error::new(error.kind, error.diagnostics.into_iter().map(relocate).collect::<Diagnostics>()).into()
}
