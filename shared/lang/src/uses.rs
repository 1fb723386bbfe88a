//! Lists the free names and the functions that an expression or a body uses, without evaluating it.

use arcstr::ArcStr;
use nigari_value::{Diagnostics, Span, schema};

use crate::ast::{Expr, ExprKind, For, Step, StepKind, Traversal};
use crate::body::{Body, DYNAMIC};
use crate::decode::{DynamicBlock, label_count};

/// A traversal whose root no `for` or dynamic block binds.
#[derive(Clone, Debug)]
pub struct Reference {
    pub traversal: Traversal,
    /// The positions of the steps whose key uses a name that a `for` or a dynamic block around it binds.
    pub bound_keys: Vec<usize>,
    /// It is in an argument of what a dynamic block generates, so it may never be evaluated.
    pub generated: bool,
}

impl Reference {
    pub fn key_is_bound(&self, step: usize) -> bool {
        self.bound_keys.contains(&step)
    }
}

#[derive(Clone, Debug)]
pub struct FunctionUse {
    pub name: ArcStr,
    pub span: Span,
    pub first_argument: Option<Expr>,
}

/// In source order; a reference inside a key comes after the traversal that has the key.
pub fn references(expr: &Expr) -> Vec<Reference> {
    Walk::run(|walk| walk.expr(expr)).references
}

pub fn body_references(body: &Body, schema: &schema::Block) -> Vec<Reference> {
    Walk::run(|walk| walk.body(body, Some(schema))).references
}

/// Exact for native syntax. In JSON syntax a dynamic block inside a plain block passes for an argument.
pub fn body_references_without_schema(body: &Body) -> Vec<Reference> {
    Walk::run(|walk| walk.body(body, None)).references
}

pub fn functions(expr: &Expr) -> Vec<FunctionUse> {
    Walk::run(|walk| walk.expr(expr)).functions
}

pub fn body_functions(body: &Body) -> Vec<FunctionUse> {
    Walk::run(|walk| walk.body(body, None)).functions
}

#[derive(Default)]
struct Walk {
    references: Vec<Reference>,
    functions: Vec<FunctionUse>,
    /// The names bound here, outermost first, each with how often it has been used.
    bound: Vec<(ArcStr, usize)>,
    generated: bool,
}

impl Walk {
    fn run(walk: impl FnOnce(&mut Self)) -> Self {
        let mut state = Self::default();
        walk(&mut state);
        state
    }

    /// A malformed body is reported when it is decoded; here it only has less to find.
    fn body(&mut self, body: &Body, schema: Option<&schema::Block>) {
        let content = body.read(&|name| label_count(schema, name), &mut Diagnostics::new());
        let is_read = |name: &str| {
            schema.is_none_or(|schema| {
                !body.is_overridden()
                    || schema.attributes.contains_key(name)
                    || schema.blocks.contains_key(name)
            })
        };
        self.all(content.attributes.iter().filter(|each| is_read(&each.name)).map(|each| &each.expr));
        for block in content.blocks.iter().filter(|block| is_read(block.generated_kind())) {
            let nested = schema.and_then(|schema| schema.blocks.get(block.generated_kind()));
            let nested = nested.map(|nested| &*nested.block);
            if block.kind != DYNAMIC {
                self.body(&block.body, nested);
            } else if let Ok(dynamic) = DynamicBlock::read(block) {
                let outer = std::mem::take(&mut self.generated);
                self.expr(&dynamic.for_each);
                self.binding([&dynamic.iterator], |walk| {
                    walk.all(&dynamic.labels);
                    walk.generated = true;
                    walk.body(&dynamic.content, nested);
                });
                self.generated = outer;
            }
        }
    }

    fn binding<'a>(&mut self, names: impl IntoIterator<Item = &'a ArcStr>, inside: impl FnOnce(&mut Self)) {
        let outer = self.bound.len();
        self.bound.extend(names.into_iter().map(|name| (name.clone(), 0)));
        inside(self);
        self.bound.truncate(outer);
    }

    fn all<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        for expr in exprs {
            self.expr(expr);
        }
    }

    fn expr(&mut self, expr: &Expr) {
        match expr.kind() {
            ExprKind::Literal(_) | ExprKind::BareKey(_) => {}
            ExprKind::Variable(traversal) => self.variable(traversal),
            ExprKind::Template(exprs) | ExprKind::Tuple(exprs) => self.all(exprs),
            ExprKind::Interpolation(inner)
            | ExprKind::Repetition(inner)
            | ExprKind::Parentheses(inner)
            | ExprKind::Unary { operand: inner, .. } => self.expr(inner),
            ExprKind::Object(items) | ExprKind::JsonObject(items) => {
                self.all(items.iter().flat_map(|item| [&item.key, &item.value]));
            }
            ExprKind::Traverse { source, steps } => {
                self.expr(source);
                steps.iter().for_each(|step| self.step(step));
            }
            ExprKind::Call(call) => {
                self.functions.push(FunctionUse {
                    name: call.name.clone(),
                    span: call.name_span.clone(),
                    first_argument: call.arguments.first().cloned(),
                });
                let is_typed = matches!(call.name.as_str(), "convert" | "core::convert");
                self.all(call.arguments.iter().take(if is_typed { 1 } else { usize::MAX }));
            }
            ExprKind::Binary { first, rest } => {
                self.expr(first);
                self.all(rest.iter().map(|(_, operand)| operand));
            }
            ExprKind::Conditional { condition, if_true, if_false } => {
                self.all([condition, if_true, if_false])
            }
            ExprKind::For(each) => self.for_expr(each),
            ExprKind::JsonString { template, .. } => self.all(template),
        }
    }

    fn for_expr(&mut self, each: &For) {
        self.expr(&each.collection);
        self.binding(each.key_name.iter().chain([&each.value_name]), |walk| {
            walk.all(each.key().into_iter().chain([&each.value]).chain(&each.condition));
        });
    }

    fn variable(&mut self, traversal: &Traversal) {
        if let Some((_, uses)) = self.bound.iter_mut().rfind(|(name, _)| *name == traversal.root) {
            *uses += 1;
            return traversal.steps.iter().for_each(|step| self.step(step));
        }
        let slot = self.references.len();
        self.references.push(Reference {
            traversal: traversal.clone(),
            bound_keys: Vec::new(),
            generated: self.generated,
        });
        for (position, step) in traversal.steps.iter().enumerate() {
            let before = self.uses_of_bound_names();
            self.step(step);
            if self.uses_of_bound_names() > before {
                self.references[slot].bound_keys.push(position);
            }
        }
    }

    fn uses_of_bound_names(&self) -> usize {
        self.bound.iter().map(|(_, uses)| uses).sum()
    }

    fn step(&mut self, step: &Step) {
        match &step.kind {
            StepKind::Attribute(_) => {}
            StepKind::Index(key) => self.expr(key),
            StepKind::Splat(each) => each.iter().for_each(|step| self.step(step)),
        }
    }
}
