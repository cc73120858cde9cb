//! A meter: what has been spent by period, what calls under way hold, and which runs wait their turn.

use super::{Dimension, Money, Period, Rate};
use crate::ledger::{Kind, Record};
use crate::{ApprovalId, RunId, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MeterKey(String);

impl MeterKey {
    pub fn new(dimension: Dimension, name: &str) -> Self {
        Self(format!("{}/{name}", crate::Json::of(&dimension).text().trim_matches('"')))
    }

    pub(crate) fn of_stream(stream: &crate::ledger::StreamId) -> Self {
        Self(stream.id().into())
    }

    pub fn global() -> Self {
        Self::new(Dimension::Global, "")
    }

    pub fn executions() -> Self {
        Self("executions".into())
    }

    pub fn standing(approval: ApprovalId) -> Self {
        Self(format!("standing/{approval}"))
    }
}

impl std::fmt::Display for MeterKey {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

pub type Meters = BTreeMap<MeterKey, Meter>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    /// For each kind of period, the start of the latest one that saw any use, its sum, and its count of runs.
    periods: BTreeMap<Period, (Timestamp, Money, u64)>,
    /// The part of what is spent whose calls have not settled.
    pub reserved: Money,
    /// Calls under way that took a place under `max_concurrent`.
    pub(super) places: i64,
    /// Calls started lately under a `rate`, in groups: when each group stops counting, and its size.
    pub(super) starts: Vec<(Timestamp, u32)>,
    /// Runs that wait for a place, in order, each with the time when it last said so.
    pub(super) line: Vec<(RunId, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Movement {
    /// A negative sum gives back what was spent at that time.
    Spend(Timestamp, Money),
    Reserve(Money),
    Places(i64),
    Start(Timestamp, Rate),
    Run(Timestamp),
    Join(RunId, Timestamp),
    Leave(RunId),
}

impl Meter {
    fn current(&self, period: Period, now: Timestamp) -> (Timestamp, Money, u64) {
        self.periods
            .get(&period)
            .filter(|(start, ..)| *start >= period.start(now))
            .copied()
            .unwrap_or_default()
    }

    /// With what is reserved.
    pub fn spent(&self, period: Period, now: Timestamp) -> Money {
        self.current(period, now).1
    }

    pub fn runs(&self, period: Period, now: Timestamp) -> u64 {
        self.current(period, now).2
    }

    pub fn apply(&mut self, movement: &Movement) {
        match *movement {
            Movement::Spend(at, money) => self.add(at, money, 0),
            Movement::Run(at) => self.add(at, Money::default(), 1),
            Movement::Reserve(money) => self.reserved = self.reserved + money,
            Movement::Places(count) => self.places += count,
            Movement::Start(at, rate) => self.note_start(at, rate),
            Movement::Join(run, at) => self.join(run, at),
            Movement::Leave(run) => self.line.retain(|(waiting, _)| *waiting != run),
        }
    }

    fn add(&mut self, at: Timestamp, money: Money, runs: u64) {
        for period in [Period::Daily, Period::Weekly, Period::Monthly, Period::Total] {
            let start = period.start(at);
            let latest = self.periods.entry(period).or_default();
            if start > latest.0 {
                *latest = (start, Money::default(), 0);
            }
            if start == latest.0 {
                *latest = (start, (latest.1 + money).at_least(Money::default()), latest.2 + runs);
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
        meter.apply(&Movement::Spend(at("2027-01-31T23:59:59Z"), Money::cost(5)));
        meter.apply(&Movement::Spend(at("2027-02-01T00:00:00Z"), Money::cost(7)));
        meter.apply(&Movement::Spend(at("2027-02-02T10:00:00Z"), Money::cost(11)));
        meter.apply(&Movement::Spend(at("2027-01-31T23:59:59Z"), Money::cost(-5)));
        let now = at("2027-02-02T12:00:00Z");
        let spent = [Period::Daily, Period::Weekly, Period::Monthly, Period::Total]
            .map(|p| meter.spent(p, now).cost_micro_usd);
        assert_eq!(spent, [11, 18, 18, 18]);
        assert_eq!(meter.spent(Period::Weekly, at("2027-02-07T23:59:59Z")), Money::cost(18));
        assert_eq!(meter.spent(Period::Weekly, at("2027-02-08T00:00:00Z")), Money::cost(0));
    }

    #[test]
    fn a_period_ends_where_the_next_starts() {
        let ends =
            [Period::Daily, Period::Weekly, Period::Monthly].map(|p| p.end(at("2027-02-02T12:00:00Z")));
        assert_eq!(ends, ["2027-02-03T00:00:00Z", "2027-02-08T00:00:00Z", "2027-03-01T00:00:00Z"].map(at));
    }
}
