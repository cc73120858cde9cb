//! The options that describe a kind of CSV.

use super::invalid;
use crate::error::{Result, type_error};
use crate::native::{Args, Object, Vm};
use crate::value::Value;

pub(super) const NAMED: [&str; 3] = ["excel", "excel-tab", "unix"];
/// In the order of their numbers.
pub(super) const QUOTING: [&str; 6] =
    ["QUOTE_MINIMAL", "QUOTE_ALL", "QUOTE_NONNUMERIC", "QUOTE_NONE", "QUOTE_STRINGS", "QUOTE_NOTNULL"];
const OPTIONS: [&str; 8] = [
    "delimiter",
    "quotechar",
    "escapechar",
    "doublequote",
    "skipinitialspace",
    "strict",
    "quoting",
    "lineterminator",
];

#[derive(Clone)]
pub(super) struct Dialect {
    pub delimiter: char,
    pub quote: Option<char>,
    pub escape: Option<char>,
    pub double_quote: bool,
    pub skip_space: bool,
    pub strict: bool,
    pub quoting: &'static str,
    pub line_end: Value,
}

impl Default for Dialect {
    fn default() -> Dialect {
        Dialect {
            delimiter: ',',
            quote: Some('"'),
            escape: None,
            double_quote: true,
            skip_space: false,
            strict: false,
            quoting: "QUOTE_MINIMAL",
            line_end: Value::str("\r\n"),
        }
    }
}

impl Dialect {
    pub fn named(name: &str) -> Option<Dialect> {
        match name {
            "excel" => Some(Dialect::default()),
            "excel-tab" => Some(Dialect { delimiter: '\t', ..Dialect::default() }),
            "unix" => {
                Some(Dialect { quoting: "QUOTE_ALL", line_end: Value::str("\n"), ..Dialect::default() })
            }
            _ => None,
        }
    }

    pub fn of(vm: &Vm, value: &Value) -> Result<Dialect> {
        let dialect =
            value.downcast().cloned().or_else(|| super::settings::registered(vm, value.as_str().ok()?));
        dialect.ok_or_else(|| invalid("unknown dialect"))
    }

    pub fn take_options(args: &mut Args) -> Vec<(&'static str, Value)> {
        OPTIONS.into_iter().filter_map(|name| Some((name, args.take(name)?))).collect()
    }

    pub fn with(vm: &Vm, base: Option<Value>, options: Vec<(&str, Value)>) -> Result<Dialect> {
        let mut dialect = base.map_or_else(|| Ok(Dialect::default()), |base| Dialect::of(vm, &base))?;
        for (name, value) in options {
            let character =
                || value.as_str()?.parse().map_err(|_| type_error(format!("{name} must be one character")));
            let optional = || (!value.is_none()).then(character).transpose();
            match name {
                "delimiter" => dialect.delimiter = character()?,
                "quotechar" => dialect.quote = optional()?,
                "escapechar" => dialect.escape = optional()?,
                "doublequote" => dialect.double_quote = value.truth(),
                "skipinitialspace" => dialect.skip_space = value.truth(),
                "strict" => dialect.strict = value.truth(),
                "quoting" => {
                    let quoting = QUOTING.get(value.as_int()? as usize);
                    dialect.quoting = quoting.ok_or_else(|| type_error("bad quoting value"))?;
                }
                _ => dialect.line_end = Value::str(value.as_str()?),
            }
        }
        Ok(dialect)
    }
}

impl Object for Dialect {
    fn type_name(&self) -> &'static str {
        "Dialect"
    }

    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        let character = |c: Option<char>| c.map_or(Value::None, |c| Value::str(c.to_string()));
        Ok(Some(match name {
            "delimiter" => character(Some(self.delimiter)),
            "quotechar" => character(self.quote),
            "escapechar" => character(self.escape),
            "doublequote" => Value::Bool(self.double_quote),
            "skipinitialspace" => Value::Bool(self.skip_space),
            "strict" => Value::Bool(self.strict),
            "quoting" => return Ok(super::member(self.quoting)),
            "lineterminator" => self.line_end.clone(),
            _ => return Ok(None),
        }))
    }

    fn call(&self, _vm: &mut Vm, args: Args) -> Result<Value> {
        args.bind("Dialect", [], []).map(|_| Value::object(self.clone()))
    }
}
