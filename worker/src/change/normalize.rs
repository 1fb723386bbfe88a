//! Repairs nested blocks that the legacy SDK returns as null or unknown.

use nigari_value::schema::{Block, NestedBlock, Nesting};
use nigari_value::{ArcStr, Value};

use super::name_of;

/// `value` is an unmarked object of `block`, or null.
pub fn normalize(block: &Block, value: &Value) -> Value {
    if block.blocks.is_empty() {
        return value.clone();
    }
    value.map_children(|step, part| match block.blocks.get(name_of(&step)) {
        Some(nested) if nested.nesting != Nesting::Map && !nested.block.implied_type().has_dynamic() => {
            if part.is_unknown() {
                one_unknown_block(nested)
            } else if part.is_null() {
                nested.empty_value()
            } else if nested.nesting.is_single() {
                normalize(&nested.block, part)
            } else {
                part.map_children(|_, object| normalize(&nested.block, object))
            }
        }
        _ => part.clone(),
    })
}

fn one_unknown_block(nested: &NestedBlock) -> Value {
    if nested.nesting == Nesting::Map {
        return nested.empty_value();
    }
    let attributes =
        nested.block.attributes.iter().map(|(name, attribute)| (name, Value::unknown(attribute.ty.clone())));
    let blocks = nested.block.blocks.iter().map(|(name, inner)| (name, one_unknown_block(inner)));
    nested.collect([(ArcStr::new(), Value::object(attributes.chain(blocks)))])
}
