//! The state of one evaluation: what it may still spend, its clock and its randomness.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use crate::Env;
use crate::error::{Error, Result};
use crate::eval::Frame;
use crate::value::Value;

const FUEL: usize = 20_000_000;
/// Counts all that is ever allocated, so nothing has to be given back.
const MEMORY: usize = 512 << 20;
const MAX_DEPTH: usize = 1000;
const BYTES_PER_FUEL: usize = 64;
const BYTES_PER_ITEM: usize = 48;

pub struct Vm<'a> {
    pub(crate) env: &'a Env<'a>,
    /// The text that spans refer to.
    pub(crate) source: &'a str,
    /// Names already looked up, by id, so that a mutation is seen by later reads.
    pub(crate) globals: Vec<Option<Value>>,
    /// What modules have been told to remember.
    pub(crate) settings: BTreeMap<String, Value>,
    /// Containers that may be part of a cycle, which counting references would never free.
    pub(crate) mutated: Vec<Value>,
    /// Frames that a lambda refers to, for the same reason.
    pub(crate) captured: Vec<Rc<Frame>>,
    /// The last long string found to be ASCII, so that indexing it in a loop does not rescan it.
    pub(crate) known_ascii: Option<Arc<str>>,
    memory: usize,
    depth: usize,
    random: u128,
}

/// Runs one level of a recursion, on a new stack segment if the thread's is nearly used up.
pub fn with_stack<T>(run: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 2 << 20, run)
}

impl<'a> Vm<'a> {
    pub fn new(env: &'a Env<'a>, source: &'a str) -> Vm<'a> {
        let (globals, settings, mutated, captured, known_ascii) = Default::default();
        Vm {
            env,
            source,
            globals,
            settings,
            mutated,
            captured,
            known_ascii,
            memory: MEMORY,
            depth: 0,
            random: env.seed,
        }
    }

    /// Charges for work. One unit is about one step of the evaluator.
    pub fn charge(&mut self, fuel: usize) -> Result<()> {
        let spent = self.env.spent.fuel.get().saturating_add(fuel);
        self.env.spent.fuel.set(spent);
        if spent > FUEL { Err(Error::new("TimeoutError", "the expression ran out of fuel")) } else { Ok(()) }
    }

    /// Charges for reading this many bytes.
    pub fn charge_scan(&mut self, bytes: usize) -> Result<()> {
        self.charge(1 + bytes / BYTES_PER_FUEL)
    }

    /// Charges memory and fuel for bytes about to be allocated.
    pub fn charge_bytes(&mut self, bytes: usize) -> Result<()> {
        let left = self.memory.checked_sub(bytes);
        self.memory = left.ok_or_else(|| Error::new("MemoryError", "the expression ran out of memory"))?;
        self.charge_scan(bytes)
    }

    /// Charges memory and fuel for values about to be put in a container.
    pub fn charge_items(&mut self, count: usize) -> Result<()> {
        self.charge_bytes(count.saturating_add(2).saturating_mul(BYTES_PER_ITEM))
    }

    pub fn append(&mut self, text: &mut String, part: &str) -> Result<()> {
        self.charge_bytes(part.len())?;
        text.push_str(part);
        Ok(())
    }

    pub fn new_str(&mut self, text: &str) -> Result<Value> {
        self.charge_bytes(text.len() + BYTES_PER_ITEM)?;
        Ok(Value::str(text))
    }

    /// Charges for a step one level down, and bounds the depth.
    pub fn descend(&mut self) -> Result<()> {
        self.charge(1)?;
        if self.depth >= MAX_DEPTH {
            return Err(Error::new("RecursionError", "maximum recursion depth exceeded"));
        }
        Ok(())
    }

    /// Runs one level of a recursion. It charges fuel, bounds the depth and keeps the stack safe.
    pub fn nested<T>(&mut self, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.descend()?;
        self.depth += 1;
        let result = with_stack(|| run(self));
        self.depth -= 1;
        result
    }

    /// Milliseconds since 1970, the same throughout an evaluation.
    pub fn now_ms(&self) -> i64 {
        self.env.spent.chance.set(true);
        self.env.now_ms
    }

    /// The next 64 bits of a sequence that depends on the seed alone.
    pub fn random(&mut self) -> u64 {
        const ODD: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;
        self.env.spent.chance.set(true);
        self.random = self.random.wrapping_add(1).wrapping_mul(ODD);
        ((self.random ^ (self.random >> 64)).wrapping_mul(ODD) >> 64) as u64
    }
}

impl Drop for Vm<'_> {
    fn drop(&mut self) {
        self.captured.iter().for_each(|frame| frame.clear());
        for container in self.mutated.drain(..) {
            match container {
                Value::List(list) => drop(std::mem::take(&mut *list.edit())),
                Value::Dict(dict) => drop(std::mem::take(&mut *dict.edit())),
                _ => {}
            }
        }
    }
}
