//! Functions on maps and objects.

use std::collections::BTreeMap;

use nigari_value::{ArcStr, Marks, Type, Value};

use crate::call::{Call, Outcome, bad_argument, failed};
use crate::function::{ANY, Function, Parameter, STRING};

pub fn functions() -> Vec<Function> {
    let lists = Type::map(Type::list(Type::String));
    vec![
        Function::new("keys", [ANY.unknown().marked()], Type::Dynamic, keys),
        Function::generic("lookup", [ANY.marked(), STRING.marked()], lookup_type, lookup)
            .variadic(ANY.null().unknown().untyped().marked())
            .nullable(),
        Function::generic("merge", [], merge_type, merge).variadic(ANY.null().untyped().marked()),
        Function::new("transpose", [Parameter::of(lists.clone())], lists, transpose),
        Function::generic("values", [ANY.marked()], values_type, values),
        Function::generic(
            "zipmap",
            [Parameter::list_of(Type::String).marked(), ANY.marked()],
            zipmap_type,
            zipmap,
        ),
    ]
}

fn not_a_map(call: &Call, index: usize) -> nigari_lang::CallError {
    call.expected(index, "a map or object")
}

fn keys(call: &Call) -> Outcome {
    let keys = match (call.ty(0), call.args[0].as_entries()) {
        (Type::Object(object), _) => Value::tuple(object.iter().map(|(name, _)| name.into())),
        (_, Some(entries)) => Value::list(Type::String, entries.iter().map(|(key, _)| key.into())),
        (Type::Map(_), None) => Value::unknown(Type::list(Type::String)),
        _ => return Err(not_a_map(call, 0)),
    };
    Ok(keys.with_marks(call.marks()))
}

fn no_such_key(call: &Call) -> nigari_lang::CallError {
    failed(format!("there is no key {}, and no default was given", call.shown(1)))
}

fn lookup_type(call: &Call) -> Outcome<Type> {
    let default = call.args.get(2);
    match (call.ty(0), call.args[1].as_str()) {
        _ if call.args.len() > 3 => Err(failed("it takes two or three arguments")),
        (Type::Object(_), None) => Ok(Type::Dynamic),
        (Type::Object(object), Some(key)) => {
            object.get(key).or(default.map(Value::ty)).cloned().ok_or_else(|| no_such_key(call))
        }
        (Type::Map(element), _) => {
            default.map(|_| call.converted(2, element)).transpose()?;
            Ok(call.element(0))
        }
        _ => Err(not_a_map(call, 0)),
    }
}

fn lookup(call: &Call) -> Outcome {
    let ty = lookup_type(call)?;
    let found = match call.args[0].get_attr(call.text(1)?) {
        Some(found) => found.clone(),
        None if call.args.len() == 3 => call.converted(2, &ty)?,
        None => return Err(no_such_key(call)),
    };
    Ok(found.with_marks(call.args[0].marks() | call.args[1].marks()))
}

/// The arguments before the first whose type is not known must be maps or objects.
fn check_mergeable(call: &Call) -> Outcome<()> {
    let mut typed = call.args.iter().map(Value::ty).take_while(|ty| !ty.is_dynamic());
    typed.position(|ty| !ty.is_mapping()).map_or(Ok(()), |index| Err(not_a_map(call, index)))
}

/// The map type that all the arguments have, if they do.
fn shared_map_type<'a>(call: &Call<'a>) -> Option<&'a Type> {
    let first = call.args.first()?.ty();
    (first.is_collection() && call.args.iter().all(|map| map.ty() == first)).then_some(first)
}

fn merge_type(call: &Call) -> Outcome<Type> {
    check_mergeable(call)?;
    if let Some(map) = shared_map_type(call) {
        return Ok(map.clone());
    }
    let mut attributes = Vec::new();
    for value in call.args {
        match (value.ty(), value.as_entries()) {
            (Type::Dynamic, _) => return Ok(Type::Dynamic),
            _ if value.is_null() => {}
            (Type::Object(object), _) => attributes.extend_from_slice(object.attributes()),
            (_, Some(entries)) => {
                attributes.extend(entries.iter().map(|(key, item)| (key.clone(), item.ty().clone())))
            }
            (_, None) => return Ok(Type::Dynamic),
        }
    }
    Ok(Type::object(attributes))
}

fn merge(call: &Call) -> Outcome {
    check_mergeable(call)?;
    let (mut entries, mut marks) = (Vec::new(), Marks::NONE);
    for (index, value) in call.args.iter().enumerate().filter(|(_, value)| !value.is_null()) {
        match value.as_entries() {
            Some(more) => entries.extend_from_slice(more),
            // After an untyped null, OpenTofu lets an empty list pass.
            None if value.as_items().is_some_and(<[_]>::is_empty) => {}
            None => return Err(not_a_map(call, index)),
        }
        marks |= value.marks();
    }
    let merged = if shared_map_type(call).is_some() {
        Value::map(call.element(0), entries)
    } else {
        Value::object(entries)
    };
    Ok(merged.with_marks(marks))
}

fn transpose(call: &Call) -> Outcome {
    if !call.is_wholly_known() {
        return Ok(Value::unknown(call.ty(0).clone()));
    }
    let null = || bad_argument(0, "neither its lists nor their elements can be null");
    let mut keys_of = BTreeMap::<&ArcStr, Vec<Value>>::new();
    for (key, list) in call.args[0].iter() {
        for item in list.as_items().ok_or_else(null)? {
            keys_of.entry(item.as_arcstr().ok_or_else(null)?).or_default().push(key.clone());
        }
    }
    Ok(Value::map(
        call.element(0),
        keys_of.into_iter().map(|(item, keys)| (item, Value::list(Type::String, keys))),
    ))
}

fn values_type(call: &Call) -> Outcome<Type> {
    match call.ty(0) {
        Type::Map(_) => Ok(Type::list(call.element(0))),
        object @ Type::Object(_) => Ok(Type::tuple(object.children().cloned())),
        _ => Err(not_a_map(call, 0)),
    }
}

fn values(call: &Call) -> Outcome {
    let items = call.args[0].values().cloned();
    let values = match values_type(call)? {
        Type::List(_) => Value::list(call.element(0), items),
        _ => Value::tuple(items),
    };
    Ok(values.with_marks(call.marks()))
}

fn zipmap_keys<'a>(call: &Call<'a>, values: usize) -> Outcome<Vec<&'a str>> {
    let keys = call.texts(0)?;
    if keys.len() != values {
        return Err(failed(format!("there are {} keys for {values} values", keys.len())));
    }
    Ok(keys)
}

fn zipmap_type(call: &Call) -> Outcome<Type> {
    match call.ty(1) {
        Type::List(_) => Ok(Type::map(call.element(1))),
        Type::Tuple(_) if !call.args[0].is_wholly_known() => Ok(Type::Dynamic),
        Type::Tuple(types) => {
            Ok(Type::object(zipmap_keys(call, types.len())?.into_iter().zip(types.iter().cloned())))
        }
        _ => Err(call.expected(1, "a list or tuple")),
    }
}

fn zipmap(call: &Call) -> Outcome {
    let ty = zipmap_type(call)?;
    if !call.args[0].is_wholly_known() {
        return Ok(Value::unknown(ty).with_marks(call.marks()));
    }
    let values = call.items(1)?;
    let entries = zipmap_keys(call, values.len())?.into_iter().zip(values.iter().cloned());
    let zipped =
        if ty.is_collection() { Value::map(call.element(1), entries) } else { Value::object(entries) };
    Ok(zipped.with_marks(call.marks() | call.args[0].deep_marks()))
}
