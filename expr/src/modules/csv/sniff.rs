//! Guesses a sample's dialect, and whether it has a header.

use super::dialect::Dialect;
use super::{invalid, read};
use crate::error::Result;
use crate::modules::{given, input, str_or};
use crate::native::{Args, Object, Vm, no_attribute};
use crate::value::Value;

const LIKELY_DELIMITERS: &str = ",\t;| :";

pub(super) struct Sniffer;

impl Object for Sniffer {
    fn type_name(&self) -> &'static str {
        "Sniffer"
    }

    fn call_method(&self, vm: &mut Vm, name: &str, args: Args) -> Result<Value> {
        if !matches!(name, "sniff" | "has_header") {
            return Err(no_attribute(self.type_name(), name));
        }
        let ([sample], [delimiters]) = args.bind(name, ["sample"], ["delimiters"])?;
        let (dialect, rows) = sniff(vm, &sample, str_or(&given(delimiters), LIKELY_DELIMITERS)?)?;
        Ok(if name == "sniff" { Value::object(dialect) } else { Value::Bool(has_header(&rows)) })
    }
}

/// Takes the first delimiter that gives nine rows in ten the same width.
fn sniff(vm: &mut Vm, sample: &Value, delimiters: &str) -> Result<(Dialect, Vec<Vec<Value>>)> {
    for delimiter in delimiters.chars() {
        let sample = input(vm, sample)?;
        let skip_space = sample.split(delimiter).skip(1).all(|after| after.starts_with(' '));
        let dialect = Dialect { delimiter, skip_space, ..Dialect::default() };
        let mut rows = read::rows(vm, sample, &dialect)?;
        rows.retain(|row| !row.is_empty());
        let (width, count) = (rows.first().map_or(0, Vec::len), rows.len());
        rows.retain(|row| row.len() == width);
        if width > 1 && rows.len() * 10 >= count * 9 {
            return Ok((dialect, rows));
        }
    }
    Err(invalid("could not determine the delimiter"))
}

/// A column that is all numbers, or all of one length, votes for a header if its first cell differs.
fn has_header(rows: &[Vec<Value>]) -> bool {
    let Some((header, body)) = rows.split_first() else { return false };
    let shape = |cell: &Value| cell.as_str().ok().filter(|cell| cell.parse::<f64>().is_err()).map(str::len);
    let votes = header.iter().enumerate().filter_map(|(column, title)| {
        let mut shapes = body.iter().take(21).map(|row| shape(&row[column]));
        let usual = shapes.next()?;
        shapes.all(|other| other == usual).then(|| if shape(title) == usual { -1 } else { 1 })
    });
    votes.sum::<i64>() > 0
}
