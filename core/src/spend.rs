//! Meters: what has been spent, by period. A call's cost is charged in the commit of its intent.

use crate::Timestamp;
use crate::ledger::{Kind, Record};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Daily,
    Weekly,
    #[default]
    Monthly,
    Total,
}

impl Period {
    /// The start, in UTC, of the period that holds `at`. Weeks start on Monday.
    pub fn start(self, at: Timestamp) -> Timestamp {
        const DAY: i64 = 86_400_000;
        let date = jiff::tz::Offset::UTC.to_datetime(at.to_jiff()).date();
        let days_in = match self {
            Self::Daily => 0,
            Self::Weekly => date.weekday().to_monday_zero_offset(),
            Self::Monthly => date.day() - 1,
            Self::Total => return Timestamp(0),
        };
        Timestamp((at.0.div_euclid(DAY) - i64::from(days_in)) * DAY)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    #[default]
    Global,
    /// One action, by name.
    Agent,
    Provider,
    Model,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MeterKey(pub Dimension, pub String);

impl MeterKey {
    pub fn global() -> Self {
        Self(Dimension::Global, String::new())
    }

    /// The meters that a call to this action counts towards.
    pub fn of_action(action: &str) -> [Self; 2] {
        [Self::global(), Self(Dimension::Agent, action.into())]
    }
}

impl std::fmt::Display for MeterKey {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.serialize(&mut *out)?;
        write!(out, "/{}", self.1)
    }
}

pub fn in_dollars(micro_usd: u64) -> String {
    format!("${}", micro_usd as f64 / 1e6)
}

pub type Meters = BTreeMap<MeterKey, Meter>;

/// For each kind of period, the start of the latest one that saw spending, and its sum in micro-dollars.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter(BTreeMap<Period, (Timestamp, u64)>);

impl Meter {
    pub fn spent(&self, period: Period, now: Timestamp) -> u64 {
        self.0.get(&period).filter(|(start, _)| *start >= period.start(now)).map_or(0, |(_, sum)| *sum)
    }

    /// A negative amount gives back a charge that was made at `at`.
    pub fn add(&mut self, at: Timestamp, micro_usd: i64) {
        for period in [Period::Daily, Period::Weekly, Period::Monthly, Period::Total] {
            let start = period.start(at);
            let latest = self.0.entry(period).or_insert((start, 0));
            if start > latest.0 {
                *latest = (start, 0);
            }
            if start == latest.0 {
                latest.1 = latest.1.saturating_add_signed(micro_usd);
            }
        }
    }
}

impl Record for Meter {
    const KIND: Kind = Kind::Meter;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        serde_json::from_value(text.into()).unwrap()
    }

    #[test]
    fn spending_counts_only_in_its_own_periods() {
        let mut meter = Meter::default();
        meter.add(at("2027-01-31T23:59:59Z"), 5);
        meter.add(at("2027-02-01T00:00:00Z"), 7);
        meter.add(at("2027-02-02T10:00:00Z"), 11);
        meter.add(at("2027-01-31T23:59:59Z"), -5);
        let now = at("2027-02-02T12:00:00Z");
        let spent =
            [Period::Daily, Period::Weekly, Period::Monthly, Period::Total].map(|p| meter.spent(p, now));
        assert_eq!(spent, [11, 18, 18, 18]);
        assert_eq!(meter.spent(Period::Weekly, at("2027-02-07T23:59:59Z")), 18);
        assert_eq!(meter.spent(Period::Weekly, at("2027-02-08T00:00:00Z")), 0);
    }
}
