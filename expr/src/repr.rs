//! `str`, `repr` and `ascii`.

use std::rc::Rc;

use unicode_general_category::{GeneralCategory as Category, get_general_category};

use crate::error::Result;
use crate::format::float_repr;
use crate::native::{Function, Vm};
use crate::value::Value;
use crate::{builtins, numbers};

pub fn is_printable(character: char) -> bool {
    use Category::*;
    character == ' '
        || !matches!(
            get_general_category(character),
            Control
                | Format
                | Surrogate
                | PrivateUse
                | Unassigned
                | SpaceSeparator
                | LineSeparator
                | ParagraphSeparator
        )
}

pub fn escape(character: char) -> String {
    match u32::from(character) {
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x10000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    }
}

impl Vm<'_> {
    pub fn str(&mut self, value: &Value) -> Result<String> {
        match value {
            Value::Str(text) => self.charge_bytes(text.len()).map(|()| text.to_string()),
            Value::Object(object) => self.nested(|vm| object.str(vm)),
            _ => self.repr(value),
        }
    }

    pub fn repr(&mut self, value: &Value) -> Result<String> {
        let mut out = String::new();
        self.write_repr(value, &mut Vec::new(), &mut out)?;
        Ok(out)
    }

    /// Applies `!s`, `!r` or `!a`.
    pub fn convert(&mut self, value: &Value, conversion: char) -> Result<String> {
        let text = if conversion == 's' { self.str(value)? } else { self.repr(value)? };
        if conversion != 'a' {
            return Ok(text);
        }
        self.charge_bytes(3 * text.len())?;
        Ok(text.chars().map(|c| if c.is_ascii() { c.into() } else { escape(c) }).collect())
    }

    /// `open` holds the containers being written, so that a cycle prints as `[...]`.
    fn write_repr(&mut self, value: &Value, open: &mut Vec<usize>, out: &mut String) -> Result<()> {
        let (address, start, end) = match value {
            Value::List(list) => (Rc::as_ptr(list).addr(), "[", "]"),
            Value::Tuple(tuple) => (Rc::as_ptr(tuple).addr(), "(", if tuple.len() == 1 { ",)" } else { ")" }),
            Value::Set(set) if set.len() == 0 => return self.append(out, "set()"),
            Value::Dict(dict) | Value::Set(dict) => (Rc::as_ptr(dict).addr(), "{", "}"),
            _ => {
                let text = self.leaf_repr(value)?;
                return self.append(out, &text);
            }
        };
        self.append(out, start)?;
        if open.contains(&address) {
            out.push_str("...");
        } else {
            open.push(address);
            for (at, item) in self.iterate(value)?.enumerate() {
                self.append(out, if at > 0 { ", " } else { "" })?;
                self.nested(|vm| vm.write_repr(&item, open, out))?;
                if let Value::Dict(dict) = value {
                    out.push_str(": ");
                    let entry = dict.get(self, &item)?.unwrap_or(Value::None);
                    self.nested(|vm| vm.write_repr(&entry, open, out))?;
                }
            }
            open.pop();
        }
        self.append(out, end)
    }

    fn leaf_repr(&mut self, value: &Value) -> Result<String> {
        self.charge_bytes(4 * value.weight())?;
        Ok(match value {
            Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
            Value::Int(number) => number.to_string(),
            Value::Big(number) => self.charge(value.weight()).and_then(|()| numbers::decimal(number))?,
            Value::Float(number) => float_repr(*number),
            Value::Str(text) => quoted(text.chars(), is_printable),
            Value::Bytes(bytes) => {
                format!("b{}", quoted(bytes.iter().map(|&byte| char::from(byte)), |c| matches!(c, ' '..='~')))
            }
            Value::Function(function) => match &**function {
                _ if let Some(class) = builtins::class_name(value) => format!("<class '{class}'>"),
                Function::Native(name, _) => format!("<built-in function {name}>"),
                Function::Method(_, name) => format!("<built-in method {name}>"),
                Function::Lambda(_) => "<function <lambda>>".into(),
            },
            Value::Object(object) => self.nested(|vm| object.repr(vm))?,
            _ => "None".into(),
        })
    }
}

fn quoted(characters: impl Iterator<Item = char> + Clone, printable: fn(char) -> bool) -> String {
    let has = |quote| characters.clone().any(|character| character == quote);
    let quote = if has('\'') && !has('"') { '"' } else { '\'' };
    let mut out = String::from(quote);
    for character in characters {
        match character {
            '\n' | '\r' | '\t' | '\\' => out.extend(character.escape_default()),
            _ if character == quote => out.extend(['\\', quote]),
            _ if printable(character) => out.push(character),
            _ => out.push_str(&escape(character)),
        }
    }
    out.push(quote);
    out
}
