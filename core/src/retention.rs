//! How long a tenant keeps payloads, and how far their erasure has come.

use crate::ledger::{Kind, Record};
use crate::{Millis, Result, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    /// A run is erased this many days after its end. Without a number, never.
    pub days: Option<u64>,
}

impl Retention {
    pub fn check(self) -> Result<Self> {
        limits::check_range("days", self.days, 1..=36_500).map(|()| self)
    }

    /// What ended before this is erased.
    pub fn horizon(self, now: Timestamp) -> Option<Timestamp> {
        Some(now - Millis::hours(24 * self.days?))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub retention: Retention,
    /// The last key seen in the indexes of runs, of approvals, and of what is overdue.
    pub after: [Option<String>; 3],
}

impl Record for Sweep {
    const KIND: Kind = Kind::Retention;
}
