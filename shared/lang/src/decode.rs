//! Evaluates a body into the object that a provider's schema describes.

mod dynamic;
mod shape;

use std::cell::OnceCell;

use arcstr::ArcStr;
use foldhash::HashSet;
use nigari_value::schema::{self, NestedBlock, Nesting};
use nigari_value::{Diagnostics, Marks, Span, Type, Value, convert};

pub(crate) use self::dynamic::DynamicBlock;
pub(crate) use self::shape::label_count;
use self::shape::{Shape, fits_legacy_sdk};
use crate::body::{
    Attribute, Block, Body, Content, DYNAMIC, check_labels, missing_argument, unsupported_argument,
    unsupported_block,
};
use crate::eval::{Bindings, Evaluator};
use crate::scope::{Error, Scope};

/// Expands dynamic blocks, checks the body against the schema, and converts each argument to its type.
/// What the body leaves out is null or empty. Marks are kept.
pub fn decode(body: &Body, schema: &schema::Block, scope: &dyn Scope) -> Result<Value, Error> {
    Evaluator::run(Some(scope), |evaluator| decode_with(evaluator, body, schema))
}

/// As [`decode`], and each error tells the values that its expression refers to.
pub fn decode_explained(body: &Body, schema: &schema::Block, scope: &dyn Scope) -> Result<Value, Error> {
    Evaluator::run_explained(scope, |evaluator| decode_with(evaluator, body, schema))
}

fn decode_with(evaluator: &mut Evaluator<'_>, body: &Body, schema: &schema::Block) -> Value {
    let mut decoder = Decoder { evaluator, root: schema, legacy: OnceCell::new() };
    decoder.object(body, Shape::Schema(schema), Generation::WRITTEN, Bindings::NONE)
}

struct Decoder<'a, 's> {
    evaluator: &'a mut Evaluator<'s>,
    root: &'a schema::Block,
    legacy: OnceCell<bool>,
}

/// How a block came to be.
#[derive(Clone, Copy)]
struct Generation {
    /// The marks of the collection that generated it. They pass to its arguments.
    marks: Marks,
    /// It stands for any number of blocks, because a collection that generates it is unknown.
    placeholder: bool,
}

impl Generation {
    const WRITTEN: Self = Self { marks: Marks::NONE, placeholder: false };

    /// The origin of a block that is written inside this one.
    fn inherited(self) -> Self {
        if self.placeholder { self } else { Self::WRITTEN }
    }
}

/// One block after expansion.
struct Decoded {
    label: ArcStr,
    value: Value,
    origin: Generation,
    span: Span,
}

impl Decoder<'_, '_> {
    fn object(&mut self, body: &Body, shape: Shape<'_>, origin: Generation, bindings: Bindings<'_>) -> Value {
        let mut malformed = Diagnostics::new();
        let content = body.read(&|name| label_count(shape.schema(), name), &mut malformed);
        if body.is_overridden() {
            let base = body.base();
            let written = base.read(&|name| label_count(shape.schema(), name), &mut Diagnostics::new());
            check_required(&written, shape, body.span(), &mut malformed);
        } else {
            self.check_known(&content, shape, &mut malformed);
            check_required(&content, shape, body.span(), &mut malformed);
        }
        if !malformed.is_empty() {
            self.evaluator.raise(malformed);
        }
        let mut values: Vec<_> = shape.ty().children().map(|ty| Value::null(ty.clone())).collect();
        let mut set = |name: &str, value| {
            if let Some(slot) = shape.position(name).and_then(|position| values.get_mut(position)) {
                *slot = value;
            }
        };
        for attribute in &content.attributes {
            if let Some(ty) = shape.constraint(&attribute.name) {
                set(&attribute.name, self.argument(attribute, &ty, origin, bindings));
            }
        }
        for (name, nested) in shape.schema().iter().flat_map(|schema| &schema.blocks) {
            let blocks =
                self.blocks(&content, name, Shape::Schema(&nested.block), nested.nesting, origin, bindings);
            set(name, self.nested(name, nested, blocks, body.span()));
        }
        for (name, ty, element) in self.arguments_written_as_blocks(&content, shape) {
            let blocks =
                self.blocks(&content, name, Shape::Element(element), Nesting::List, origin, bindings);
            if !blocks.is_empty() {
                let collect = if matches!(ty, Type::Set(_)) { Value::set } else { Value::list };
                set(
                    name,
                    collect(element.clone(), blocks.into_iter().map(|block| block.value).collect::<Vec<_>>()),
                );
            }
        }
        Value::object_of(shape.ty(), values)
    }

    /// Reports what the schema lacks.
    fn check_known(&self, content: &Content, shape: Shape<'_>, errors: &mut Diagnostics) {
        for attribute in content.attributes.iter().filter(|attribute| !shape.has_argument(&attribute.name)) {
            errors.push(unsupported_argument(attribute, shape.names()));
        }
        for block in &content.blocks {
            let kind = block.generated_kind();
            if block.kind == DYNAMIC && block.labels.len() != 1 {
                errors.extend(check_labels(block, &["type"]).err());
            } else if !shape.has_block(kind) && self.element_of_blocks(content, shape, kind).is_none() {
                errors.push(unsupported_block(kind, &block.span, shape.names()));
            }
        }
    }

    fn is_legacy(&self) -> bool {
        *self.legacy.get_or_init(|| fits_legacy_sdk(self.root))
    }

    /// The legacy SDK lets blocks stand for the elements of an argument that is a list or a set of objects.
    /// Gives the types of such an argument and of its elements.
    fn element_of_blocks<'t>(
        &self,
        content: &Content,
        shape: Shape<'t>,
        name: &str,
    ) -> Option<(&'t Type, &'t Type)> {
        let ty = shape.ty().attribute(name).filter(|_| shape.has_argument(name))?;
        let element = ty.element().filter(|element| ty.is_sequence() && element.as_object().is_some())?;
        (content.attribute(name).is_none() && self.is_legacy()).then_some((ty, element))
    }

    fn arguments_written_as_blocks<'c, 't>(
        &self,
        content: &'c Content,
        shape: Shape<'t>,
    ) -> Vec<(&'c str, &'t Type, &'t Type)> {
        let mut found: Vec<(&str, _, _)> = Vec::new();
        for name in content.blocks.iter().map(Block::generated_kind) {
            if found.iter().all(|(other, ..)| other != name) {
                found.extend(
                    self.element_of_blocks(content, shape, name)
                        .map(|(ty, element)| (name.as_str(), ty, element)),
                );
            }
        }
        found
    }

    fn argument(
        &mut self,
        attribute: &Attribute,
        ty: &Type,
        origin: Generation,
        bindings: Bindings<'_>,
    ) -> Value {
        let value =
            if origin.placeholder { Value::DYNAMIC } else { self.evaluator.eval(&attribute.expr, bindings) };
        convert(&value.with_marks(origin.marks), ty).unwrap_or_else(|error| {
            let detail = format!("This value does not suit the argument {:?}: {error}.", attribute.name);
            let earlier = self.evaluator.error_count();
            self.evaluator.fail(&attribute.expr.span, "Incorrect attribute value type", detail);
            self.evaluator.explain(earlier, &attribute.expr, bindings);
            Value::unknown(ty.without_optional())
        })
    }

    /// Decodes the blocks of one type, written or generated, in their order.
    fn blocks(
        &mut self,
        content: &Content,
        kind: &str,
        shape: Shape<'_>,
        nesting: Nesting,
        outer: Generation,
        bindings: Bindings<'_>,
    ) -> Vec<Decoded> {
        let labels: &[&str] = if nesting == Nesting::Map { &["key"] } else { &[] };
        let (mut decoded, origin) = (Vec::new(), outer.inherited());
        for block in content.blocks.iter().filter(|block| block.generated_kind() == kind) {
            if block.kind == DYNAMIC {
                self.generate(block, shape, labels.len(), origin, bindings, &mut decoded);
            } else if let Err(error) = check_labels(block, labels) {
                self.evaluator.raise(error);
            } else {
                let label = block.labels.first().map(|label| label.text.clone()).unwrap_or_default();
                let value = self.object(&block.body, shape, origin, bindings);
                decoded.push(Decoded { label, value, origin, span: block.span.clone() });
            }
        }
        decoded
    }

    /// Checks the number of blocks, and collects them as their nesting says.
    fn nested(&mut self, kind: &str, nested: &NestedBlock, blocks: Vec<Decoded>, parent: &Span) -> Value {
        let single = nested.nesting.is_single();
        if !single && blocks.iter().any(|block| block.origin.placeholder) {
            return Value::unknown(nested.implied_type());
        }
        let (least, most) = match nested.nesting {
            Nesting::Single | Nesting::Group => (u64::from(nested.min_items == 1), 1),
            Nesting::List | Nesting::Set => (nested.min_items, nested.max_items),
            Nesting::Map => (0, 0),
        };
        if (blocks.len() as u64) < least {
            let detail =
                format!("There must be at least {least} {kind:?} here, and there are {}.", blocks.len());
            self.evaluator.fail(parent, &format!("Too few {kind} blocks"), detail);
        }
        if let Some(extra) =
            usize::try_from(most).ok().filter(|most| *most > 0).and_then(|most| blocks.get(most))
        {
            let detail =
                format!("There may be at most {most} {kind:?} here, and there are {}.", blocks.len());
            self.evaluator.fail(&extra.span, &format!("Too many {kind} blocks"), detail);
        }
        if nested.nesting == Nesting::Map {
            let mut labels = HashSet::default();
            for repeated in blocks.iter().filter(|block| !labels.insert(&block.label)) {
                let detail = format!("There is already a {kind} block with the label {:?}.", repeated.label);
                self.evaluator.fail(&repeated.span, &format!("Duplicate {kind} block"), detail);
            }
        }
        // OpenTofu marks a whole generated block, and not just its arguments, only in these cases.
        let marks_whole = |block: &Decoded| !single && block.origin.marks.is_secret() && !self.is_legacy();
        nested.collect(blocks.into_iter().map(|block| {
            let marks = if marks_whole(&block) { block.origin.marks } else { Marks::NONE };
            (block.label, block.value.with_marks(marks))
        }))
    }
}

fn check_required(content: &Content, shape: Shape<'_>, span: &Span, errors: &mut Diagnostics) {
    let required =
        shape.schema().into_iter().flat_map(|schema| &schema.attributes).filter(|(_, a)| a.required);
    for (name, _) in required {
        if content.attribute(name).is_none()
            && content.blocks.iter().all(|block| block.generated_kind() != name)
        {
            errors.push(missing_argument(name, span));
        }
    }
}
