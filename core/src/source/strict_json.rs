//! JSON without what a plain parse lets through: repeated keys, reserved keys and deep nesting.

use super::RESERVED_KEYS;
use crate::limits;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use std::collections::HashSet;

pub(super) fn parse(text: &str) -> serde_json::Result<serde_json::Value> {
    Strict { depth: 0 }.deserialize(&mut serde_json::Deserializer::from_str(text))?;
    serde_json::from_str(text)
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl Strict {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.depth == limits::NESTING {
            return Err(E::custom(format!("nested deeper than {} levels", limits::NESTING)));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E: Error>(self $(, _: $value)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Strict {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a JSON value")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.deeper()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (mut seen, mut inner) = (HashSet::new(), self.deeper());
        while let Some(key) = entries.next_key::<String>()? {
            if key.starts_with(RESERVED_KEYS) {
                return entries.next_value_seed(Digits);
            }
            if let Some(key) = seen.replace(key) {
                return Err(A::Error::custom(format!("the key `{key}` appears twice")));
            }
            inner = Ok(inner?);
            entries.next_value_seed(Self { depth: self.depth + 1 })?;
        }
        inner.map(drop)
    }
}

/// Accepts the owned text by which the parser passes a number's digits, and nothing that was typed.
struct Digits;

impl<'de> DeserializeSeed<'de> for Digits {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl Visitor<'_> for Digits {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "no key that starts with `{RESERVED_KEYS}`")
    }

    accept!(visit_string(String));

    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(E::custom(format!("keys that start with `{RESERVED_KEYS}` are reserved")))
    }
}
