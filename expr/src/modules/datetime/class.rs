//! The classes of the `datetime` module: their constructors, constants and class methods.

use super::delta::{DAY, Delta, RANGE, SECOND};
use super::methods::has_method;
use super::moment::{EPOCH_ORDINAL, Kind, Moment};
use super::parse::week_date;
use super::zone::Zone;
use crate::error::{Result, type_error, value_error};
use crate::modules::input;
use crate::native::{Args, Object, Vm, no_attribute};
use crate::value::Value;

#[derive(Clone, Copy)]
pub(super) enum Class {
    Moment(Kind),
    Delta,
    Zone,
}

impl Object for Class {
    fn type_name(&self) -> &'static str {
        "type"
    }

    fn attribute(&self, _vm: &mut Vm, name: &str) -> Result<Option<Value>> {
        let limit =
            |kind, text| Moment::from_iso(Kind::DateTime, text).map(|limit| Value::object(limit.to(kind)));
        Ok(match (*self, name) {
            (Class::Zone, "utc") => Some(Value::object(Zone::UTC)),
            (Class::Delta, "min") => Some(Value::object(Delta(RANGE.start))),
            (Class::Delta, "max") => Some(Value::object(Delta(RANGE.end - 1))),
            (Class::Moment(kind), "min") => limit(kind, "0001-01-01"),
            (Class::Moment(kind), "max") => limit(kind, "9999-12-31T23:59:59.999999"),
            // In Julep tasks `datetime.datetime` also serves as the module.
            (Class::Moment(Kind::DateTime), _) => super::member(name),
            _ => None,
        })
    }

    fn has_method(&self, name: &str) -> bool {
        let Class::Moment(kind) = *self else { return false };
        match name {
            "fromisoformat" => true,
            "today" | "fromtimestamp" | "fromordinal" | "fromisocalendar" => kind != Kind::Time,
            "now" | "utcnow" | "utcfromtimestamp" | "strptime" | "combine" => kind == Kind::DateTime,
            _ => has_method(kind, name),
        }
    }

    fn call_method(&self, vm: &mut Vm, name: &str, mut args: Args) -> Result<Value> {
        match *self {
            Class::Moment(kind) if has_method(kind, name) => {
                let receiver = args.positional.first().and_then(Value::downcast::<Moment>).cloned();
                let receiver =
                    receiver.ok_or_else(|| type_error(format!("{name}() needs a {}", kind.name())))?;
                args.positional.remove(0);
                receiver.call_method(vm, name, args)
            }
            Class::Moment(kind) if self.has_method(name) => {
                class_method(vm, kind, name, args).map(Value::object)
            }
            _ => Err(no_attribute(self.type_name(), name)),
        }
    }

    fn call(&self, _vm: &mut Vm, args: Args) -> Result<Value> {
        match *self {
            Class::Moment(kind) => Moment::construct(kind, args).map(Value::object),
            Class::Delta => Delta::construct(args).map(Value::object),
            Class::Zone => Zone::construct(args).map(Value::object),
        }
    }

    fn is_class_of(&self, value: &Value) -> Option<bool> {
        Some(match *self {
            Class::Moment(Kind::Date) => value.downcast::<Moment>().is_some_and(|it| it.kind != Kind::Time),
            Class::Moment(kind) => value.downcast::<Moment>().is_some_and(|it| it.kind == kind),
            Class::Delta => value.downcast::<Delta>().is_some(),
            Class::Zone => value.downcast::<Zone>().is_some(),
        })
    }
}

fn class_method(vm: &mut Vm, kind: Kind, name: &str, args: Args) -> Result<Moment> {
    match name {
        "now" | "utcnow" | "today" => {
            let ([], [zone]) = args.bind(name, [], ["tz"])?;
            Ok(Moment::now(vm, Zone::from_argument(zone)?)?.to(kind))
        }
        "fromtimestamp" | "utcfromtimestamp" => {
            let ([seconds], [zone]) = args.bind(name, ["timestamp"], ["tz"])?;
            Moment::at(kind, Delta(SECOND).times(&seconds)?.0, Zone::from_argument(zone)?)
        }
        "fromordinal" => {
            let ([ordinal], []) = args.bind(name, ["ordinal"], [])?;
            Moment::at(kind, (i128::from(ordinal.as_int()?) - EPOCH_ORDINAL) * DAY, None)
        }
        "fromisocalendar" => {
            let (parts, []) = args.bind(name, ["year", "week", "day"], [])?;
            let [year, week, day] = parts.map(|part| part.as_int().map(|n| n.clamp(0, 10_000) as i32));
            let date = week_date(year?, week?, day?).filter(|date| date.year() > 0);
            Ok(Moment::new(kind, date.ok_or_else(|| value_error("invalid ISO week date"))?.into(), None))
        }
        "strptime" => {
            let ([text, format], []) = args.bind(name, ["date_string", "format"], [])?;
            Moment::parse(vm, &text, &format)
        }
        "combine" => {
            let ([date, time], [zone]) = args.bind(name, ["date", "time"], ["tzinfo"])?;
            let date = date.downcast::<Moment>().filter(|date| date.kind != Kind::Time);
            let time = time.downcast::<Moment>().filter(|time| time.kind == Kind::Time);
            let (date, time) =
                date.zip(time).ok_or_else(|| type_error("combine() needs a date and a time"))?;
            let zone = if zone.is_some() { Zone::from_argument(zone)? } else { time.zone.clone() };
            Ok(Moment::new(kind, date.civil.date().to_datetime(time.civil.time()), zone))
        }
        _ => {
            let ([text], []) = args.bind(name, ["date_string"], [])?;
            let text = input(vm, &text)?;
            Moment::from_iso(kind, text)
                .ok_or_else(|| value_error(format!("invalid isoformat string '{text}'")))
        }
    }
}
