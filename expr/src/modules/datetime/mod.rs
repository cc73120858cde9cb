//! The `datetime` and `time` modules. The local zone is UTC.

mod class;
mod delta;
mod methods;
mod moment;
mod parse;
mod print;
mod zone;

use class::Class;
use moment::{Kind, Moment};
use zone::Zone;

use super::record::Record;
use super::{Functions, function};
use crate::error::{Result, value_error};
use crate::native::{Args, Vm};
use crate::value::Value;

const TIME_FIELDS: [&str; 9] =
    ["tm_year", "tm_mon", "tm_mday", "tm_hour", "tm_min", "tm_sec", "tm_wday", "tm_yday", "tm_isdst"];

pub(super) fn member(name: &str) -> Option<Value> {
    Some(match name {
        "datetime" => Value::object(Class::Moment(Kind::DateTime)),
        "date" => Value::object(Class::Moment(Kind::Date)),
        "time" => Value::object(Class::Moment(Kind::Time)),
        "timedelta" => Value::object(Class::Delta),
        "timezone" => Value::object(Class::Zone),
        "UTC" => Value::object(Zone::UTC),
        _ => return None,
    })
}

pub(super) fn time_member(name: &str) -> Option<Value> {
    const ALL: Functions = &[
        ("time", |vm, args| args.bind("time", [], []).map(|_| Value::Float(vm.now_ms() as f64 / 1e3))),
        ("strftime", strftime),
        ("strptime", strptime),
    ];
    function(ALL, name)
}

pub(super) fn date_from_iso(text: &str) -> Option<Value> {
    Moment::from_iso(Kind::Date, text).map(Value::object)
}

pub(super) fn datetime_from_iso(text: &str) -> Option<Value> {
    Moment::from_iso(Kind::DateTime, text).map(Value::object)
}

fn strftime(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([format], [parts]) = args.bind("strftime", ["format"], ["t"])?;
    let mut moment = Moment::now(vm, Some(Zone::UTC))?;
    if let Some(parts) = parts {
        let parts = vm.items(&parts)?;
        if parts.len() != TIME_FIELDS.len() {
            return Err(value_error("a time tuple has nine items"));
        }
        moment = moment.replace(Args::of(parts[..6].to_vec()))?;
    }
    print::strftime(vm, &moment, format.as_str()?).map(Value::str)
}

fn strptime(vm: &mut Vm, args: Args) -> Result<Value> {
    let ([text], [format]) = args.bind("strptime", ["string"], ["format"])?;
    Ok(time_tuple(&Moment::parse(vm, &text, &format.unwrap_or_else(|| Value::str("%c")))?))
}

fn time_tuple(moment: &Moment) -> Value {
    let [year, month, day, hour, minute, second, _] = moment.fields();
    let (weekday, day_of_year) = (moment.weekday(), moment.civil.day_of_year().into());
    let values = [year, month, day, hour, minute, second, weekday, day_of_year, -1].map(Value::Int);
    let fields = TIME_FIELDS.into_iter().zip(values).collect();
    Value::object(Record { name: "time.struct_time", fields, extras: Vec::new() })
}
