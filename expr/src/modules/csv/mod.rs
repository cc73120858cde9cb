//! The `csv` module, whose readers take text.

mod dialect;
mod read;
mod settings;
mod sniff;
mod write;

use dialect::{Dialect, QUOTING};

use super::{Functions, function, given, input, list};
use crate::error::{Error, Result};
use crate::native::{Args, Object, Vm};
use crate::value::Value;

const FUNCTIONS: Functions = &[
    ("reader", reader),
    ("DictReader", dict_reader),
    ("Sniffer", |_, args| args.bind("Sniffer", [], []).map(|_| Value::object(sniff::Sniffer))),
    ("writer", write::writer),
    ("DictWriter", write::dict_writer),
    ("Error", |vm, args| vm.str(&args.bind("Error", ["message"], [])?.0[0]).map(Value::str)),
    ("get_dialect", |vm, args| {
        Dialect::of(vm, &args.bind("get_dialect", ["name"], [])?.0[0]).map(Value::object)
    }),
    ("register_dialect", settings::register_dialect),
    ("unregister_dialect", settings::unregister_dialect),
    ("list_dialects", settings::list_dialects),
    ("field_size_limit", settings::field_size_limit),
];

pub(super) fn member(name: &str) -> Option<Value> {
    let dialect = |name| Dialect::named(name).map(Value::object);
    match name {
        "excel" | "Dialect" => dialect("excel"),
        "excel_tab" => dialect("excel-tab"),
        "unix_dialect" => dialect("unix"),
        _ => QUOTING
            .iter()
            .position(|&known| known == name)
            .map(Value::size)
            .or_else(|| function(FUNCTIONS, name)),
    }
}

fn invalid(reason: &str) -> Box<Error> {
    Error::new("csv.Error", reason)
}

/// All is read at once, so a reader can be iterated again.
struct Reader {
    rows: Value,
    fieldnames: Option<Value>,
}

impl Object for Reader {
    fn type_name(&self) -> &'static str {
        "csv.reader"
    }

    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        Ok(self.fieldnames.clone().filter(|_| name == "fieldnames"))
    }

    fn items(&self, vm: &mut Vm) -> Result<Vec<Value>> {
        vm.items(&self.rows)
    }
}

fn rows(vm: &mut Vm, source: &Value, dialect: &Dialect) -> Result<Vec<Vec<Value>>> {
    if let Value::Str(_) = source {
        let source = input(vm, source)?;
        return read::rows(vm, source, dialect);
    }
    let mut joined = String::new();
    for line in vm.items(source)? {
        let line = line.as_str()?;
        super::append(vm, &mut joined, line)?;
        joined.extend((!line.ends_with('\n')).then_some('\n'));
    }
    read::rows(vm, &joined, dialect)
}

fn reader(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let options = Dialect::take_options(&mut args);
    let ([source], [dialect]) = args.bind("reader", ["data"], ["dialect"])?;
    let rows = rows(vm, &source, &Dialect::with(vm, dialect, options)?)?;
    let rows = list(vm, rows.into_iter().map(Value::list).collect())?;
    Ok(Value::object(Reader { rows, fieldnames: None }))
}

fn dict_reader(vm: &mut Vm, mut args: Args) -> Result<Value> {
    let options = Dialect::take_options(&mut args);
    let ([source], [names, rest_key, filler, dialect]) =
        args.bind("DictReader", ["data"], ["fieldnames", "restkey", "restval", "dialect"])?;
    let [rest_key, filler] = [rest_key, filler].map(|value| value.unwrap_or(Value::None));
    let mut rows = rows(vm, &source, &Dialect::with(vm, dialect, options)?)?.into_iter();
    let names = given(names).map(|names| vm.items(&names)).transpose()?.or_else(|| rows.next());
    let (keys, mut records) = (names.as_deref().unwrap_or_default(), Vec::new());
    for mut row in rows.filter(|row| !row.is_empty()) {
        let extra =
            (row.len() > keys.len()).then(|| (rest_key.clone(), Value::list(row.split_off(keys.len()))));
        row.resize(keys.len(), filler.clone());
        records.push(Value::dict(vm, keys.iter().cloned().zip(row).chain(extra))?);
    }
    let fieldnames = Some(names.map_or(Value::None, Value::list));
    Ok(Value::object(Reader { rows: list(vm, records)?, fieldnames }))
}
