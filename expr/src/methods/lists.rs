//! Methods of lists and tuples.

use super::no_arguments;
use crate::access::{bound, position};
use crate::builtins::{only, sorted};
use crate::containers::List;
use crate::error::{Result, value_error};
use crate::native::{Args, Vm, no_attribute};
use crate::value::Value;

pub const NAMES: &[&str] =
    &["append", "clear", "copy", "count", "extend", "index", "insert", "pop", "remove", "reverse", "sort"];

pub fn call(vm: &mut Vm, owner: &Value, list: &List, name: &str, mut args: Args) -> Result<Value> {
    if matches!(name, "append" | "extend" | "insert") {
        vm.charge_items(0)?;
        vm.mutated.push(owner.clone());
    }
    match name {
        "copy" => return no_arguments(name, args).and_then(|()| vm.items(owner)).map(Value::list),
        "count" => {
            let (wanted, mut count) = (only(name, args)?, 0);
            for item in vm.iterate(owner)? {
                count += i64::from(vm.same_or_equal(&item, &wanted)?);
            }
            return Ok(Value::Int(count));
        }
        "index" => {
            let ([wanted], [start, stop]) = args.bind(name, ["value"], ["start", "stop"])?;
            let (start, stop) =
                (bound(start.as_ref(), list.len(), 0)?, bound(stop.as_ref(), list.len(), list.len())?);
            return find(vm, list, &wanted, start, stop).map(Value::size);
        }
        "pop" => {
            let ([], [index]) = args.bind(name, [], ["index"])?;
            let at = position("pop", &index.unwrap_or(Value::Int(-1)), list.len())?;
            vm.charge_scan(list.len() - at)?;
            return Ok(list.edit().remove(at));
        }
        "append" => {
            let item = only(name, args)?;
            list.edit().push(item);
        }
        "extend" => {
            let items = vm.items(&only(name, args)?)?;
            list.edit().extend(items);
        }
        "insert" => {
            let ([index, item], []) = args.bind(name, ["index", "value"], [])?;
            let at = bound(Some(&Value::Int(index.as_int()?)), list.len(), 0)?.min(list.len());
            vm.charge_scan(list.len() - at)?;
            list.edit().insert(at, item);
        }
        "remove" => {
            let at = find(vm, list, &only(name, args)?, 0, list.len())?;
            vm.charge_scan(list.len())?;
            list.edit().remove(at);
        }
        "clear" => no_arguments(name, args).map(|()| list.edit().clear())?,
        "reverse" => {
            no_arguments(name, args).and(vm.charge(list.len() / 16))?;
            list.edit().reverse();
        }
        "sort" => {
            args.positional.insert(0, owner.clone());
            let sorted = sorted(vm, args)?;
            *list.edit() = vm.items(&sorted)?;
        }
        _ => return Err(no_attribute(owner.type_name(), name)),
    }
    Ok(Value::None)
}

fn find(vm: &mut Vm, list: &List, wanted: &Value, start: usize, stop: usize) -> Result<usize> {
    for (at, item) in (start..stop).map_while(|at| Some((at, list.get(at)?))) {
        if vm.same_or_equal(&item, wanted)? {
            return Ok(at);
        }
    }
    Err(value_error(format!("{} is not in the sequence", vm.repr(wanted)?)))
}
