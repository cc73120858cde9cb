//! The `math` module, which raises errors where floats alone would give NaN or infinity.

use std::f64::consts::{E, PI};

use num_traits::{Signed, ToPrimitive};

use super::{Functions, function, given};
use crate::error::{Error, Result, value_error};
use crate::native::{Args, Vm};
use crate::numbers::float_to_int;
use crate::value::Value;

const FUNCTIONS: Functions = &[
    ("sqrt", |_, args| unary("sqrt", args, f64::sqrt)),
    ("exp", |_, args| unary("exp", args, f64::exp)),
    ("sin", |_, args| unary("sin", args, f64::sin)),
    ("cos", |_, args| unary("cos", args, f64::cos)),
    ("tan", |_, args| unary("tan", args, f64::tan)),
    ("asin", |_, args| unary("asin", args, f64::asin)),
    ("acos", |_, args| unary("acos", args, f64::acos)),
    ("atan", |_, args| unary("atan", args, f64::atan)),
    ("ceil", |_, args| whole(only("ceil", args)?, f64::ceil)),
    ("floor", |_, args| whole(only("floor", args)?, f64::floor)),
    ("isinf", |_, args| Ok(Value::Bool(only("isinf", args)?.as_float()?.is_infinite()))),
    ("isnan", |_, args| Ok(Value::Bool(only("isnan", args)?.as_float()?.is_nan()))),
    ("log10", |_, args| logarithm(&only("log10", args)?, f64::log10).map(Value::Float)),
    ("log2", |_, args| logarithm(&only("log2", args)?, f64::log2).map(Value::Float)),
    ("log", log),
    ("pow", pow),
    ("atan2", atan2),
];

pub(super) fn member(name: &str) -> Option<Value> {
    match name {
        "pi" => Some(Value::Float(PI)),
        "e" => Some(Value::Float(E)),
        _ => function(FUNCTIONS, name),
    }
}

fn only(name: &str, args: Args) -> Result<Value> {
    args.bind(name, ["x"], []).map(|([x], [])| x)
}

fn domain_error() -> Box<Error> {
    value_error("math domain error")
}

fn checked(result: f64, operands: &[f64]) -> Result<Value> {
    if result.is_nan() && !operands.iter().any(|x| x.is_nan()) {
        Err(domain_error())
    } else if result.is_infinite() && operands.iter().all(|x| x.is_finite()) {
        Err(Error::new("OverflowError", "math range error"))
    } else {
        Ok(Value::Float(result))
    }
}

fn unary(name: &str, args: Args, apply: fn(f64) -> f64) -> Result<Value> {
    let x = only(name, args)?.as_float()?;
    checked(apply(x), &[x])
}

fn whole(x: Value, round: fn(f64) -> f64) -> Result<Value> {
    match x {
        Value::Big(_) | Value::Int(_) => Ok(x),
        _ => float_to_int(round(x.as_float()?)),
    }
}

pub(super) fn logarithm(x: &Value, apply: fn(f64) -> f64) -> Result<f64> {
    match (x, x.as_float()) {
        (Value::Big(huge), Err(_)) if huge.is_positive() => {
            let leading = (&**huge >> (huge.bits() - 64)).to_f64().ok_or_else(domain_error)?;
            Ok(apply(leading / 2_f64.powi(64)) + apply(2.0) * huge.bits() as f64)
        }
        (_, Ok(x)) if x <= 0.0 => Err(domain_error()),
        (_, x) => x.map(apply),
    }
}

fn log(_: &mut Vm, args: Args) -> Result<Value> {
    let ([x], [base]) = args.bind("log", ["x"], ["base"])?;
    let divisor = given(base).map_or(Ok(1.0), |base| logarithm(&base, f64::ln))?;
    if divisor == 0.0 {
        return Err(Error::new("ZeroDivisionError", "there is no logarithm to base 1"));
    }
    Ok(Value::Float(logarithm(&x, f64::ln)? / divisor))
}

fn pow(_: &mut Vm, args: Args) -> Result<Value> {
    let ([x, y], []) = args.bind("pow", ["x", "y"], [])?;
    let (x, y) = (x.as_float()?, y.as_float()?);
    checked(x.powf(y), &[x, y])
}

fn atan2(_: &mut Vm, args: Args) -> Result<Value> {
    let ([y, x], []) = args.bind("atan2", ["y", "x"], [])?;
    Ok(Value::Float(y.as_float()?.atan2(x.as_float()?)))
}
