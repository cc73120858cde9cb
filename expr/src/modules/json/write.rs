//! `json.dumps`, with Python's options and spacing.

use crate::error::{Result, type_error, value_error};
use crate::modules::{append, flag, given, pair, sort_by_key};
use crate::native::{Args, Vm};
use crate::value::Value;

pub fn dumps(vm: &mut Vm, args: Args) -> Result<Value> {
    let options = [
        "skipkeys",
        "ensure_ascii",
        "check_circular",
        "allow_nan",
        "indent",
        "separators",
        "default",
        "sort_keys",
    ];
    let ([value], [skip_keys, ascii, _, allow_nan, indent, separators, fallback, sort_keys]) =
        args.bind("dumps", ["obj"], options)?;
    let indent = match given(indent) {
        Some(Value::Str(text)) => Some(text.to_string()),
        Some(width) => {
            let width = width.as_int()?.max(0) as usize;
            vm.charge_bytes(width)?;
            Some(" ".repeat(width))
        }
        None => None,
    };
    let (comma, colon) = match given(separators) {
        Some(both) => pair(vm, &both)?,
        None => (Value::str(if indent.is_some() { "," } else { ", " }), Value::str(": ")),
    };
    let mut writer = Writer {
        out: String::new(),
        indent,
        comma: comma.as_str()?,
        colon: colon.as_str()?,
        fallback: given(fallback),
        skip_keys: flag(skip_keys, false),
        sort_keys: flag(sort_keys, false),
        ascii: flag(ascii, true),
        allow_nan: flag(allow_nan, true),
    };
    writer.value(vm, &value, 0)?;
    Ok(Value::str(writer.out))
}

struct Writer<'a> {
    out: String,
    indent: Option<String>,
    comma: &'a str,
    colon: &'a str,
    fallback: Option<Value>,
    skip_keys: bool,
    sort_keys: bool,
    ascii: bool,
    allow_nan: bool,
}

impl Writer<'_> {
    fn value(&mut self, vm: &mut Vm, value: &Value, depth: usize) -> Result<()> {
        if let Some(literal) = self.literal(vm, value)? {
            return append(vm, &mut self.out, &literal);
        }
        vm.nested(|vm| match value {
            Value::Str(text) => self.string(vm, text),
            Value::List(items) | Value::Tuple(items) => {
                let members = items.to_vec().into_iter().map(|item| (None, item)).collect();
                self.container(vm, ['[', ']'], members, depth)
            }
            Value::Dict(dict) => {
                let members = self.members(vm, dict.entries())?;
                self.container(vm, ['{', '}'], members, depth)
            }
            other => {
                let plain = if let Value::Object(object) = other { object.plain() } else { None };
                let stand_in = match (plain, &self.fallback) {
                    (Some(plain), _) => plain,
                    (None, Some(fallback)) => vm.call(fallback, Args::of(vec![other.clone()]))?,
                    _ => return Err(type_error(format!("'{}' is not JSON serializable", other.type_name()))),
                };
                self.value(vm, &stand_in, depth)
            }
        })
    }

    fn literal(&self, vm: &mut Vm, value: &Value) -> Result<Option<String>> {
        Ok(Some(match value {
            Value::None => "null".into(),
            Value::Bool(flag) => flag.to_string(),
            Value::Float(x) if !x.is_finite() && !self.allow_nan => {
                return Err(value_error("JSON has no NaN or infinity"));
            }
            Value::Float(x) if !x.is_finite() => x.to_string().replace("inf", "Infinity"),
            number if number.is_number() => vm.repr(number)?,
            _ => return Ok(None),
        }))
    }

    fn members(&self, vm: &mut Vm, entries: Vec<(Value, Value)>) -> Result<Vec<(Option<Value>, Value)>> {
        vm.charge(entries.len())?;
        let mut members = Vec::with_capacity(entries.len());
        for (key, value) in if self.sort_keys { sort_by_key(vm, entries)? } else { entries } {
            match self.literal(vm, &key)? {
                Some(literal) => members.push((Some(Value::str(literal)), value)),
                None if matches!(key, Value::Str(_)) => members.push((Some(key), value)),
                None if self.skip_keys => {}
                None => return Err(key.expected("a str, number, bool or None as a key")),
            }
        }
        Ok(members)
    }

    fn container(
        &mut self,
        vm: &mut Vm,
        brackets: [char; 2],
        members: Vec<(Option<Value>, Value)>,
        depth: usize,
    ) -> Result<()> {
        vm.charge_items(members.len())?;
        self.out.push(brackets[0]);
        for (at, (key, value)) in members.iter().enumerate() {
            if at > 0 {
                append(vm, &mut self.out, self.comma)?;
            }
            self.new_line(vm, depth + 1)?;
            if let Some(key) = key {
                self.string(vm, key.as_str()?)?;
                append(vm, &mut self.out, self.colon)?;
            }
            self.value(vm, value, depth + 1)?;
        }
        if !members.is_empty() {
            self.new_line(vm, depth)?;
        }
        self.out.push(brackets[1]);
        Ok(())
    }

    fn new_line(&mut self, vm: &mut Vm, depth: usize) -> Result<()> {
        let Some(indent) = &self.indent else { return Ok(()) };
        self.out.push('\n');
        (0..depth).try_for_each(|_| append(vm, &mut self.out, indent))
    }

    fn string(&mut self, vm: &mut Vm, text: &str) -> Result<()> {
        vm.charge_bytes(text.bytes().map(|byte| if (b' '..=b'~').contains(&byte) { 2 } else { 6 }).sum())?;
        let quoted = serde_json::to_string(text).map_err(value_error)?;
        if !self.ascii || quoted.bytes().max() <= Some(b'~') {
            self.out.push_str(&quoted);
            return Ok(());
        }
        for c in quoted.chars() {
            if self.ascii && c > '~' {
                self.out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                self.out.push(c);
            }
        }
        Ok(())
    }
}
