//! The values that exist while an expression is evaluated.

use std::rc::Rc;
use std::sync::Arc;

use num_bigint::BigInt;
use num_traits::ToPrimitive;

pub use crate::containers::{Dict, List};
use crate::error::{Error, Result, type_error};
use crate::native::{Args, Function, Object, Vm};

/// A Python value. Clones share containers, as Python's references do.
#[derive(Clone)]
// With a one-byte tag, values are moved in unaligned pieces, which stalls the processor.
#[repr(u64)]
pub enum Value {
    None,
    Bool(bool),
    Int(i64),
    /// Only for what does not fit `Int`: build it with [`Value::big`].
    Big(Arc<BigInt>),
    Float(f64),
    Str(Arc<str>),
    Bytes(Arc<[u8]>),
    /// `List` has `len()`, `get(index) -> Option<Value>` and `to_vec()`.
    List(Rc<List>),
    Tuple(Rc<List>),
    /// `Dict` has `len()`, `entries() -> Vec<(Value, Value)>`, `get_str(&str) -> Option<Value>`,
    /// `get(vm, &key) -> Result<Option<Value>>` and `insert(vm, key, value) -> Result<()>`.
    Dict(Rc<Dict>),
    Set(Rc<Dict>),
    Function(Rc<Function>),
    Object(Rc<dyn Object>),
}

impl Value {
    /// Constructors charge nothing: call [`Vm::charge_bytes`] or [`Vm::charge_items`] first.
    pub fn str(text: impl AsRef<str>) -> Value {
        Value::Str(text.as_ref().into())
    }

    pub fn big(number: BigInt) -> Value {
        number.to_i64().map_or_else(|| Value::Big(Arc::new(number)), Value::Int)
    }

    pub fn size(count: usize) -> Value {
        Value::Int(count as i64)
    }

    pub fn list(items: Vec<Value>) -> Value {
        Value::List(Rc::new(List::new(items)))
    }

    pub fn tuple(items: Vec<Value>) -> Value {
        Value::Tuple(Rc::new(List::new(items)))
    }

    /// Charges for the entries. Fails on a key that cannot be hashed.
    pub fn dict(vm: &mut Vm, entries: impl IntoIterator<Item = (Value, Value)>) -> Result<Value> {
        let dict = Dict::default();
        for (key, value) in entries {
            dict.insert(vm, key, value)?;
        }
        Ok(Value::Dict(Rc::new(dict)))
    }

    pub fn set(vm: &mut Vm, items: impl IntoIterator<Item = Value>) -> Result<Value> {
        let set = Dict::default();
        for item in items {
            set.insert(vm, item, Value::None)?;
        }
        Ok(Value::Set(Rc::new(set)))
    }

    pub fn object(object: impl Object) -> Value {
        Value::Object(Rc::new(object))
    }

    /// A function written in Rust.
    pub fn native(name: &'static str, run: impl Fn(&mut Vm, Args) -> Result<Value> + 'static) -> Value {
        Value::Function(Rc::new(Function::Native(name, Box::new(run))))
    }

    pub fn downcast<T: Object>(&self) -> Option<&T> {
        match self {
            Value::Object(object) => (&**object as &dyn std::any::Any).downcast_ref(),
            _ => None,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Value::None => "NoneType",
            Value::Bool(_) => "bool",
            Value::Int(_) | Value::Big(_) => "int",
            Value::Float(_) => "float",
            Value::Str(_) => "str",
            Value::Bytes(_) => "bytes",
            Value::List(_) => "list",
            Value::Tuple(_) => "tuple",
            Value::Dict(_) => "dict",
            Value::Set(_) => "set",
            Value::Function(_) => "function",
            Value::Object(object) => object.type_name(),
        }
    }

    pub fn truth(&self) -> bool {
        match self {
            Value::None => false,
            Value::Bool(flag) => *flag,
            Value::Int(number) => *number != 0,
            Value::Float(number) => *number != 0.0,
            Value::Str(text) => !text.is_empty(),
            Value::Bytes(bytes) => !bytes.is_empty(),
            Value::List(list) | Value::Tuple(list) => list.len() > 0,
            Value::Dict(dict) | Value::Set(dict) => dict.len() > 0,
            Value::Big(_) | Value::Function(_) => true,
            Value::Object(object) => object.truth(),
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Value::None)
    }

    /// Whether it is a `bool` or an `int`.
    pub fn is_int(&self) -> bool {
        matches!(self, Value::Bool(_) | Value::Int(_) | Value::Big(_))
    }

    pub fn is_number(&self) -> bool {
        self.is_int() || matches!(self, Value::Float(_))
    }

    /// The `as_` accessors fail with Python's `TypeError` or `OverflowError`.
    pub fn as_str(&self) -> Result<&str> {
        match self {
            Value::Str(text) => Ok(text),
            other => Err(other.expected("str")),
        }
    }

    pub fn as_int(&self) -> Result<i64> {
        match self {
            Value::Bool(flag) => Ok(i64::from(*flag)),
            Value::Int(number) => Ok(*number),
            Value::Big(_) => Err(Error::new("OverflowError", "int too large")),
            other => Err(other.expected("an integer")),
        }
    }

    pub fn as_big(&self) -> Result<BigInt> {
        match self {
            Value::Big(number) => Ok((**number).clone()),
            other => other.as_int().map(BigInt::from),
        }
    }

    /// Any number, as a float.
    pub fn as_float(&self) -> Result<f64> {
        match self {
            Value::Float(number) => Ok(*number),
            Value::Big(number) => (number.to_f64().filter(|float| float.is_finite()))
                .ok_or_else(|| Error::new("OverflowError", "int too large to convert to float")),
            other => other.as_int().map(|number| number as f64).map_err(|_| other.expected("a number")),
        }
    }

    pub fn expected(&self, what: &str) -> Box<Error> {
        type_error(format!("expected {what}, not '{}'", self.type_name()))
    }
}
