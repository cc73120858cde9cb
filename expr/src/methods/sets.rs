//! Methods and operators of sets.

use std::rc::Rc;

use super::no_arguments;
use crate::builtins::only;
use crate::containers::Dict;
use crate::error::{Error, Result, type_error};
use crate::native::{Args, BinaryOp, Vm};
use crate::value::Value;

#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "add", "clear", "copy", "difference", "difference_update", "discard", "intersection",
    "intersection_update", "isdisjoint", "issubset", "issuperset", "pop", "remove",
    "symmetric_difference", "symmetric_difference_update", "union", "update",
];

fn to_set(vm: &mut Vm, iterable: &Value) -> Result<Value> {
    if matches!(iterable, Value::Set(_)) {
        return Ok(iterable.clone());
    }
    let items = vm.items(iterable)?;
    Value::set(vm, items)
}

/// Applies `&`, `|`, `-` or `^` to any two iterables.
pub fn combine(vm: &mut Vm, op: BinaryOp, a: &Value, b: &Value) -> Result<Value> {
    let (a, b) = (to_set(vm, a)?, to_set(vm, b)?);
    let mut kept = Vec::new();
    for item in vm.items(&a)? {
        if op == BinaryOp::Or || vm.contains(&b, &item)? == (op == BinaryOp::And) {
            kept.push(item);
        }
    }
    if matches!(op, BinaryOp::Or | BinaryOp::Xor) {
        for item in vm.items(&b)? {
            if !vm.contains(&a, &item)? {
                kept.push(item);
            }
        }
    }
    Value::set(vm, kept)
}

pub fn call(vm: &mut Vm, set: &Rc<Dict>, name: &str, args: Args) -> Result<Value> {
    let owner = Value::Set(set.clone());
    match name {
        "add" => {
            vm.mutated.push(Value::Dict(set.clone()));
            set.insert(vm, only(name, args)?, Value::None)?;
        }
        "clear" => no_arguments(name, args).map(|()| *set.edit() = Default::default())?,
        "copy" => {
            return no_arguments(name, args)
                .and_then(|()| vm.items(&owner))
                .and_then(|items| Value::set(vm, items));
        }
        "discard" | "remove" => {
            let item = only(name, args)?;
            if set.remove(vm, &item)?.is_none() && name == "remove" {
                return Err(vm.key_error(&item));
            }
        }
        "pop" => {
            no_arguments(name, args)?;
            let first = vm.items(&owner)?.into_iter().next();
            let first = first.ok_or_else(|| Error::new("KeyError", "pop from an empty set"))?;
            return set.remove(vm, &first).map(|_| first);
        }
        "isdisjoint" | "issubset" | "issuperset" => {
            let other = to_set(vm, &only(name, args)?)?;
            return Ok(Value::Bool(match name {
                "issubset" => vm.is_subset(&owner, &other)?,
                "issuperset" => vm.is_subset(&other, &owner)?,
                _ => !combine(vm, BinaryOp::And, &owner, &other)?.truth(),
            }));
        }
        "update" => {
            vm.mutated.push(Value::Dict(set.clone()));
            vm.charge_items(0)?;
            for other in args.rest(name)? {
                vm.items(&other)?.into_iter().try_for_each(|item| set.insert(vm, item, Value::None))?;
            }
        }
        _ => {
            let others = args.rest(name)?;
            let op = match name.trim_end_matches("_update") {
                "union" => BinaryOp::Or,
                "intersection" => BinaryOp::And,
                "difference" => BinaryOp::Sub,
                _ if others.len() == 1 => BinaryOp::Xor,
                _ => return Err(type_error(format!("{name}() takes exactly one argument"))),
            };
            let copy = call(vm, set, "copy", Args::default())?;
            match others.iter().try_fold(copy, |result, other| combine(vm, op, &result, other))? {
                Value::Set(result) if name.ends_with("_update") => {
                    vm.mutated.push(Value::Dict(set.clone()));
                    std::mem::swap(&mut *set.edit(), &mut *result.edit());
                }
                result => return Ok(result),
            }
        }
    }
    Ok(Value::None)
}
