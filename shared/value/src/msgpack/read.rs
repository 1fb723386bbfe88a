//! Reading values from MessagePack.

use ::rmp::Marker;
use ::rmp::decode as rmp;

use super::{IS_NULL, LOWER_BOUND, MAX_LENGTH, MIN_LENGTH, PREFIX, REFINED_UNKNOWN, UPPER_BOUND};
use crate::codec::{Mapping, descend, read_sequence, unexpected};
use crate::{Bound, Number, PathError, Refinements, Type, Value, json};

/// Reads exactly one value.
pub fn decode(bytes: &[u8], ty: &Type) -> Result<Value, PathError> {
    let mut reader = Reader(bytes);
    let value = reader.value(ty, 0)?;
    if reader.0.is_empty() { Ok(value) } else { Err(PathError::new("more data follows the value")) }
}

/// The bytes that are left.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn peek(&self) -> Option<Marker> {
        self.0.first().copied().map(Marker::from_u8)
    }

    fn take(&mut self, length: u32) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    fn value(&mut self, ty: &Type, depth: usize) -> Result<Value, PathError> {
        use Marker::{Ext8, Ext16, Ext32, FixExt1, FixExt2, FixExt4, FixExt8, FixExt16, Null};
        let value = match (self.peek().ok_or_else(|| PathError::new("the data ends too soon"))?, ty) {
            (Null, _) => self.take(1).map(|_| Value::null(ty.clone())),
            (FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32, _) => {
                return self.unknown(ty).ok_or_else(|| PathError::new("this unknown value is malformed"));
            }
            (_, Type::Bool) => self.bool().map(Value::bool),
            (_, Type::Number) => self.number().map(Value::number),
            (_, Type::String) => self.text().map(Value::string),
            (_, Type::Dynamic) => return self.wrapped(depth),
            (_, Type::Map(_) | Type::Object(_)) => return self.mapping(ty, descend(depth)?),
            (_, Type::List(_) | Type::Set(_) | Type::Tuple(_)) => {
                let (depth, length) =
                    (descend(depth)?, rmp::read_array_len(&mut self.0).map_err(|_| unexpected(ty))?);
                return read_sequence(ty, length as usize, |_, ty| self.value(ty, depth));
            }
        };
        value.ok_or_else(|| unexpected(ty))
    }

    fn mapping(&mut self, ty: &Type, depth: usize) -> Result<Value, PathError> {
        let length = rmp::read_map_len(&mut self.0).map_err(|_| unexpected(ty))?;
        if let Some(object) = ty.as_object().filter(|object| length > 0 && object.len() != length as usize) {
            return Err(PathError::new(format!("expected {} attributes, found {length}", object.len())));
        }
        let mut mapping = Mapping::new(ty)?;
        for _ in 0..length {
            let key = self.text().ok_or_else(|| PathError::new("a key is not a string"))?;
            mapping.read(key, |ty| self.value(ty, depth))?;
        }
        mapping.finish()
    }

    fn wrapped(&mut self, depth: usize) -> Result<Value, PathError> {
        let ty =
            rmp::read_array_len(&mut self.0).ok().filter(|length| *length == 2).and_then(|_| self.text());
        let ty =
            json::decode_type(ty.ok_or_else(|| PathError::new("expected a pair of a type and a value"))?)?;
        // A wrapper that says `dynamic` again has to count, or wrappers could nest without end.
        self.value(&ty, if ty.is_dynamic() { descend(depth)? } else { depth })
    }

    fn bool(&mut self) -> Option<bool> {
        rmp::read_bool(&mut self.0).ok()
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = match self.peek()? {
            Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => rmp::read_bin_len(&mut self.0),
            _ => rmp::read_str_len(&mut self.0),
        };
        str::from_utf8(self.take(length.ok()?)?).ok()
    }

    fn number(&mut self) -> Option<Number> {
        match self.peek()? {
            Marker::F32 => Number::from_f64(rmp::read_f32(&mut self.0).ok()?.into()).ok(),
            Marker::F64 => Number::from_f64(rmp::read_f64(&mut self.0).ok()?).ok(),
            Marker::U64 => rmp::read_u64(&mut self.0).ok().map(Number::from),
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => self.text()?.parse().ok(),
            _ => rmp::read_int::<i64, _>(&mut self.0).ok().map(Number::from),
        }
    }

    fn bound(&mut self) -> Option<Bound> {
        rmp::read_array_len(&mut self.0).ok().filter(|length| *length == 2)?;
        Some(Bound { value: self.number()?, inclusive: self.bool()? })
    }

    fn unknown(&mut self, ty: &Type) -> Option<Value> {
        let extension = rmp::read_ext_meta(&mut self.0).ok()?;
        let mut payload = Reader(self.take(extension.size)?);
        let mut refinements = Refinements::NONE;
        let entries = match (extension.size, extension.typeid) {
            (0 | 1, _) => 0,
            (_, REFINED_UNKNOWN) => rmp::read_map_len(&mut payload.0).ok()?,
            _ => return None,
        };
        for _ in 0..entries {
            match rmp::read_int(&mut payload.0).ok()? {
                IS_NULL if payload.bool()? => return Some(Value::null(ty.clone())),
                IS_NULL => refinements.not_null = true,
                PREFIX => refinements.prefix = payload.text()?.into(),
                LOWER_BOUND => refinements.lower = Some(payload.bound()?),
                UPPER_BOUND => refinements.upper = Some(payload.bound()?),
                MIN_LENGTH => refinements.min_length = payload.number()?.to_usize()?,
                MAX_LENGTH => refinements.max_length = Some(payload.number()?.to_usize()?),
                // Refinements are optional, so newer kinds can be left unread.
                _ => break,
            }
        }
        Some(Value::refined(ty.clone(), refinements))
    }
}
