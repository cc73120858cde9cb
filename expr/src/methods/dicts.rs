//! Methods of dicts.

use std::rc::Rc;

use super::no_arguments;
use crate::containers::Dict;
use crate::error::{Error, Result};
use crate::iterables::{Side, View};
use crate::native::{Args, Vm, no_attribute};
use crate::value::Value;

pub const NAMES: &[&str] = &[
    "clear",
    "copy",
    "fromkeys",
    "get",
    "items",
    "keys",
    "pop",
    "popitem",
    "setdefault",
    "update",
    "values",
];

/// The entries that the arguments of `dict` or `update` stand for.
pub fn entries(vm: &mut Vm, mut args: Args) -> Result<Vec<(Value, Value)>> {
    vm.charge_items(1)?;
    let keywords = std::mem::take(&mut args.keywords);
    let ([], [source]) = args.bind("dict", [], ["source"])?;
    let mut entries = source.map_or(Ok(Vec::new()), |source| vm.pairs(&source))?;
    entries.extend(keywords.into_iter().map(|(name, value)| (Value::str(name), value)));
    Ok(entries)
}

pub fn call(vm: &mut Vm, dict: &Rc<Dict>, name: &str, args: Args) -> Result<Value> {
    match name {
        "get" | "pop" | "setdefault" | "fromkeys" => {
            let ([key], [default]) = args.bind(name, ["key"], ["default"])?;
            return with_default(vm, dict, name, key, default);
        }
        "update" => {
            let entries = entries(vm, args)?;
            vm.mutated.push(Value::Dict(dict.clone()));
            entries.into_iter().try_for_each(|(key, value)| dict.insert(vm, key, value))?;
            return Ok(Value::None);
        }
        _ => no_arguments(name, args).and(vm.charge_items(0))?,
    }
    match name {
        "keys" => Ok(Value::object(View(Side::Keys, dict.clone()))),
        "values" => Ok(Value::object(View(Side::Values, dict.clone()))),
        "items" => Ok(Value::object(View(Side::Items, dict.clone()))),
        "copy" => Value::dict(vm, dict.entries()),
        "clear" => {
            *dict.edit() = Default::default();
            Ok(Value::None)
        }
        "popitem" => match dict.edit().pop() {
            Some((_, (key, value))) => Ok(Value::tuple(vec![key, value])),
            None => Err(Error::new("KeyError", "the dictionary is empty")),
        },
        _ => Err(no_attribute("dict", name)),
    }
}

fn with_default(
    vm: &mut Vm,
    dict: &Rc<Dict>,
    name: &str,
    key: Value,
    default: Option<Value>,
) -> Result<Value> {
    if name == "pop" {
        return dict.remove(vm, &key)?.or(default).ok_or_else(|| vm.key_error(&key));
    }
    let default = default.unwrap_or(Value::None);
    if name == "fromkeys" {
        let keys = vm.items(&key)?;
        return Value::dict(vm, keys.into_iter().map(|key| (key, default.clone())));
    }
    let found = dict.get(vm, &key)?;
    if found.is_none() && name == "setdefault" {
        vm.mutated.push(Value::Dict(dict.clone()));
        dict.insert(vm, key, default.clone())?;
    }
    Ok(found.unwrap_or(default))
}
