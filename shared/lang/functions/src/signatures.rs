//! The signatures of the built-in functions, for editors: their declared types, with the names and
//! descriptions in `signatures.txt`.

use std::collections::BTreeMap;

use nigari_value::Type;
use nigari_value::schema::{Description, FunctionSignature};

use crate::FUNCTIONS;
use crate::function::ANY;

/// Every function by its name, without `core::`.
pub fn signatures() -> BTreeMap<&'static str, FunctionSignature> {
    include_str!("signatures.txt").lines().filter_map(signature).collect()
}

/// Reads `name(parameter, repeated...) Description.`
fn signature(line: &str) -> Option<(&str, FunctionSignature)> {
    let (name, rest) = line.split_once('(')?;
    let (names, description) = rest.split_once(") ")?;
    let (fixed, rest, returns) = match name {
        "try" => (&[][..], Some(&ANY), Type::Dynamic),
        "can" => (&[ANY][..], None, Type::Bool),
        _ => FUNCTIONS.get(name)?.declared(),
    };
    let mut names: Vec<_> = names.split(", ").collect();
    let repeated = names.pop_if(|name| name.ends_with("...")).map(|name| name.trim_end_matches('.'));
    let signature = FunctionSignature {
        parameters: fixed.iter().zip(names).map(|(parameter, name)| parameter.named(name)).collect(),
        variadic: rest.or(fixed.last()).zip(repeated).map(|(parameter, name)| parameter.named(name)),
        return_type: least_result(name).unwrap_or(returns),
        summary: String::new(),
        description: Description { text: description.into(), ..Description::default() },
        deprecation: None,
    };
    Some((name, signature))
}

/// What holds for every result of a function whose result type is derived from its arguments.
fn least_result(name: &str) -> Option<Type> {
    Some(match name {
        "tobool" => Type::Bool,
        "tonumber" => Type::Number,
        "tostring" => Type::String,
        "distinct" | "matchkeys" | "regexall" | "tolist" => Type::list(Type::Dynamic),
        "chunklist" => Type::list(Type::list(Type::Dynamic)),
        "setintersection" | "setsubtract" | "setunion" | "toset" => Type::set(Type::Dynamic),
        "tomap" => Type::map(Type::Dynamic),
        _ => return None,
    })
}
