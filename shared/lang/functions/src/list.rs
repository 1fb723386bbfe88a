//! Functions that take lists apart and build them.

use std::ops::Range;

use foldhash::HashSet;
use nigari_value::{Marks, Number, Refinements, Type, Value, unify};

use crate::call::{Call, Outcome, bad_argument, failed};
use crate::function::{ANY, Function, NUMBER, Parameter};

const MAX_RANGE: usize = 1024;

pub fn functions() -> Vec<Function> {
    let list = || Parameter::list_of(Type::Dynamic);
    let strings = Type::list(Type::String);
    vec![
        Function::generic(
            "chunklist",
            [list().marked(), NUMBER.marked()],
            |call| Ok(Type::list(call.ty(0).clone())),
            chunklist,
        ),
        Function::new("compact", [Parameter::of(strings.clone())], strings.clone(), compact),
        Function::generic("concat", [ANY.marked()], concat_type, concat).variadic(ANY.marked()),
        Function::generic("distinct", [list()], |call| Ok(call.ty(0).clone()), distinct),
        Function::generic("element", [ANY.marked(), NUMBER], element_type, element).nullable(),
        Function::new("flatten", [ANY.marked()], Type::Dynamic, flatten),
        Function::generic(
            "matchkeys",
            [list(), list(), list()],
            |call| key_type(call).map(|_| call.ty(0).clone()),
            matchkeys,
        ),
        Function::new("range", [], Type::list(Type::Number), range).variadic(NUMBER),
        Function::generic("reverse", [ANY.marked()], reverse_type, reverse),
        Function::generic("slice", [ANY.marked(), NUMBER, NUMBER], slice_type, slice),
        Function::new("sort", [Parameter::of(strings.clone()).unknown()], strings, sort),
    ]
}

/// A tuple if the first argument is one, and otherwise a list, with that argument's marks.
fn like_first(call: &Call, items: impl IntoIterator<Item = Value>) -> Value {
    let sequence =
        if call.ty(0).is_collection() { Value::list(call.element(0), items) } else { Value::tuple(items) };
    sequence.with_marks(call.args[0].marks())
}

fn require_indexable(call: &Call, index: usize) -> Outcome<()> {
    match call.ty(index) {
        Type::List(_) | Type::Tuple(_) => Ok(()),
        _ => Err(call.expected(index, "a list or tuple")),
    }
}

fn chunklist(call: &Call) -> Outcome {
    let size = Some(call.count(1)?).filter(|size| *size > 0).unwrap_or(usize::MAX);
    let chunks = call.items(0)?.chunks(size).map(|chunk| Value::list(call.element(0), chunk.to_vec()));
    Ok(Value::list(call.ty(0).clone(), chunks).with_marks(call.marks()))
}

fn compact(call: &Call) -> Outcome {
    if !call.is_wholly_known() {
        return Ok(Value::unknown(call.ty(0).clone()));
    }
    Ok(like_first(
        call,
        call.items(0)?.iter().filter(|item| item.as_str().is_some_and(|text| !text.is_empty())).cloned(),
    ))
}

/// The type of the result if all the arguments are lists with something in common.
fn common_list(call: &Call) -> Outcome<Option<Type>> {
    (0..call.args.len()).try_for_each(|index| require_indexable(call, index))?;
    let types = || call.args.iter().map(Value::ty);
    Ok(types().all(Type::is_collection).then(|| unify(types())).flatten())
}

fn concat_type(call: &Call) -> Outcome<Type> {
    if let Some(list) = common_list(call)? {
        return Ok(list);
    }
    let mut elements = Vec::new();
    for sequence in call.args {
        match sequence.ty().as_tuple() {
            Some(types) => elements.extend_from_slice(types),
            None if sequence.is_unknown() => return Ok(Type::Dynamic),
            None => elements.extend(sequence.values().map(|item| item.ty().clone())),
        }
    }
    Ok(Type::tuple(elements))
}

fn concat(call: &Call) -> Outcome {
    let ty = common_list(call)?.unwrap_or(Type::Dynamic);
    let parts = (0..call.args.len()).map(|index| call.converted(index, &ty)).collect::<Outcome<Vec<_>>>()?;
    let items = parts.iter().flat_map(Value::values).cloned();
    Ok(match ty.element() {
        Some(element) => Value::list(element.clone(), items),
        None => Value::tuple(items),
    }
    .with_marks(call.marks()))
}

fn distinct(call: &Call) -> Outcome {
    if !call.is_wholly_known() {
        return Ok(Value::unknown(call.ty(0).clone()));
    }
    let mut seen = HashSet::default();
    Ok(like_first(call, call.items(0)?.iter().filter(|item| seen.insert(*item)).cloned()))
}

fn wrapped_index(call: &Call, length: usize) -> Outcome<usize> {
    let index = call.integer(1)?.checked_rem_euclid(length as i64);
    index.map(|index| index as usize).ok_or_else(|| bad_argument(0, "it has no elements"))
}

fn element_type(call: &Call) -> Outcome<Type> {
    require_indexable(call, 0)?;
    Ok(match call.ty(0).as_tuple() {
        Some(types) if call.args[1].is_known() => types[wrapped_index(call, types.len())?].clone(),
        _ => call.element(0),
    })
}

fn element(call: &Call) -> Outcome {
    require_indexable(call, 0)?;
    let items = call.items(0)?;
    Ok(items[wrapped_index(call, items.len())?].clone().with_marks(call.marks()))
}

fn flatten(call: &Call) -> Outcome {
    /// Returns whether the number of leaves is known.
    fn collect(sequence: &Value, leaves: &mut Vec<Value>, marks: &mut Marks) -> bool {
        *marks |= sequence.marks();
        let mut known = sequence.is_known() && sequence.length_bounds().0 == sequence.len();
        for item in sequence.values() {
            if item.ty().is_sequence() && !item.is_null() {
                known &= collect(item, leaves, marks);
            } else {
                known &= *item != Value::DYNAMIC;
                leaves.push(item.clone());
            }
        }
        known
    }
    call.items(0)?;
    let (mut leaves, mut marks) = (Vec::new(), Marks::NONE);
    let known = collect(&call.args[0], &mut leaves, &mut marks);
    Ok(if known { Value::tuple(leaves) } else { Value::DYNAMIC }.with_marks(marks))
}

fn key_type(call: &Call) -> Outcome<Type> {
    unify([call.ty(1), call.ty(2)]).ok_or_else(|| failed("the keys and the search set must have one type"))
}

fn matchkeys(call: &Call) -> Outcome {
    let ty = key_type(call)?;
    let (values, keys, wanted) = (&call.args[0], call.converted(1, &ty)?, call.converted(2, &ty)?);
    if values.len() != keys.len() {
        return Err(failed("there must be as many keys as values"));
    }
    if !(wanted.is_empty() || values.is_wholly_known() && keys.is_wholly_known()) {
        return Ok(Value::unknown(values.ty().clone()));
    }
    // OpenTofu gives up with an empty list, not an unknown one, at the first comparison that it cannot decide.
    let is_undecided = |key: &Value| {
        wanted.values().map(|other| key.known_equal(other)).find(|equal| *equal != Some(false)) == Some(None)
    };
    if !wanted.is_wholly_known() && keys.values().any(is_undecided) {
        return Ok(like_first(call, std::iter::empty()));
    }
    let wanted: HashSet<_> = wanted.values().collect();
    let pairs = values.values().zip(keys.values());
    Ok(like_first(call, pairs.filter(|(_, key)| wanted.contains(key)).map(|(value, _)| value.clone())))
}

fn range(call: &Call) -> Outcome {
    let (start, end) = match call.args.len() {
        1 => (&Number::ZERO, call.number(0)?),
        2 | 3 => (call.number(0)?, call.number(1)?),
        _ => return Err(failed("it takes one, two or three arguments")),
    };
    let step = if call.args.len() == 3 {
        call.number(2)?.clone()
    } else {
        Number::from(if end < start { -1 } else { 1 })
    };
    let before_end = |number: &Number| if step.is_negative() { number > end } else { number < end };
    if start != end && !before_end(start) {
        return Err(bad_argument(2, "the step leads away from the end"));
    }
    let (mut numbers, mut next) = (Vec::new(), start.clone());
    while before_end(&next) {
        if numbers.len() == MAX_RANGE {
            return Err(failed(format!("a range cannot have more than {MAX_RANGE} elements")));
        }
        numbers.push(Value::number(next.clone()));
        next = next.add(&step).map_err(failed)?;
    }
    Ok(Value::list(Type::Number, numbers))
}

fn reverse_type(call: &Call) -> Outcome<Type> {
    match call.ty(0) {
        Type::Tuple(types) => Ok(Type::tuple(types.iter().rev().cloned())),
        Type::List(_) | Type::Set(_) => Ok(Type::list(call.element(0))),
        _ => Err(call.expected(0, "a list, set or tuple")),
    }
}

fn reverse(call: &Call) -> Outcome {
    Ok(like_first(call, call.items(0)?.iter().rev().cloned()))
}

/// Checks what is known of the positions, and gives them if both are known.
fn slice_range(call: &Call) -> Outcome<Option<Range<usize>>> {
    require_indexable(call, 0)?;
    let position = |index: usize| -> Outcome<Option<usize>> {
        let position = call.args[index].is_known().then(|| call.count(index)).transpose()?;
        match (position, call.args[0].length_bounds().1) {
            (Some(position), Some(length)) if position > length => {
                Err(bad_argument(index, "it is past the end"))
            }
            _ => Ok(position),
        }
    };
    match position(1)?.zip(position(2)?) {
        Some((start, end)) if start > end => Err(bad_argument(1, "the start comes after the end")),
        known => Ok(known.map(|(start, end)| start..end)),
    }
}

fn slice_type(call: &Call) -> Outcome<Type> {
    Ok(match (call.ty(0).as_tuple(), slice_range(call)?) {
        (None, _) => call.ty(0).clone(),
        (Some(types), Some(range)) => Type::tuple(types[range].iter().cloned()),
        (Some(_), None) => Type::Dynamic,
    })
}

fn slice(call: &Call) -> Outcome {
    let range = slice_range(call)?.unwrap_or_default();
    Ok(like_first(call, call.items(0)?[range].iter().cloned()))
}

fn sort(call: &Call) -> Outcome {
    if !call.is_wholly_known() {
        let (min_length, max_length) = call.args[0].length_bounds();
        return Ok(Value::refined(
            call.ty(0).clone(),
            Refinements { min_length, max_length, ..Refinements::NONE },
        ));
    }
    let mut texts = call.texts(0)?;
    texts.sort_unstable();
    Ok(like_first(call, texts.into_iter().map(Value::from)))
}
