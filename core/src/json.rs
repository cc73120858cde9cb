//! An immutable JSON value, kept as its text. Clones share it, and it is parsed only when someone looks in.

use crate::{Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use std::sync::Arc;

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(with = "Value", inline)]
pub struct Json(Arc<RawValue>);

impl Json {
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("our types serialise").into())
    }

    pub fn null() -> Self {
        Self::of(&())
    }

    pub fn empty_object() -> Self {
        Self::of(&serde_json::Map::new())
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.text())
            .map_err(|cause| Error::corrupt(format!("a stored value cannot be read: {cause}")))
    }

    pub(crate) fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Json {}
