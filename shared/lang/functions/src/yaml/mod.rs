//! `yamlencode` and `yamldecode`.

pub(crate) mod read;
mod write;

use nigari_value::{Type, Value};

use crate::function::{ANY, Function, STRING};

pub fn functions() -> Vec<Function> {
    vec![
        Function::new("yamlencode", [ANY.null().untyped()], Type::String, |call| {
            Ok(if call.is_wholly_known() {
                write::document(&call.args[0]).into()
            } else {
                Value::unknown(Type::String)
            })
        })
        .nullable(),
        Function::new("yamldecode", [STRING], Type::Dynamic, |call| {
            read::document(call.text(0)?)
                .map_err(|problem| call.invalid(0, "it is not a YAML document that can be read", problem))
        })
        .nullable(),
    ]
}
