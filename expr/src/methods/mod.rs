//! Finds attributes and methods, by the type of their owner.

pub mod bytes;
mod characters;
pub mod dicts;
mod lists;
mod numbers;
pub mod sets;
mod strings;

use std::rc::Rc;

use crate::builtins::class_name;
use crate::error::{Result, type_error};
use crate::native::{Args, Function, Vm, no_attribute};
use crate::value::Value;

/// Methods that are called on a class without an instance.
const CLASS_METHODS: [(&str, &str); 4] =
    [("str", "maketrans"), ("dict", "fromkeys"), ("int", "from_bytes"), ("float", "fromhex")];

fn has_method(class: &str, name: &str) -> bool {
    let groups: &[&[&str]] = match class {
        "str" => &[
            strings::NAMES,
            characters::NAMES,
            characters::UNICODE_NAMES,
            &["encode", "maketrans", "translate"],
        ],
        "bytes" => &[strings::NAMES, characters::NAMES, bytes::NAMES],
        "list" => &[lists::NAMES],
        "tuple" => &[&["count", "index"]],
        "dict" => &[dicts::NAMES],
        "set" => &[sets::NAMES],
        "int" | "bool" => &[numbers::INT_NAMES],
        "float" => &[numbers::FLOAT_NAMES],
        _ => &[],
    };
    groups.iter().any(|names| names.contains(&name))
}

/// `owner.name` when it is not called, which prefers a dict's key to its method.
pub fn attribute(vm: &mut Vm, owner: &Value, name: &str) -> Result<Value> {
    vm.charge_scan(name.len())?;
    let found = match owner {
        Value::Object(object) => object.attribute(vm, name)?,
        Value::Dict(dict) => dict.get_str(name),
        _ => numbers::attribute(owner, name),
    };
    let is_method = || match owner {
        Value::Object(object) => object.has_method(name),
        _ => has_method(class_name(owner).unwrap_or(owner.type_name()), name),
    };
    match found {
        Some(value) => Ok(value),
        None if is_method() => {
            vm.charge_items(0)?;
            Ok(Value::Function(Rc::new(Function::Method(owner.clone(), name.into()))))
        }
        None => Err(no_attribute(owner.type_name(), name)),
    }
}

/// `owner.name(...)`.
pub fn call(vm: &mut Vm, owner: &Value, name: &str, mut args: Args) -> Result<Value> {
    if let Some(class) = class_name(owner).filter(|class| has_method(class, name)) {
        let instance = match args.positional.first() {
            _ if CLASS_METHODS.contains(&(class, name)) => vm.call(owner, Args::default())?,
            Some(first) if first.type_name() == class || (class == "int" && first.is_int()) => {
                args.positional.remove(0)
            }
            _ => return Err(type_error(format!("{class}.{name}() needs a '{class}' as its first argument"))),
        };
        return call(vm, &instance, name, args);
    }
    match owner {
        Value::Object(object) => match object.attribute(vm, name)? {
            Some(callee) => vm.call(&callee, args),
            None => object.call_method(vm, name, args),
        },
        _ if !has_method(owner.type_name(), name) => {
            let callee = attribute(vm, owner, name)?;
            vm.call(&callee, args)
        }
        Value::Str(text) => strings::call(vm, text, name, args),
        Value::Bytes(bytes) => bytes::call(vm, bytes, name, args),
        Value::List(list) | Value::Tuple(list) => lists::call(vm, owner, list, name, args),
        Value::Dict(dict) => dicts::call(vm, dict, name, args),
        Value::Set(set) => sets::call(vm, set, name, args),
        _ => numbers::call(vm, owner, name, args),
    }
}

fn no_arguments(name: &str, args: Args) -> Result<()> {
    args.bind(name, [], []).map(drop)
}

/// An optional argument for which `None` means the default.
fn given(argument: &Option<Value>) -> Option<&Value> {
    argument.as_ref().filter(|value| !value.is_none())
}

fn int_or(argument: &Option<Value>, default: i64) -> Result<i64> {
    argument.as_ref().map_or(Ok(default), Value::as_int)
}
