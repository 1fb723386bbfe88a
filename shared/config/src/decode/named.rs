//! `variable`, `locals` and `output` blocks.

use arcstr::ArcStr;
use nigari_lang::{
    Block, BodySchema, Content, Expr, TypeConstraint, dropped_attributes, evaluate_constant, type_constraint,
};
use nigari_value::{Span, Type, Value};

use super::{call, constant, meta};
use crate::declarations::{Declarations, label};
use crate::report::Report;
use crate::{Local, Module, Output, Subject, Variable, overrides};

const VARIABLE: BodySchema = BodySchema {
    required: &[],
    optional: &[
        "description",
        "type",
        "default",
        "nullable",
        "sensitive",
        "ephemeral",
        "deprecated",
        "const",
    ],
    blocks: &[("validation", &[])],
};

const OUTPUT: BodySchema = BodySchema {
    required: &["value"],
    optional: &["description", "type", "sensitive", "ephemeral", "deprecated", "depends_on"],
    blocks: &[("precondition", &[])],
};

/// Adds what early evaluation can refer to.
pub(crate) fn add_variables_and_locals(module: &mut Module, declared: &Declarations, report: &mut Report) {
    for (name, block) in &declared.variables {
        let content = block.body.content(&VARIABLE, &mut report.diagnostics);
        module.variables.insert(name.clone(), variable(block, &content, report));
    }
    for block in &declared.variable_overrides {
        if let Some(base) = module.variables.get_mut(&label(block, 0)) {
            override_variable(base, block, report);
        }
    }
    for (name, local) in &declared.locals {
        let local = Local { name: name.clone(), expr: local.expr.clone(), span: local.span.clone() };
        module.locals.insert(name.clone(), local);
    }
}

fn variable(block: &Block, content: &Content, report: &mut Report) -> Variable {
    let name = label(block, 0);
    if call::is_reserved(&name) {
        let detail =
            format!("A variable cannot be named {name}, which has its own meaning in a module block.");
        report.error(&block.span, "Reserved variable name", detail);
    }
    let mut variable = Variable {
        description: constant::string(content, "description", report),
        constraint: content.expr("type").and_then(|expr| constraint(expr, report)),
        default: None,
        nullable: constant::bool(content, "nullable", report).unwrap_or(true),
        sensitive: constant::bool(content, "sensitive", report).unwrap_or(false),
        ephemeral: constant::bool(content, "ephemeral", report).unwrap_or(false),
        constant: constant::bool(content, "const", report),
        deprecated: deprecation(content, report),
        validations: meta::conditions(content, "validation", report),
        span: block.span.clone(),
        name,
    };
    variable.default = content.expr("default").and_then(|expr| default(&variable, expr, report));
    let itself = Subject::Variable(variable.name.clone());
    for rule in variable.validations.iter().filter(|rule| !meta::refers_to(&rule.condition, &itself)) {
        let detail = format!("The condition must refer to {itself}.");
        report.error(&rule.condition.span, "Invalid validation block", detail);
    }
    variable
}

/// As in OpenTofu, the defaults of optional attributes stay those of the type that is overridden.
fn override_variable(base: &mut Variable, block: &Block, report: &mut Report) {
    let content =
        overrides::without_conditions(&block.body, report).content(&VARIABLE, &mut report.diagnostics);
    let changes = variable(block, &content, report);
    let flags = [
        ("nullable", &mut base.nullable, changes.nullable),
        ("sensitive", &mut base.sensitive, changes.sensitive),
        ("ephemeral", &mut base.ephemeral, changes.ephemeral),
    ];
    for (_, flag, value) in flags.into_iter().filter(|(name, ..)| content.expr(name).is_some()) {
        *flag = value;
    }
    base.description = changes.description.or(base.description.take());
    base.deprecated = changes.deprecated.or(base.deprecated.take());
    base.constant = changes.constant.or(base.constant);
    if let Some(TypeConstraint { ty, .. }) = changes.constraint {
        base.constraint.get_or_insert_with(|| Type::Dynamic.into()).ty = ty;
    }
    let default = changes.default.or(base.default.take());
    base.default = default.and_then(|value| suitable_default(base, &value, &block.span, report));
}

fn constraint(expr: &Expr, report: &mut Report) -> Option<TypeConstraint> {
    match expr.as_keyword().as_deref() {
        Some("list") => Some(Type::list(Type::Dynamic).into()),
        Some("map") => Some(Type::map(Type::Dynamic).into()),
        _ => report.ok(type_constraint(expr)),
    }
}

fn default(variable: &Variable, expr: &Expr, report: &mut Report) -> Option<Value> {
    if let Some(TypeConstraint { ty, .. }) = &variable.constraint {
        report.diagnostics.extend(dropped_attributes(expr, ty, &format!("var.{}", variable.name)));
    }
    suitable_default(variable, &report.ok(evaluate_constant(expr))?, &expr.span, report)
}

fn suitable_default(variable: &Variable, value: &Value, span: &Span, report: &mut Report) -> Option<Value> {
    let cause = match variable.conform(value) {
        Ok(value) if value.is_null() && !variable.nullable => "it is null, but nullable is false".to_owned(),
        Ok(value) => return Some(value),
        Err(cause) => cause,
    };
    let detail = format!("The default does not suit var.{}: {cause}.", variable.name);
    report.error(span, "Invalid default value", detail);
    None
}

fn deprecation(content: &Content, report: &mut Report) -> Option<ArcStr> {
    let advice = constant::string(content, "deprecated", report)?;
    if advice.trim().is_empty() {
        let detail = "It must not be blank: say what to use instead.";
        report.error(&content.expr("deprecated")?.span, "Invalid deprecated argument", detail);
    }
    Some(advice)
}

pub(crate) fn output(block: &Block, report: &mut Report) -> Option<Output> {
    let content = block.body.content(&OUTPUT, &mut report.diagnostics);
    Some(Output {
        name: label(block, 0),
        description: constant::string(&content, "description", report),
        sensitive: constant::bool(&content, "sensitive", report).unwrap_or(false),
        ephemeral: constant::bool(&content, "ephemeral", report).unwrap_or(false),
        deprecated: deprecation(&content, report),
        depends_on: meta::depends_on(&content, report),
        preconditions: meta::conditions(&content, "precondition", report),
        constraint: content.expr("type").and_then(|expr| constraint(expr, report)),
        expr: content.expr("value")?.clone(),
        span: block.span.clone(),
    })
}
