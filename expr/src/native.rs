//! What functions and objects written in Rust see of the evaluator.
//!
//! Beside what is here, [`Vm`] has these methods, all of which charge for their own work:
//!
//! - `call(&Value, Args) -> Result<Value>` and `items(&Value) -> Result<Vec<Value>>` (any iterable)
//! - `str(&Value)`, `repr(&Value)` and `format(&Value, spec: &str)`, each `-> Result<String>`
//! - `equal(&a, &b)` and `less(&a, &b)`, each `-> Result<bool>`; `sort(Vec<Value>) -> Result<Vec<Value>>`
//! - `binary(BinaryOp, &a, &b) -> Result<Value>` and `index(&container, &key) -> Result<Value>`
//!
//! [`crate::format::float_repr`] prints a float as Python does. [`crate::numbers`] has
//! `float_to_int(f64) -> Result<Value>` and `divide(&BigInt, &BigInt) -> Result<f64>` (correctly rounded).

use std::any::Any;
use std::cmp::Ordering;

pub use crate::budget::Vm;
use crate::error::{Error, Result, type_error};
use crate::value::Value;

pub type NativeFn = dyn Fn(&mut Vm, Args) -> Result<Value>;

pub enum Function {
    Native(&'static str, Box<NativeFn>),
    Method(Value, String),
    Lambda(crate::eval::Closure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Mod,
    Pow,
    Shl,
    Shr,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Neg,
    Pos,
    Invert,
    Abs,
}

/// The arguments of a call.
#[derive(Clone, Default)]
pub struct Args {
    pub positional: Vec<Value>,
    pub keywords: Vec<(String, Value)>,
}

impl Args {
    pub fn of(positional: Vec<Value>) -> Args {
        Args { positional, keywords: Vec::new() }
    }

    /// Removes a keyword argument.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        let at = self.keywords.iter().position(|(keyword, _)| keyword == name)?;
        Some(self.keywords.remove(at).1)
    }

    /// Matches arguments to parameters by position or name, and refuses any left over:
    /// `let ([text], [limit]) = args.bind("split", ["text"], ["limit"])?`.
    pub fn bind<const R: usize, const O: usize>(
        mut self,
        function: &str,
        required: [&str; R],
        optional: [&str; O],
    ) -> Result<([Value; R], [Option<Value>; O])> {
        let mut positional = std::mem::take(&mut self.positional).into_iter();
        let (mut given, mut options) = ([const { Value::None }; R], [const { None }; O]);
        for (slot, name) in given.iter_mut().zip(required) {
            let missing = || type_error(format!("{function}() is missing the argument '{name}'"));
            *slot = positional.next().or_else(|| self.take(name)).ok_or_else(missing)?;
        }
        for (slot, name) in options.iter_mut().zip(optional) {
            *slot = positional.next().or_else(|| self.take(name));
        }
        if positional.next().is_some() {
            return Err(type_error(format!("{function}() takes at most {} arguments", R + O)));
        }
        self.rest(function)?;
        Ok((given, options))
    }

    /// The positional arguments, provided that no keyword is left.
    pub fn rest(self, function: &str) -> Result<Vec<Value>> {
        match self.keywords.first() {
            Some((name, _)) => Err(type_error(format!("{function}() got an unexpected argument '{name}'"))),
            None => Ok(self.positional),
        }
    }
}

pub fn no_attribute(type_name: &str, name: &str) -> Box<Error> {
    Error::new("AttributeError", format!("'{type_name}' object has no attribute '{name}'"))
}

/// A value of a type that the evaluator does not know: a module, a class, a match, a date.
pub trait Object: Any {
    fn type_name(&self) -> &'static str;

    /// `x.name`. `None` if there is no such attribute.
    fn attribute(&self, _vm: &mut Vm, _name: &str) -> Result<Option<Value>> {
        Ok(None)
    }

    /// Whether `x.name`, when it is no attribute, is a method that can be passed as a value.
    fn has_method(&self, _name: &str) -> bool {
        false
    }

    /// `x.name(...)`, tried when `attribute` gives `None`.
    fn call_method(&self, _vm: &mut Vm, name: &str, _args: Args) -> Result<Value> {
        Err(no_attribute(self.type_name(), name))
    }

    fn call(&self, _vm: &mut Vm, _args: Args) -> Result<Value> {
        Err(type_error(format!("'{}' object is not callable", self.type_name())))
    }

    /// `x[key]`. Slices are taken from `items`.
    fn index(&self, _vm: &mut Vm, _key: &Value) -> Result<Value> {
        Err(type_error(format!("'{}' object is not subscriptable", self.type_name())))
    }

    /// Everything that iterating yields. `len`, `in` and slices use it too.
    fn items(&self, _vm: &mut Vm) -> Result<Vec<Value>> {
        Err(type_error(format!("'{}' object is not iterable", self.type_name())))
    }

    /// What stands for it in a result, such as a tuple for a named tuple. `None` is an error there.
    fn plain(&self) -> Option<Value> {
        None
    }

    /// For a class: whether `isinstance(value, self)`. `None` if it is no class.
    fn is_class_of(&self, _value: &Value) -> Option<bool> {
        None
    }

    fn repr(&self, _vm: &mut Vm) -> Result<String> {
        Ok(format!("<{}>", self.type_name()))
    }

    fn str(&self, vm: &mut Vm) -> Result<String> {
        self.repr(vm)
    }

    /// `f'{x:spec}'`, for a spec that is not empty.
    fn format(&self, _vm: &mut Vm, _spec: &str) -> Result<String> {
        Err(type_error(format!("'{}' object takes no format spec", self.type_name())))
    }

    fn truth(&self) -> bool {
        true
    }

    /// Equality and order. `None` means unequal, unless identical, and unordered.
    fn compare(&self, _other: &Value) -> Option<Ordering> {
        None
    }

    /// Text that is the same for equal objects of this type. `None` if it cannot be a key.
    fn hash_key(&self) -> Option<String> {
        None
    }

    /// `self op other`, or `other op self` if `reflected`. `None` if unsupported.
    fn binary(&self, _vm: &mut Vm, _op: BinaryOp, _other: &Value, _reflected: bool) -> Result<Option<Value>> {
        Ok(None)
    }

    fn unary(&self, _op: UnaryOp) -> Result<Option<Value>> {
        Ok(None)
    }
}
