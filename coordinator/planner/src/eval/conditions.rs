//! Evaluates preconditions, postconditions, validations and assertions, and records their results.

use nigari_config::{Check, Condition, Output, Variable};
use nigari_lang::{ErrorKind, Expr, ExprKind};
use nigari_state::CheckStatus;
use nigari_value::addr::InstanceAddr;
use nigari_value::{Checkable, Diagnostic, Severity, Span, Type, Value, convert};

use super::{Each, Evaluator, Frame, Phase, Place};
use crate::checks::{Round, Verdict};
use crate::errors::{Attempt, Failed};
use crate::outline::NodeId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Resource,
    Output,
    Variable,
    Check,
}

/// How the failure of a kind of rule is reported.
struct Failure<'s> {
    owner: Owner,
    severity: Severity,
    summary: &'static str,
    /// Where to point, if not at the condition.
    span: Option<&'s Span>,
}

impl Evaluator<'_> {
    /// The preconditions or the postconditions of a resource instance. `addr` is absent when validating.
    pub fn check_instance(
        &self,
        place: &Place,
        node: NodeId,
        addr: Option<&InstanceAddr>,
        round: Round,
    ) -> Attempt<()> {
        let block = self.outline()[node].block().ok_or(Failed)?;
        let (rules, summary) = match round {
            Round::First => (&block.config.preconditions, "Precondition failed"),
            Round::Second => (&block.config.postconditions, "Postcondition failed"),
        };
        let failure =
            Failure { owner: Owner::Resource, severity: self.settings.conditions, summary, span: None };
        self.check(place, rules, &failure, (node, round), || {
            addr.map(ToString::to_string).unwrap_or_default()
        })
    }

    pub fn check_output(&self, place: &Place, node: NodeId, output: &Output) -> Attempt<()> {
        let failure = Failure {
            owner: Owner::Output,
            severity: self.settings.output_conditions,
            summary: "Output precondition failed",
            span: None,
        };
        self.check(place, &output.preconditions, &failure, (node, Round::First), || {
            self.object_name(place.frame, node)
        })
    }

    pub(super) fn validate_variable(&self, frame: &Frame, node: NodeId, variable: &Variable) -> Attempt<()> {
        let argument =
            self.program.config.call_of(frame.module).and_then(|call| call.arguments.get(&variable.name));
        let span = Some(argument.map_or(&variable.span, |argument| &argument.expr.span));
        let failure = Failure {
            owner: Owner::Variable,
            severity: Severity::Error,
            summary: "Invalid value for variable",
            span,
        };
        let place = Place::new(self, frame, Each::None);
        self.check(&place, &variable.validations, &failure, (node, Round::First), || {
            self.object_name(frame, node)
        })
    }

    /// The assertions of a `check` block, unless its data source could not be read.
    pub fn assert(&self, frame: &Frame, node: NodeId, check: &Check) -> Attempt<()> {
        let name = self.object_name(frame, node);
        if self.checks.borrow().has_failed(node, &name) {
            return Ok(());
        }
        let failure =
            Failure { owner: Owner::Check, severity: Severity::Warning, summary: "Check failed", span: None };
        let place = Place::new(self, frame, Each::None);
        self.about_node(frame, node, || {
            self.check(&place, &check.asserts, &failure, (node, Round::Second), || name.clone())
        })
    }

    pub fn object_name(&self, frame: &Frame, node: NodeId) -> String {
        frame.qualify(self.outline()[node].kind.name())
    }

    fn check(
        &self,
        place: &Place,
        rules: &[Condition],
        failure: &Failure,
        (node, round): (NodeId, Round),
        object: impl Fn() -> String,
    ) -> Attempt<()> {
        if rules.is_empty() {
            return Ok(());
        }
        let verdicts = rules.iter().map(|rule| {
            self.judge(place, rule, failure, &object).unwrap_or(Verdict::new(CheckStatus::Error))
        });
        let verdict = verdicts.fold(Verdict::new(CheckStatus::Pass), Verdict::and);
        let stops = verdict.status == CheckStatus::Error
            || (verdict.status == CheckStatus::Fail && failure.severity == Severity::Error);
        self.checks.borrow_mut().record(node, object(), round, verdict);
        if stops { Err(Failed) } else { Ok(()) }
    }

    fn judge(
        &self,
        place: &Place,
        rule: &Condition,
        failure: &Failure,
        object: &dyn Fn() -> String,
    ) -> Attempt<Verdict> {
        let report = |diagnostic| {
            let checkable = Checkable { address: object(), is_check_block: failure.owner == Owner::Check };
            self.report(Diagnostic {
                checkable: Some(checkable.into()),
                ..place.explained(&rule.condition, diagnostic)
            });
        };
        let (is_validating, undecided) =
            (self.settings.phase == Phase::Validate, Verdict::new(CheckStatus::Unknown));
        let as_message =
            |value| self.as_type(place, &rule.error_message, value, Type::String, "Invalid error message");
        // OpenTofu decides only a variable's and an output's rules while validating.
        if is_validating && failure.owner == Owner::Resource {
            return place
                .evaluate(&rule.condition)
                .and(place.evaluate(&rule.error_message))
                .map(|_| undecided);
        } else if is_validating && failure.owner == Owner::Check {
            return as_message(place.evaluate(&rule.error_message)?).map(|_| undecided);
        }
        let holds = self.typed(place, &rule.condition, Type::Bool, "Invalid condition")?.as_bool();
        let message = match failure.owner {
            // It has to be a string only if it is shown.
            Owner::Variable if holds != Some(false) => self.validation_message(place, &rule.error_message)?,
            Owner::Variable => as_message(self.validation_message(place, &rule.error_message)?)?,
            _ => as_message(place.evaluate(&rule.error_message)?)?,
        };
        if failure.owner != Owner::Variable && message.is_known() && !message.marks().is_empty() {
            let detail =
                "It is made from a sensitive or ephemeral value, so it is withheld when the condition fails.";
            self.report(Diagnostic::warning("Error message is secret", detail).at(&rule.error_message.span));
        }
        match holds {
            Some(true) => return Ok(Verdict::new(CheckStatus::Pass)),
            Some(false) if is_validating && failure.owner == Owner::Variable && message.is_unknown() => {
                return Ok(undecided);
            }
            Some(false) => {}
            None if failure.owner == Owner::Check => {
                let warning = Diagnostic::warning(
                    "Check block assertion known after apply",
                    "It needs a value that only applying will tell.",
                );
                report(warning);
                return Ok(undecided);
            }
            None => return Ok(undecided),
        }
        let shown = message.as_str().filter(|_| message.marks().is_empty()).map(str::trim);
        let detail = shown.unwrap_or(match message.is_known() {
            true => "Its error message is withheld, because it is made from a sensitive or ephemeral value.",
            false => "Its error message is made from a value that is not known yet.",
        });
        let diagnostic = Diagnostic {
            span: failure.span.cloned(),
            ..Diagnostic::new(failure.severity, failure.summary, detail)
        };
        report(diagnostic);
        Ok(Verdict {
            status: CheckStatus::Fail,
            messages: shown.filter(|text| !text.is_empty()).map(str::to_owned).into_iter().collect(),
        })
    }

    /// In JSON syntax it used to be plain text, so one that fails as a template is still taken as that.
    fn validation_message(&self, place: &Place, expr: &Expr) -> Attempt<Value> {
        if let ExprKind::JsonString { text, .. } = expr.kind()
            && nigari_lang::evaluate(expr, place).is_err_and(|error| error.kind != ErrorKind::Fatal)
        {
            let detail = "It is shown as it is written. Write a literal ${ as $${.";
            self.report(Diagnostic::warning("Error message is not a valid template", detail).at(&expr.span));
            return Ok(text.into());
        }
        place.evaluate(expr)
    }

    /// An unmarked bool, which may be null or unknown.
    pub fn prevents_destroy(&self, place: &Place, expr: &Expr) -> Attempt<Value> {
        let detail = match convert(&place.evaluate_openly(expr, Value::is_sensitive)?, &Type::Bool) {
            Ok(value) if value.marks().is_empty() => return Ok(value),
            Ok(_) => "A plan shows what it decides, so it can be neither sensitive nor ephemeral.".to_owned(),
            Err(error) => format!("It must be true or false: {error}."),
        };
        Err(place.refuse(expr, Diagnostic::error("Invalid prevent_destroy", detail)))
    }

    /// A value of this type that is not null.
    pub fn typed(&self, place: &Place, expr: &Expr, ty: Type, summary: &str) -> Attempt<Value> {
        self.as_type(place, expr, place.evaluate(expr)?, ty, summary)
    }

    /// `value` is that of `expr`.
    pub fn as_type(
        &self,
        place: &Place,
        expr: &Expr,
        value: Value,
        ty: Type,
        summary: &str,
    ) -> Attempt<Value> {
        let detail = match convert(&value, &ty) {
            Ok(value) if !value.is_null() => return Ok(value),
            Ok(_) => format!("It must be a {ty}, and not null."),
            Err(error) => format!("It must be a {ty}: {error}."),
        };
        Err(place.refuse(expr, Diagnostic::error(summary, detail)))
    }
}
