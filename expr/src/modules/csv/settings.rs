//! The dialect registry and the field limit. Changes last for one evaluation.

use super::dialect::{Dialect, NAMED};
use super::invalid;
use crate::error::Result;
use crate::modules::{int_or, list};
use crate::native::{Args, Vm};
use crate::value::Value;

const DIALECT_PREFIX: &str = "csv dialect ";
const LIMIT: &str = "csv field limit";

pub(super) fn registered(vm: &Vm, name: &str) -> Option<Dialect> {
    match vm.settings.get(&format!("{DIALECT_PREFIX}{name}")) {
        Some(entry) => entry.downcast().cloned(),
        None => Dialect::named(name),
    }
}

fn store(vm: &mut Vm, name: &Value, entry: Value) -> Result<Value> {
    vm.charge_items(name.as_str()?.len())?;
    vm.settings.insert(format!("{DIALECT_PREFIX}{}", name.as_str()?), entry);
    Ok(Value::None)
}

pub(super) fn register_dialect(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let options = Dialect::take_options(&mut args);
    let ([name], [base]) = args.bind("register_dialect", ["name"], ["dialect"])?;
    let dialect = Dialect::with(vm, base, options)?;
    store(vm, &name, Value::object(dialect))
}

pub(super) fn unregister_dialect(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([name], []) = args.bind("unregister_dialect", ["name"], [])?;
    registered(vm, name.as_str()?).ok_or_else(|| invalid("unknown dialect"))?;
    store(vm, &name, Value::None)
}

pub(super) fn list_dialects(vm: &mut Vm, args: Args) -> Result<Value> {
    args.bind("list_dialects", [], [])?;
    vm.charge_items(vm.settings.keys().map(String::len).sum())?;
    let added = vm.settings.keys().filter_map(|key| key.strip_prefix(DIALECT_PREFIX));
    let names = NAMED.into_iter().chain(added.filter(|name| !NAMED.contains(name)));
    let names = names.filter(|name| registered(vm, name).is_some()).map(Value::str).collect();
    list(vm, names)
}

pub(super) fn field_limit(vm: &Vm) -> Result<i64> {
    int_or(vm.settings.get(LIMIT).cloned(), 131_072)
}

pub(super) fn field_size_limit(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([], [new]) = args.bind("field_size_limit", [], ["new_limit"])?;
    let old = field_limit(vm)?;
    vm.settings.insert(LIMIT.into(), Value::Int(int_or(new, old)?));
    Ok(Value::Int(old))
}
