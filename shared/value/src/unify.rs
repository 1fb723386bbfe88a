//! Finding the one type that several can be converted to.

use std::cmp::Ordering;

use crate::{Type, can_convert};

/// The type that a conditional's results or a collection's elements take, if there is one.
pub fn unify<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    let mut types = types.into_iter();
    let first = types.next()?;
    let mut seen = foldhash::HashSet::default();
    let mut distinct = vec![first];
    let mut previous = first;
    for ty in types {
        if ty != previous && ty != first && seen.insert(ty) {
            distinct.push(ty);
        }
        previous = ty;
    }
    if distinct.len() == 1 { Some(first.clone()) } else { unify_distinct(&distinct) }
}

fn unify_distinct(types: &[&Type]) -> Option<Type> {
    let typed: Vec<&Type> = types.iter().copied().filter(|ty| !ty.is_dynamic()).collect();
    let sample = *typed.first()?;
    let any = |test: fn(&Type) -> bool| typed.iter().copied().any(test);
    let same_kind = typed.iter().all(|ty| std::mem::discriminant(*ty) == std::mem::discriminant(sample));
    if same_kind && !sample.is_primitive() {
        return if typed.len() < types.len() { Some(Type::Dynamic) } else { unify_same_kind(sample, types) };
    }
    let merged = if !any(|ty| !ty.is_mapping()) {
        with_collections(types, |ty| matches!(ty, Type::Object(_)), Type::map)
    } else if !any(|ty| !matches!(ty, Type::List(_) | Type::Tuple(_))) {
        with_collections(types, |ty| matches!(ty, Type::Tuple(_)), Type::list)
    } else if any(|ty| matches!(ty, Type::Object(_))) && any(|ty| matches!(ty, Type::Tuple(_))) {
        return None;
    } else {
        None
    };
    merged.or_else(|| most_general(types))
}

fn fits_all(types: &[&Type], target: &Type) -> bool {
    types.iter().all(|ty| can_convert(ty, target))
}

fn unify_same_kind(sample: &Type, types: &[&Type]) -> Option<Type> {
    let (partwise, collection): (_, fn(Type) -> Type) = match sample {
        Type::Object(object)
            if types.iter().all(|ty| ty.as_object().is_some_and(|other| other.same_names(object))) =>
        {
            let attributes = object
                .iter()
                .map(|(name, _)| Some((name, unify(types.iter().filter_map(|ty| ty.attribute(name)))?)));
            (Some(Type::object(attributes.collect::<Option<Vec<_>>>()?)), Type::map)
        }
        Type::Tuple(own)
            if types.iter().all(|ty| ty.as_tuple().is_some_and(|other| other.len() == own.len())) =>
        {
            let elements =
                (0..own.len()).map(|at| unify(types.iter().filter_map(|ty| ty.as_tuple()?.get(at))));
            (Some(Type::tuple(elements.collect::<Option<Vec<_>>>()?)), Type::list)
        }
        Type::Object(_) | Type::Map(_) => (None, Type::map),
        Type::Set(_) => (None, Type::set),
        _ => (None, Type::list),
    };
    partwise.filter(|target| fits_all(types, target)).or_else(|| as_collection(types, collection))
}

/// The collection whose element type suits everything inside all the types.
fn as_collection(types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
    let element = unify(types.iter().flat_map(|ty| ty.children()))?;
    Some(collection(element)).filter(|target| fits_all(types, target))
}

/// Turns the tuples or objects into one collection type, and unifies that with the other collections.
fn with_collections(
    types: &[&Type],
    is_structural: fn(&Type) -> bool,
    collection: fn(Type) -> Type,
) -> Option<Type> {
    let structural: Vec<&Type> = types.iter().copied().filter(|ty| is_structural(ty)).collect();
    let merged = as_collection(&structural, collection)?;
    unify(types.iter().map(|ty| if is_structural(ty) { &merged } else { *ty })).filter(Type::is_collection)
}

/// Of the types that all the others convert to, the one that loses least.
fn most_general(types: &[&Type]) -> Option<Type> {
    let candidates = types.iter().copied().filter(|target| fits_all(types, target));
    candidates.reduce(|best, other| if generality(other, best).is_gt() { other } else { best }).cloned()
}

/// `Equal` also where neither is more general.
fn generality(a: &Type, b: &Type) -> Ordering {
    let rank = |ty: &Type| match ty {
        Type::Dynamic => 0,
        Type::Bool | Type::Number | Type::Set(_) | Type::Object(_) => 1,
        Type::String | Type::Tuple(_) | Type::Map(_) => 2,
        Type::List(_) => 3,
    };
    let comparable = match (a, b) {
        (Type::Object(a), Type::Object(b)) => a.same_names(b),
        _ => a.children().count() == b.children().count(),
    };
    rank(a).cmp(&rank(b)).then_with(|| {
        let mut parts =
            a.children().zip(b.children()).map(|(a, b)| generality(a, b)).filter(|order| order.is_ne());
        parts
            .next()
            .filter(|first| comparable && parts.all(|order| order == *first))
            .unwrap_or(Ordering::Equal)
    })
}
