//! The syntax tree of expressions. Native and JSON syntax share it, and every node clones cheaply.

use std::fmt;
use std::sync::Arc;

use arcstr::ArcStr;
use nigari_value::{Diagnostics, Span, Value};

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: Arc<ExprKind>,
    pub span: Span,
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Self {
        Self { kind: Arc::new(kind), span }
    }

    pub fn literal(value: Value, span: Span) -> Self {
        Self::new(ExprKind::Literal(value), span)
    }

    pub fn kind(&self) -> &ExprKind {
        &self.kind
    }
}

#[derive(Debug)]
pub enum ExprKind {
    /// A number, `true`, `false`, `null`, or a string without template sequences.
    Literal(Value),
    /// A name without quotes as an object's key. It stands for this string, not for a variable.
    BareKey(Value),
    /// Parts that are each converted to a string and joined.
    Template(Vec<Expr>),
    /// `"${x}"` with nothing around it, which keeps the type of `x`.
    Interpolation(Expr),
    /// A template's `for` directive: joins the strings that the inner `for` expression yields.
    Repetition(Expr),
    Tuple(Vec<Expr>),
    Object(Vec<ObjectItem>),
    /// A name and the steps after it.
    Variable(Traversal),
    /// Steps applied to anything other than a name.
    Traverse {
        source: Expr,
        steps: Vec<Step>,
    },
    Call(Call),
    Unary {
        operator: UnaryOperator,
        operand: Expr,
    },
    /// Operators applied from left to right; those that bind tighter are inside the operands. The chain is
    /// flat, so its length costs no stack.
    Binary {
        first: Expr,
        rest: Vec<(BinaryOperator, Expr)>,
    },
    Conditional {
        condition: Expr,
        if_true: Expr,
        if_false: Expr,
    },
    For(Box<For>),
    Parentheses(Expr),
    /// A string in JSON syntax: a template, plain text or an expression, depending on where it is used.
    JsonString {
        text: ArcStr,
        template: Result<Expr, Diagnostics>,
    },
    /// An object in JSON syntax, in source order. Every key is a `JsonString`.
    JsonObject(Vec<ObjectItem>),
}

#[derive(Clone, Debug)]
pub struct ObjectItem {
    pub key: Expr,
    pub value: Expr,
}

/// A root name and the steps after it, such as `aws_subnet.a[each.key].id`.
#[derive(Clone, Debug)]
pub struct Traversal {
    pub root: ArcStr,
    pub steps: Arc<[Step]>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub kind: StepKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StepKind {
    Attribute(ArcStr),
    /// `[key]`, or the older `.0`.
    Index(Expr),
    /// `[*]` or `.*`, with the steps that apply to each element.
    Splat(Vec<Step>),
}

impl Step {
    /// The name, if this is an attribute step.
    pub fn name(&self) -> Option<&ArcStr> {
        match &self.kind {
            StepKind::Attribute(name) => Some(name),
            _ => None,
        }
    }

    /// The key, if this is an index step.
    pub fn key(&self) -> Option<&Expr> {
        match &self.kind {
            StepKind::Index(key) => Some(key),
            _ => None,
        }
    }

    /// The key, if this is an index step and its key is a literal.
    pub fn literal_key(&self) -> Option<&Value> {
        match self.key()?.kind() {
            ExprKind::Literal(value) => Some(value),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    /// The name with its namespaces, such as `provider::aws::arn_parse`.
    pub name: ArcStr,
    pub name_span: Span,
    pub arguments: Vec<Expr>,
    /// The last argument is followed by `...`.
    pub expands_last: bool,
}

#[derive(Debug)]
pub struct For {
    pub key_name: Option<ArcStr>,
    pub value_name: ArcStr,
    pub collection: Expr,
    pub condition: Option<Expr>,
    pub value: Expr,
    pub result: ForResult,
}

/// What a `for` expression builds.
#[derive(Debug)]
pub enum ForResult {
    Tuple,
    Object {
        key: Expr,
    },
    /// `key => value...`: an object of tuples.
    Groups {
        key: Expr,
    },
}

impl For {
    pub fn key(&self) -> Option<&Expr> {
        match &self.result {
            ForResult::Tuple => None,
            ForResult::Object { key } | ForResult::Groups { key } => Some(key),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOperator {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOperator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl fmt::Display for BinaryOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Or => "||",
            Self::And => "&&",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        })
    }
}
