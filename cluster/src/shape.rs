//! Which fields of an object are read, so that a copy of it can leave out all the others.
//!
//! A [`Shape`] comes from the struct that reads the object, so each field is declared once. The original JSON
//! is cut to that shape, and not written anew from the struct: the copy then keeps each value as it was spelt,
//! and an object that cannot be read stays unreadable in the same way, which is what a bug report needs.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::lenient::{Quantity, Text};

/// Declares structs as [`lenient!`](crate::lenient!) does, and gives each its [`Shape`].
macro_rules! object_fields {
    ($(
        $(#[$doc:meta])*
        $vis:vis struct $name:ident { $($(#[$field_doc:meta])* $field:ident = $key:literal: $type:ty),* $(,)? }
    )*) => {$(
        $crate::lenient! { $(#[$doc])* $vis struct $name { $($(#[$field_doc])* $field = $key: $type),* } }

        impl $crate::shape::Shaped for $name {
            fn shape() -> $crate::shape::Shape {
                $crate::shape::Shape::default()$(.with(&[$key], <$type as $crate::shape::Shaped>::shape()))*
            }
        }
    )*};
}
pub(crate) use object_fields;

/// A type that is read from JSON.
pub(crate) trait Shaped {
    /// The keys that it reads. A scalar reads none.
    fn shape() -> Shape {
        Shape::default()
    }
}

impl Shaped for bool {}
impl Shaped for u8 {}
impl Shaped for u32 {}
impl Shaped for i64 {}
impl Shaped for String {}
impl Shaped for Text {}
impl Shaped for Quantity {}
impl Shaped for IgnoredAny {}

// These two hold whatever they are given, secrets too. Their reader must name the keys that it looks at.
impl Shaped for Value {}
impl Shaped for BTreeMap<String, Text> {}

impl<T: Shaped> Shaped for Option<T> {
    fn shape() -> Shape {
        T::shape()
    }
}

impl<T: Shaped> Shaped for Vec<T> {
    fn shape() -> Shape {
        T::shape()
    }
}

/// An allow-list: the keys to keep of a JSON object, each with what to keep of its value. The shape of an
/// array is that of its items.
#[derive(Debug, Default)]
pub(crate) struct Shape {
    fields: BTreeMap<&'static str, Shape>,
    /// Keys that start with one of these are kept too, as scalars.
    prefixes: Vec<&'static str>,
}

impl Shape {
    /// These entries of a map, such as the annotations.
    pub fn keys(keys: &[&'static str]) -> Self {
        Self { fields: keys.iter().map(|&key| (key, Self::default())).collect(), prefixes: Vec::new() }
    }

    /// The entries of a map whose keys start with one of these.
    pub fn prefixes(prefixes: &[&'static str]) -> Self {
        Self { fields: BTreeMap::new(), prefixes: prefixes.to_vec() }
    }

    /// Every entry of a map.
    pub fn all_keys() -> Self {
        Self::prefixes(&[""])
    }

    /// Also keeps `inner` of the value that the keys in `path` lead to.
    pub fn with(mut self, path: &[&'static str], inner: Self) -> Self {
        let mut place = &mut self;
        for key in path {
            place = place.fields.entry(key).or_default();
        }
        place.merge(inner);
        self
    }

    /// Also keeps all that `other` keeps.
    pub fn merge(&mut self, other: Self) {
        self.prefixes.extend(other.prefixes);
        for (key, inner) in other.fields {
            self.fields.entry(key).or_default().merge(inner);
        }
    }

    /// Drops every key that the shape does not name, at any depth.
    pub fn cut(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.cut(item)),
            Value::Object(fields) => fields.retain(|key, value| self.cut_field(key, value)),
            _ => {}
        }
    }

    /// Returns whether to keep the field.
    fn cut_field(&self, key: &str, value: &mut Value) -> bool {
        // As lenient reading does, in any letter case.
        match self.fields.iter().find(|(wanted, _)| key.eq_ignore_ascii_case(wanted)) {
            Some((_, inner)) => inner.cut(value),
            None if self.prefixes.iter().any(|prefix| key.starts_with(prefix)) => Self::default().cut(value),
            None => return false,
        }
        // What the cut has left without meaning goes too.
        match (key, value) {
            ("annotations" | "labels" | "parameters", Value::Object(entries)) => !entries.is_empty(),
            ("annotations" | "labels" | "parameters", Value::Null) => false,
            ("volumes", Value::Array(volumes)) => {
                volumes.retain(|volume| !has_only_a_name(volume));
                true
            }
            _ => true,
        }
    }
}

/// True of a pod's volume that is no claim, once it has been cut.
fn has_only_a_name(volume: &Value) -> bool {
    volume.as_object().is_some_and(|fields| fields.keys().all(|key| key == "name"))
}
