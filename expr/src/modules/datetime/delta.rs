//! `timedelta`: a length of time in microseconds.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Float, Signed, ToPrimitive, Zero};

use crate::error::{Error, Result, value_error};
use crate::native::{Args, BinaryOp, Object, UnaryOp, Vm, no_attribute};
use crate::numbers::divide;
use crate::value::Value;

pub(super) const SECOND: i128 = 1_000_000;
pub(super) const DAY: i128 = 86_400 * SECOND;
pub(super) const RANGE: std::ops::Range<i128> = -999_999_999 * DAY..1_000_000_000 * DAY;

pub(super) struct Delta(pub i128);

/// A number as an exact numerator and denominator.
fn ratio(number: &Value) -> Result<(BigInt, BigInt)> {
    let x = number.as_float()?;
    if number.is_int() {
        return Ok((number.as_big()?, 1.into()));
    } else if !x.is_finite() {
        return Err(value_error("a time must be finite"));
    }
    let (mantissa, exponent, sign) = x.integer_decode();
    Ok(((BigInt::from(mantissa) * sign) << exponent.max(0), BigInt::from(1) << (-exponent).max(0)))
}

fn divided_by_zero() -> Box<Error> {
    Error::new("ZeroDivisionError", "division of a timedelta by zero")
}

fn round_half_even(numerator: BigInt, denominator: BigInt) -> Result<BigInt> {
    if denominator.is_zero() {
        return Err(divided_by_zero());
    }
    let (floor, remainder) = numerator.div_mod_floor(&denominator);
    let rounds_up = (remainder.abs() * 2_u8 + u8::from(floor.is_odd())) > denominator.abs();
    Ok(floor + u8::from(rounds_up))
}

impl Delta {
    fn new(micros: impl ToPrimitive) -> Result<Delta> {
        let micros = micros.to_i128().filter(|micros| RANGE.contains(micros));
        micros.map(Delta).ok_or_else(|| Error::new("OverflowError", "timedelta out of range"))
    }

    pub fn construct(args: Args) -> Result<Delta> {
        let names = ["days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks"];
        let units = [DAY, SECOND, 1, 1000, 60 * SECOND, 3600 * SECOND, 7 * DAY];
        let (mut total, mut divisor) = (BigInt::ZERO, BigInt::from(1));
        for (amount, unit) in args.bind("timedelta", [], names)?.1.iter().zip(units) {
            let Some(amount) = amount else { continue };
            let (numerator, denominator) = ratio(amount)?;
            total = total * &denominator + numerator * unit * &divisor;
            divisor *= denominator;
        }
        Delta::new(round_half_even(total, divisor)?)
    }

    pub fn times(&self, factor: &Value) -> Result<Delta> {
        let (numerator, denominator) = ratio(factor)?;
        Delta::new(round_half_even(numerator * self.0, denominator)?)
    }

    pub fn total_seconds(&self) -> Result<Value> {
        divide(&self.0.into(), &SECOND.into()).map(Value::Float)
    }

    fn parts(&self) -> [(&'static str, i128); 3] {
        let (days, rest) = self.0.div_mod_floor(&DAY);
        [("days", days), ("seconds", rest / SECOND), ("microseconds", rest % SECOND)]
    }
}

impl Object for Delta {
    fn type_name(&self) -> &'static str {
        "timedelta"
    }

    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        Ok(self.parts().into_iter().find(|part| part.0 == name).map(|part| Value::Int(part.1 as i64)))
    }

    fn call_method(&self, _vm: &mut Vm, name: &str, args: Args) -> Result<Value> {
        match name {
            "total_seconds" => args.bind(name, [], []).and_then(|_| self.total_seconds()),
            _ => Err(no_attribute(self.type_name(), name)),
        }
    }

    fn repr(&self, _vm: &mut Vm) -> Result<String> {
        let parts = self.parts().into_iter().filter(|part| part.1 != 0);
        let parts: Vec<String> = parts.map(|(name, amount)| format!("{name}={amount}")).collect();
        Ok(format!("datetime.timedelta({})", if parts.is_empty() { "0".into() } else { parts.join(", ") }))
    }

    fn str(&self, _vm: &mut Vm) -> Result<String> {
        let [days, seconds, micros] = self.parts().map(|part| part.1);
        let days = match days {
            0 => String::new(),
            1 | -1 => format!("{days} day, "),
            _ => format!("{days} days, "),
        };
        let fraction = if micros == 0 { String::new() } else { format!(".{micros:06}") };
        Ok(format!("{days}{}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60))
    }

    fn truth(&self) -> bool {
        self.0 != 0
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast::<Delta>()?.0))
    }

    fn hash_key(&self) -> Option<String> {
        Some(self.0.to_string())
    }

    fn binary(&self, _vm: &mut Vm, op: BinaryOp, other: &Value, reflected: bool) -> Result<Option<Value>> {
        use BinaryOp::{Add, Div, FloorDiv, Mod, Mul, Sub};
        let delta = match (op, other.downcast::<Delta>().map(|other| other.0)) {
            (Mul, None) if other.is_number() => self.times(other),
            _ if reflected => return Ok(None),
            (Div | FloorDiv | Mod, _) if !other.truth() => Err(divided_by_zero()),
            (Add, Some(other)) => Delta::new(self.0 + other),
            (Sub, Some(other)) => Delta::new(self.0 - other),
            (Mod, Some(other)) => Delta::new(self.0.mod_floor(&other)),
            (Div, Some(other)) => {
                return divide(&self.0.into(), &other.into()).map(|x| Some(Value::Float(x)));
            }
            (FloorDiv, Some(other)) => {
                return Ok(Some(Value::big(Integer::div_floor(&self.0, &other).into())));
            }
            (FloorDiv, None) if other.is_int() => {
                Delta::new(BigInt::from(self.0).div_floor(&other.as_big()?))
            }
            (Div, None) if other.is_number() => {
                let (numerator, denominator) = ratio(other)?;
                Delta::new(round_half_even(denominator * self.0, numerator)?)
            }
            _ => return Ok(None),
        };
        delta.map(|delta| Some(Value::object(delta)))
    }

    fn unary(&self, op: UnaryOp) -> Result<Option<Value>> {
        let micros = match op {
            UnaryOp::Neg => -self.0,
            UnaryOp::Pos => self.0,
            UnaryOp::Abs => self.0.abs(),
            UnaryOp::Invert => return Ok(None),
        };
        Delta::new(micros).map(|delta| Some(Value::object(delta)))
    }
}
