//! Functions that ask about a collection or choose from several values.

use nigari_value::{Bound, Kind, Number, Refinements, Type, Value, convert, graphemes, unify};

use crate::call::{Call, Outcome, bad_argument, failed};
use crate::function::{ANY, Function, Parameter};

pub fn functions() -> Vec<Function> {
    let anything = || ANY.null().unknown().untyped();
    vec![
        Function::new("length", [ANY.unknown().untyped().marked()], Type::Number, length),
        Function::new("alltrue", [Parameter::list_of(Type::Bool)], Type::Bool, alltrue),
        Function::new("anytrue", [Parameter::list_of(Type::Bool)], Type::Bool, anytrue),
        Function::new("coalesce", [], Type::Dynamic, coalesce).variadic(anything()),
        Function::new("coalescelist", [anything()], Type::Dynamic, coalescelist).variadic(anything()),
        Function::new("contains", [ANY, ANY], Type::Bool, contains),
        Function::new("index", [ANY, ANY], Type::Number, index),
        Function::generic("one", [ANY], one_type, one).nullable(),
        Function::new("sum", [ANY], Type::Number, sum),
    ]
}

fn length(call: &Call) -> Outcome {
    let value = &call.args[0];
    let (least, most) = match (value.kind(), value.ty()) {
        (_, Type::Dynamic) => return Ok(Value::unknown(Type::Number).with_marks(value.marks())),
        (_, Type::Bool | Type::Number) => {
            return Err(call.expected(0, "a string, collection, tuple or object"));
        }
        (Kind::String(text), _) => {
            return Ok(Value::number(graphemes(text).count()).with_marks(value.marks()));
        }
        (Kind::Unknown(unknown), Type::String) => (graphemes(&unknown.refinements().prefix).count(), None),
        _ => value.length_bounds(),
    };
    let (lower, upper) = (Some(Bound::inclusive(least)), most.map(Bound::inclusive));
    let range = Refinements { not_null: true, lower, upper, ..Refinements::NONE };
    Ok(Value::refined(Type::Number, range).with_marks(value.marks()))
}

fn alltrue(call: &Call) -> Outcome {
    Ok(match call.items(0)?.iter().find(|item| item.as_bool() != Some(true)) {
        Some(item) if item.is_unknown() => Value::unknown(Type::Bool),
        other => other.is_none().into(),
    })
}

fn anytrue(call: &Call) -> Outcome {
    let found = call.items(0)?.iter().any(|item| item.as_bool() == Some(true));
    Ok(if found || call.is_wholly_known() { found.into() } else { Value::unknown(Type::Bool) })
}

fn coalesce(call: &Call) -> Outcome {
    let ty =
        unify(call.args.iter().map(Value::ty)).ok_or_else(|| failed("it needs arguments of one type"))?;
    for index in 0..call.args.len() {
        let value = call.converted(index, &ty)?;
        if value.is_unknown() {
            return Ok(Value::unknown(ty));
        }
        if !value.is_null() && (ty != Type::String || value.as_str() != Some("")) {
            return Ok(value);
        }
    }
    Err(failed("every argument is null or an empty string"))
}

fn coalescelist(call: &Call) -> Outcome {
    let known = || call.args.iter().take_while(|list| list.is_known());
    if let Some(index) = known().position(|list| !matches!(list.ty(), Type::List(_) | Type::Tuple(_))) {
        return Err(call.expected(index, "a list or tuple"));
    }
    match call.args.iter().find(|list| list.is_unknown() || !list.is_empty()) {
        Some(list) if list.is_unknown() => Ok(Value::DYNAMIC),
        Some(list) => Ok(list.clone()),
        None => Err(failed("every argument is null or empty")),
    }
}

fn contains(call: &Call) -> Outcome {
    let mut undecided = false;
    for item in call.items(0)? {
        match item.known_equal(&call.args[1]) {
            Some(true) => return Ok(true.into()),
            Some(false) => {}
            None => undecided = true,
        }
    }
    Ok(if undecided { Value::unknown(Type::Bool) } else { false.into() })
}

fn index(call: &Call) -> Outcome {
    let (Kind::List(items) | Kind::Tuple(items)) = call.args[0].kind() else {
        return Err(call.expected(0, "a list or tuple"));
    };
    let mut matches = items.iter().map(|item| item.known_equal(&call.args[1])).enumerate();
    match matches.find(|(_, equal)| *equal != Some(false)) {
        Some((position, Some(_))) => Ok(position.into()),
        Some((_, None)) => Ok(Value::unknown(Type::Number)),
        None => Err(failed("the value is not in the list")),
    }
}

fn one_type(call: &Call) -> Outcome<Type> {
    match call.ty(0) {
        Type::List(_) | Type::Set(_) => Ok(call.element(0)),
        Type::Tuple(elements) if elements.len() < 2 => Ok(elements.first().cloned().unwrap_or(Type::Dynamic)),
        Type::Tuple(_) => Err(bad_argument(0, "it has more than one element")),
        _ => Err(call.expected(0, "a list, set or tuple")),
    }
}

fn one(call: &Call) -> Outcome {
    let ty = one_type(call)?;
    match call.items(0)? {
        [] => Ok(Value::null(ty)),
        [only] => Ok(only.clone()),
        _ if call.args[0].length_bounds().0 < 2 => Ok(Value::unknown(ty)),
        _ => Err(bad_argument(0, "it has more than one element")),
    }
}

fn sum(call: &Call) -> Outcome {
    let (first, rest) = call.items(0)?.split_first().ok_or_else(|| bad_argument(0, "it has no elements"))?;
    if !call.is_wholly_known() {
        return Ok(Value::unknown(Type::Number));
    }
    let number = |item: &Value| -> Outcome<Number> {
        let number = convert(item, &Type::Number).ok().and_then(|item| item.as_number().cloned());
        number.ok_or_else(|| bad_argument(0, "every element must be a number"))
    };
    rest.iter()
        .try_fold(number(first)?, |total, item| total.add(&number(item)?).map_err(failed))
        .map(Value::from)
}
