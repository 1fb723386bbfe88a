//! Fitting values to block schemas, and finding their flagged attributes.

use super::value;
use crate::schema::{Attribute, Block, NestedBlock, Nesting};
use crate::{Type, json};

fn schema() -> Block {
    let secret = Attribute { sensitive: true, write_only: true, ..Attribute::optional(Type::String) };
    let user = Block::new([("password", secret)], []);
    Block::new(
        [("size", Attribute::required(Type::Number))],
        [("user", NestedBlock::new(Nesting::List, user))],
    )
}

#[test]
fn coercion_fills_in_what_may_be_left_out() {
    let coerced = schema().coerce(&value(r#"{"size":"2"}"#)).unwrap();
    assert_eq!(json::encode_plain(&coerced).unwrap(), r#"{"size":2,"user":[]}"#);
    assert_eq!(coerced.ty(), schema().implied_type());
    assert!(schema().coerce(&value("{}")).is_err());
    assert!(schema().coerce(&value(r#"{"size":1,"colour":1}"#)).is_err());
}

#[test]
fn flagged_attributes_are_found_inside_blocks() {
    let schema = schema();
    let object = schema.coerce(&value(r#"{"size":1,"user":[{"password":"x"}]}"#)).unwrap();
    let paths = schema.sensitive_paths(&object);
    assert_eq!(paths.iter().map(ToString::to_string).collect::<Vec<_>>(), [".user[0].password"]);
    assert!(schema.attribute_at(&paths[0]).unwrap().sensitive);
    assert!(schema.without_write_only(&object).lookup(&paths[0]).unwrap().is_null());
}
