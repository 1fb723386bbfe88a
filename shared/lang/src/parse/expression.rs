//! Parses operators, traversals, calls and the simplest terms.

use nigari_value::{Number, Value, normalize};

use super::Parsed;
use super::cursor::Parser;
use super::lexer::{Kind, Newlines, Token};
use crate::ast::{BinaryOperator, Call, Expr, ExprKind, Step, StepKind, Traversal, UnaryOperator};

const STAR: Kind = Kind::Operator(BinaryOperator::Multiply);

fn precedence(operator: BinaryOperator) -> u8 {
    use BinaryOperator::*;
    match operator {
        Or => 1,
        And => 2,
        Equal | NotEqual => 3,
        Less | LessOrEqual | Greater | GreaterOrEqual => 4,
        Add | Subtract => 5,
        Multiply | Divide | Remainder => 6,
    }
}

impl Parser<'_> {
    /// An expression that is all of the text.
    pub(super) fn whole_expression(&mut self) -> Parsed<Expr> {
        self.with_newlines(Newlines::Ignored, |parser| {
            let expr = parser.expression()?;
            parser.expect(Kind::End, "nothing more after the expression")?;
            Ok(expr)
        })
    }

    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        self.nested(Self::conditional)
    }

    pub(super) fn node(&self, start: usize, kind: ExprKind) -> Expr {
        Expr::new(kind, self.span_from(start))
    }

    fn conditional(&mut self) -> Parsed<Expr> {
        let start = self.peek().start;
        let condition = self.operations(0)?;
        if !self.eat(Kind::Question) {
            return Ok(condition);
        }
        let if_true = self.expression()?;
        self.expect(Kind::Colon, "a colon and the result for a false condition")?;
        let if_false = self.expression()?;
        Ok(self.node(start, ExprKind::Conditional { condition, if_true, if_false }))
    }

    /// A chain of the operators that bind tighter than `floor`.
    fn operations(&mut self, floor: u8) -> Parsed<Expr> {
        let start = self.peek().start;
        let first = self.operand()?;
        let mut rest = Vec::new();
        while let Kind::Operator(operator) = self.peek().kind
            && precedence(operator) > floor
        {
            self.advance();
            rest.push((operator, self.nested(|parser| parser.operations(precedence(operator)))?));
        }
        Ok(if rest.is_empty() { first } else { self.node(start, ExprKind::Binary { first, rest }) })
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let token = self.peek();
        let source = match token.kind {
            Kind::Operator(BinaryOperator::Subtract) => return self.unary(UnaryOperator::Negate),
            Kind::Bang => return self.unary(UnaryOperator::Not),
            Kind::Name => return self.named(),
            Kind::Number => self.number(),
            Kind::Quote => self.quoted_template(),
            Kind::Heredoc => self.heredoc(),
            Kind::OpenParen => self.parentheses(),
            Kind::OpenBracket => self.tuple(),
            Kind::OpenBrace => self.object(),
            _ => Err(self.unexpected("an expression")),
        }?;
        self.traversed(token.start, source)
    }

    fn unary(&mut self, operator: UnaryOperator) -> Parsed<Expr> {
        let start = self.advance().start;
        let operand = self.nested(Self::operand)?;
        Ok(self.node(start, ExprKind::Unary { operator, operand }))
    }

    fn parentheses(&mut self) -> Parsed<Expr> {
        let open = self.advance();
        self.with_newlines(Newlines::Ignored, |parser| {
            let inner = parser.expression()?;
            parser.close(open, Kind::CloseParen, "a closing parenthesis")?;
            Ok(parser.node(open.start, ExprKind::Parentheses(inner)))
        })
    }

    fn number(&mut self) -> Parsed<Expr> {
        let token = self.advance();
        self.number_at(token.start, token.end)
    }

    pub(super) fn number_at(&self, start: usize, end: usize) -> Parsed<Expr> {
        let text = self.text.get(start..end).unwrap_or_default();
        match text.parse::<Number>() {
            Ok(number) => Ok(Expr::literal(Value::from(number), self.span(start, end))),
            Err(error) => {
                Err(self.error(start, end, "Invalid number", format!("Cannot read {text:.40}: {error}.")))
            }
        }
    }

    /// A call, a keyword or a variable, with the steps after it.
    fn named(&mut self) -> Parsed<Expr> {
        let name = self.advance();
        let source = if matches!(self.peek().kind, Kind::OpenParen | Kind::DoubleColon) {
            self.call(name)?
        } else if let Some(value) = keyword_value(self.text_of(name)) {
            self.node(name.start, ExprKind::Literal(value))
        } else {
            return self.variable(name);
        };
        self.traversed(name.start, source)
    }

    fn variable(&mut self, name: Token) -> Parsed<Expr> {
        let steps = self.steps()?.into();
        let traversal =
            Traversal { root: self.text_of(name).into(), steps, span: self.span_from(name.start) };
        Ok(self.node(name.start, ExprKind::Variable(traversal)))
    }

    fn call(&mut self, first: Token) -> Parsed<Expr> {
        let mut name = self.text_of(first).to_owned();
        while self.eat(Kind::DoubleColon) {
            name.push_str("::");
            name.push_str(&self.name("a function's name after ::")?);
        }
        let name_span = self.span_from(first.start);
        let open = self.expect(Kind::OpenParen, "the function's arguments in parentheses")?;
        let mut call = Call { name: name.into(), name_span, arguments: Vec::new(), expands_last: false };
        self.with_newlines(Newlines::Ignored, |parser| parser.arguments(open, &mut call))?;
        Ok(self.node(first.start, ExprKind::Call(call)))
    }

    fn arguments(&mut self, open: Token, call: &mut Call) -> Parsed<Token> {
        while !matches!(self.peek().kind, Kind::CloseParen | Kind::End) {
            call.arguments.push(self.expression()?);
            if self.eat(Kind::Ellipsis) {
                call.expands_last = true;
                return self.close(
                    open,
                    Kind::CloseParen,
                    "a closing parenthesis after the expanded argument",
                );
            }
            if !self.eat(Kind::Comma) {
                break;
            }
        }
        self.close(open, Kind::CloseParen, "a comma or a closing parenthesis")
    }

    fn traversed(&mut self, start: usize, source: Expr) -> Parsed<Expr> {
        let steps = self.steps()?;
        Ok(if steps.is_empty() { source } else { self.node(start, ExprKind::Traverse { source, steps }) })
    }

    fn steps(&mut self) -> Parsed<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            let token = self.peek();
            let kind = match token.kind {
                Kind::Dot => {
                    self.advance();
                    if self.eat(STAR) { self.attribute_splat()? } else { self.after_dot()? }
                }
                Kind::OpenBracket => self.bracketed_step()?,
                _ => return Ok(steps),
            };
            steps.push(Step { kind, span: self.span_from(token.start) });
        }
    }

    fn bracketed_step(&mut self) -> Parsed<StepKind> {
        let open = self.advance();
        if self.eat(STAR) {
            self.close(open, Kind::CloseBracket, "a closing bracket after [*")?;
            return Ok(StepKind::Splat(self.nested(Self::steps)?));
        }
        self.with_newlines(Newlines::Ignored, |parser| {
            let key = parser.expression()?;
            parser.close(open, Kind::CloseBracket, "a closing bracket after the key")?;
            Ok(StepKind::Index(key))
        })
    }

    /// The older `.*` takes only the dotted steps after it; a `[key]` applies to its whole result.
    fn attribute_splat(&mut self) -> Parsed<StepKind> {
        let mut each = Vec::new();
        while self.peek().kind == Kind::Dot {
            let start = self.advance().start;
            let kind = self.after_dot()?;
            each.push(Step { kind, span: self.span_from(start) });
        }
        Ok(StepKind::Splat(each))
    }

    fn after_dot(&mut self) -> Parsed<StepKind> {
        let token = self.peek();
        if token.kind != Kind::Number {
            return self.name("an attribute's name after the dot").map(normalize).map(StepKind::Attribute);
        }
        if self.text_of(token).contains('.') {
            let detail =
                "Two indexes in a row look like one number here. Write them in brackets, as in [0][1].";
            return Err(self.error(token.start, token.end, "Ambiguous index", detail));
        }
        self.number().map(StepKind::Index)
    }
}

pub(super) fn keyword_value(name: &str) -> Option<Value> {
    match name {
        "true" => Some(Value::from(true)),
        "false" => Some(Value::from(false)),
        "null" => Some(Value::NULL),
        _ => None,
    }
}
