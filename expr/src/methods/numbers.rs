//! Methods and attributes of integers and floats.

use num_bigint::{BigInt, Sign};
use num_traits::{Signed, Zero};

use super::{bytes, int_or, no_arguments};
use crate::builtins::only;
use crate::error::{Error, Result, value_error};
use crate::format::float_repr;
use crate::native::{Args, Vm};
use crate::numbers::{divide, float_to_int, parse_float, ratio};
use crate::value::Value;

pub const INT_NAMES: &[&str] =
    &["as_integer_ratio", "bit_count", "bit_length", "conjugate", "from_bytes", "is_integer", "to_bytes"];
pub const FLOAT_NAMES: &[&str] = &["as_integer_ratio", "conjugate", "fromhex", "hex", "is_integer"];

pub fn attribute(owner: &Value, name: &str) -> Option<Value> {
    match (owner, name) {
        (Value::Bool(flag), _) => attribute(&Value::Int((*flag).into()), name),
        (Value::Float(_), "real") | (Value::Int(_) | Value::Big(_), "real" | "numerator") => {
            Some(owner.clone())
        }
        (Value::Float(_), "imag") => Some(Value::Float(0.0)),
        (Value::Int(_) | Value::Big(_), "imag" | "denominator") => Some(Value::Int((name != "imag").into())),
        _ => None,
    }
}

pub fn call(vm: &mut Vm, owner: &Value, name: &str, args: Args) -> Result<Value> {
    vm.charge_bytes(owner.weight() + 256)?;
    match name {
        "to_bytes" => return to_bytes(vm, &owner.as_big()?, args),
        "from_bytes" => return from_bytes(vm, args),
        "fromhex" => return from_hex(only(name, args)?.as_str()?).map(Value::Float),
        _ => no_arguments(name, args)?,
    }
    let pair = |(top, bottom)| Value::tuple(vec![Value::big(top), Value::big(bottom)]);
    Ok(match (owner, name) {
        (Value::Float(number), "is_integer") => Value::Bool(number.fract() == 0.0),
        (Value::Float(number), "as_integer_ratio") => float_to_int(*number).map(|_| pair(ratio(*number)))?,
        (Value::Float(number), "hex") => Value::str(to_hex(*number)),
        (Value::Float(_), _) => owner.clone(),
        (_, "is_integer") => Value::Bool(true),
        (_, "as_integer_ratio") => pair((owner.as_big()?, 1.into())),
        (_, "bit_length") => Value::Int(owner.as_big()?.bits() as i64),
        (_, "bit_count") => Value::Int(owner.as_big()?.magnitude().count_ones() as i64),
        _ => Value::big(owner.as_big()?),
    })
}

fn is_little(order: Option<Value>) -> Result<bool> {
    match order.as_ref().map_or(Ok("big"), Value::as_str)? {
        order @ ("big" | "little") => Ok(order == "little"),
        _ => Err(value_error("byteorder must be either 'little' or 'big'")),
    }
}

fn to_bytes(vm: &mut Vm, number: &BigInt, mut args: Args) -> Result<Value> {
    let signed = args.take("signed").is_some_and(|signed| signed.truth());
    let ([], [length, order]) = args.bind("to_bytes", [], ["length", "byteorder"])?;
    let length = usize::try_from(int_or(&length, 1)?).map_err(|_| value_error("length is negative"))?;
    vm.charge_bytes(length)?;
    let mut bytes = if signed { number.to_signed_bytes_le() } else { number.magnitude().to_bytes_le() };
    if (bytes.len() > length && !number.is_zero()) || (number.is_negative() && !signed) {
        return Err(Error::new("OverflowError", "the integer does not fit"));
    }
    bytes.resize(length, if number.is_negative() { 0xff } else { 0 });
    if !is_little(order)? {
        bytes.reverse();
    }
    Ok(Value::Bytes(bytes.into()))
}

fn from_bytes(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let signed = args.take("signed").is_some_and(|signed| signed.truth());
    let ([source], [order]) = args.bind("from_bytes", ["bytes"], ["byteorder"])?;
    let mut bytes = vm.items(&source)?.iter().map(bytes::byte).collect::<Result<Vec<_>>>()?;
    if is_little(order)? {
        bytes.reverse();
    }
    Ok(Value::big(if signed {
        BigInt::from_signed_bytes_be(&bytes)
    } else {
        BigInt::from_bytes_be(Sign::Plus, &bytes)
    }))
}

fn to_hex(number: f64) -> String {
    let sign = if number.is_sign_negative() { "-" } else { "" };
    let (exponent, fraction) = ((number.to_bits() >> 52) as i32 & 0x7ff, number.to_bits() & ((1 << 52) - 1));
    match (exponent, fraction) {
        (0x7ff, _) => float_repr(number),
        (0, 0) => format!("{sign}0x0.0p+0"),
        (0, _) => format!("{sign}0x0.{fraction:013x}p-1022"),
        _ => format!("{sign}0x1.{fraction:013x}p{:+}", exponent - 1023),
    }
}

fn from_hex(text: &str) -> Result<f64> {
    let invalid = || value_error("invalid hexadecimal floating-point string");
    if text.len() > 1000 {
        return Err(invalid());
    }
    let text = text.trim().to_ascii_lowercase();
    if text.contains('n') {
        return parse_float(&text);
    }
    let body = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let body = body.strip_prefix("0x").unwrap_or(body);
    let (mantissa, exponent) = body.split_once('p').unwrap_or((body, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let top = BigInt::parse_bytes(digits.as_bytes(), 16).filter(|_| !digits.contains(['+', '-', '_']));
    let exponent =
        exponent.parse::<i64>().map_err(|_| invalid())?.clamp(-9000, 9000) - 4 * fraction.len() as i64;
    let size =
        divide(&(top.ok_or_else(invalid)? << exponent.max(0)), &(BigInt::from(1) << (-exponent).max(0)))?;
    Ok(if text.starts_with('-') { -size } else { size })
}
