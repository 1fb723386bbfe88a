//! Fitting a loosely typed value to a block schema.

use arcstr::ArcStr;

use super::{Block, NestedBlock, Nesting};
use crate::{PathError, PathStep, Value, convert};

impl Block {
    /// Converts an object to the implied type, filling in the attributes and blocks that may be left out.
    pub fn coerce(&self, value: &Value) -> Result<Value, PathError> {
        if value.is_null() || value.is_unknown() {
            let ty = self.implied_type().clone();
            let typed = if value.is_null() { Value::null(ty) } else { Value::unknown(ty) };
            return Ok(typed.with_marks(value.marks()));
        }
        let given = value.as_entries().ok_or_else(|| PathError::new("an object is required"))?;
        if let Some((name, _)) = given.iter().find(|(name, _)| self.implied_type().attribute(name).is_none())
        {
            return Err(PathError::new(format!("there is no attribute {name:?}")));
        }
        let attributes = self.attributes.iter().map(|(name, attribute)| {
            let coerced = match value.get_attr(name) {
                Some(given) => convert(given, &attribute.constraint()),
                None if attribute.required => Err(PathError::new("this attribute is required")),
                None => Ok(Value::null(attribute.ty.clone())),
            };
            (name, coerced)
        });
        let blocks = self.blocks.iter().map(|(name, nested)| {
            (
                name,
                value.get_attr(name).map_or_else(|| Ok(nested.empty_value()), |given| nested.coerce(given)),
            )
        });
        let entries = attributes.chain(blocks).map(|(name, coerced)| {
            coerced.map(|value| (name, value)).map_err(|error| error.inside(PathStep::Attr(name.clone())))
        });
        Ok(Value::object(entries.collect::<Result<Vec<_>, _>>()?).with_marks(value.marks()))
    }
}

impl NestedBlock {
    fn coerce(&self, value: &Value) -> Result<Value, PathError> {
        let coerced = match self.nesting {
            Nesting::Single | Nesting::Group => self.block.coerce(value)?,
            _ if value.is_null() => Value::null(self.implied_type()),
            _ if value.is_unknown() => Value::unknown(self.implied_type()),
            Nesting::Map if !value.ty().is_mapping() => return Err(PathError::new("a map is required")),
            Nesting::List | Nesting::Set if !value.ty().is_sequence() => {
                return Err(PathError::new("a list is required"));
            }
            Nesting::List | Nesting::Set | Nesting::Map => {
                let blocks = value.children().map(|(step, block)| {
                    let label = step.name().cloned().unwrap_or_else(ArcStr::new);
                    self.block.coerce(block).map(|block| (label, block)).map_err(|error| error.inside(step))
                });
                self.collect(blocks.collect::<Result<Vec<_>, _>>()?)
            }
        };
        Ok(coerced.with_marks(value.marks()))
    }
}
