//! Splits CSV into rows. Blank lines are empty rows, and quoting can decide a field's type.

use std::iter::Peekable;
use std::str::Chars;

use super::dialect::Dialect;
use super::invalid;
use crate::error::{Result, value_error};
use crate::modules::text;
use crate::native::Vm;
use crate::value::Value;

pub(super) fn rows(vm: &mut Vm, source: &str, dialect: &Dialect) -> Result<Vec<Vec<Value>>> {
    let (mut rest, mut rows) = (source.chars().peekable(), Vec::new());
    while let Some(&first) = rest.peek() {
        let mut row = Vec::new();
        let mut has_more = !matches!(first, '\r' | '\n');
        while has_more {
            row.push(field(vm, &mut rest, dialect)?);
            has_more = rest.next_if_eq(&dialect.delimiter).is_some();
        }
        rest.next_if_eq(&'\r');
        rest.next_if_eq(&'\n');
        vm.charge_items(row.len())?;
        rows.push(row);
    }
    Ok(rows)
}

fn field(vm: &mut Vm, rest: &mut Peekable<Chars>, dialect: &Dialect) -> Result<Value> {
    while dialect.skip_space && rest.next_if_eq(&' ').is_some() {}
    let is_quote = |c: &char| Some(*c) == dialect.quote && dialect.quoting != "QUOTE_NONE";
    let was_quoted = rest.next_if(is_quote).is_some();
    let (mut in_quotes, mut out) = (was_quoted, String::new());
    while let Some(c) = rest.next_if(|&c| in_quotes || !(c == dialect.delimiter || c == '\r' || c == '\n')) {
        if dialect.strict && was_quoted && !in_quotes {
            return Err(invalid("a delimiter must follow a closing quote"));
        } else if Some(c) == dialect.escape {
            out.push(rest.next().unwrap_or('\n'));
        } else if in_quotes && is_quote(&c) && !(dialect.double_quote && rest.next_if(is_quote).is_some()) {
            in_quotes = false;
        } else {
            out.push(c);
        }
    }
    if dialect.strict && in_quotes {
        return Err(invalid("unexpected end of data"));
    }
    if out.chars().count() as i64 > super::settings::field_limit(vm)? {
        return Err(invalid("a field is larger than the limit"));
    }
    if dialect.quoting == "QUOTE_NONNUMERIC" && !was_quoted && !out.is_empty() {
        vm.charge_items(0)?;
        return out
            .trim()
            .parse()
            .map(Value::Float)
            .map_err(|_| value_error(format!("'{out}' is not a number")));
    }
    text(vm, out)
}
