//! A limit on a meter's money, whether a budget or a standing approval set it.

use super::{Measure, MeterKey, Meters, Money, Period, in_dollars};
use crate::Timestamp;
use crate::catalog::budget::BudgetAction;

#[derive(Clone, Debug)]
pub struct Cap {
    /// Such as "budget deploys".
    pub name: String,
    pub meter: MeterKey,
    pub measure: Measure,
    pub period: Period,
    pub limit: i64,
    /// Counted as if spent.
    pub set_aside: i64,
    pub action: BudgetAction,
}

/// Why a cap refuses a call.
#[derive(Clone, Debug)]
pub struct Overdraft {
    pub cap: Cap,
    pub detail: String,
    /// Whether there may be room once the calls under way have settled.
    pub may_clear: bool,
}

impl Cap {
    /// A cap on cost that is used up refuses even a call that costs nothing. A meter that was not read refuses.
    pub fn overdraft(self, wanted: Money, meters: &Meters, now: Timestamp) -> Option<Overdraft> {
        let (wanted, name) = (wanted.of(self.measure), &self.name);
        if wanted == 0 && self.measure == Measure::Amount {
            return None;
        }
        let Some(meter) = meters.get(&self.meter) else {
            return Some(Overdraft { detail: format!("{name} cannot be read"), may_clear: true, cap: self });
        };
        let used = meter.spent(self.period, now).of(self.measure);
        let held = meter.reserved.of(self.measure).min(used);
        let fits =
            |used: i64| used.saturating_add(self.set_aside).saturating_add(wanted.max(1)) <= self.limit;
        (!fits(used)).then(|| {
            let [wanted, spent, reserved, limit] =
                [wanted, used - held, held.saturating_add(self.set_aside), self.limit].map(in_dollars);
            let detail = format!(
                "{name} has no room for a call of {wanted}: spent {spent}, reserved {reserved}, limit {limit}"
            );
            Overdraft { detail, may_clear: fits(used - held), cap: self.clone() }
        })
    }
}
