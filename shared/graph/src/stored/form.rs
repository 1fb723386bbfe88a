//! What a stored form is, and the forms of plain data and of containers.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arcstr::ArcStr;
use jiff::Timestamp;
use nigari_state::{State, UnknownFields};
use nigari_value::Value;
use nigari_value::addr::ModulePath;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type WriteError = rmp_serde::encode::Error;
pub type ReadError = rmp_serde::decode::Error;

/// How an [`Of`](Form::Of) is stored. [`stored!`](crate::stored!) declares one.
pub trait Form {
    type Of;

    fn write<S: Serializer>(of: &Self::Of, serializer: S) -> Result<S::Ok, S::Error>;

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Of, D::Error>;
}

/// Appends to `bytes`, and copies nothing on the way.
pub fn write<F: Form>(of: &F::Of, bytes: &mut Vec<u8>) -> Result<(), WriteError> {
    rmp_serde::encode::write_named(bytes, &Writing::<F>(of))
}

pub fn read<F: Form>(bytes: &[u8]) -> Result<F::Of, ReadError> {
    F::read(&mut rmp_serde::Deserializer::from_read_ref(bytes))
}

/// Serializes in the form `F`.
pub struct Writing<'a, F: Form>(pub &'a F::Of);

impl<F: Form> Serialize for Writing<'_, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        F::write(self.0, serializer)
    }
}

/// Deserializes from the form `F`.
pub struct Reading<F: Form>(pub F::Of);

impl<'de, F: Form> Deserialize<'de> for Reading<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        F::read(deserializer).map(Self)
    }
}

impl<F: Form<Of: Default>> Default for Reading<F> {
    fn default() -> Self {
        Self(F::Of::default())
    }
}

/// Whatever `T` serializes as, so that its fields' names are part of the format.
pub struct Serde<T>(PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Form for Serde<T> {
    type Of = T;

    fn write<S: Serializer>(of: &T, serializer: S) -> Result<S::Ok, S::Error> {
        of.serialize(serializer)
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        T::deserialize(deserializer)
    }
}

/// These have an encoding of their own, and are their own forms.
macro_rules! leaves {
    ($($leaf:ty),*) => {$(
        impl Form for $leaf {
            type Of = Self;

            fn write<S: Serializer>(of: &Self, serializer: S) -> Result<S::Ok, S::Error> {
                of.serialize(serializer)
            }

            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::deserialize(deserializer)
            }
        }
    )*};
}

leaves!(bool, u16, u32, u64, usize, i64, String, ArcStr, Arc<str>, PathBuf, Duration, Timestamp);
leaves!(Value, State, UnknownFields, ModulePath);

/// A byte string, held as a `T`.
pub struct Bytes<T = Vec<u8>>(PhantomData<T>);

impl<T: AsRef<[u8]> + From<Vec<u8>>> Form for Bytes<T> {
    type Of = T;

    fn write<S: Serializer>(of: &T, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(of.as_ref())
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        serde_bytes::ByteBuf::deserialize(deserializer).map(|bytes| bytes.into_vec().into())
    }
}

macro_rules! pointers {
    ($($pointer:ident),*) => {$(
        impl<F: Form> Form for $pointer<F> {
            type Of = $pointer<F::Of>;

            fn write<S: Serializer>(of: &Self::Of, serializer: S) -> Result<S::Ok, S::Error> {
                F::write(of, serializer)
            }

            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Of, D::Error> {
                F::read(deserializer).map($pointer::new)
            }
        }
    )*};
}

pointers!(Box, Arc);

macro_rules! sequences {
    ($($form:ty => $of:ty),*) => {$(
        impl<F: Form> Form for $form {
            type Of = $of;

            fn write<S: Serializer>(of: &Self::Of, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_seq(of.iter().map(Writing::<F>))
            }

            fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Of, D::Error> {
                Ok(Vec::<Reading<F>>::deserialize(deserializer)?.into_iter().map(|item| item.0).collect())
            }
        }
    )*};
}

sequences!(Vec<F> => Vec<F::Of>, Arc<[F]> => Arc<[F::Of]>);

impl<F: Form> Form for Option<F> {
    type Of = Option<F::Of>;

    fn write<S: Serializer>(of: &Self::Of, serializer: S) -> Result<S::Ok, S::Error> {
        of.as_ref().map(Writing::<F>).serialize(serializer)
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Of, D::Error> {
        Ok(Option::<Reading<F>>::deserialize(deserializer)?.map(|some| some.0))
    }
}

impl<A: Form, B: Form> Form for (A, B) {
    type Of = (A::Of, B::Of);

    fn write<S: Serializer>((a, b): &Self::Of, serializer: S) -> Result<S::Ok, S::Error> {
        (Writing::<A>(a), Writing::<B>(b)).serialize(serializer)
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Of, D::Error> {
        <(Reading<A>, Reading<B>)>::deserialize(deserializer).map(|(a, b)| (a.0, b.0))
    }
}

impl<K: Form<Of: Ord>, V: Form> Form for BTreeMap<K, V> {
    type Of = BTreeMap<K::Of, V::Of>;

    fn write<S: Serializer>(of: &Self::Of, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(of.iter().map(|(key, value)| (Writing::<K>(key), Writing::<V>(value))))
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Of, D::Error> {
        deserializer.deserialize_map(Entries::<K, V>(PhantomData))
    }
}

struct Entries<K, V>(PhantomData<(K, V)>);

impl<'de, K: Form<Of: Ord>, V: Form> serde::de::Visitor<'de> for Entries<K, V> {
    type Value = BTreeMap<K::Of, V::Of>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<M: serde::de::MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut entries = BTreeMap::new();
        while let Some((key, value)) = map.next_entry::<Reading<K>, Reading<V>>()? {
            entries.insert(key.0, value.0);
        }
        Ok(entries)
    }
}
