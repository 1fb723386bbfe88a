//! `variable`, `locals` and `output` blocks.

use arcstr::ArcStr;
use nigari_lang::{Block, BodySchema, Content, Expr, TypeConstraint, evaluate_constant, type_constraint};
use nigari_value::{Type, Value};

use super::{call, constant, meta};
use crate::declarations::{Declarations, label};
use crate::report::Report;
use crate::{Local, Module, Output, Subject, Variable};

const VARIABLE: BodySchema = BodySchema {
    required: &[],
    optional: &["description", "type", "default", "nullable", "sensitive", "ephemeral", "deprecated"],
    blocks: &[("validation", &[])],
};

const OUTPUT: BodySchema = BodySchema {
    required: &["value"],
    optional: &["description", "sensitive", "ephemeral", "deprecated", "depends_on"],
    blocks: &[("precondition", &[])],
};

/// Adds what early evaluation can refer to.
pub(crate) fn add_variables_and_locals(module: &mut Module, declared: &Declarations, report: &mut Report) {
    for (name, block) in &declared.variables {
        module.variables.insert(name.clone(), variable(block, report));
    }
    for (name, local) in &declared.locals {
        let local = Local { name: name.clone(), expr: local.expr.clone(), span: local.span.clone() };
        module.locals.insert(name.clone(), local);
    }
}

fn variable(block: &Block, report: &mut Report) -> Variable {
    let name = label(block, 0);
    if call::is_reserved(&name) {
        let detail =
            format!("A variable cannot be named {name}, which has its own meaning in a module block.");
        report.error(&block.span, "Reserved variable name", detail);
    }
    let content = block.body.content(&VARIABLE, &mut report.diagnostics);
    let mut variable = Variable {
        description: constant::string(&content, "description", report),
        constraint: content.expr("type").and_then(|expr| constraint(expr, report)),
        default: None,
        nullable: constant::bool(&content, "nullable", report).unwrap_or(true),
        sensitive: constant::bool(&content, "sensitive", report).unwrap_or(false),
        ephemeral: constant::bool(&content, "ephemeral", report).unwrap_or(false),
        deprecated: deprecation(&content, report),
        validations: meta::conditions(&content, "validation", report),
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

fn constraint(expr: &Expr, report: &mut Report) -> Option<TypeConstraint> {
    match expr.as_keyword().as_deref() {
        Some("list") => Some(Type::list(Type::Dynamic).into()),
        Some("map") => Some(Type::map(Type::Dynamic).into()),
        _ => report.ok(type_constraint(expr)),
    }
}

fn default(variable: &Variable, expr: &Expr, report: &mut Report) -> Option<Value> {
    let cause = match variable.conform(&report.ok(evaluate_constant(expr))?) {
        Ok(value) if value.is_null() && !variable.nullable => "it is null, but nullable is false".to_owned(),
        Ok(value) => return Some(value),
        Err(cause) => cause,
    };
    let detail = format!("The default does not suit var.{}: {cause}.", variable.name);
    report.error(&expr.span, "Invalid default value", detail);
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
        expr: content.expr("value")?.clone(),
        span: block.span.clone(),
    })
}
