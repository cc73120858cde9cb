//! Reads JSON as Python does, which admits `NaN`, `Infinity` and integers of any size.

use crate::error::{Error, Result};
use crate::modules::{integer, list, text};
use crate::native::Vm;
use crate::numbers::json_number_is_float;
use crate::value::Value;

pub(super) fn document(vm: &mut Vm, source: &str, raw_controls: bool) -> Result<Value> {
    let mut reader = Reader { source, rest: source, raw_controls };
    let value = reader.value(vm)?;
    reader.skip_space();
    if reader.rest.is_empty() { Ok(value) } else { Err(reader.expected("the end")) }
}

struct Reader<'a> {
    source: &'a str,
    rest: &'a str,
    /// Whether strings may hold unescaped control characters, as models often write them.
    raw_controls: bool,
}

impl Reader<'_> {
    fn expected(&self, what: &str) -> Box<Error> {
        let read = &self.source[..self.source.len() - self.rest.len()];
        let line = read.split('\n').count();
        let column = read.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Error::new("JSONDecodeError", format!("expected {what} at line {line}, column {column}"))
    }

    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, token: &str) -> Result<()> {
        self.skip_space();
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("'{token}'"))) }
    }

    fn value(&mut self, vm: &mut Vm) -> Result<Value> {
        self.skip_space();
        if self.eat("\"") {
            text(vm, self.string()?)
        } else if self.eat("[") {
            let items = self.separated(vm, "]", Self::value)?;
            list(vm, items)
        } else if self.eat("{") {
            let entries = self.separated(vm, "}", Self::entry)?;
            Value::dict(vm, entries)
        } else {
            let words = [
                ("null", Value::None),
                ("true", Value::Bool(true)),
                ("false", Value::Bool(false)),
                ("NaN", Value::Float(f64::NAN)),
                ("Infinity", Value::Float(f64::INFINITY)),
                ("-Infinity", Value::Float(f64::NEG_INFINITY)),
            ];
            words.into_iter().find(|word| self.eat(word.0)).map_or_else(|| self.number(), |word| Ok(word.1))
        }
    }

    fn separated<T>(
        &mut self,
        vm: &mut Vm,
        close: &str,
        item: fn(&mut Self, &mut Vm) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            self.skip_space();
            if self.eat(close) {
                return Ok(items);
            }
            if !items.is_empty() {
                self.require(",")?;
            }
            items.push(vm.nested(|vm| item(self, vm))?);
        }
    }

    fn entry(&mut self, vm: &mut Vm) -> Result<(Value, Value)> {
        self.require("\"")?;
        let key = text(vm, self.string()?)?;
        self.require(":")?;
        Ok((key, self.value(vm)?))
    }

    fn number(&mut self) -> Result<Value> {
        let rest = self.rest.trim_start_matches(|c| matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'));
        let token = &self.rest[..self.rest.len() - rest.len()];
        let is_float = json_number_is_float(token).ok_or_else(|| self.expected("a value"))?;
        self.rest = rest;
        if is_float {
            token.parse().map(Value::Float).map_err(|_| self.expected("a number"))
        } else {
            token.parse().map(Value::Int).or_else(|_| integer(token, 10).map(Value::big))
        }
    }

    fn string(&mut self) -> Result<String> {
        let mut out = String::new();
        loop {
            let plain = self.rest.find(|c| c == '"' || c == '\\' || (c < ' ' && !self.raw_controls));
            let (plain, rest) = self.rest.split_at(plain.unwrap_or(self.rest.len()));
            out.push_str(plain);
            self.rest = rest;
            if self.eat("\"") {
                return Ok(out);
            } else if self.rest.starts_with("\\u") {
                let units: Vec<u16> = std::iter::from_fn(|| self.code_unit()).collect();
                if units.is_empty() {
                    return Err(self.expected("four hexadecimal digits"));
                }
                out.push_str(&String::from_utf16_lossy(&units));
            } else if self.eat("\\") {
                let mut escapes =
                    ["\"", "\\", "/", "b", "f", "n", "r", "t"].iter().zip("\"\\/\x08\x0c\n\r\t".chars());
                out.push(
                    escapes.find(|escape| self.eat(escape.0)).ok_or_else(|| self.expected("an escape"))?.1,
                );
            } else {
                return Err(self.expected("a closing quote"));
            }
        }
    }

    fn code_unit(&mut self) -> Option<u16> {
        let (digits, rest) = self.rest.strip_prefix("\\u")?.split_at_checked(4)?;
        let unit = u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
        self.rest = rest;
        Some(unit)
    }
}
