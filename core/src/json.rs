//! An immutable JSON value, kept as its text. Clones share it, and it is parsed only when someone looks in.

use crate::{Error, Result};
use countersign_expr::Data;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug, schemars::JsonSchema)]
#[schemars(with = "Value", inline)]
pub struct Json(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    raw: Box<RawValue>,
    /// As expressions see it. A loop's every item may read one large value, which is parsed once.
    data: OnceLock<Option<Box<Data>>>,
}

impl From<Box<RawValue>> for Json {
    fn from(raw: Box<RawValue>) -> Self {
        Self(Arc::new(Shared { raw, data: OnceLock::new() }))
    }
}

impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.0.raw.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(from).map(Self::from)
    }
}

impl Json {
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        serde_json::value::to_raw_value(value).expect("our types serialise").into()
    }

    pub(crate) fn from_text(text: String) -> Result<Self, String> {
        RawValue::from_string(text).map(Self::from).map_err(|cause| cause.to_string())
    }

    /// `None` if it is nested too deeply for an expression to read.
    pub(crate) fn data(&self) -> Option<Data> {
        self.0.data.get_or_init(|| Data::from_json(self.text()).ok().map(Box::new)).as_deref().cloned()
    }

    /// A map's entries, in order.
    pub(crate) fn entries(&self) -> Result<impl Iterator<Item = (String, Self)>> {
        self.parse::<indexmap::IndexMap<String, Self>>().map(IntoIterator::into_iter)
    }

    pub fn null() -> Self {
        Self::of(&())
    }

    pub fn empty_object() -> Self {
        Self::of(&serde_json::Map::new())
    }

    pub fn text(&self) -> &str {
        self.0.raw.get()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.text())
            .map_err(|cause| Error::corrupt(format!("a stored value cannot be read: {cause}")))
    }

    pub(crate) fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity(Arc::downgrade(&self.0))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Json {}

/// Tells a value and its clones from every other, without keeping its text alive.
#[derive(Clone, Debug)]
pub(crate) struct Identity(std::sync::Weak<Shared>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for Identity {}

impl std::hash::Hash for Identity {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.0.as_ptr().hash(hasher);
    }
}
