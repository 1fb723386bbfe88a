//! Dynamic blocks, which generate one block for each element of a collection.

use arcstr::{ArcStr, literal};
use nigari_value::{Diagnostic, Diagnostics, Type, Value};

use super::shape::Shape;
use super::{Decoded, Decoder, Generation};
use crate::ast::Expr;
use crate::body::{Block, Body, BodySchema};
use crate::eval::{Bindings, is_iterable};

const SCHEMA: BodySchema<'_> =
    BodySchema { required: &["for_each"], optional: &["iterator", "labels"], blocks: &[("content", &[])] };

pub(crate) struct DynamicBlock {
    pub for_each: Expr,
    pub iterator: ArcStr,
    pub labels: Vec<Expr>,
    pub content: Body,
}

impl DynamicBlock {
    pub fn read(block: &Block) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::new();
        let parts = block.body.content(&SCHEMA, &mut errors);
        let Some(for_each) = parts.expr("for_each").filter(|_| errors.is_empty()) else { return Err(errors) };
        let [content] = parts.blocks.as_slice() else {
            let detail =
                "A dynamic block has exactly one content block: the body of each block that it generates.";
            let span = parts.blocks.get(1).map_or(&block.span, |extra| &extra.span);
            return Err(Diagnostic::error("Invalid dynamic block", detail).at(span).into());
        };
        let iterator = match parts.expr("iterator") {
            None => block.generated_kind().clone(),
            Some(name) => name.as_keyword().ok_or_else(|| {
                Diagnostic::error("Invalid dynamic block", "The iterator is one name, without quotes.")
                    .at(&name.span)
            })?,
        };
        let labels = parts.expr("labels").map(Expr::as_list).transpose()?.unwrap_or_default().to_vec();
        Ok(Self { for_each: for_each.clone(), iterator, labels, content: content.body.clone() })
    }
}

impl Decoder<'_, '_> {
    /// Appends the blocks that a dynamic block generates: one placeholder if its collection is unknown.
    pub(super) fn generate(
        &mut self,
        block: &Block,
        shape: Shape<'_>,
        labels: usize,
        outer: Generation,
        bindings: Bindings<'_>,
        out: &mut Vec<Decoded>,
    ) {
        let Some((dynamic, collection)) = self.collection(block, labels, bindings) else { return };
        let origin = Generation {
            marks: collection.marks() | outer.marks,
            placeholder: collection.is_unknown() || outer.placeholder,
        };
        let (any, veil) = (Value::DYNAMIC, self.evaluator.veil);
        self.evaluator.veil |= collection.marks();
        let mut weight = 0_usize;
        for (key, value) in collection.iter().chain(collection.is_unknown().then_some((Value::DYNAMIC, &any)))
        {
            let iterator = Value::object([(literal!("key"), key), (literal!("value"), value.clone())]);
            out.extend(bindings.with(Some(&dynamic.iterator), &iterator, |bindings| {
                let label = dynamic
                    .labels
                    .first()
                    .map_or(Some(ArcStr::new()), |label| self.label(label, bindings))?;
                let value = self.object(&dynamic.content, shape, origin, bindings);
                Some(Decoded { label, value, origin, span: block.span.clone() })
            }));
            // A set of blocks is sorted by their text, in which nothing is shared.
            let all_so_far = || {
                weight = weight.saturating_add(out.last().map_or(0, |block| block.value.weight()));
                weight.saturating_mul(2)
            };
            if !self.evaluator.affords(&block.span, all_so_far) {
                break;
            }
        }
        self.evaluator.veil = veil;
    }

    fn collection(
        &mut self,
        block: &Block,
        labels: usize,
        bindings: Bindings<'_>,
    ) -> Option<(DynamicBlock, Value)> {
        let dynamic = DynamicBlock::read(block).map_err(|errors| self.evaluator.raise(errors)).ok()?;
        if dynamic.labels.len() != labels {
            let wanted = if labels == 0 { "no labels" } else { "one label: set labels = [...]" };
            let detail = format!("A {} block has {wanted}.", block.generated_kind());
            self.evaluator.fail(&block.span, "Invalid dynamic block", detail);
            return None;
        }
        let collection = self.evaluator.eval_cleanly(&dynamic.for_each, bindings)?;
        if !is_iterable(&collection) {
            let earlier = self.evaluator.error_count();
            self.evaluator.not_iterable(&collection, &dynamic.for_each);
            self.evaluator.explain(earlier, &dynamic.for_each, bindings);
            return None;
        }
        Some((dynamic, collection))
    }

    fn label(&mut self, expr: &Expr, bindings: Bindings<'_>) -> Option<ArcStr> {
        let value = self.evaluator.eval_cleanly(expr, bindings)?;
        let value = self.evaluator.require(&value, &Type::String, "block label", &expr.span)?;
        let label = value.as_arcstr().filter(|_| !value.marks().is_secret()).cloned();
        if label.is_none() {
            let detail = "A label must be known while planning, and can be neither sensitive nor ephemeral.";
            self.evaluator.fail(&expr.span, "Invalid block label", detail);
        }
        label
    }
}
