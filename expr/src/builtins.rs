//! The built-in functions and constants.

use crate::error::{Result, type_error, value_error};
use crate::iterables::{OnePass, Range, one_pass};
use crate::methods::{bytes, dicts};
use crate::native::{Args, BinaryOp, Function, UnaryOp, Vm};
use crate::tree::CmpOp;
use crate::value::Value;
use crate::{modules, numbers};

type Builtin = fn(&mut Vm, Args) -> Result<Value>;

const CLASSES: [&str; 9] = ["bool", "dict", "float", "int", "list", "range", "set", "str", "tuple"];

const FUNCTIONS: &[(&str, Builtin)] = &[
    ("abs", |vm, args| vm.unary(UnaryOp::Abs, &only("abs", args)?)),
    ("all", |vm, args| finds(vm, &only("all", args)?, false).map(|found| Value::Bool(!found))),
    ("any", |vm, args| finds(vm, &only("any", args)?, true).map(Value::Bool)),
    ("bool", |_, args| Ok(Value::Bool(optional("bool", args)?.is_some_and(|value| value.truth())))),
    ("dict", |vm, args| dicts::entries(vm, args).and_then(|entries| Value::dict(vm, entries))),
    ("enumerate", enumerate),
    ("filter", filter),
    ("float", float),
    ("int", int),
    ("isinstance", isinstance),
    ("len", |vm, args| vm.length(&only("len", args)?).map(Value::size)),
    ("list", |vm, args| items(vm, "list", args).map(Value::list)),
    ("map", map),
    ("max", |vm, args| extreme(vm, "max", CmpOp::Gt, args)),
    ("min", |vm, args| extreme(vm, "min", CmpOp::Lt, args)),
    ("range", range),
    ("reduce", reduce),
    ("reversed", reversed),
    ("round", round),
    ("set", |vm, args| items(vm, "set", args).and_then(|items| Value::set(vm, items))),
    ("sorted", sorted),
    ("str", str),
    ("sum", sum),
    ("tuple", |vm, args| items(vm, "tuple", args).map(Value::tuple)),
    ("zip", zip),
];

fn core(name: &str) -> Option<Value> {
    match name {
        "NEWLINE" => Some(Value::str("\n")),
        "true" | "false" => Some(Value::Bool(name == "true")),
        "null" => Some(Value::None),
        _ => FUNCTIONS.iter().find(|(known, _)| *known == name).map(|&(name, run)| Value::native(name, run)),
    }
}

pub fn global(name: &str) -> Option<Value> {
    core(name).or_else(|| modules::global(name))
}

pub fn exists(name: &str) -> bool {
    core(name).is_some() || modules::NAMES.contains(&name)
}

/// The name of a built-in class, such as `str`.
pub fn class_name(value: &Value) -> Option<&'static str> {
    let Value::Function(function) = value else { return None };
    let Function::Native(name, _) = &**function else { return None };
    CLASSES.contains(name).then_some(name)
}

pub fn only(function: &str, args: Args) -> Result<Value> {
    args.bind(function, ["value"], []).map(|([value], [])| value)
}

fn optional(function: &str, args: Args) -> Result<Option<Value>> {
    args.bind(function, [], ["value"]).map(|([], [value])| value)
}

fn items(vm: &mut Vm, function: &str, args: Args) -> Result<Vec<Value>> {
    vm.charge_items(0)?;
    optional(function, args)?.map_or(Ok(Vec::new()), |iterable| vm.items(&iterable))
}

fn finds(vm: &mut Vm, iterable: &Value, truth: bool) -> Result<bool> {
    for item in vm.iterate(iterable)? {
        vm.charge(1)?;
        if item.truth() == truth {
            return Ok(true);
        }
    }
    Ok(false)
}

fn enumerate(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([iterable], [start]) = args.bind("enumerate", ["iterable"], ["start"])?;
    let start = start.unwrap_or(Value::Int(0));
    start.as_big()?;
    let pairs = vm.iterate(&iterable)?.enumerate().map(|(at, item)| {
        vm.charge_items(2)?;
        Ok(Value::tuple(vec![vm.binary(BinaryOp::Add, &start, &Value::size(at))?, item]))
    });
    Ok(one_pass("enumerate", pairs.collect::<Result<_>>()?))
}

fn filter(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([test, iterable], []) = args.bind("filter", ["function", "iterable"], [])?;
    let mut kept = Vec::new();
    for item in vm.items(&iterable)? {
        if vm.key_of(Some(&test), &item)?.truth() {
            kept.push(item);
        }
    }
    Ok(one_pass("filter", kept))
}

/// The text that `int` and `float` parse.
fn numeral(vm: &mut Vm, value: &Value) -> Result<Option<String>> {
    vm.charge_bytes(2 * value.weight())?;
    Ok(match value {
        Value::Str(text) => Some(text.to_string()),
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into()),
        _ => None,
    })
}

fn float(vm: &mut Vm, args: Args) -> Result<Value> {
    let value = optional("float", args)?.unwrap_or(Value::Int(0));
    numeral(vm, &value)?
        .map_or_else(|| value.as_float(), |text| numbers::parse_float(&text))
        .map(Value::Float)
}

fn int(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([], [value, base]) = args.bind("int", [], ["value", "base"])?;
    let value = value.unwrap_or(Value::Int(0));
    match (numeral(vm, &value)?, base, &value) {
        (Some(text), base, _) => match base.map_or(Ok(10), |base| base.as_int())? {
            base @ (0 | 2..=36) => {
                vm.charge(text.len() / 8)?;
                numbers::parse_int(&text, base as u32).map(Value::big)
            }
            _ => Err(value_error("int() base must be 0 or from 2 to 36")),
        },
        (None, Some(_), _) => Err(value.expected("text, since a base is given")),
        (None, None, Value::Float(number)) => numbers::float_to_int(*number),
        _ if value.is_int() => value.as_big().map(Value::big),
        _ => Err(value.expected("text or a number")),
    }
}

fn isinstance(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([value, class], []) = args.bind("isinstance", ["value", "class"], [])?;
    is_instance(vm, &value, &class).map(Value::Bool)
}

fn is_instance(vm: &mut Vm, value: &Value, class: &Value) -> Result<bool> {
    let answer = match class {
        Value::Tuple(_) => {
            for class in vm.iterate(class)? {
                if vm.nested(|vm| is_instance(vm, value, &class))? {
                    return Ok(true);
                }
            }
            Some(false)
        }
        Value::Object(object) => object.is_class_of(value),
        _ => class_name(class).map(|name| name == value.type_name() || (name == "int" && value.is_int())),
    };
    answer.ok_or_else(|| class.expected("a class or a tuple of classes"))
}

/// The first items of all the iterables, then the second, until one ends.
fn rows(vm: &mut Vm, iterables: &[Value], strict: bool) -> Result<Vec<Vec<Value>>> {
    let mut columns = iterables.iter().map(|iterable| vm.iterate(iterable)).collect::<Result<Vec<_>>>()?;
    let mut rows = Vec::new();
    loop {
        vm.charge_items(columns.len())?;
        let row: Vec<Value> = columns.iter_mut().filter_map(Iterator::next).collect();
        match row.len() {
            0 => return Ok(rows),
            length if length == columns.len() => rows.push(row),
            _ if strict => return Err(value_error("zip() arguments differ in length")),
            _ => return Ok(rows),
        }
    }
}

fn zip(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let strict = args.take("strict").is_some_and(|strict| strict.truth());
    let rows = rows(vm, &args.rest("zip")?, strict)?;
    Ok(one_pass("zip", rows.into_iter().map(Value::tuple).collect()))
}

fn map(vm: &mut Vm, args: Args) -> Result<Value> {
    let args = args.rest("map")?;
    let [function, _, ..] = &args[..] else { return Err(type_error("map() needs at least two arguments")) };
    let results = rows(vm, &args[1..], false)?.into_iter().map(|row| vm.call(function, Args::of(row)));
    Ok(one_pass("map", results.collect::<Result<_>>()?))
}

fn extreme(vm: &mut Vm, name: &str, beats: CmpOp, mut args: Args) -> Result<Value> {
    let (key, default) = (args.take("key"), args.take("default"));
    let args = args.rest(name)?;
    let candidates = match &args[..] {
        [iterable] => iterable.clone(),
        [_, _, ..] if default.is_none() => Value::tuple(args),
        _ => {
            return Err(type_error(format!("{name}() takes one iterable, or several values and no default")));
        }
    };
    let mut best: Option<(Value, Value)> = None;
    for item in vm.iterate(&candidates)? {
        let rank = vm.key_of(key.as_ref(), &item)?;
        if best.as_ref().map_or(Ok(true), |(best, _)| vm.compare(beats, &rank, best))? {
            best = Some((rank, item));
        }
    }
    best.map(|(_, item)| item)
        .or(default)
        .ok_or_else(|| value_error(format!("{name}() of an empty iterable")))
}

fn range(_: &mut Vm, args: Args) -> Result<Value> {
    let bounds =
        args.rest("range")?.iter().map(|bound| bound.as_int().map(i128::from)).collect::<Result<Vec<_>>>()?;
    match bounds[..] {
        [stop] => Range::new(0, stop, 1),
        [start, stop] => Range::new(start, stop, 1),
        [start, stop, step] => Range::new(start, stop, step),
        _ => Err(type_error("range() takes one to three arguments")),
    }
    .map(Value::object)
}

fn reduce(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([function, iterable], [initial]) = args.bind("reduce", ["function", "iterable"], ["initial"])?;
    let mut items = vm.iterate(&iterable)?;
    let first = initial.or_else(|| items.next());
    let first = first.ok_or_else(|| type_error("reduce() of empty iterable with no initial value"))?;
    items.try_fold(first, |total, item| vm.call(&function, Args::of(vec![total, item])))
}

fn reversed(vm: &mut Vm, args: Args) -> Result<Value> {
    let sequence = only("reversed", args)?;
    if matches!(sequence, Value::Set(_)) || sequence.downcast::<OnePass>().is_some() {
        return Err(sequence.expected("a sequence"));
    }
    Ok(one_pass("reversed", vm.items(&sequence)?.into_iter().rev().collect()))
}

fn round(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([number], [digits]) = args.bind("round", ["number"], ["ndigits"])?;
    let digits = digits.filter(|digits| !digits.is_none()).map(|digits| digits.as_int()).transpose()?;
    numbers::round(vm, &number, digits)
}

pub fn sorted(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let (key, reverse) = (args.take("key"), args.take("reverse"));
    let items = vm.items(&only("sorted", args)?)?;
    vm.sort_by(items, key, reverse.is_some_and(|reverse| reverse.truth())).map(Value::list)
}

fn str(vm: &mut Vm, args: Args) -> Result<Value> {
    match args.bind("str", [], ["object", "encoding", "errors"])?.1 {
        [None, ..] => Ok(Value::str("")),
        [Some(text @ Value::Str(_)), None, None] => Ok(text),
        [Some(value), None, None] => vm.str(&value).map(Value::str),
        [Some(Value::Bytes(encoded)), encoding, errors] => bytes::decode(vm, &encoded, encoding, errors),
        [Some(other), ..] => Err(other.expected("bytes to decode")),
    }
}

fn sum(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([iterable], [start]) = args.bind("sum", ["iterable"], ["start"])?;
    let mut total = start.unwrap_or(Value::Int(0));
    if matches!(total, Value::Str(_) | Value::Bytes(_)) {
        return Err(type_error("sum() cannot add strings; use ''.join(...)"));
    }
    // What rounding has lost so far, by Neumaier's method, as in Python 3.12.
    let mut lost = 0.0;
    for item in vm.iterate(&iterable)? {
        vm.charge(1)?;
        if let (&Value::Float(a), &Value::Float(b)) = (&total, &item) {
            let (large, small) = if a.abs() >= b.abs() { (a, b) } else { (b, a) };
            lost += (large - (a + b)) + small;
        }
        total = vm.binary(BinaryOp::Add, &total, &item)?;
    }
    Ok(match total {
        Value::Float(total) if lost != 0.0 && f64::is_finite(lost) => Value::Float(total + lost),
        total => total,
    })
}
