//! Reading JSON as Go programs do: keys in any letter case, `null` as absent, unknown keys skipped unbuilt.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error, Visitor};

use crate::quantity;

/// Declares structs that read leniently. Each field names its JSON key, which an error also names.
#[macro_export]
macro_rules! lenient {
    ($(
        $(#[$doc:meta])*
        $vis:vis struct $name:ident { $($(#[$field_doc:meta])* $field:ident = $key:literal: $type:ty),* $(,)? }
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Default)]
        $vis struct $name {
            $($(#[$field_doc])* pub $field: $type),*
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Fields;
                impl<'de> serde::de::Visitor<'de> for Fields {
                    type Value = $name;

                    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        formatter.write_str("an object")
                    }

                    fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<$name, A::Error> {
                        let mut value = $name::default();
                        while let Some($crate::lenient::Key(key)) = map.next_key()? {
                            $(if key.eq_ignore_ascii_case($key) {
                                let field: Option<$type> =
                                    map.next_value().map_err(|error| $crate::lenient::in_field($key, error))?;
                                value.$field = field.unwrap_or_default();
                                continue;
                            })*
                            map.next_value::<serde::de::IgnoredAny>()?;
                        }
                        Ok(value)
                    }
                }
                deserializer.deserialize_map(Fields)
            }
        }
    )*};
}

/// JSON that does not have the expected form. Its message names the field.
#[derive(Debug, thiserror::Error)]
#[error("{}", without_position(.0))]
pub(crate) struct JsonError(#[from] serde_json::Error);

/// A position within one object of a list or a watch would help nobody.
fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

/// Reads one object of a list, a watch or a file.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, JsonError> {
    Ok(serde_json::from_str(json)?)
}

#[doc(hidden)]
pub fn in_field<E: Error>(key: &str, error: E) -> E {
    E::custom(format_args!("{key}: {error}"))
}

/// A scalar as text, borrowed where possible.
#[doc(hidden)]
pub struct Key<'de>(pub Cow<'de, str>);

impl<'de> Deserialize<'de> for Key<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar).map(Key)
    }
}

struct Scalar;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<Self::Value, E> {
            Ok(Cow::Owned(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for Scalar {
    type Value = Cow<'de, str>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(text))
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Cow::Borrowed(""))
    }

    visit_as_text!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
}

/// A string, or a number or boolean that someone left unquoted.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar).map(|text| Self(text.into_owned()))
    }
}

impl std::ops::Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// A quantity in bytes. An absent or empty one is 0.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Quantity(pub i64);

impl Quantity {
    pub fn if_positive(self) -> Option<i64> {
        (self.0 > 0).then_some(self.0)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.deserialize_any(Scalar)? {
            text if text.is_empty() => Ok(Self(0)),
            text => quantity::parse(&text).map(Self).map_err(D::Error::custom),
        }
    }
}
