//! Reads an expression for its form rather than its value: as a keyword, an address, a list or a call.

use std::fmt;

use arcstr::ArcStr;
use nigari_value::{Diagnostic, Diagnostics, Kind, Path, PathStep, Value};

use crate::ast::{Call, Expr, ExprKind, ObjectItem, Step, StepKind, Traversal};
use crate::parse::parse_quoted_expression;

impl Expr {
    /// The value, if it is written out in full and is no collection.
    pub fn as_literal(&self) -> Option<&Value> {
        match self.kind() {
            ExprKind::Literal(value) | ExprKind::BareKey(value) => Some(value),
            ExprKind::JsonString { template: Ok(template), .. } => template.as_literal(),
            _ => None,
        }
    }

    /// A JSON string parsed as an expression; anything else as it is.
    pub fn as_native(&self) -> Result<Self, Diagnostics> {
        match self.kind() {
            ExprKind::JsonString { text, .. } => Ok(parse_quoted_expression(text, &self.span)?),
            _ => Ok(self.clone()),
        }
    }

    /// The address inside a quoted string of native syntax, as early versions of the language wrote it.
    pub fn unquoted(&self) -> Option<Self> {
        let ExprKind::Literal(value) = self.kind() else { return None };
        parse_quoted_expression(value.as_str()?, &self.span).ok().filter(|expr| expr.as_traversal().is_ok())
    }

    pub fn as_keyword(&self) -> Option<ArcStr> {
        self.traversal().filter(|traversal| traversal.steps.is_empty()).map(|traversal| traversal.root)
    }

    /// A name followed by attributes and literal keys.
    pub fn as_traversal(&self) -> Result<Traversal, Diagnostic> {
        self.traversal().filter(Traversal::is_static).ok_or_else(|| {
            self.wrong_form("a plain reference: a name, followed only by attributes and constant keys")
        })
    }

    /// A name followed by attributes and any keys.
    pub fn as_keyed_traversal(&self) -> Result<Traversal, Diagnostic> {
        self.traversal()
            .filter(|traversal| traversal.steps.iter().all(|step| !matches!(step.kind, StepKind::Splat(_))))
            .ok_or_else(|| self.wrong_form("a reference: a name, followed only by attributes and keys"))
    }

    pub fn as_list(&self) -> Result<&[Self], Diagnostic> {
        match self.kind() {
            ExprKind::Tuple(elements) => Ok(elements),
            _ => Err(self.wrong_form("a list written out in brackets")),
        }
    }

    pub fn as_map(&self) -> Result<&[ObjectItem], Diagnostic> {
        match self.kind() {
            ExprKind::Object(items) | ExprKind::JsonObject(items) => Ok(items),
            _ => Err(self.wrong_form("a map written out in braces")),
        }
    }

    pub fn as_call(&self) -> Option<Call> {
        match self.as_native().ok()?.kind() {
            ExprKind::Call(call) => Some(call.clone()),
            _ => None,
        }
    }

    fn traversal(&self) -> Option<Traversal> {
        let expr = self.as_native().ok()?;
        let (root, steps) = match expr.kind() {
            ExprKind::Variable(traversal) => return Some(traversal.clone()),
            ExprKind::BareKey(name) => (name.as_arcstr()?.clone(), [].as_slice()),
            ExprKind::Traverse { source, steps } => (source.literal_keyword()?, steps.as_slice()),
            _ => (expr.literal_keyword()?, [].as_slice()),
        };
        Some(Traversal { root, steps: steps.into(), span: expr.span.clone() })
    }

    /// The three literals that look like names can be names too: there is a provider called `null`.
    fn literal_keyword(&self) -> Option<ArcStr> {
        let ExprKind::Literal(value) = self.kind() else { return None };
        match value.kind() {
            Kind::Null(_) => Some("null".into()),
            Kind::Bool(value) => Some(value.to_string().into()),
            _ => None,
        }
    }

    fn wrong_form(&self, wanted: &str) -> Diagnostic {
        Diagnostic::error("Invalid expression", format!("This must be {wanted}.")).at(&self.span)
    }
}

impl Traversal {
    /// Whether every step is an attribute or a literal key.
    pub fn is_static(&self) -> bool {
        self.steps.iter().all(|step| step.name().is_some() || step.literal_key().is_some())
    }

    /// The root as the first attribute, then the steps as far as they are names, strings and positions.
    pub fn to_path(&self) -> Path {
        let steps =
            self.steps.iter().map_while(|step| match (step.name(), step.literal_key().map(Value::kind)) {
                (Some(name), _) => Some(PathStep::Attr(name.clone())),
                (_, Some(Kind::String(key))) => Some(PathStep::Key(key.clone())),
                (_, Some(Kind::Number(position))) => position.to_usize().map(PathStep::Index),
                _ => None,
            });
        Path(std::iter::once(PathStep::Attr(self.root.clone())).chain(steps).collect())
    }
}

impl fmt::Display for Traversal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)?;
        self.steps.iter().try_for_each(|step| write!(f, "{step}"))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            StepKind::Attribute(name) => write!(f, ".{name}"),
            StepKind::Index(key) => match key.kind() {
                ExprKind::Literal(key) => write!(f, "[{key}]"),
                ExprKind::Variable(key) => write!(f, "[{key}]"),
                _ => f.write_str("[...]"),
            },
            StepKind::Splat(each) => {
                f.write_str("[*]")?;
                each.iter().try_for_each(|step| write!(f, "{step}"))
            }
        }
    }
}
