//! Variables, locals, outputs, and the conditions that guard values.

use arcstr::ArcStr;
use nigari_lang::{Expr, TypeConstraint};
use nigari_value::addr;
use nigari_value::{Span, Value};

use super::DependsOn;

#[derive(Clone)]
pub struct Variable {
    pub name: ArcStr,
    pub description: Option<ArcStr>,
    /// `None` when the block has no `type`.
    pub constraint: Option<TypeConstraint>,
    /// Already converted to the type. `None` makes the variable required.
    pub default: Option<Value>,
    pub nullable: bool,
    pub sensitive: bool,
    pub ephemeral: bool,
    /// `const`: whether its value must be known before planning, or may not be used then.
    pub constant: Option<bool>,
    pub deprecated: Option<ArcStr>,
    pub validations: Vec<Condition>,
    pub span: Span,
}

#[derive(Clone)]
pub struct Local {
    pub name: ArcStr,
    pub expr: Expr,
    pub span: Span,
}

#[derive(Clone)]
pub struct Output {
    pub name: ArcStr,
    pub description: Option<ArcStr>,
    pub expr: Expr,
    /// Terraform's `type`.
    pub constraint: Option<TypeConstraint>,
    pub sensitive: bool,
    pub ephemeral: bool,
    pub deprecated: Option<ArcStr>,
    pub depends_on: Vec<DependsOn>,
    pub preconditions: Vec<Condition>,
    pub span: Span,
}

/// A `validation`, `precondition`, `postcondition` or `assert` block.
#[derive(Clone)]
pub struct Condition {
    pub condition: Expr,
    pub error_message: Expr,
    pub span: Span,
}

#[derive(Clone)]
pub struct Check {
    pub name: ArcStr,
    /// The nested data source, which is kept with the module's other resources.
    pub data: Option<addr::Resource>,
    pub asserts: Vec<Condition>,
    pub span: Span,
}
