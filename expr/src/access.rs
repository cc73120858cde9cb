//! Length, indexing, slicing and membership.

use std::cmp::Ordering;
use std::sync::Arc;

use num_traits::Signed;

use crate::compare::identical;
use crate::error::{Error, Result, type_error, value_error};
use crate::iterables::{OnePass, Range, Side, View};
use crate::native::Vm;
use crate::numbers;
use crate::value::Value;

/// The place that a possibly negative index means.
pub fn position(container: &str, index: &Value, length: usize) -> Result<usize> {
    let index = saturated(index)?;
    let at = usize::try_from(if index < 0 { index + length as i64 } else { index });
    at.ok()
        .filter(|&at| at < length)
        .ok_or_else(|| Error::new("IndexError", format!("{container} index out of range")))
}

/// The place that a bound of a search means. It may lie beyond the end.
pub fn bound(index: Option<&Value>, length: usize, default: usize) -> Result<usize> {
    let Some(index) = index.filter(|index| !index.is_none()) else { return Ok(default) };
    let index = saturated(index)?;
    Ok(if index < 0 { (index + length as i64).max(0) } else { index } as usize)
}

fn saturated(index: &Value) -> Result<i64> {
    match index {
        Value::Big(number) => Ok(if number.is_negative() { -i64::MAX } else { i64::MAX }),
        _ => index.as_int(),
    }
}

/// The indexes that a slice picks.
fn picked(start: &Value, stop: &Value, step: &Value, length: usize) -> Result<Range> {
    let step = if step.is_none() { 1 } else { saturated(step)? };
    if step == 0 {
        return Err(value_error("slice step cannot be zero"));
    }
    let length = length as i64;
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let place = |index: &Value, default| match index {
        Value::None => Ok(default),
        _ => saturated(index).map(|at| if at < 0 { at + length } else { at }.clamp(low, high)),
    };
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    Ok(Range { start: place(start, first)?, stop: place(stop, last)?, step })
}

impl Vm<'_> {
    pub fn char_count(&mut self, text: &Arc<str>) -> Result<usize> {
        if self.known_ascii.as_ref().is_some_and(|known| Arc::ptr_eq(known, text)) {
            return Ok(text.len());
        }
        self.charge_scan(text.len() / 8)?;
        let count = text.chars().count();
        if count == text.len() && count > 256 {
            self.known_ascii = Some(text.clone());
        }
        Ok(count)
    }

    /// The characters from `start` up to `stop`, of a text that has `count` of them.
    pub fn substring<'t>(
        &mut self,
        text: &'t str,
        count: usize,
        start: usize,
        stop: usize,
    ) -> Result<&'t str> {
        let (start, stop) = (start.min(count), stop.min(count).max(start.min(count)));
        if count == text.len() {
            return Ok(&text[start..stop]);
        }
        self.charge_scan(stop / 4)?;
        let skip = |text: &'t str, characters: usize| {
            let mut rest = text.chars();
            characters.checked_sub(1).map(|last| rest.nth(last));
            rest.as_str()
        };
        let tail = skip(text, start);
        Ok(&tail[..tail.len() - skip(tail, stop - start).len()])
    }

    pub fn length(&mut self, value: &Value) -> Result<usize> {
        let no_length = || type_error(format!("object of type '{}' has no len()", value.type_name()));
        match value {
            Value::Str(text) => self.char_count(text),
            Value::Bytes(bytes) => Ok(bytes.len()),
            Value::List(list) | Value::Tuple(list) => Ok(list.len()),
            Value::Dict(dict) | Value::Set(dict) => Ok(dict.len()),
            _ if let Some(range) = value.downcast::<Range>() => Ok(range.len()),
            _ if let Some(view) = value.downcast::<View>() => Ok(view.1.len()),
            Value::Object(object) if value.downcast::<OnePass>().is_none() => Ok(object.items(self)?.len()),
            _ => Err(no_length()),
        }
    }

    pub fn key_error(&mut self, key: &Value) -> Box<Error> {
        self.repr(key).map_or_else(|error| error, |key| Error::new("KeyError", key))
    }

    pub fn index(&mut self, container: &Value, key: &Value) -> Result<Value> {
        let name = container.type_name();
        match container {
            Value::Dict(dict) => dict.get(self, key)?.ok_or_else(|| self.key_error(key)),
            Value::List(list) | Value::Tuple(list) => {
                Ok(list.get(position(name, key, list.len())?).unwrap_or(Value::None))
            }
            Value::Str(text) => {
                let count = self.char_count(text)?;
                let at = position("string", key, count)?;
                self.substring(text, count, at, at + 1).map(Value::str)
            }
            Value::Bytes(bytes) => Ok(Value::Int(bytes[position(name, key, bytes.len())?].into())),
            _ if let Some(range) = container.downcast::<Range>() => {
                Ok(range.get(position(name, key, range.len())?))
            }
            Value::Object(object) => object.index(self, key),
            _ => Err(type_error(format!("'{name}' object is not subscriptable"))),
        }
    }

    pub fn slice(&mut self, sequence: &Value, start: &Value, stop: &Value, step: &Value) -> Result<Value> {
        let unsliceable = || type_error(format!("'{}' object cannot be sliced", sequence.type_name()));
        if let Value::Object(object) = sequence
            && let Some(plain) = object.plain()
        {
            return self.slice(&plain, start, stop, step);
        }
        let length = self
            .length(sequence)
            .map_err(|error| if sequence.weight() > 0 { error } else { unsliceable() })?;
        let picked = picked(start, stop, step, length)?;
        let places = (0..picked.len()).map(|at| picked.nth(at as i128) as usize);
        match sequence {
            Value::Str(text) if picked.step == 1 => {
                let part = self.substring(text, length, picked.start as usize, picked.stop as usize)?;
                self.new_str(part)
            }
            Value::Str(text) => {
                self.charge_bytes(text.len() * 5)?;
                let characters: Vec<char> = text.chars().collect();
                Ok(Value::str(places.map(|at| characters[at]).collect::<String>()))
            }
            Value::Bytes(bytes) => {
                self.charge_bytes(picked.len())?;
                Ok(Value::Bytes(places.map(|at| bytes[at]).collect()))
            }
            Value::List(list) | Value::Tuple(list) => {
                self.charge_items(picked.len())?;
                Ok(sequence.same_kind(places.filter_map(|at| list.get(at)).collect()))
            }
            _ if let Some(range) = sequence.downcast::<Range>() => {
                let step = i128::from(range.step) * i128::from(picked.step);
                Range::new(range.nth(picked.start.into()), range.nth(picked.stop.into()), step)
                    .map(Value::object)
            }
            _ => Err(unsliceable()),
        }
    }

    pub fn contains(&mut self, container: &Value, item: &Value) -> Result<bool> {
        self.charge_scan(container.weight())?;
        match (container, item) {
            (Value::Str(text), _) => Ok(text.contains(item.as_str()?)),
            (Value::Bytes(_), _) => {
                let args = crate::native::Args::of(vec![item.clone()]);
                Ok(crate::methods::call(self, container, "find", args)?.as_int()? >= 0)
            }
            (Value::Set(_), Value::Set(_)) => Ok(false),
            (Value::Dict(dict) | Value::Set(dict), _) => Ok(dict.get(self, item)?.is_some()),
            _ if let Some(View(Side::Keys, dict)) = container.downcast() => {
                Ok(dict.get(self, item)?.is_some())
            }
            (_, Value::Int(number)) if let Some(range) = container.downcast::<Range>() => {
                Ok(range.position(*number).is_some())
            }
            // Removing duplicates with `in` is quadratic and common, so simple items are cheap.
            (Value::List(list) | Value::Tuple(list), Value::Str(_) | Value::Int(_)) => {
                let equal = |candidate: &Value| match item {
                    Value::Str(_) => identical(candidate, item),
                    _ => {
                        candidate.is_number() && numbers::order(candidate, item).is_some_and(Ordering::is_eq)
                    }
                };
                let found = list.edit().iter().position(equal);
                self.charge_scan(found.unwrap_or(list.len()).saturating_mul(8 + item.weight() / 4))?;
                Ok(found.is_some())
            }
            _ => {
                for candidate in self.iterate(container)? {
                    if self.same_or_equal(&candidate, item)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}

impl Value {
    /// A tuple if this is one, and otherwise a list.
    pub fn same_kind(&self, items: Vec<Value>) -> Value {
        if matches!(self, Value::Tuple(_)) { Value::tuple(items) } else { Value::list(items) }
    }
}
