//! Set algebra and the Cartesian product.

use foldhash::HashSet;
use nigari_value::{Refinements, Type, Value, convert, unify};

use crate::budget::{PART, afford};
use crate::call::{Call, Outcome, bad_argument, failed};
use crate::function::{ANY, Function, Parameter};

/// The most values that a product may hold: its combinations times their width.
const MAX_PRODUCT_VALUES: usize = 10_000_000;

pub fn functions() -> Vec<Function> {
    let set = || Parameter::of(Type::set(Type::Dynamic));
    let factor = || ANY.unknown().marked();
    let result_type = |call: &Call| common_element(call).map(Type::set);
    vec![
        Function::generic("setunion", [set()], result_type, setunion).variadic(set()),
        Function::generic("setintersection", [set()], result_type, |call| select(call, true)).variadic(set()),
        Function::generic("setsubtract", [set(), set()], result_type, |call| select(call, false)),
        Function::new("setproduct", [factor(), factor()], Type::Dynamic, setproduct).variadic(factor()),
    ]
}

fn common_element(call: &Call) -> Outcome<Type> {
    let untyped_and_empty =
        |set: &Value| set.is_known() && set.is_empty() && set.ty().element() == Some(&Type::Dynamic);
    let mut elements = call
        .args
        .iter()
        .filter(|set| !untyped_and_empty(set))
        .filter_map(|set| set.ty().element())
        .peekable();
    if elements.peek().is_none() {
        return Ok(Type::Dynamic);
    }
    unify(elements).ok_or_else(|| failed("the sets' elements have no type in common"))
}

/// The common element type, and the arguments as sets of it.
fn operands(call: &Call) -> Outcome<(Type, Vec<Value>)> {
    let element = common_element(call)?;
    let ty = Type::set(element.clone());
    Ok((element, (0..call.args.len()).map(|index| call.converted(index, &ty)).collect::<Outcome<_>>()?))
}

fn setunion(call: &Call) -> Outcome {
    let (element, sets) = operands(call)?;
    convert(&Value::tuple(sets.iter().flat_map(Value::values).cloned()), &Type::set(element)).map_err(failed)
}

/// The first set's elements whose membership in each of the others is `in_others`.
fn select(call: &Call, in_others: bool) -> Outcome {
    let (element, sets) = operands(call)?;
    if !call.is_wholly_known() {
        return Ok(Value::unknown(Type::set(element)));
    }
    let others: Vec<HashSet<&Value>> = sets[1..].iter().map(|set| set.values().collect()).collect();
    let selected =
        sets[0].values().filter(|item| others.iter().all(|other| other.contains(item) == in_others));
    Ok(Value::set(element, selected.cloned()))
}

fn factor_element(call: &Call, index: usize) -> Outcome<Type> {
    match call.ty(index) {
        Type::List(_) | Type::Set(_) => Ok(call.element(index)),
        Type::Tuple(types) if types.is_empty() => Ok(Type::Dynamic),
        Type::Tuple(types) => {
            unify(types.iter()).ok_or_else(|| bad_argument(index, "its elements have no type in common"))
        }
        _ => Err(call.expected(index, "a list, set or tuple")),
    }
}

fn setproduct(call: &Call) -> Outcome {
    let elements =
        (0..call.args.len()).map(|index| factor_element(call, index)).collect::<Outcome<Vec<_>>>()?;
    let combination = Type::tuple(elements.clone());
    let is_set = call.args.iter().any(|factor| matches!(factor.ty(), Type::Set(_)));
    if call.args.iter().any(|factor| factor.is_unknown() || has_open_length(factor)) {
        let ty = if is_set { Type::set(combination) } else { Type::list(combination) };
        return Ok(Value::refined(ty, product_bounds(call.args)).with_marks(call.marks()));
    }
    let total = call.args.iter().map(Value::len).fold(1, usize::saturating_mul);
    if total.saturating_mul(call.args.len()) > MAX_PRODUCT_VALUES {
        return Err(failed(format!("the product would hold more than {MAX_PRODUCT_VALUES} values")));
    }
    afford(|| {
        // A set is sorted by the text of its elements, in which nothing is shared.
        let spelled_out = |factor: &Value| factor.weight().saturating_mul(total / factor.len().max(1));
        let keys = call.args.iter().filter(|_| is_set).map(spelled_out);
        keys.fold(total * (PART + size_of_val(call.args)), usize::saturating_add)
    })?;
    let lists = elements
        .iter()
        .enumerate()
        .map(|(index, element)| call.converted(index, &Type::list(element.clone())));
    let lists = lists.collect::<Outcome<Vec<_>>>()?;
    let factors: Vec<_> = lists.iter().filter_map(Value::as_items).collect();
    let combinations = (0..total).map(|number| {
        let mut period = total;
        Value::tuple(factors.iter().map(|items| {
            period /= items.len();
            items[number / period % items.len()].clone()
        }))
    });
    let product =
        if is_set { Value::set(combination, combinations) } else { Value::list(combination, combinations) };
    Ok(product.with_marks(call.marks()))
}

/// Whether it is a known set whose unknown elements may yet merge.
fn has_open_length(factor: &Value) -> bool {
    factor.is_known() && factor.length_bounds().0 != factor.len()
}

/// OpenTofu bounds the length of small products only.
fn product_bounds(factors: &[Value]) -> Refinements {
    let most = factors.iter().try_fold(1, |product: usize, factor| {
        let length = factor.length_bounds().1.filter(|length| *length <= 1024 && !has_open_length(factor))?;
        Some(product * length).filter(|product| *product <= 2048)
    });
    Refinements { min_length: most.map_or(0, |most| most.min(1)), max_length: most, ..Refinements::NONE }
}
