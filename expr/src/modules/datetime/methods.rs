//! The attributes, methods and operators of `date`, `time` and `datetime` values.

use std::cmp::Ordering;

use super::delta::{DAY, Delta};
use super::moment::{FIELDS, Kind, Moment};
use super::print::{isoformat, strftime};
use super::time_tuple;
use super::zone::Zone;
use crate::error::{Result, type_error};
use crate::modules::record::Record;
use crate::modules::str_or;
use crate::native::{Args, BinaryOp, Object, Vm, no_attribute};
use crate::value::Value;

impl Moment {
    fn is_comparable(&self, other: &Moment) -> bool {
        self.kind == other.kind && self.zone.is_some() == other.zone.is_some()
    }

    fn method_without_arguments(&self, vm: &mut Vm, name: &str) -> Result<Value> {
        let zone = self.zone.as_ref();
        Ok(match name {
            "date" => Value::object(self.to(Kind::Date)),
            "time" => Value::object(Moment::new(Kind::Time, self.civil, None)),
            "timetz" => Value::object(self.to(Kind::Time)),
            "timestamp" => Delta(self.micros()).total_seconds()?,
            "weekday" => Value::Int(self.weekday()),
            "isoweekday" => Value::Int(self.weekday() + 1),
            "toordinal" => Value::Int(self.ordinal()),
            "timetuple" => time_tuple(self),
            "utctimetuple" => time_tuple(&Moment::at(self.kind, self.micros(), None)?),
            "ctime" => Value::str(strftime(vm, self, "%c")?),
            "utcoffset" => zone.map_or(Value::None, |zone| Value::object(zone.offset())),
            "tzname" => zone.map_or(Value::None, |zone| Value::str(zone.name())),
            "isocalendar" => {
                let iso = self.civil.date().iso_week_date();
                let values = [iso.year().into(), iso.week().into(), self.weekday() + 1].map(Value::Int);
                let fields = ["year", "week", "weekday"].into_iter().zip(values).collect();
                Value::object(Record { name: "datetime.IsoCalendarDate", fields, extras: Vec::new() })
            }
            // `dst`, which fixed offsets lack.
            _ => Value::None,
        })
    }
}

pub(super) fn has_method(kind: Kind, name: &str) -> bool {
    match name {
        "isoformat" | "strftime" | "replace" => true,
        "weekday" | "isoweekday" | "isocalendar" | "toordinal" | "timetuple" | "ctime" => kind != Kind::Time,
        "utcoffset" | "tzname" | "dst" => kind != Kind::Date,
        "date" | "time" | "timetz" | "timestamp" | "astimezone" | "utctimetuple" => kind == Kind::DateTime,
        _ => false,
    }
}

impl Object for Moment {
    fn type_name(&self) -> &'static str {
        self.kind.name()
    }

    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        if name == "tzinfo" && self.kind != Kind::Date {
            return Ok(Some(self.zone.clone().map_or(Value::None, Value::object)));
        }
        Ok(self.kind.fields().find(|&at| FIELDS[at] == name).map(|at| Value::Int(self.fields()[at])))
    }

    fn has_method(&self, name: &str) -> bool {
        has_method(self.kind, name)
    }

    fn call_method(&self, vm: &mut Vm, name: &str, mut args: Args) -> Result<Value> {
        match name {
            _ if !self.has_method(name) => Err(no_attribute(self.type_name(), name)),
            "replace" => self.replace(args).map(Value::object),
            "strftime" => strftime(vm, self, args.bind(name, ["format"], [])?.0[0].as_str()?).map(Value::str),
            "isoformat" => {
                if self.kind == Kind::Time {
                    args.positional.insert(0, Value::str("T"));
                }
                let ([], [separator, precision]) = args.bind(name, [], ["sep", "timespec"])?;
                let separator =
                    str_or(&separator, "T")?.parse().map_err(|_| type_error("sep must be one character"))?;
                isoformat(self, separator, str_or(&precision, "auto")?).map(Value::str)
            }
            "astimezone" => {
                let ([], [zone]) = args.bind(name, [], ["tz"])?;
                Moment::at(self.kind, self.micros(), Zone::from_argument(zone)?.or(Some(Zone::UTC)))
                    .map(Value::object)
            }
            _ => args.bind(name, [], []).and_then(|_| self.method_without_arguments(vm, name)),
        }
    }

    fn repr(&self, vm: &mut Vm) -> Result<String> {
        let (fields, mut shown) = (self.fields(), self.kind.fields());
        // Seconds and microseconds are left out while they are zero.
        while shown.end > 5 && fields[shown.end - 1] == 0 {
            shown.end -= 1;
        }
        let mut parts: Vec<String> = fields[shown].iter().map(i64::to_string).collect();
        if let Some(zone) = &self.zone {
            parts.push(format!("tzinfo={}", zone.repr(vm)?));
        }
        Ok(format!("datetime.{}({})", self.type_name(), parts.join(", ")))
    }

    fn str(&self, _vm: &mut Vm) -> Result<String> {
        isoformat(self, ' ', "auto")
    }

    fn format(&self, vm: &mut Vm, spec: &str) -> Result<String> {
        strftime(vm, self, spec)
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        let other = other.downcast().filter(|other| self.is_comparable(other))?;
        Some(self.micros().cmp(&other.micros()))
    }

    fn hash_key(&self) -> Option<String> {
        Some(format!("{} {}", self.micros(), self.zone.is_some()))
    }

    fn binary(&self, _vm: &mut Vm, op: BinaryOp, other: &Value, reflected: bool) -> Result<Option<Value>> {
        let sign = match op {
            _ if self.kind == Kind::Time => return Ok(None),
            BinaryOp::Add => 1,
            BinaryOp::Sub if !reflected => -1,
            _ => return Ok(None),
        };
        if let Some(&Delta(micros)) = other.downcast() {
            let step = if self.kind == Kind::Date { micros.div_euclid(DAY) * DAY } else { micros };
            return Ok(Some(Value::object(Moment::at(
                self.kind,
                self.micros() + sign * step,
                self.zone.clone(),
            )?)));
        }
        match other.downcast::<Moment>().filter(|other| sign < 0 && other.kind == self.kind) {
            Some(other) if self.is_comparable(other) => {
                Ok(Some(Value::object(Delta(self.micros() - other.micros()))))
            }
            Some(_) => Err(type_error("cannot subtract a datetime with a zone and one without")),
            None => Ok(None),
        }
    }
}
