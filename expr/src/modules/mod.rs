//! The standard modules and helper functions that every expression can name.

mod base64;
mod csv;
mod datetime;
mod json;
mod math;
mod prose;
mod random;
mod re;
mod record;
mod statistics;
mod string;
#[cfg(test)]
mod tests;
mod urllib;
mod yaml;

use crate::error::Result;
use crate::native::{Args, Object, Vm};
use crate::value::Value;

pub const NAMES: &[&str] = &[
    "base64",
    "chunk_doc",
    "csv",
    "datetime",
    "dump_json",
    "dump_yaml",
    "extract_json",
    "html_to_markdown",
    "json",
    "load_json",
    "load_yaml",
    "markdown_to_html",
    "match_regex",
    "math",
    "random",
    "re",
    "search_regex",
    "statistics",
    "string",
    "time",
    "urllib",
    "yaml",
];

type Functions = &'static [(&'static str, fn(&mut Vm, Args) -> Result<Value>)];

const HELPERS: Functions = &[
    ("chunk_doc", prose::chunk_doc),
    ("dump_json", json::dumps),
    ("dump_yaml", yaml::dump),
    ("extract_json", json::extract),
    ("html_to_markdown", prose::html_to_markdown),
    ("load_json", json::loads),
    ("load_yaml", yaml::load),
    ("markdown_to_html", prose::markdown_to_html),
    ("match_regex", |vm, args| Ok(Value::Bool(re::fullmatch(vm, args)?.truth()))),
    ("search_regex", re::search),
];

pub fn global(name: &str) -> Option<Value> {
    let member = match name {
        "base64" => base64::member,
        "csv" => csv::member,
        "datetime" => datetime::member,
        "json" => json::member,
        "math" => math::member,
        "random" => random::member,
        "re" => re::member,
        "statistics" => statistics::member,
        "string" => string::member,
        "time" => datetime::time_member,
        "urllib" => urllib::member,
        "yaml" => yaml::member,
        _ => return function(HELPERS, name),
    };
    Some(Value::object(Module(member)))
}

/// Makes each member when it is asked for, so that naming a module costs nothing.
struct Module(fn(&str) -> Option<Value>);

impl Object for Module {
    fn type_name(&self) -> &'static str {
        "module"
    }

    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        Ok(self.0(name))
    }
}

fn function(table: Functions, name: &str) -> Option<Value> {
    table.iter().find(|entry| entry.0 == name).map(|&(name, run)| Value::native(name, run))
}

/// A new string, paid for.
fn text(vm: &mut Vm, text: impl AsRef<str>) -> Result<Value> {
    vm.charge_bytes(text.as_ref().len() + size_of::<Value>())?;
    Ok(Value::str(text))
}

/// A new list, paid for.
fn list(vm: &mut Vm, items: Vec<Value>) -> Result<Value> {
    vm.charge_items(items.len())?;
    Ok(Value::list(items))
}

/// Adds to growing output, paying first.
fn append(vm: &mut Vm, out: &mut String, more: &str) -> Result<()> {
    vm.charge_bytes(more.len())?;
    out.push_str(more);
    Ok(())
}

/// A string argument that is about to be read character by character.
fn input<'a>(vm: &mut Vm, value: &'a Value) -> Result<&'a str> {
    let text = value.as_str()?;
    vm.charge(1 + text.len() / 16)?;
    Ok(text)
}

/// An optional argument, unless it is absent or `None`.
fn given(argument: Option<Value>) -> Option<Value> {
    argument.filter(|value| !value.is_none())
}

fn flag(argument: Option<Value>, default: bool) -> bool {
    argument.map_or(default, |value| value.truth())
}

fn int_or(argument: Option<Value>, default: i64) -> Result<i64> {
    argument.map_or(Ok(default), |value| value.as_int())
}

fn str_or<'a>(argument: &'a Option<Value>, default: &'a str) -> Result<&'a str> {
    argument.as_ref().map_or(Ok(default), Value::as_str)
}

/// Reads digits. Conversion is quadratic, so their number is bounded as in Python.
fn integer(digits: &str, radix: u32) -> Result<num_bigint::BigInt> {
    let number = (digits.len() <= 4300).then(|| num_bigint::BigInt::parse_bytes(digits.as_bytes(), radix));
    number.flatten().ok_or_else(|| crate::error::value_error("an integer is malformed or over 4300 digits"))
}

fn sort_by_key(vm: &mut Vm, entries: Vec<(Value, Value)>) -> Result<Vec<(Value, Value)>> {
    vm.charge_items(entries.len())?;
    // Keys are distinct, so the values are never compared.
    let pairs = vm.sort(entries.into_iter().map(|(key, value)| Value::tuple(vec![key, value])).collect())?;
    pairs.iter().map(|both| pair(vm, both)).collect()
}

fn pair(vm: &mut Vm, value: &Value) -> Result<(Value, Value)> {
    let items = <[Value; 2]>::try_from(vm.items(value)?);
    items.map(Into::into).map_err(|_| crate::error::value_error("expected exactly two items"))
}
