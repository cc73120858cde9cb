//! Binary and unary operators, by the types of their operands.

use num_traits::Signed;

use crate::error::{Result, type_error};
use crate::methods::sets;
use crate::native::{BinaryOp, UnaryOp, Vm};
use crate::value::Value;
use crate::{numbers, percent};

fn symbol(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => "+",
        BinaryOp::Sub => "-",
        BinaryOp::Mul => "*",
        BinaryOp::Div => "/",
        BinaryOp::FloorDiv => "//",
        BinaryOp::Mod => "%",
        BinaryOp::Pow => "**",
        BinaryOp::Shl => "<<",
        BinaryOp::Shr => ">>",
        BinaryOp::And => "&",
        BinaryOp::Or => "|",
        BinaryOp::Xor => "^",
    }
}

impl Vm<'_> {
    pub fn binary(&mut self, op: BinaryOp, a: &Value, b: &Value) -> Result<Value> {
        use BinaryOp::{Add, And, Mod, Mul, Or, Sub, Xor};
        let is_view = |value: &Value| value.is_set_like() && !matches!(value, Value::Set(_));
        let result = match (op, a, b) {
            _ if a.is_int() && b.is_int() => return numbers::integer_op(self, op, a, b),
            _ if a.is_number() && b.is_number() => numbers::float_op(op, a.as_float()?, b.as_float()?)?,
            (Add, Value::Str(x), Value::Str(y)) => {
                self.charge_bytes(x.len() + y.len())?;
                Some(Value::str([&**x, y].concat()))
            }
            (Add, Value::Bytes(x), Value::Bytes(y)) => {
                self.charge_bytes(x.len() + y.len())?;
                Some(Value::Bytes([&**x, y].concat().into()))
            }
            (Add, Value::List(x), Value::List(y)) | (Add, Value::Tuple(x), Value::Tuple(y)) => {
                self.charge_items(x.len() + y.len())?;
                let mut items = x.to_vec();
                items.extend(y.to_vec());
                Some(a.same_kind(items))
            }
            (Mul, sequence, count) | (Mul, count, sequence) if count.is_int() => {
                self.repeat(sequence, count)?
            }
            (Mod, Value::Str(template), _) => Some(Value::str(percent::format(self, template, b)?)),
            (Or, Value::Dict(_), Value::Dict(_)) => {
                let entries = [self.pairs(a)?, self.pairs(b)?];
                Some(Value::dict(self, entries.into_iter().flatten())?)
            }
            (And | Or | Sub | Xor, ..)
                if (a.is_set_like() && b.is_set_like()) || is_view(a) || is_view(b) =>
            {
                Some(sets::combine(self, op, a, b)?)
            }
            _ => None,
        };
        if let Some(result) = result {
            return Ok(result);
        }
        for (operand, other, reflected) in [(a, b, false), (b, a, true)] {
            if let Value::Object(object) = operand
                && let Some(result) = object.binary(self, op, other, reflected)?
            {
                return Ok(result);
            }
        }
        let (op, a, b) = (symbol(op), a.type_name(), b.type_name());
        Err(type_error(format!("unsupported operand types for {op}: '{a}' and '{b}'")))
    }

    fn repeat(&mut self, sequence: &Value, count: &Value) -> Result<Option<Value>> {
        let count = || count.as_int().map(|count| count.max(0) as usize);
        Ok(Some(match sequence {
            Value::Str(text) => {
                self.charge_bytes(text.len().saturating_mul(count()?))?;
                Value::str(text.repeat(count()?))
            }
            Value::Bytes(bytes) => {
                self.charge_bytes(bytes.len().saturating_mul(count()?))?;
                Value::Bytes(bytes.repeat(count()?).into())
            }
            Value::List(list) | Value::Tuple(list) => {
                let length = list.len().saturating_mul(count()?);
                self.charge_items(length)?;
                sequence.same_kind((0..length).filter_map(|at| list.get(at % list.len())).collect())
            }
            _ => return Ok(None),
        }))
    }

    pub fn unary(&mut self, op: UnaryOp, operand: &Value) -> Result<Value> {
        let result = match (op, operand) {
            (UnaryOp::Neg, Value::Float(number)) => Some(Value::Float(-number)),
            (UnaryOp::Pos, Value::Float(number)) => Some(Value::Float(*number)),
            (UnaryOp::Abs, Value::Float(number)) => Some(Value::Float(number.abs())),
            (UnaryOp::Neg, &Value::Int(number)) if number != i64::MIN => {
                self.charge(1)?;
                Some(Value::Int(-number))
            }
            (_, Value::Object(object)) => object.unary(op)?,
            _ if operand.is_int() => {
                self.charge_bytes(operand.weight())?;
                let number = operand.as_big()?;
                Some(Value::big(match op {
                    UnaryOp::Neg => -number,
                    UnaryOp::Pos => number,
                    UnaryOp::Invert => !number,
                    UnaryOp::Abs => number.abs(),
                }))
            }
            _ => None,
        };
        result.ok_or_else(|| operand.expected(if op == UnaryOp::Invert { "an integer" } else { "a number" }))
    }
}
