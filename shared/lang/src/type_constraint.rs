//! Type expressions such as `list(object({ port = optional(number, 80) }))`, and their defaults.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};

use arcstr::ArcStr;
use nigari_value::{
    Derivation, Diagnostic, Diagnostics, Kind, MAX_DEPTH, Marks, Type, Value, convert, did_you_mean, unify,
    watchdog,
};

use crate::ast::Expr;
use crate::eval::evaluate_constant;

#[derive(Clone, Debug)]
pub struct TypeConstraint {
    /// With its optional attributes.
    pub ty: Type,
    defaults: Defaults,
}

/// The defaults of optional attributes, in the shape of the type.
#[derive(Clone, Debug)]
enum Defaults {
    None,
    /// The number tells them from all others, so that a value can remember what they made of it.
    Some(u64, Box<Shape>),
}

#[derive(Clone, Debug)]
enum Shape {
    /// For each element of a list, set or map.
    Elements(Defaults),
    Tuple(Vec<Defaults>),
    Object {
        values: Vec<(ArcStr, Value)>,
        inside: BTreeMap<ArcStr, Defaults>,
    },
}

impl From<Type> for TypeConstraint {
    fn from(ty: Type) -> Self {
        Self { ty, defaults: Defaults::None }
    }
}

impl TypeConstraint {
    /// Fills in the optional attributes that are absent or null.
    pub fn apply_defaults(&self, value: &Value) -> Value {
        self.defaults.apply(value)
    }

    /// Fills in the optional attributes that are absent or null, and converts.
    /// `secrecy` has the marks that the result is going to get.
    pub fn conform(&self, value: &Value, secrecy: Marks) -> Result<Value, String> {
        // The path to the fault can hold a secret's map keys.
        let secret = (secrecy | value.deep_marks()).is_secret();
        let filled = self.defaults.apply(value);
        if let Some(error) = over_budget(&filled) {
            return Err(error.summary.to_lowercase());
        }
        convert(&filled, &self.ty).map_err(|error| if secret { error.message } else { error.to_string() })
    }
}

/// Defaults can make a value far larger than it was.
fn over_budget(value: &Value) -> Option<Diagnostic> {
    watchdog::has_budget().then(|| watchdog::objection_to(value)).flatten()
}

pub fn type_constraint(expr: &Expr) -> Result<TypeConstraint, Diagnostics> {
    read(expr, 0)
}

fn invalid(expr: &Expr, detail: impl Into<String>) -> Diagnostics {
    Diagnostic::error("Invalid type", detail).at(&expr.span).into()
}

fn read(expr: &Expr, depth: usize) -> Result<TypeConstraint, Diagnostics> {
    if depth > MAX_DEPTH {
        return Err(invalid(expr, format!("A type may nest {MAX_DEPTH} levels deep.")));
    }
    if let Some(keyword) = expr.as_keyword() {
        return match keyword.as_str() {
            "string" => Ok(Type::String.into()),
            "number" => Ok(Type::Number.into()),
            "bool" => Ok(Type::Bool.into()),
            "any" => Ok(Type::Dynamic.into()),
            name => Err(misused(expr, name)),
        };
    }
    let Some(call) = expr.as_call() else {
        return Err(invalid(
            expr,
            "A type is a name such as string, or a call such as list(string), without quotes.",
        ));
    };
    let collection = match (call.name.as_str(), call.arguments.as_slice()) {
        ("list", [element]) => (Type::list as fn(Type) -> Type, element),
        ("set", [element]) => (Type::set as _, element),
        ("map", [element]) => (Type::map as _, element),
        ("tuple", [elements]) => return read_tuple(elements, depth),
        ("object", [attributes]) => return read_object(attributes, depth),
        (name, _) => return Err(misused(expr, name)),
    };
    let (of, TypeConstraint { ty, defaults }) = (collection.0, read(collection.1, depth + 1)?);
    let defaults = if defaults.is_none() { defaults } else { Defaults::of(Shape::Elements(defaults)) };
    Ok(TypeConstraint { ty: of(ty), defaults })
}

fn misused(expr: &Expr, name: &str) -> Diagnostics {
    const NAMES: [&str; 9] = ["string", "number", "bool", "any", "list", "set", "map", "tuple", "object"];
    let detail = match name {
        "string" | "number" | "bool" | "any" => format!("Write {name} without parentheses."),
        "list" | "set" | "map" => format!("Give the one type of its elements, as in {name}(string)."),
        "tuple" => "Give a list of its elements' types, as in tuple([string, number]).".to_owned(),
        "object" => "Give a map of its attributes' types, as in object({ name = string }).".to_owned(),
        "optional" => {
            "Only an object's attribute can be optional, with a type and at most one default.".to_owned()
        }
        _ => format!("There is no type {name:?}.{}", did_you_mean(name, NAMES)),
    };
    invalid(expr, detail)
}

fn read_tuple(expr: &Expr, depth: usize) -> Result<TypeConstraint, Diagnostics> {
    let elements = expr.as_list()?.iter().map(|element| read(element, depth + 1).map(|c| (c.ty, c.defaults)));
    let (types, defaults): (Vec<_>, Vec<_>) = elements.collect::<Result<_, _>>()?;
    let defaults = if defaults.iter().all(Defaults::is_none) {
        Defaults::None
    } else {
        Defaults::of(Shape::Tuple(defaults))
    };
    Ok(TypeConstraint { ty: Type::tuple(types), defaults })
}

fn read_object(expr: &Expr, depth: usize) -> Result<TypeConstraint, Diagnostics> {
    let (mut types, mut optional) = (BTreeMap::new(), Vec::new());
    let (mut values, mut inside) = (Vec::new(), BTreeMap::new());
    for item in expr.as_map()? {
        let name = item
            .key
            .as_keyword()
            .ok_or_else(|| invalid(&item.key, "An attribute is named without quotes."))?;
        let modifier = item.value.as_call().filter(|call| call.name == "optional");
        let (type_expr, default) = match modifier.as_ref().map(|call| call.arguments.as_slice()) {
            None => (&item.value, None),
            Some([ty]) => (ty, None),
            Some([ty, default]) => (ty, Some(default)),
            Some(_) => return Err(misused(&item.value, "optional")),
        };
        let TypeConstraint { ty, defaults } = read(type_expr, depth + 1)?;
        if let Some(default) = default {
            let value = convert(&evaluate_constant(default)?, &ty).map_err(|error| {
                let detail = format!("The default of {name:?} does not suit its type: {error}.");
                Diagnostic::error("Invalid default value for optional attribute", detail).at(&default.span)
            })?;
            values.push((name.clone(), defaults.apply(&value)));
        }
        optional.extend(modifier.is_some().then(|| name.clone()));
        inside.extend((!defaults.is_none()).then(|| (name.clone(), defaults)));
        if types.insert(name, ty).is_some() {
            return Err(invalid(&item.key, "This object already has an attribute of that name."));
        }
    }
    let defaults = if values.is_empty() && inside.is_empty() {
        Defaults::None
    } else {
        Defaults::of(Shape::Object { values, inside })
    };
    Ok(TypeConstraint { ty: Type::object_with_optional(types, optional), defaults })
}

impl Defaults {
    fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    fn of(shape: Shape) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self::Some(NEXT.fetch_add(1, Ordering::Relaxed), Box::new(shape))
    }

    fn apply(&self, value: &Value) -> Value {
        let Self::Some(number, shape) = self else { return value.clone() };
        let Ok(filled) =
            value.derive(|| Derivation::Completed(*number), || Ok::<_, Infallible>(shape.apply(value)));
        filled
    }
}

impl Shape {
    /// A value of the wrong shape is left for conversion to refuse.
    fn apply(&self, value: &Value) -> Value {
        let filled = match (self, value.as_items(), value.as_entries()) {
            _ if over_budget(value).is_some() => return value.clone(),
            (Self::Elements(each), Some(items), _) => Value::tuple(items.iter().map(|item| each.apply(item))),
            (Self::Elements(each), _, Some(entries)) => {
                Value::object(entries.iter().map(|(key, item)| (key, each.apply(item))))
            }
            (Self::Tuple(each), Some(items), _) if each.len() == items.len() => {
                Value::tuple(each.iter().zip(items).map(|(defaults, item)| defaults.apply(item)))
            }
            (Self::Object { values, inside }, _, Some(entries)) => fill_object(entries, values, inside),
            _ => return value.clone(),
        };
        as_collection_like(value, filled).with_marks(value.marks())
    }
}

fn fill_object(
    entries: &[(ArcStr, Value)],
    values: &[(ArcStr, Value)],
    inside: &BTreeMap<ArcStr, Defaults>,
) -> Value {
    let deeper =
        |name, value: &Value| inside.get(name).map_or_else(|| value.clone(), |inner| inner.apply(value));
    let mut filled: BTreeMap<_, _> =
        entries.iter().map(|(name, value)| (name, deeper(name, value))).collect();
    for (name, default) in values {
        let value = match filled.remove(name) {
            Some(given) if given.is_unknown() && default.is_never_null() => given.refine_not_null(),
            Some(given) if !given.is_null() => given,
            _ => default.clone(),
        };
        filled.insert(name, value);
    }
    Value::object(filled)
}

/// Makes a tuple or an object the kind of collection that `original` is, if its parts still share a type.
fn as_collection_like(original: &Value, filled: Value) -> Value {
    let of = match original.kind() {
        Kind::List(_) => Type::list,
        Kind::Set(_) => Type::set,
        Kind::Map(_) => Type::map,
        _ => return filled,
    };
    if over_budget(&filled).is_some() {
        return filled;
    }
    if filled.is_empty() {
        return original.clone();
    }
    let types: Vec<_> = filled.values().map(|part| part.ty().clone()).collect();
    unify(&types).and_then(|element| convert(&filled, &of(element)).ok()).unwrap_or(filled)
}
