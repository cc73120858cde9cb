//! Python's arithmetic, and numbers to and from text.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{FromPrimitive, Signed, ToPrimitive, Zero};

use crate::error::{Error, Result, value_error};
use crate::native::{BinaryOp, Vm};
use crate::value::Value;

/// Conversion between an integer and decimal text takes quadratic time.
pub const MAX_DIGITS: usize = 4300;

fn zero_division() -> Box<Error> {
    Error::new("ZeroDivisionError", "division by zero")
}

fn overflow() -> Box<Error> {
    Error::new("OverflowError", "the result is too large")
}

fn too_many_digits() -> Box<Error> {
    value_error(format!("exceeds the limit ({MAX_DIGITS} digits) for integer string conversion"))
}

pub fn decimal(number: &BigInt) -> Result<String> {
    let text = (number.bits() < 4 * MAX_DIGITS as u64).then(|| number.to_string());
    text.filter(|text| text.trim_start_matches('-').len() <= MAX_DIGITS).ok_or_else(too_many_digits)
}

/// `int(text, base)`.
pub fn parse_int(text: &str, base: u32) -> Result<BigInt> {
    let invalid = || value_error(format!("invalid literal for int() with base {base}: '{text}'"));
    let signed = text.trim().to_ascii_lowercase();
    let body = signed.strip_prefix(['+', '-']).unwrap_or(&signed);
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(|(prefix, radix)| {
        let digits = body.strip_prefix(prefix).filter(|_| base == 0 || base == radix)?;
        Some((digits.strip_prefix('_').unwrap_or(digits), radix))
    });
    let (digits, radix) = prefixed.unwrap_or((body, if base == 0 { 10 } else { base }));
    let leading_zero =
        base == 0 && radix == 10 && digits.starts_with('0') && digits.contains(|c| c != '0' && c != '_');
    if leading_zero
        || digits.split('_').any(|group| group.is_empty() || !group.chars().all(|c| c.is_digit(radix)))
    {
        return Err(invalid());
    }
    if digits.len() > MAX_DIGITS && !radix.is_power_of_two() {
        return Err(too_many_digits());
    }
    let number = BigInt::parse_bytes(digits.as_bytes(), radix).ok_or_else(invalid)?;
    Ok(if signed.starts_with('-') { -number } else { number })
}

/// `float(text)`.
pub fn parse_float(text: &str) -> Result<f64> {
    let digit = |c: char| c.is_ascii_digit();
    let body = text.trim();
    let grouped = body
        .match_indices('_')
        .all(|(at, _)| body[..at].ends_with(digit) && body[at + 1..].starts_with(digit));
    let number = body.replace('_', "").parse().ok().filter(|_| grouped);
    number.ok_or_else(|| value_error(format!("could not convert string to float: '{text}'")))
}

/// `None` if the text is not a number in JSON.
pub fn json_number_is_float(text: &str) -> Option<bool> {
    fn after_digits(text: &str) -> Option<&str> {
        let count = text.bytes().take_while(u8::is_ascii_digit).count();
        (count > 0).then(|| &text[count..])
    }
    let size = text.strip_prefix('-').unwrap_or(text);
    let tail = size.strip_prefix('0').or_else(|| after_digits(size))?;
    let rest = tail.strip_prefix('.').map_or(Some(tail), after_digits)?;
    let exponent = rest.strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    exponent.map_or(Some(rest), after_digits)?.is_empty().then_some(!tail.is_empty())
}

/// Truncates towards zero.
pub fn float_to_int(number: f64) -> Result<Value> {
    if let Some(small) = number.to_i64() {
        return Ok(Value::Int(small));
    }
    BigInt::from_f64(number).map(Value::big).ok_or_else(|| match number.is_nan() {
        true => value_error("cannot convert float NaN to integer"),
        false => Error::new("OverflowError", "cannot convert float infinity to integer"),
    })
}

fn fits_float(number: i64) -> bool {
    number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS
}

/// The exact order of two numbers.
pub fn order(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Big(a), Value::Big(b)) => Some(a.cmp(b)),
        (Value::Int(a), Value::Float(b)) if fits_float(*a) => (*a as f64).partial_cmp(b),
        (_, Value::Float(float)) if float.is_infinite() => 0.0.partial_cmp(float),
        (_, Value::Float(float)) => {
            Some(order(a, &float_to_int(*float).ok()?)?.then(0.0.partial_cmp(&float.fract())?))
        }
        (Value::Float(_), _) | (_, Value::Big(_)) => order(b, a).map(Ordering::reverse),
        (Value::Big(a), _) => Some((**a).cmp(&BigInt::ZERO)),
        _ => Some(a.as_int().ok()?.cmp(&b.as_int().ok()?)),
    }
}

/// The whole number nearest to a quotient with a positive divisor, ties going to the even one.
pub fn nearest(dividend: &BigInt, divisor: &BigInt) -> BigInt {
    let (quotient, remainder) = dividend.div_mod_floor(divisor);
    let excess = (remainder * 2_u8).cmp(divisor);
    if excess.is_gt() || (excess.is_eq() && quotient.is_odd()) { quotient + 1 } else { quotient }
}

/// The float nearest to a quotient.
pub fn divide(a: &BigInt, b: &BigInt) -> Result<f64> {
    if b.is_zero() {
        return Err(zero_division());
    }
    let scaled = |exponent: i64| match exponent {
        0.. => (a.abs(), b.abs() << exponent),
        _ => (a.abs() << -exponent, b.abs()),
    };
    let estimate = a.bits() as i64 - b.bits() as i64;
    let (top, bottom) = scaled(estimate);
    // The weight of the last of the 53 bits that a float keeps.
    let unit = (estimate + i64::from(top >= bottom) - 53).max(-1074);
    if unit > 971 {
        return Err(overflow());
    }
    let (top, bottom) = scaled(unit);
    let weight = f64::from_bits(if unit < -1022 { 1 << (unit + 1074) } else { ((unit + 1023) as u64) << 52 });
    let size = nearest(&top, &bottom).to_f64().map(|units| units * weight).filter(|size| size.is_finite());
    size.map(|size| if a.is_negative() != b.is_negative() { -size } else { size }).ok_or_else(overflow)
}

pub fn integer_op(vm: &mut Vm, op: BinaryOp, a: &Value, b: &Value) -> Result<Value> {
    let quick = match (op, a, b) {
        (BinaryOp::And, Value::Bool(a), Value::Bool(b)) => Some(Value::Bool(a & b)),
        (BinaryOp::Or, Value::Bool(a), Value::Bool(b)) => Some(Value::Bool(a | b)),
        (BinaryOp::Xor, Value::Bool(a), Value::Bool(b)) => Some(Value::Bool(a ^ b)),
        (BinaryOp::Add, Value::Int(a), Value::Int(b)) => a.checked_add(*b).map(Value::Int),
        (BinaryOp::Sub, Value::Int(a), Value::Int(b)) => a.checked_sub(*b).map(Value::Int),
        (BinaryOp::Mul, Value::Int(a), Value::Int(b)) => a.checked_mul(*b).map(Value::Int),
        (BinaryOp::FloorDiv, Value::Int(a), Value::Int(b @ 1..)) => Some(Value::Int(a.div_euclid(*b))),
        (BinaryOp::Mod, Value::Int(a), Value::Int(b @ 1..)) => Some(Value::Int(a.rem_euclid(*b))),
        _ => None,
    };
    if let Some(result) = quick {
        return Ok(result);
    }
    vm.charge_bytes(a.weight() + b.weight())?;
    if matches!(op, BinaryOp::Mul | BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod) {
        charge_product(vm, a.weight(), b.weight())?;
    }
    if let (BinaryOp::Div, &Value::Int(x), &Value::Int(y @ 1..)) = (op, a, b)
        && fits_float(x)
        && fits_float(y)
    {
        return Ok(Value::Float(x as f64 / y as f64));
    }
    let (x, y) = (a.as_big()?, b.as_big()?);
    let count = y.to_usize().unwrap_or(usize::MAX);
    Ok(Value::big(match op {
        BinaryOp::Add => x + y,
        BinaryOp::Sub => x - y,
        BinaryOp::Mul => x * y,
        BinaryOp::And => x & y,
        BinaryOp::Or => x | y,
        BinaryOp::Xor => x ^ y,
        BinaryOp::Div => return divide(&x, &y).map(Value::Float),
        BinaryOp::FloorDiv | BinaryOp::Mod if y.is_zero() => return Err(zero_division()),
        BinaryOp::FloorDiv => x.div_floor(&y),
        BinaryOp::Mod => x.mod_floor(&y),
        BinaryOp::Shl | BinaryOp::Shr if y.is_negative() => return Err(value_error("negative shift count")),
        BinaryOp::Shl if x.is_zero() => x,
        BinaryOp::Shl => {
            vm.charge_bytes(count / 8)?;
            x << count
        }
        BinaryOp::Shr => x >> count.min(a.weight() * 8 + 72),
        BinaryOp::Pow if y.is_negative() => return power(a.as_float()?, b.as_float()?).map(Value::Float),
        // The powers of 0, 1 and -1 repeat.
        BinaryOp::Pow if x.bits() <= 1 => x.pow(if y.is_zero() { 0 } else { 2 + u32::from(y.is_odd()) }),
        BinaryOp::Pow => {
            let bytes = (x.bits() as usize).saturating_mul(count) / 8;
            vm.charge_bytes(bytes)?;
            charge_product(vm, bytes / 2, bytes / 2)?;
            x.pow(u32::try_from(count).map_err(|_| overflow())?)
        }
    }))
}

/// Charges for multiplying or dividing integers of these sizes in bytes.
fn charge_product(vm: &mut Vm, a: usize, b: usize) -> Result<()> {
    vm.charge(a.saturating_mul(b) / 16_384)
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    let (result, finite) = (base.powf(exponent), base.is_finite() && exponent.is_finite());
    match result {
        _ if !finite || result.is_finite() => Ok(result),
        _ if base == 0.0 => Err(zero_division()),
        _ if result.is_nan() => Err(value_error("the result is a complex number")),
        _ => Err(overflow()),
    }
}

pub fn float_op(op: BinaryOp, a: f64, b: f64) -> Result<Option<Value>> {
    Ok(Some(Value::Float(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Pow => power(a, b)?,
        BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod if b == 0.0 => return Err(zero_division()),
        BinaryOp::Div => a / b,
        BinaryOp::FloorDiv => floor_divide(a, b).0,
        BinaryOp::Mod => floor_divide(a, b).1,
        _ => return Ok(None),
    })))
}

/// The quotient and the remainder.
fn floor_divide(a: f64, b: f64) -> (f64, f64) {
    let remainder = a % b;
    let wraps = remainder != 0.0 && (remainder < 0.0) != (b < 0.0);
    let quotient = (a - remainder) / b - f64::from(wraps);
    let whole = quotient.floor() + f64::from(quotient - quotient.floor() > 0.5);
    (
        if quotient == 0.0 { quotient.copysign(a / b) } else { whole },
        if wraps { remainder + b } else { remainder.copysign(b) },
    )
}

/// A finite float as a fraction in lowest terms.
pub fn ratio(number: f64) -> (BigInt, BigInt) {
    let (mantissa, exponent, sign) = num_traits::Float::integer_decode(number);
    let (top, one) = (BigInt::from(mantissa) * sign, BigInt::from(1));
    let (top, bottom) = if exponent < 0 { (top, one << -exponent) } else { (top << exponent, one) };
    let common = top.trailing_zeros().unwrap_or(u64::MAX).min(bottom.bits() - 1);
    (top >> common, bottom >> common)
}

pub fn round(vm: &mut Vm, number: &Value, digits: Option<i64>) -> Result<Value> {
    match (number, digits) {
        (Value::Float(float), None) => float_to_int(float.round_ties_even()),
        (Value::Float(float), Some(digits)) if !float.is_finite() || digits > 330 => Ok(number.clone()),
        (Value::Float(float), Some(digits)) => {
            vm.charge(8)?;
            let rounded = match usize::try_from(digits) {
                Ok(digits) => format!("{float:.digits$}").parse().map_err(value_error)?,
                Err(_) => {
                    let (top, bottom) = ratio(*float);
                    let scale = BigInt::from(10).pow(digits.max(-330).unsigned_abs() as u32);
                    divide(&(nearest(&top, &(bottom * &scale)) * scale), &1.into())?
                }
            };
            Ok(Value::Float(rounded.copysign(*float)))
        }
        _ if !number.is_int() => Err(number.expected("a number")),
        (_, None | Some(0..)) => integer_op(vm, BinaryOp::Add, number, &Value::Int(0)),
        (_, Some(digits)) => {
            let scale = integer_op(vm, BinaryOp::Pow, &Value::Int(10), &Value::Int(digits.saturating_neg()))?;
            vm.charge_bytes(number.weight())?;
            charge_product(vm, number.weight(), 2 * scale.weight())?;
            let scale = scale.as_big()?;
            Ok(Value::big(nearest(&number.as_big()?, &scale) * scale))
        }
    }
}
