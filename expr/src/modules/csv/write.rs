//! CSV writers. They have no file, so as in Julep only the length of a written row can be seen.

use super::dialect::Dialect;
use super::invalid;
use crate::error::{Result, value_error};
use crate::native::{Args, Object, Vm, no_attribute};
use crate::value::Value;

struct Writer {
    dialect: Dialect,
    /// Only for rows that are dicts.
    columns: Option<Columns>,
}

struct Columns {
    names: Vec<Value>,
    filler: Value,
    ignores_extras: bool,
}

pub(super) fn writer(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let options = Dialect::take_options(&mut args);
    let (_, [dialect]) = args.bind("writer", ["data"], ["dialect"])?;
    Ok(Value::object(Writer { dialect: Dialect::with(vm, dialect, options)?, columns: None }))
}

pub(super) fn dict_writer(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let options = Dialect::take_options(&mut args);
    let ([_, names], [filler, extras, dialect]) =
        args.bind("DictWriter", ["data", "fieldnames"], ["restval", "extrasaction", "dialect"])?;
    let ignores_extras = crate::modules::str_or(&extras, "raise")? == "ignore";
    let columns = Columns { names: vm.items(&names)?, filler: filler.unwrap_or(Value::None), ignores_extras };
    Ok(Value::object(Writer { dialect: Dialect::with(vm, dialect, options)?, columns: Some(columns) }))
}

impl Writer {
    fn row(&self, vm: &mut Vm, row: &Value) -> Result<Value> {
        let Some(columns) = &self.columns else {
            let cells = vm.items(row)?;
            return self.length(vm, &cells);
        };
        let Value::Dict(row) = row else { return Err(row.expected("a dict")) };
        let cells = columns.names.iter().map(|name| row.get(vm, name)).collect::<Result<Vec<_>>>()?;
        if !columns.ignores_extras && cells.iter().flatten().count() < row.len() {
            return Err(value_error("the dict has keys that are not in fieldnames"));
        }
        let cells: Vec<_> = cells.into_iter().map(|cell| cell.unwrap_or(columns.filler.clone())).collect();
        self.length(vm, &cells)
    }

    fn length(&self, vm: &mut Vm, cells: &[Value]) -> Result<Value> {
        let dialect = &self.dialect;
        let line_end = crate::modules::input(vm, &dialect.line_end)?.chars().count();
        let mut length = cells.len().saturating_sub(1) + line_end;
        for cell in cells {
            let text = if cell.is_none() { String::new() } else { vm.str(cell)? };
            vm.charge(1 + text.len() / 16)?;
            let quotes = text.chars().filter(|&c| Some(c) == dialect.quote).count();
            let breaks = text.matches([dialect.delimiter, '\r', '\n']).count();
            let is_quoted = match dialect.quoting {
                "QUOTE_NONE" if quotes + breaks > 0 && dialect.escape.is_none() => {
                    return Err(invalid("a field needs escaping, but there is no escapechar"));
                }
                "QUOTE_NONE" => {
                    length += breaks;
                    false
                }
                "QUOTE_MINIMAL" => quotes + breaks > 0 || (text.is_empty() && cells.len() == 1),
                "QUOTE_NONNUMERIC" => !cell.is_number(),
                "QUOTE_STRINGS" => cell.as_str().is_ok(),
                "QUOTE_NOTNULL" => !cell.is_none(),
                _ => true,
            };
            length += text.chars().count() + quotes + 2 * usize::from(is_quoted);
        }
        Ok(Value::size(length))
    }
}

impl Object for Writer {
    fn type_name(&self) -> &'static str {
        "csv.writer"
    }

    fn call_method(&self, vm: &mut Vm, name: &str, args: Args) -> Result<Value> {
        match (name, &self.columns) {
            ("writerow", _) => self.row(vm, &args.bind(name, ["row"], [])?.0[0]),
            ("writerows", _) => {
                let rows = vm.items(&args.bind(name, ["rows"], [])?.0[0])?;
                rows.iter().try_fold(Value::None, |none, row| self.row(vm, row).map(|_| none))
            }
            ("writeheader", Some(columns)) => self.length(vm, &columns.names),
            _ => Err(no_attribute(self.type_name(), name)),
        }
    }
}
