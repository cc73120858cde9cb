//! Money, the meters that count it, and the limits on them. Every limit across runs is kept by one mechanism: a
//! call's reservation is appended to a meter in the commit of its intent, and settled in that of its outcome.

mod cap;
mod meter;
mod pace;

pub use cap::{Cap, Overdraft};
pub use meter::{Meter, MeterKey, Meters, Movement};
pub use pace::{Pace, Rate};

use crate::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DAY: i64 = 86_400_000;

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
        let date = jiff::tz::Offset::UTC.to_datetime(at.to_jiff()).date();
        let days_in = match self {
            Self::Daily => 0,
            Self::Weekly => date.weekday().to_monday_zero_offset(),
            Self::Monthly => date.day() - 1,
            Self::Total => return Timestamp(0),
        };
        Timestamp((at.0.div_euclid(DAY) - i64::from(days_in)) * DAY)
    }

    pub fn end(self, at: Timestamp) -> Timestamp {
        let longest_days = match self {
            Self::Daily => 1,
            Self::Weekly => 7,
            Self::Monthly => 31,
            Self::Total => return Timestamp::NEVER,
        };
        self.start(Timestamp(self.start(at).0 + longest_days * DAY))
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// What calls cost: a model's tokens, and an action's `cost`.
    #[default]
    Cost,
    /// What calls move: an action's `amount`, taken from its arguments.
    Amount,
}

impl Measure {
    pub const BOTH: [Self; 2] = [Self::Cost, Self::Amount];
}

impl std::fmt::Display for Measure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

/// A sum in each measure, or a change of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Money {
    pub cost_micro_usd: i64,
    pub amount_micro_usd: i64,
}

impl Money {
    pub fn cost(micro_usd: i64) -> Self {
        Self { cost_micro_usd: micro_usd, amount_micro_usd: 0 }
    }

    pub fn by(each: impl Fn(Measure) -> i64) -> Self {
        Self { cost_micro_usd: each(Measure::Cost), amount_micro_usd: each(Measure::Amount) }
    }

    pub fn of(self, measure: Measure) -> i64 {
        match measure {
            Measure::Cost => self.cost_micro_usd,
            Measure::Amount => self.amount_micro_usd,
        }
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    pub fn at_least(self, other: Self) -> Self {
        Self::by(|measure| self.of(measure).max(other.of(measure)))
    }
}

impl std::ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::by(|measure| self.of(measure).saturating_add(other.of(measure)))
    }
}

impl std::ops::Neg for Money {
    type Output = Self;

    fn neg(self) -> Self {
        Self::by(|measure| self.of(measure).saturating_neg())
    }
}

impl std::ops::Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

/// The most that may be spent. A measure that is left out has no limit.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ceiling {
    pub cost_micro_usd: Option<u64>,
    pub amount_micro_usd: Option<u64>,
}

impl Ceiling {
    pub fn by(each: impl Fn(Measure) -> Option<i64>) -> Self {
        let each = |measure| each(measure).map(|limit| limit.max(0) as u64);
        Self { cost_micro_usd: each(Measure::Cost), amount_micro_usd: each(Measure::Amount) }
    }

    pub fn of(self, measure: Measure) -> Option<i64> {
        let limit = match measure {
            Measure::Cost => self.cost_micro_usd,
            Measure::Amount => self.amount_micro_usd,
        };
        limit.map(|limit| limit.try_into().unwrap_or(i64::MAX))
    }

    pub fn is_open(&self) -> bool {
        *self == Self::default()
    }

    /// Each of its own limits, and `other`'s where it has none.
    pub fn or(self, other: Self) -> Self {
        Self::by(|measure| self.of(measure).or(other.of(measure)))
    }

    pub fn is_within(self, other: Self) -> bool {
        let limit = |ceiling: Self, measure| ceiling.of(measure).unwrap_or(i64::MAX);
        Measure::BOTH.into_iter().all(|measure| limit(self, measure) <= limit(other, measure))
    }
}

impl std::fmt::Display for Ceiling {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let each = |measure| Some(format!("{} in {measure}", in_dollars(self.of(measure)?)));
        out.write_str(&Measure::BOTH.into_iter().filter_map(each).collect::<Vec<_>>().join(" and "))
    }
}

pub fn in_dollars(micro_usd: i64) -> String {
    format!("${}", micro_usd as f64 / 1e6)
}

/// `None` unless it is a sum that can be counted. A fraction of a micro-dollar counts as one.
pub fn from_dollars(dollars: f64) -> Option<i64> {
    let micro_usd = (dollars * 1e6).round().max(f64::from(dollars > 0.0));
    (0.0..=1e12).contains(&dollars).then_some(micro_usd as i64)
}
