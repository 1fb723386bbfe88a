//! Declares stored forms, and with them the conversions to and from the types that they are for.

/// Declares [`Form`](crate::stored::Form)s. Each field's type is a form in turn.
///
/// ```text
/// stored! {
///     struct RunId(u64) for crate::RunId;
///     struct Span for value::Span { file: ArcStr, start: u32, #[serde(default)] end: u32 }
///     struct Step for value::Step as tuple { name: ArcStr, key: InstanceKey }
///     struct Note for value::Note without(cached) { text: String }
///     enum Task for crate::Task { Idle, Call(number: u64), Change { round: u16 } }
/// }
/// ```
///
/// The bytes follow from the declaration alone. It does not compile while the type has a field or variant that it
/// does not name; those in `without` are not stored, and are read as their defaults. When a field of the type gets
/// another name, `#[serde(rename)]` keeps the stored one.
#[macro_export]
macro_rules! stored {
    () => {};

    ($(#[$doc:meta])* $vis:vis struct $form:ident($inner:ty) for $of:ty; $($rest:tt)*) => {
        $crate::stored!(@form $(#[$doc])* $vis $form, $of, Of,
            |of, serializer| {
                let Of { 0: inner } = of;
                <$inner as $crate::stored::Form>::write(inner, serializer)
            },
            |deserializer| { <$inner as $crate::stored::Form>::read(deserializer).map(|inner| Of { 0: inner }) }
        );
        $crate::stored!($($rest)*);
    };

    (
        $(#[$doc:meta])* $vis:vis struct $form:ident for $of:ty as tuple { $($field:ident: $ty:ty),* $(,)? }
        $($rest:tt)*
    ) => {
        $crate::stored!(@form $(#[$doc])* $vis $form, $of, Of,
            |of, serializer| {
                let Of { $($field),* } = of;
                ::serde::Serialize::serialize(&($($crate::stored::Writing::<$ty>($field),)*), serializer)
            },
            |deserializer| {
                #[derive(::serde::Deserialize)]
                struct Stored { $($field: $crate::stored::Reading<$ty>),* }
                let Stored { $($field),* } = ::serde::Deserialize::deserialize(deserializer)?;
                Ok(Of { $($field: $field.0),* })
            }
        );
        $crate::stored!($($rest)*);
    };

    (
        $(#[$doc:meta])* $vis:vis struct $form:ident for $($of:ident)::+ $(without($($unstored:ident),*))? {
            $($(#[$attribute:meta])* $field:ident: $ty:ty),* $(,)?
        }
        $($rest:tt)*
    ) => {
        $crate::stored!(@form $(#[$doc])* $vis $form, $($of)::+, Of,
            |of, serializer| {
                #[derive(::serde::Serialize)]
                struct Stored<'a> { $($(#[$attribute])* $field: $crate::stored::Writing<'a, $ty>),* }
                let Of { $($field,)* $($($unstored: _,)*)? } = of;
                ::serde::Serialize::serialize(&Stored { $($field: $crate::stored::Writing($field)),* }, serializer)
            },
            |deserializer| {
                #[derive(::serde::Deserialize)]
                struct Stored { $($(#[$attribute])* $field: $crate::stored::Reading<$ty>),* }
                let Stored { $($field),* } = ::serde::Deserialize::deserialize(deserializer)?;
                Ok(Of { $($field: $field.0,)* $($($unstored: Default::default(),)*)? })
            }
        );
        $crate::stored!($($rest)*);
    };

    (
        $(#[$doc:meta])* $vis:vis enum $form:ident for $of:ty {$(
            $(#[$naming:meta])* $variant:ident
            $(($($item:ident: $item_ty:ty),*))?
            $({ $($(#[$attribute:meta])* $field:ident: $ty:ty),* $(,)? })?
        ),* $(,)?}
        $($rest:tt)*
    ) => {
        $crate::stored!(@form $(#[$doc])* $vis $form, $of, Of,
            |of, serializer| {
                #[derive(::serde::Serialize)]
                enum Stored<'a> {
                    $(
                        $(#[$naming])* $variant
                        $(($($crate::stored::Writing<'a, $item_ty>),*))?
                        $({ $($(#[$attribute])* $field: $crate::stored::Writing<'a, $ty>),* })?,
                    )*
                    /// For an enum that borrows nothing else.
                    #[serde(skip)]
                    #[allow(dead_code)]
                    Lifetime(&'a ()),
                }
                let stored = match of {$(
                    Of::$variant $(($($item),*))? $({ $($field),* })? => Stored::$variant
                        $(($($crate::stored::Writing($item)),*))?
                        $({ $($field: $crate::stored::Writing($field)),* })?,
                )*};
                ::serde::Serialize::serialize(&stored, serializer)
            },
            |deserializer| {
                #[derive(::serde::Deserialize)]
                enum Stored {$(
                    $(#[$naming])* $variant
                    $(($($crate::stored::Reading<$item_ty>),*))?
                    $({ $($(#[$attribute])* $field: $crate::stored::Reading<$ty>),* })?,
                )*}
                Ok(match <Stored as ::serde::Deserialize>::deserialize(deserializer)? {$(
                    Stored::$variant $(($($item),*))? $({ $($field),* })? =>
                        Of::$variant $(($($item.0),*))? $({ $($field: $field.0),* })?,
                )*})
            }
        );
        $crate::stored!($($rest)*);
    };

    (
        @form $(#[$doc:meta])* $vis:vis $form:ident, $of:ty, $alias:ident,
        |$value:ident, $serializer:ident| $write:block, |$deserializer:ident| $read:block
    ) => {
        $(#[$doc])*
        $vis enum $form {}

        // The lints are for the type itself to heed.
        #[allow(clippy::enum_variant_names, clippy::large_enum_variant, clippy::init_numbered_fields)]
        const _: () = {
            type $alias = $of;

            impl $crate::stored::Form for $form {
                type Of = $alias;

                fn write<S: ::serde::Serializer>($value: &$alias, $serializer: S) -> Result<S::Ok, S::Error>
                $write

                fn read<'de, D: ::serde::Deserializer<'de>>($deserializer: D) -> Result<$alias, D::Error>
                $read
            }
        };
    };
}
