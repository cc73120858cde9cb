//! Iteration, and the built-in objects that exist to be iterated.

use std::cmp::Ordering;
use std::rc::Rc;

use crate::containers::{Dict, List};
use crate::error::{Error, Result, type_error, value_error};
use crate::native::{Args, Object, Vm, no_attribute};
use crate::value::Value;

impl Vm<'_> {
    /// A snapshot of the items of any iterable.
    pub fn items(&mut self, iterable: &Value) -> Result<Vec<Value>> {
        Ok(match iterable {
            Value::Str(text) => {
                self.charge_items(text.chars().count())?;
                text.chars().map(|character| Value::str(character.encode_utf8(&mut [0; 4]))).collect()
            }
            Value::Bytes(bytes) => {
                self.charge_items(bytes.len())?;
                bytes.iter().map(|&byte| Value::Int(byte.into())).collect()
            }
            Value::List(list) | Value::Tuple(list) => {
                self.charge_items(list.len())?;
                list.to_vec()
            }
            Value::Dict(dict) | Value::Set(dict) => {
                self.charge_items(dict.len())?;
                let mut keys = dict.keys();
                // Tasks rely on CPython listing a set of small integers in ascending order.
                if matches!(iterable, Value::Set(_)) && keys.iter().all(|key| key.as_int().is_ok()) {
                    keys.sort_by_key(|key| key.as_int().ok());
                }
                keys
            }
            Value::Object(object) => object.items(self)?,
            _ => return Err(type_error(format!("'{}' object is not iterable", iterable.type_name()))),
        })
    }

    /// Like `items`, but lists and ranges are not copied. The caller charges for each item.
    pub fn iterate(&mut self, iterable: &Value) -> Result<Box<dyn Iterator<Item = Value>>> {
        if let Some(&range) = iterable.downcast::<Range>() {
            return Ok(Box::new((0..range.len()).map(move |at| range.get(at))));
        }
        if let Value::List(list) | Value::Tuple(list) = iterable {
            let list = list.clone();
            return Ok(Box::new((0..).map_while(move |at| list.get(at))));
        }
        Ok(Box::new(self.items(iterable)?.into_iter()))
    }

    /// The entries of a dict, or the pairs of an iterable of pairs.
    pub fn pairs(&mut self, source: &Value) -> Result<Vec<(Value, Value)>> {
        if let Value::Dict(dict) = source {
            self.charge_items(dict.len())?;
            return Ok(dict.entries());
        }
        let items = self.items(source)?;
        let pair = |item: &Value| match <[Value; 2]>::try_from(self.items(item)?) {
            Ok([key, value]) => Ok((key, value)),
            Err(items) => Err(value_error(format!("a dict entry has length {}; 2 is required", items.len()))),
        };
        items.iter().map(pair).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Range {
    pub start: i64,
    pub stop: i64,
    pub step: i64,
}

impl Range {
    pub fn new(start: i128, stop: i128, step: i128) -> Result<Range> {
        if step == 0 {
            return Err(value_error("range() arg 3 must not be zero"));
        }
        let too_large = |_| Error::new("OverflowError", "the range is too large");
        let [start, stop, step] = [start, stop, step].map(|bound| i64::try_from(bound).map_err(too_large));
        let range = Range { start: start?, stop: stop?, step: step? };
        i64::try_from(range.len()).map_err(too_large)?;
        Ok(range)
    }

    pub fn len(&self) -> usize {
        let (distance, step) = (i128::from(self.stop) - i128::from(self.start), i128::from(self.step));
        ((distance + step - step.signum()) / step).max(0) as usize
    }

    pub fn nth(&self, at: i128) -> i128 {
        i128::from(self.start) + at * i128::from(self.step)
    }

    pub fn get(&self, at: usize) -> Value {
        Value::Int(self.nth(at as i128) as i64)
    }

    pub fn position(&self, number: i64) -> Option<usize> {
        let (distance, step) = (i128::from(number) - i128::from(self.start), i128::from(self.step));
        usize::try_from(distance / step).ok().filter(|&at| distance % step == 0 && at < self.len())
    }

    /// What equal ranges have in common.
    fn identity(&self) -> (usize, Option<i64>, Option<i64>) {
        (self.len(), (self.len() > 0).then_some(self.start), (self.len() > 1).then_some(self.step))
    }
}

impl Object for Range {
    fn type_name(&self) -> &'static str {
        "range"
    }

    fn attribute(&self, _: &mut Vm, name: &str) -> Result<Option<Value>> {
        let fields = [("start", self.start), ("stop", self.stop), ("step", self.step)];
        Ok(fields.iter().find(|(field, _)| *field == name).map(|&(_, number)| Value::Int(number)))
    }

    fn call_method(&self, vm: &mut Vm, name: &str, args: Args) -> Result<Value> {
        if !matches!(name, "index" | "count") {
            return Err(no_attribute("range", name));
        }
        let items = Value::tuple(self.items(vm)?);
        crate::methods::call(vm, &items, name, args)
    }

    fn items(&self, vm: &mut Vm) -> Result<Vec<Value>> {
        vm.charge_items(self.len())?;
        Ok((0..self.len()).map(|at| self.get(at)).collect())
    }

    fn repr(&self, _: &mut Vm) -> Result<String> {
        let Range { start, stop, step } = self;
        Ok(if *step == 1 {
            format!("range({start}, {stop})")
        } else {
            format!("range({start}, {stop}, {step})")
        })
    }

    fn truth(&self) -> bool {
        self.len() > 0
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        (other.downcast::<Range>()?.identity() == self.identity()).then_some(Ordering::Equal)
    }

    fn hash_key(&self) -> Option<String> {
        Some(format!("{:?}", self.identity()))
    }
}

/// What `map`, `zip` and their like return: computed at once, and good for one pass.
pub struct OnePass(&'static str, List);

pub fn one_pass(type_name: &'static str, items: Vec<Value>) -> Value {
    Value::object(OnePass(type_name, List::new(items)))
}

impl Object for OnePass {
    fn type_name(&self) -> &'static str {
        self.0
    }

    fn items(&self, _: &mut Vm) -> Result<Vec<Value>> {
        Ok(std::mem::take(&mut *self.1.edit()))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Keys,
    Values,
    Items,
}

/// A live view of a dict.
pub struct View(pub Side, pub Rc<Dict>);

impl Object for View {
    fn type_name(&self) -> &'static str {
        match self.0 {
            Side::Keys => "dict_keys",
            Side::Values => "dict_values",
            Side::Items => "dict_items",
        }
    }

    fn call_method(&self, vm: &mut Vm, name: &str, args: Args) -> Result<Value> {
        if name != "isdisjoint" || self.0 == Side::Values {
            return Err(no_attribute(self.type_name(), name));
        }
        let items = self.items(vm)?;
        let set = Value::set(vm, items)?;
        crate::methods::call(vm, &set, name, args)
    }

    fn items(&self, vm: &mut Vm) -> Result<Vec<Value>> {
        vm.charge_items(self.1.len() * if self.0 == Side::Items { 4 } else { 1 })?;
        let item = |(key, value)| match self.0 {
            Side::Keys => key,
            Side::Values => value,
            Side::Items => Value::tuple(vec![key, value]),
        };
        Ok(self.1.entries().into_iter().map(item).collect())
    }

    fn repr(&self, vm: &mut Vm) -> Result<String> {
        let items = Value::list(self.items(vm)?);
        Ok(format!("{}({})", self.type_name(), vm.repr(&items)?))
    }

    fn truth(&self) -> bool {
        self.1.len() > 0
    }
}

impl Value {
    /// Sets, and the views that take part in set operations.
    pub fn is_set_like(&self) -> bool {
        matches!(self, Value::Set(_)) || self.downcast::<View>().is_some_and(|view| view.0 != Side::Values)
    }
}
