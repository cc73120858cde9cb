//! Named tuples, such as the parts of a URL or of a time.

use crate::error::Result;
use crate::native::{Object, Vm};
use crate::value::Value;

pub(super) struct Record {
    pub name: &'static str,
    /// The items of the tuple.
    pub fields: Vec<(&'static str, Value)>,
    /// Attributes and methods beside them.
    pub extras: Vec<(&'static str, Result<Value>)>,
}

impl Record {
    fn values(&self) -> Vec<Value> {
        self.fields.iter().map(|field| field.1.clone()).collect()
    }
}

impl Object for Record {
    fn type_name(&self) -> &'static str {
        self.name
    }

    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        let field = self.fields.iter().find(|field| field.0 == name).map(|field| Ok(field.1.clone()));
        field
            .or_else(|| self.extras.iter().find(|extra| extra.0 == name).map(|extra| extra.1.clone()))
            .transpose()
    }

    fn index(&self, vm: &mut Vm, key: &Value) -> Result<Value> {
        vm.index(&Value::tuple(self.values()), key)
    }

    fn items(&self, _vm: &mut Vm) -> Result<Vec<Value>> {
        Ok(self.values())
    }

    fn plain(&self) -> Option<Value> {
        Some(Value::tuple(self.values()))
    }

    fn repr(&self, vm: &mut Vm) -> Result<String> {
        let fields = self.fields.iter().map(|(name, value)| Ok(format!("{name}={}", vm.repr(value)?)));
        Ok(format!("{}({})", self.name, fields.collect::<Result<Vec<_>>>()?.join(", ")))
    }

    fn compare(&self, other: &Value) -> Option<std::cmp::Ordering> {
        let others = match other {
            Value::Tuple(items) => items.to_vec(),
            _ => other.downcast::<Record>()?.values(),
        };
        fn key(value: &Value) -> (Option<i64>, Option<&str>) {
            (value.as_int().ok(), value.as_str().ok())
        }
        Some(self.values().iter().map(key).cmp(others.iter().map(key)))
    }
}
