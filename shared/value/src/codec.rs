//! What the JSON and MessagePack codecs share: fitting a value to the type that it is written as, and building a
//! container from the parts that were read.

use std::borrow::Cow;

use arcstr::ArcStr;

use crate::convert::have_one_type;
use crate::{MAX_DEPTH, PathError, PathStep, Type, Value, convert};

/// The value, converted only if it does not have the type already.
pub(crate) fn conforming<'a>(value: &'a Value, ty: &Type) -> Result<Cow<'a, Value>, PathError> {
    if value.depth() > MAX_DEPTH {
        return Err(PathError::too_deep());
    }
    if value.ty() == ty || value.ty().conforms_to(ty) {
        Ok(Cow::Borrowed(value))
    } else {
        convert(value, ty).map(Cow::Owned)
    }
}

/// The type of each value in a container of this type, in order.
pub(crate) fn child_types(ty: &Type) -> impl Iterator<Item = &Type> {
    ty.children().chain(ty.element().into_iter().cycle())
}

pub(crate) fn unexpected(ty: &Type) -> PathError {
    PathError::new(format!("expected {}", ty.friendly_name()))
}

/// The depth of the values inside a container.
pub(crate) fn descend(depth: usize) -> Result<usize, PathError> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(PathError::too_deep()) }
}

fn check_elements<'a>(element: &Type, values: impl IntoIterator<Item = &'a Value>) -> Result<(), PathError> {
    if !element.has_dynamic() || have_one_type(values) {
        Ok(())
    } else {
        Err(PathError::new("the elements have different types"))
    }
}

/// A list, set or tuple of `length` values, each of which `read` gives for its position and type.
pub(crate) fn read_sequence(
    ty: &Type,
    length: usize,
    mut read: impl FnMut(usize, &Type) -> Result<Value, PathError>,
) -> Result<Value, PathError> {
    if !ty.is_sequence() || ty.as_tuple().is_some_and(|elements| elements.len() != length) {
        return Err(unexpected(ty));
    }
    let items = (0..length).zip(child_types(ty));
    let items = items.map(|(at, ty)| read(at, ty).map_err(|error| error.inside(PathStep::Index(at))));
    let items = items.collect::<Result<Vec<_>, _>>()?;
    let Some(element) = ty.element() else { return Ok(Value::tuple(items)) };
    check_elements(element, &items)?;
    Ok(if let Type::Set(_) = ty {
        Value::set(element.clone(), items)
    } else {
        Value::list(element.clone(), items)
    })
}

/// Collects the entries of a map or object in any order. Attributes that never come are null.
pub(crate) enum Mapping<'a> {
    Map(&'a Type, Vec<(ArcStr, Value)>),
    Object(&'a Type, Vec<Value>),
}

impl<'a> Mapping<'a> {
    pub fn new(ty: &'a Type) -> Result<Self, PathError> {
        match ty {
            Type::Map(element) => Ok(Self::Map(element, Vec::new())),
            Type::Object(_) => Ok(Self::Object(ty, ty.children().cloned().map(Value::null).collect())),
            _ => Err(unexpected(ty)),
        }
    }

    pub fn read(
        &mut self,
        key: &str,
        read: impl FnOnce(&Type) -> Result<Value, PathError>,
    ) -> Result<(), PathError> {
        match self {
            Self::Map(element, entries) => {
                entries.push((
                    key.into(),
                    read(element).map_err(|error| error.inside(PathStep::Key(key.into())))?,
                ));
            }
            Self::Object(ty, values) => {
                let found = ty.as_object().and_then(|object| {
                    let at = object.position(key)?;
                    Some((values.get_mut(at)?, &object.attributes().get(at)?.1))
                });
                let (slot, ty) =
                    found.ok_or_else(|| PathError::new(format!("there is no attribute {key:?}")))?;
                *slot = read(ty).map_err(|error| error.inside(PathStep::Attr(key.into())))?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Value, PathError> {
        match self {
            Self::Map(element, entries) => {
                check_elements(element, entries.iter().map(|(_, value)| value))?;
                Ok(Value::map(element.clone(), entries))
            }
            Self::Object(ty, values) => Ok(Value::object_of(ty, values)),
        }
    }
}
