//! The `statistics` module. Means and deviations are computed exactly and rounded once.

use num_bigint::BigInt;
use num_traits::{Float, Zero};

use super::math::logarithm;
use super::{Functions, function, int_or, str_or};
use crate::error::{Error, Result, value_error};
use crate::native::{Args, BinaryOp, Vm};
use crate::numbers::divide;
use crate::value::{Dict, Value};

const FUNCTIONS: Functions = &[
    ("mean", mean),
    ("stdev", stdev),
    ("geometric_mean", geometric_mean),
    ("median", median),
    ("median_low", |vm, args| Ok(middle(vm, "median_low", args)?.0)),
    ("median_high", |vm, args| Ok(middle(vm, "median_high", args)?.1)),
    ("mode", mode),
    ("quantiles", quantiles),
];

pub(super) fn member(name: &str) -> Option<Value> {
    function(FUNCTIONS, name)
}

fn at_least(vm: &mut Vm, data: &Value, count: usize) -> Result<Vec<Value>> {
    let items = vm.items(data)?;
    if items.len() < count {
        return Err(Error::new(
            "StatisticsError",
            format!("too few data points: {count} or more are needed"),
        ));
    }
    Ok(items)
}

fn points(vm: &mut Vm, name: &str, args: Args, count: usize) -> Result<Vec<Value>> {
    let ([data], []) = args.bind(name, ["data"], [])?;
    at_least(vm, &data, count)
}

/// The numbers as numerators over one shared denominator.
fn exact(vm: &mut Vm, numbers: &[Value]) -> Result<(Vec<BigInt>, BigInt)> {
    let mut parts = Vec::new();
    for number in numbers {
        let (digits, exponent) = match number {
            Value::Float(x) if !x.is_finite() => return Err(value_error("the data must be finite")),
            Value::Float(x) if *x == 0.0 => (BigInt::ZERO, 0),
            Value::Float(x) => {
                let (mantissa, exponent, sign) = x.integer_decode();
                (BigInt::from(mantissa) * sign, exponent)
            }
            other => (other.as_big().map_err(|_| other.expected("a number"))?, 0),
        };
        vm.charge(8 + (digits.bits() as usize / 256).saturating_pow(2))?;
        parts.push((digits, exponent));
    }
    let lowest = parts.iter().map(|part| part.1).fold(0, i16::min);
    let numerators = parts.into_iter().map(|(digits, exponent)| digits << (exponent - lowest)).collect();
    Ok((numerators, BigInt::from(1) << -lowest))
}

fn mean(vm: &mut Vm, args: Args) -> Result<Value> {
    let data = points(vm, "mean", args, 1)?;
    if data.iter().any(|x| matches!(x, Value::Float(x) if !x.is_finite())) {
        return data.iter().map(Value::as_float).sum::<Result<f64>>().map(Value::Float);
    }
    let (numerators, denominator) = exact(vm, &data)?;
    let (total, count) = (numerators.iter().sum::<BigInt>(), denominator * data.len());
    if data.iter().all(Value::is_int) && (&total % &count).is_zero() {
        return Ok(Value::big(total / count));
    }
    divide(&total, &count).map(Value::Float)
}

fn stdev(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([data], [centre]) = args.bind("stdev", ["data"], ["xbar"])?;
    let mut data = at_least(vm, &data, 2)?;
    let count = data.len();
    data.extend(super::given(centre));
    let (mut xs, unit) = exact(vm, &data)?;
    let centre = xs.split_off(count).pop().map_or_else(|| xs.iter().sum(), |centre| centre * count);
    vm.charge(count.saturating_mul((centre.bits() as usize / 256).saturating_pow(2)))?;
    let squares: BigInt = xs.iter().map(|x| (x * count - &centre).pow(2)).sum();
    // The root is taken with many spare bits, and made odd if inexact, so that it rounds correctly.
    const SPARE: usize = 192;
    let (scaled, divisor) = (squares << (2 * SPARE), BigInt::from(count - 1));
    let root = (&scaled / &divisor).sqrt();
    let is_inexact = &root * &root * divisor != scaled;
    divide(&(root | BigInt::from(u8::from(is_inexact))), &((unit * count) << SPARE)).map(Value::Float)
}

fn geometric_mean(vm: &mut Vm, args: Args) -> Result<Value> {
    let data = points(vm, "geometric_mean", args, 1)?;
    let logs = data.iter().map(|x| logarithm(x, f64::ln).map(Value::Float)).collect::<Result<Vec<_>>>()?;
    let (numerators, denominator) = exact(vm, &logs)?;
    Ok(Value::Float((divide(&numerators.iter().sum(), &denominator)? / data.len() as f64).exp()))
}

/// The lower and upper middle values, and whether they are the same item.
fn middle(vm: &mut Vm, name: &str, args: Args) -> Result<(Value, Value, bool)> {
    let data = points(vm, name, args, 1)?;
    let data = vm.sort(data)?;
    let (low, high) = ((data.len() - 1) / 2, data.len() / 2);
    Ok((data[low].clone(), data[high].clone(), low == high))
}

fn median(vm: &mut Vm, args: Args) -> Result<Value> {
    let (low, high, is_single) = middle(vm, "median", args)?;
    if is_single {
        return Ok(low);
    }
    let sum = vm.binary(BinaryOp::Add, &low, &high)?;
    vm.binary(BinaryOp::Div, &sum, &Value::Int(2))
}

fn mode(vm: &mut Vm, args: Args) -> Result<Value> {
    let counts = Dict::default();
    for item in points(vm, "mode", args, 1)? {
        let seen = int_or(counts.get(vm, &item)?, 0)?;
        counts.insert(vm, item, Value::Int(seen + 1))?;
    }
    // Reversed, so that the first seen wins a tie.
    let commonest = counts.entries().into_iter().rev().max_by_key(|(_, count)| count.as_int().ok());
    Ok(commonest.map_or(Value::None, |(item, _)| item))
}

fn quantiles(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([data], [parts, method]) = args.bind("quantiles", ["data"], ["n", "method"])?;
    let (data, parts) = (at_least(vm, &data, 2)?, int_or(parts, 4)?);
    if parts < 1 {
        return Err(Error::new("StatisticsError", "n must be at least 1"));
    }
    vm.charge_items(parts as usize)?;
    let data = vm.sort(data)?;
    let count = data.len() as i64;
    // A cut lies at `(cut * step + shift) / parts`, counting the data from one.
    let (step, shift) = match str_or(&method, "exclusive")? {
        "exclusive" => (count + 1, 0),
        "inclusive" => (count - 1, parts),
        other => return Err(value_error(format!("unknown method '{other}'"))),
    };
    let cuts = (1..parts).map(|cut| {
        let position = cut * step + shift;
        let upper = (position / parts).clamp(1, count - 1);
        let weight = position - upper * parts;
        let below = vm.binary(BinaryOp::Mul, &data[upper as usize - 1], &Value::Int(parts - weight))?;
        let above = vm.binary(BinaryOp::Mul, &data[upper as usize], &Value::Int(weight))?;
        let sum = vm.binary(BinaryOp::Add, &below, &above)?;
        vm.binary(BinaryOp::Div, &sum, &Value::Int(parts))
    });
    cuts.collect::<Result<_>>().map(Value::list)
}
