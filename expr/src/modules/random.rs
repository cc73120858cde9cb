//! The `random` module, which draws only on the evaluation's seed.

use num_bigint::BigInt;

use super::{Functions, function, list};
use crate::error::{Error, Result, value_error};
use crate::native::{Args, Vm};
use crate::value::Value;

pub(super) fn member(name: &str) -> Option<Value> {
    const ALL: Functions =
        &[("choice", choice), ("sample", sample), ("randint", randint), ("random", random)];
    function(ALL, name)
}

fn below(vm: &mut Vm, bound: usize) -> usize {
    ((u128::from(vm.random()) * bound as u128) >> 64) as usize
}

fn population(vm: &mut Vm, value: &Value) -> Result<Vec<Value>> {
    match value {
        Value::Dict(_) | Value::Set(_) => Err(value.expected("a sequence")),
        _ => vm.items(value),
    }
}

fn choice(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([sequence], []) = args.bind("choice", ["seq"], [])?;
    let items = population(vm, &sequence)?;
    let chosen = items.get(below(vm, items.len())).cloned();
    chosen.ok_or_else(|| Error::new("IndexError", "cannot choose from an empty sequence"))
}

fn sample(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([sequence, count], []) = args.bind("sample", ["population", "k"], [])?;
    let mut items = population(vm, &sequence)?;
    let count = usize::try_from(count.as_int()?).ok().filter(|&count| count <= items.len());
    let count = count.ok_or_else(|| value_error("the sample is negative or larger than the population"))?;
    let chosen = (0..count).map(|_| items.swap_remove(below(vm, items.len()))).collect();
    list(vm, chosen)
}

fn randint(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([low, high], []) = args.bind("randint", ["a", "b"], [])?;
    let (low, high) = (low.as_big()?, high.as_big()?);
    if high < low {
        return Err(value_error("empty range for randint()"));
    }
    let width: BigInt = high - &low + 1;
    // Spare words make the bias negligible.
    let words = width.bits() as usize / 32 + 4;
    vm.charge(words.saturating_mul(words) / 64)?;
    let draw = BigInt::new(num_bigint::Sign::Plus, (0..words).map(|_| vm.random() as u32).collect());
    Ok(Value::big(low + ((draw * width) >> (words * 32))))
}

fn random(vm: &mut Vm, args: Args) -> Result<Value> {
    args.bind("random", [], [])?;
    Ok(Value::Float((vm.random() >> 11) as f64 / (1_u64 << 53) as f64))
}
