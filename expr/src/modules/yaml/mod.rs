//! The `yaml` module: YAML 1.1, read and written as PyYAML does.

mod layout;
mod read;
mod scalar;
mod write;

pub(super) use read::load;
pub(super) use write::dump;

use crate::value::Value;

pub(super) fn member(name: &str) -> Option<Value> {
    super::function(&[("load", load), ("safe_load", load), ("dump", dump), ("safe_dump", dump)], name)
}
