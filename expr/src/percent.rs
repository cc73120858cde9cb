//! The `%` operator of strings.

use crate::error::{Result, type_error, value_error};
use crate::format::{Spec, take_number, take_one};
use crate::native::Vm;
use crate::numbers::float_to_int;
use crate::value::Value;

type Values = std::vec::IntoIter<Value>;

pub fn format(vm: &mut Vm, template: &str, operand: &Value) -> Result<String> {
    vm.charge_scan(template.len())?;
    let values = if matches!(operand, Value::Tuple(_)) { vm.items(operand)? } else { vec![operand.clone()] };
    let (mut values, mut rest, mut out) = (values.into_iter(), template, String::new());
    while let Some((text, directive)) = rest.split_once('%') {
        vm.append(&mut out, text)?;
        rest = directive;
        if take_one(&mut rest, "%").is_some() {
            out.push('%');
            continue;
        }
        if take_one(&mut rest, "(").is_some() {
            let (key, after) = rest.split_once(')').ok_or_else(|| value_error("incomplete format key"))?;
            (values, rest) = (vec![vm.index(operand, &Value::str(key))?].into_iter(), after);
        }
        let spec = read_spec(&mut rest, &mut values)?;
        out.push_str(&field(vm, spec, &next(&mut values)?)?);
    }
    // Python lets what might be a mapping go unused.
    let subscriptable = matches!(operand, Value::Dict(_) | Value::List(_) | Value::Bytes(_));
    if values.next().is_some() && !subscriptable {
        return Err(type_error("not all arguments converted during string formatting"));
    }
    vm.append(&mut out, rest)?;
    Ok(out)
}

fn next(values: &mut Values) -> Result<Value> {
    values.next().ok_or_else(|| type_error("not enough arguments for format string"))
}

fn read_spec(rest: &mut &str, values: &mut Values) -> Result<Spec> {
    let flags: String = std::iter::from_fn(|| take_one(rest, "-+ #0")).collect();
    let mut number = |rest: &mut &str| match take_one(rest, "*") {
        Some(_) => next(values)?.as_int(),
        None => Ok(take_number(rest).unwrap_or(0).try_into().unwrap_or(i64::MAX)),
    };
    let width = number(rest)?;
    let precision = take_one(rest, ".").map(|_| number(rest)).transpose()?;
    take_one(rest, "hlL");
    let kind =
        take_one(rest, "sradiuoxXeEfFgGc").ok_or_else(|| value_error("unsupported format character"))?;
    let left = flags.contains('-') || width < 0;
    let zero = flags.contains('0') && !left && !"srac".contains(kind);
    Ok(Spec {
        align: (!zero).then_some(if left { '<' } else { '>' }),
        sign: ['+', ' '].into_iter().find(|&sign| flags.contains(sign) && kind != 'c'),
        alternate: flags.contains('#'),
        zero,
        width: width.unsigned_abs() as usize,
        precision: precision.filter(|_| kind != 'c').map(|precision| precision.max(0) as usize),
        kind: Some(kind),
        ..Spec::default()
    })
}

fn field(vm: &mut Vm, spec: Spec, value: &Value) -> Result<String> {
    vm.charge_layout(&spec, value)?;
    match (spec.kind, value) {
        (Some(conversion @ ('s' | 'r' | 'a')), _) => Ok(spec.text(&vm.convert(value, conversion)?)),
        (Some('c'), Value::Str(text)) if text.chars().count() == 1 => Ok(spec.text(text)),
        (Some('d' | 'i' | 'u'), Value::Float(number)) => spec.integer(&float_to_int(*number)?.as_big()?),
        (Some('e' | 'E' | 'f' | 'F' | 'g' | 'G'), _) => spec.float(value.as_float()?),
        _ => spec.integer(&value.as_big()?),
    }
}
