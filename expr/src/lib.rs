//! A sandboxed evaluator of Python 3.12 expressions, bounded in work and memory.

mod access;
mod budget;
mod builtins;
mod compare;
mod containers;
mod data;
mod error;
mod eval;
mod format;
mod iterables;
mod lower;
mod methods;
mod modules;
mod native;
mod numbers;
mod operators;
mod output;
mod percent;
mod repr;
mod source;
mod tree;
mod value;

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use budget::Vm;
pub use data::Data;
pub use error::Error;
use native::BinaryOp;
use tree::{Collection, Kind, Node};
use value::Value;

/// All that an evaluation can see of the world.
pub struct Env<'a> {
    /// Asked at most once for each name that is used. A name that it gives hides a built-in one.
    pub names: &'a dyn Fn(&str) -> Option<Data>,
    pub now_ms: i64,
    pub seed: u128,
    /// Evaluations that share this share one limit.
    pub spent: &'a Spent,
}

#[derive(Default)]
pub struct Spent {
    pub fuel: Cell<usize>,
    /// Whether the clock or the seed was read.
    pub chance: Cell<bool>,
}

/// A parsed expression or template, cheap to clone.
#[derive(Clone)]
pub struct Expr(Arc<Parsed>);

struct Parsed {
    text: String,
    root: Node,
    free_names: Vec<String>,
}

impl Expr {
    /// Parses a string of a task: `$ ` code, a legacy expression or a template.
    pub fn parse(text: &str) -> Result<Expr, Error> {
        source::parse(text).map(|parsed| Expr(Arc::new(parsed))).map_err(|error| *error)
    }

    /// Parses what is always an expression. A leading `$ ` is optional.
    pub fn parse_code(text: &str) -> Result<Expr, Error> {
        source::parse_code(text).map(|parsed| Expr(Arc::new(parsed))).map_err(|error| *error)
    }

    /// The names that are neither built in nor bound inside it, each once.
    pub fn free_names(&self) -> Vec<String> {
        self.0.free_names.clone()
    }

    /// Whether it is exactly `_`.
    pub fn is_identity(&self) -> bool {
        self.0.root.is_name("_")
    }

    /// Whether it is exactly `results + [_]`.
    pub fn is_append(&self) -> bool {
        let Kind::Binary(BinaryOp::Add, left, right) = &self.0.root.kind else { return false };
        let Kind::Display(Collection::List, items) = &right.kind else { return false };
        left.is_name("results") && matches!(&items[..], [item] if item.is_name("_"))
    }

    /// The text of a template with nothing to compute.
    pub fn plain_text(&self) -> Option<&str> {
        if let Kind::PlainText(text) = &self.0.root.kind { Some(text) } else { None }
    }

    /// The value, as compact JSON.
    pub fn eval(&self, env: &Env) -> Result<String, Error> {
        self.run(env, |vm, value| output::json(vm, &value))
    }

    pub fn eval_truth(&self, env: &Env) -> Result<bool, Error> {
        self.run(env, |_, value| Ok(value.truth()))
    }

    /// The items of any iterable value, as a JSON array.
    pub fn eval_items(&self, env: &Env) -> Result<String, Error> {
        self.run(env, |vm, value| {
            let items = Value::list(vm.items(&value)?);
            output::json(vm, &items)
        })
    }

    fn run<T>(&self, env: &Env, finish: impl FnOnce(&mut Vm, Value) -> error::Result<T>) -> Result<T, Error> {
        let Parsed { text, root, .. } = &*self.0;
        let mut vm = Vm::new(env, text);
        let value = vm.eval(root, &None).map_err(|error| *error)?;
        finish(&mut vm, value).map_err(|error| *error.at(text, root.span.clone()))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expr").field(&self.0.text).finish()
    }
}
