//! Instants and durations, to the millisecond.

use serde::{Deserialize, Serialize};
use std::fmt;

/// Milliseconds since the Unix epoch; RFC 3339 on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, schemars::JsonSchema)]
#[schemars(with = "String", inline, extend("format" = "date-time"))]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The due time of work that only a person can move on: 1 January 9999.
    pub const NEVER: Self = Self(253_370_764_800_000);

    pub fn until(self, later: Self) -> Millis {
        Millis(u64::try_from(later.0 - self.0).unwrap_or(0))
    }

    pub(crate) fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl std::ops::Add<Millis> for Timestamp {
    type Output = Self;

    fn add(self, span: Millis) -> Self {
        Self(self.0.saturating_add_unsigned(span.0)).min(Self::NEVER)
    }
}

impl std::ops::Sub<Millis> for Timestamp {
    type Output = Self;

    fn sub(self, span: Millis) -> Self {
        Self(self.0.saturating_sub_unsigned(span.0).max(0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.3}", self.to_jiff())
    }
}

impl Serialize for Timestamp {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
    }
}

impl std::str::FromStr for Timestamp {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.parse::<jiff::Timestamp>()?.as_millisecond()))
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[schemars(inline)]
pub struct Millis(pub u64);

impl Millis {
    pub const fn seconds(count: u64) -> Self {
        Self(count.saturating_mul(1_000))
    }

    pub const fn hours(count: u64) -> Self {
        Self::seconds(count * 3_600)
    }

    /// Reads `500ms`, `30s` or `1h 30m`.
    pub fn parse(text: &str) -> Option<Self> {
        u64::try_from(text.parse::<jiff::SignedDuration>().ok()?.as_millis()).ok().map(Self)
    }

    pub const fn duration(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0)
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#}", jiff::SignedDuration::from_millis(self.0 as i64))
    }
}
