//! Identity, equality, order and sorting.

use std::cmp::Ordering;
use std::rc::Rc;

use crate::error::{Result, type_error};
use crate::iterables::Range;
use crate::native::Vm;
use crate::numbers;
use crate::tree::CmpOp;
use crate::value::Value;

/// `is`. Immutable scalars of one type are identical when they are equal.
pub fn identical(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::None, Value::None) => true,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Int(a), Value::Int(b)) => a == b,
        (Value::Big(a), Value::Big(b)) => a == b,
        (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
        (Value::Str(a), Value::Str(b)) => a == b,
        (Value::Bytes(a), Value::Bytes(b)) => a == b,
        (Value::List(a), Value::List(b)) | (Value::Tuple(a), Value::Tuple(b)) => Rc::ptr_eq(a, b),
        (Value::Dict(a), Value::Dict(b)) | (Value::Set(a), Value::Set(b)) => Rc::ptr_eq(a, b),
        (Value::Function(a), Value::Function(b)) => Rc::ptr_eq(a, b),
        (Value::Object(a), Value::Object(b)) => Rc::ptr_eq(a, b),
        _ => false,
    }
}

fn object_order(a: &Value, b: &Value) -> Option<Ordering> {
    let ask = |a: &Value, b| if let Value::Object(object) = a { object.compare(b) } else { None };
    ask(a, b).or_else(|| ask(b, a).map(Ordering::reverse))
}

fn plain(value: &Value) -> Option<Value> {
    if let Value::Object(object) = value { object.plain() } else { None }
}

impl Vm<'_> {
    pub fn compare(&mut self, op: CmpOp, a: &Value, b: &Value) -> Result<bool> {
        Ok(match op {
            CmpOp::Eq | CmpOp::NotEq => self.equal(a, b)? == (op == CmpOp::Eq),
            CmpOp::In | CmpOp::NotIn => self.contains(b, a)? == (op == CmpOp::In),
            CmpOp::Is | CmpOp::IsNot => {
                self.charge_scan(a.weight().min(b.weight()))?;
                identical(a, b) == (op == CmpOp::Is)
            }
            CmpOp::Lt => self.order(op, a, b)?.is_some_and(Ordering::is_lt),
            CmpOp::LtE => self.order(op, a, b)?.is_some_and(Ordering::is_le),
            CmpOp::Gt => self.order(op, a, b)?.is_some_and(Ordering::is_gt),
            CmpOp::GtE => self.order(op, a, b)?.is_some_and(Ordering::is_ge),
        })
    }

    pub fn less(&mut self, a: &Value, b: &Value) -> Result<bool> {
        self.compare(CmpOp::Lt, a, b)
    }

    /// Equality as containers test it.
    pub fn same_or_equal(&mut self, a: &Value, b: &Value) -> Result<bool> {
        self.charge_scan(a.weight().min(b.weight()))?;
        Ok(identical(a, b) || self.equal(a, b)?)
    }

    pub fn equal(&mut self, a: &Value, b: &Value) -> Result<bool> {
        self.charge_scan(a.weight().min(b.weight()))?;
        match (a, b) {
            _ if a.is_number() && b.is_number() => Ok(numbers::order(a, b) == Some(Ordering::Equal)),
            (Value::List(x), Value::List(y)) | (Value::Tuple(x), Value::Tuple(y)) => {
                Ok(x.len() == y.len() && self.first_difference(a, b)?.is_none())
            }
            (Value::Dict(x), Value::Dict(y)) if x.len() == y.len() => {
                for (key, value) in self.pairs(a)? {
                    let Some(other) = y.get(self, &key)? else { return Ok(false) };
                    if !self.nested(|vm| vm.same_or_equal(&value, &other))? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            _ if a.is_set_like() && b.is_set_like() => {
                Ok(self.length(a)? == self.length(b)? && self.is_subset(a, b)?)
            }
            _ if let Some(a) = plain(a) => self.equal(&a, b),
            _ if let Some(b) = plain(b) => self.equal(a, &b),
            _ => Ok(identical(a, b) || object_order(a, b) == Some(Ordering::Equal)),
        }
    }

    fn first_difference(&mut self, a: &Value, b: &Value) -> Result<Option<(Value, Value)>> {
        for (x, y) in self.iterate(a)?.zip(self.iterate(b)?) {
            if !self.nested(|vm| vm.same_or_equal(&x, &y))? {
                return Ok(Some((x, y)));
            }
        }
        Ok(None)
    }

    pub fn is_subset(&mut self, a: &Value, b: &Value) -> Result<bool> {
        for item in self.items(a)? {
            if !self.nested(|vm| vm.contains(b, &item))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `None` where neither comes first, as with NaN or overlapping sets.
    fn order(&mut self, op: CmpOp, a: &Value, b: &Value) -> Result<Option<Ordering>> {
        self.charge_scan(a.weight().min(b.weight()))?;
        match (a, b) {
            _ if a.is_number() && b.is_number() => Ok(numbers::order(a, b)),
            (Value::Str(a), Value::Str(b)) => Ok(Some(a.cmp(b))),
            (Value::Bytes(a), Value::Bytes(b)) => Ok(Some(a.cmp(b))),
            (Value::List(x), Value::List(y)) | (Value::Tuple(x), Value::Tuple(y)) => {
                match self.first_difference(a, b)? {
                    Some((x, y)) => self.nested(|vm| vm.order(op, &x, &y)),
                    None => Ok(Some(x.len().cmp(&y.len()))),
                }
            }
            _ if a.is_set_like() && b.is_set_like() => {
                let order = self.length(a)?.cmp(&self.length(b)?);
                let (small, large) = if order.is_le() { (a, b) } else { (b, a) };
                Ok(self.is_subset(small, large)?.then_some(order))
            }
            _ if let Some(a) = plain(a) => self.order(op, &a, b),
            _ if let Some(b) = plain(b) => self.order(op, a, &b),
            _ => object_order(a, b).filter(|_| a.downcast::<Range>().is_none()).map(Some).ok_or_else(|| {
                let (op, a, b) = (op.as_str(), a.type_name(), b.type_name());
                type_error(format!("'{op}' not supported between instances of '{a}' and '{b}'"))
            }),
        }
    }

    pub fn sort(&mut self, items: Vec<Value>) -> Result<Vec<Value>> {
        self.sort_by(items, None, false)
    }

    pub fn sort_by(&mut self, items: Vec<Value>, key: Option<Value>, reverse: bool) -> Result<Vec<Value>> {
        self.charge_items(items.len())?;
        let keys = items.iter().map(|item| self.key_of(key.as_ref(), item)).collect::<Result<Vec<_>>>()?;
        let mut order: Vec<usize> = (0..items.len()).collect();
        // A merge sort of our own, since comparisons can fail and need not be a total order.
        let mut width = 1;
        while width < order.len() {
            let mut merged = Vec::with_capacity(order.len());
            for runs in order.chunks(2 * width) {
                let (mut left, mut right) = runs.split_at(width.min(runs.len()));
                while let (Some(&early), Some(&late)) = (left.first(), right.first()) {
                    let (a, b) = if reverse { (early, late) } else { (late, early) };
                    let run = if self.less(&keys[a], &keys[b])? { &mut right } else { &mut left };
                    merged.extend(run.split_off_first());
                }
                merged.extend(left.iter().chain(right));
            }
            (order, width) = (merged, 2 * width);
        }
        Ok(order.into_iter().map(|at| items[at].clone()).collect())
    }

    /// Applies a `key=` argument.
    pub fn key_of(&mut self, key: Option<&Value>, item: &Value) -> Result<Value> {
        match key {
            None | Some(Value::None) => Ok(item.clone()),
            Some(key) => self.call(key, crate::native::Args::of(vec![item.clone()])),
        }
    }
}
