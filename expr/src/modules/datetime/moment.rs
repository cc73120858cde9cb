//! What `date`, `time` and `datetime` share: a civil time, of which each shows a part, and perhaps a zone.

use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};

use super::delta::{DAY, SECOND};
use super::parse;
use super::zone::Zone;
use crate::error::{Error, Result, type_error, value_error};
use crate::modules::input;
use crate::native::{Args, Vm};
use crate::value::Value;

pub(super) const FIELDS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "microsecond"];
/// The ordinal of 1970-01-01.
pub(super) const EPOCH_ORDINAL: i128 = 719_163;
const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The day that formatting gives a bare time.
const NO_DATE: Date = Date::constant(1900, 1, 1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Date,
    Time,
    DateTime,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Date => "date",
            Kind::Time => "time",
            Kind::DateTime => "datetime",
        }
    }

    /// Which of [`FIELDS`] it has.
    pub fn fields(self) -> Range<usize> {
        match self {
            Kind::Date => 0..3,
            Kind::Time => 3..7,
            Kind::DateTime => 0..7,
        }
    }
}

#[derive(Clone)]
pub(super) struct Moment {
    pub kind: Kind,
    pub civil: DateTime,
    pub zone: Option<Zone>,
}

impl Moment {
    /// Drops the parts that the kind lacks.
    pub fn new(kind: Kind, civil: DateTime, zone: Option<Zone>) -> Moment {
        match kind {
            Kind::Date => Moment { kind, civil: civil.date().to_datetime(Time::midnight()), zone: None },
            Kind::Time => Moment { kind, civil: NO_DATE.to_datetime(civil.time()), zone },
            Kind::DateTime => Moment { kind, civil, zone },
        }
    }

    pub fn construct(kind: Kind, args: Args) -> Result<Moment> {
        let is_given =
            |at| at < args.positional.len() || args.keywords.iter().any(|(name, _)| name == FIELDS[at]);
        if kind != Kind::Time && !(0..3).all(is_given) {
            return Err(type_error(format!("{}() needs a year, a month and a day", kind.name())));
        }
        Moment::new(kind, EPOCH, None).replace(args)
    }

    /// The moment that many microseconds after 1970 began in UTC.
    pub fn at(kind: Kind, micros: i128, zone: Option<Zone>) -> Result<Moment> {
        let local = micros + zone.as_ref().map_or(0, |zone| zone.offset().0);
        let civil = i64::try_from(local)
            .ok()
            .and_then(|local| EPOCH.checked_add(SignedDuration::from_micros(local)).ok());
        let civil = civil.filter(|civil| civil.year() > 0);
        Ok(Moment::new(kind, civil.ok_or_else(|| Error::new("OverflowError", "date out of range"))?, zone))
    }

    pub fn now(vm: &Vm, zone: Option<Zone>) -> Result<Moment> {
        Moment::at(Kind::DateTime, i128::from(vm.now_ms()) * SECOND / 1000, zone)
    }

    pub fn from_iso(kind: Kind, text: &str) -> Option<Moment> {
        let (civil, offset) = match kind {
            Kind::Date => (parse::iso_date(text)?.into(), None),
            Kind::Time => parse::iso_time(text).map(|(time, offset)| (NO_DATE.to_datetime(time), offset))?,
            Kind::DateTime => parse::iso_datetime(text)?,
        };
        Some(Moment::new(kind, civil, offset.map(Zone::east)))
    }

    pub fn parse(vm: &mut Vm, text: &Value, format: &Value) -> Result<Moment> {
        let (text, format) = (input(vm, text)?, input(vm, format)?);
        let (civil, offset) = parse::strptime(text, format)
            .ok_or_else(|| value_error(format!("time data '{text}' does not match format '{format}'")))?;
        Ok(Moment::new(Kind::DateTime, civil, offset.map(Zone::east)))
    }

    pub fn to(&self, kind: Kind) -> Moment {
        Moment::new(kind, self.civil, self.zone.clone())
    }

    /// Microseconds since 1970 began in UTC.
    pub fn micros(&self) -> i128 {
        self.civil.duration_since(EPOCH).as_micros() - self.zone.as_ref().map_or(0, |zone| zone.offset().0)
    }

    pub fn ordinal(&self) -> i64 {
        (self.to(Kind::Date).micros() / DAY + EPOCH_ORDINAL) as i64
    }

    /// Monday is zero.
    pub fn weekday(&self) -> i64 {
        self.civil.weekday().to_monday_zero_offset().into()
    }

    pub fn fields(&self) -> [i64; 7] {
        let at = self.civil;
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(i64::from);
        [at.year().into(), month, day, hour, minute, second, i64::from(at.subsec_nanosecond() / 1000)]
    }

    pub fn replace(&self, mut args: Args) -> Result<Moment> {
        let mut positional = std::mem::take(&mut args.positional).into_iter();
        let (mut fields, mut zone) = (self.fields(), self.zone.clone());
        for at in self.kind.fields() {
            if let Some(value) = positional.next().or_else(|| args.take(FIELDS[at])) {
                fields[at] = value.as_int()?;
            }
            let limits = [1..=9999, 1..=12, 1..=31, 0..=23, 0..=59, 0..=59, 0..=999_999];
            if !limits[at].contains(&fields[at]) {
                return Err(value_error(format!("{} is out of range", FIELDS[at])));
            }
        }
        if self.kind != Kind::Date
            && let Some(value) = positional.next().or_else(|| args.take("tzinfo"))
        {
            zone = Zone::from_argument(Some(value))?;
        }
        Args { positional: positional.collect(), ..args }.bind(self.kind.name(), [], [])?;
        let [_, month, day, hour, minute, second, _] = fields.map(|field| field as i8);
        let civil =
            DateTime::new(fields[0] as i16, month, day, hour, minute, second, fields[6] as i32 * 1000);
        Ok(Moment::new(self.kind, civil.map_err(|_| value_error("day is out of range for month"))?, zone))
    }
}
