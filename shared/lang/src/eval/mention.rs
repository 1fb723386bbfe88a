//! Says what the references of a failed expression stand for, and nothing of a sensitive or ephemeral value.

use nigari_value::{Kind, Mention, Value, quote};

use super::traverse::Surroundings;
use super::{Bindings, Evaluator, describe, get_attribute, index};
use crate::ast::{Expr, Step, Traversal};
use crate::scope::{Resolved, Scope};
use crate::uses::references;

const MAX_MENTIONS: usize = 12;
const MAX_CHARACTERS: usize = 200;

/// The values that an expression refers to, for a diagnostic about its result.
pub fn mentions(expr: &Expr, scope: &dyn Scope) -> Vec<Mention> {
    Evaluator::new(Some(scope)).mentions(expr, Bindings::NONE)
}

impl Evaluator<'_> {
    /// Gives the values of `expr` to those of the errors after the first `earlier` that no part of it has explained.
    pub(crate) fn explain(&mut self, earlier: usize, expr: &Expr, bindings: Bindings<'_>) {
        if !self.explains || self.errors.len() <= earlier {
            return;
        }
        let values = self.mentions(expr, bindings);
        let raised = self.errors.iter_mut().skip(earlier).flat_map(|error| error.diagnostics.iter_mut());
        raised.filter(|each| each.values.is_empty()).for_each(|each| each.values.clone_from(&values));
    }

    fn mentions(&self, expr: &Expr, bindings: Bindings<'_>) -> Vec<Mention> {
        let mut all = Vec::new();
        for found in references(expr) {
            let mention = self.mention(&found.traversal, bindings).filter(|mention| !all.contains(mention));
            all.extend(mention);
            if all.len() == MAX_MENTIONS {
                break;
            }
        }
        all
    }

    /// Follows the traversal as far as its steps are constant and succeed.
    fn mention(&self, traversal: &Traversal, bindings: Bindings<'_>) -> Option<Mention> {
        let Resolved { mut value, mut consumed } = match bindings.get(&traversal.root) {
            Some(bound) => Resolved { value: bound.clone().with_marks(self.veil), consumed: 0 },
            // An instance that a secret key picks would give the key away.
            None if self.veil.is_secret() && !traversal.is_static() => return None,
            None => self
                .scope?
                .resolve(traversal, &Surroundings { scope: self.scope?, bindings, veil: self.veil })
                .ok()?,
        };
        while let Some(next) = traversal.steps.get(consumed).and_then(|step| follow(&value, step)) {
            (value, consumed) = (next, consumed + 1);
        }
        let followed = Traversal { steps: traversal.steps.get(..consumed)?.into(), ..traversal.clone() };
        Some(Mention { traversal: followed.to_string(), statement: statement(&value) })
    }
}

fn follow(value: &Value, step: &Step) -> Option<Value> {
    match step.name() {
        Some(name) => get_attribute(value, name).ok(),
        None => index(value, step.literal_key()?).ok(),
    }
}

fn statement(value: &Value) -> String {
    let counted = |part: &str| match value.len() {
        0 => format!("is {} with no {part}s", describe(value)),
        1 => format!("is {} with 1 {part}", describe(value)),
        count => format!("is {} with {count} {part}s", describe(value)),
    };
    match value.kind() {
        _ if value.marks().is_sensitive() => "has a sensitive value".to_owned(),
        _ if value.marks().is_ephemeral() => "has an ephemeral value".to_owned(),
        Kind::Unknown(_) if value.ty().is_dynamic() => "is not known yet".to_owned(),
        Kind::Unknown(_) => format!("is {} that is not known yet", describe(value)),
        Kind::String(text) => match text.char_indices().nth(MAX_CHARACTERS) {
            Some((end, _)) => format!("begins with {}", quote(&text[..end])),
            None => format!("is {value}"),
        },
        Kind::Null(_) | Kind::Bool(_) | Kind::Number(_) => format!("is {value}"),
        Kind::Object(_) => counted("attribute"),
        Kind::List(_) | Kind::Set(_) | Kind::Tuple(_) | Kind::Map(_) => counted("element"),
    }
}
