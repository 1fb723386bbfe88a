//! HCL: parses native and JSON syntax, evaluates expressions against a [`Scope`], and decodes bodies
//! against a provider's schema.

mod ast;
mod body;
mod decode;
mod dropped;
mod eval;
mod parse;
mod scope;
mod static_form;
mod type_constraint;
mod uses;

#[cfg(test)]
mod tests;

pub use ast::{
    BinaryOperator, Call, Expr, ExprKind, For, ForResult, ObjectItem, Step, StepKind, Traversal,
    UnaryOperator,
};
pub use body::{Attribute, Block, Body, BodySchema, Content, Label};
pub use decode::{decode, decode_explained};
pub use dropped::dropped_attributes;
pub use eval::{
    evaluate, evaluate_constant, evaluate_explained, evaluate_partly, evaluate_with_open_nulls,
    get_attribute, index, mentions,
};
pub use nigari_value::is_identifier;
pub use parse::{
    MAX_NESTING, MAX_SOURCE_BYTES, number_length, parse_expression, parse_file, parse_json, parse_native,
    parse_template,
};
pub use scope::{CallError, Error, ErrorKind, Keys, Resolved, Scope};
pub use type_constraint::{TypeConstraint, type_constraint};
pub use uses::{
    FunctionUse, Reference, body_functions, body_references, body_references_without_schema, functions,
    references,
};
