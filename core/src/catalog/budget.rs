//! Budgets: limits on a meter. They always fail closed.

use super::{Catalog, enabled};
use crate::estate::Action;
use crate::finding::Concern;
use crate::plan::Target;
use crate::spend::{Cap, Dimension, Measure, Meter, MeterKey, Period};
use crate::{Error, Result, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetAction {
    #[default]
    Block,
    Throttle,
    /// Raises findings and never refuses.
    Alert,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetSpec {
    pub name: String,
    #[serde(default = "enabled")]
    pub enabled: bool,
    pub limit_micro_usd: u64,
    #[serde(default)]
    pub dimension: Dimension,
    /// The action, provider or model that the dimension asks for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(default)]
    pub measure: Measure,
    #[serde(default)]
    pub period: Period,
    #[serde(default)]
    pub action: BudgetAction,
    /// Fractions of the limit, such as 0.8, at which a finding is raised.
    #[serde(default)]
    pub thresholds: Vec<serde_json::Number>,
    #[serde(default = "dollars")]
    pub currency: String,
    /// Set aside, and counted as if spent.
    #[serde(default)]
    pub reserved_micro_usd: u64,
    /// Always true, whatever is sent.
    #[serde(default = "enabled")]
    pub fail_closed: bool,
}

fn dollars() -> String {
    "USD".into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    pub id: String,
    #[serde(flatten)]
    pub spec: BudgetSpec,
    /// Why it guarded less than it seems to, when it was saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BudgetStatus {
    #[serde(flatten)]
    pub budget: Budget,
    pub period_start: Timestamp,
    /// With what calls under way have reserved, which is `unsettled_micro_usd`.
    pub spend_micro_usd: u64,
    pub unsettled_micro_usd: u64,
    pub remaining_micro_usd: u64,
    pub consumed_pct: u64,
    pub over: bool,
}

impl BudgetSpec {
    fn checked(self) -> Result<Self> {
        limits::check_name("name", &self.name)?;
        limits::check_range("limit_micro_usd", Some(self.limit_micro_usd), 1..=i64::MAX as u64)?;
        limits::check_range("thresholds (its length)", Some(self.thresholds.len()), 0..=limits::LIST_ITEMS)?;
        for threshold in &self.thresholds {
            limits::check_range("thresholds", threshold.as_f64().or(Some(f64::INFINITY)), 0.0..=10.0)?;
        }
        match self.dimension {
            Dimension::Global if self.key.is_empty() => {}
            Dimension::Global => {
                return Err(Error::invalid("a global budget takes no `key`; set `dimension`"));
            }
            _ => limits::check_name("key", &self.key)?,
        }
        if self.currency != dollars() {
            return Err(Error::invalid("`currency` must be USD: amounts are in micro-dollars"));
        }
        Ok(Self { fail_closed: true, ..self })
    }
}

impl Budget {
    pub fn new(id: &str, spec: &BudgetSpec, catalog: &Catalog) -> Result<Self> {
        let (key, moves_money) = (&spec.key, |action: &Arc<Action>| action.amount.is_some());
        let idle = match spec.dimension {
            Dimension::Agent if !catalog.actions.contains_key(key) => {
                Some(format!("the estate has no action `{key}`"))
            }
            Dimension::Model if !catalog.models.contains_key(key) => {
                Some(format!("the estate has no model `{key}`"))
            }
            Dimension::Provider => Some("only reported costs count towards this".into()),
            _ if spec.measure == Measure::Cost => None,
            Dimension::Global if catalog.actions.values().any(moves_money) => None,
            Dimension::Agent if moves_money(&catalog.actions[key]) => None,
            _ => Some("no action that it covers has an `amount`".into()),
        };
        let warning = idle.map(|why| format!("{why}, so this refuses no call"));
        Ok(Self { id: id.into(), spec: spec.clone().checked()?, warning })
    }

    pub fn meter(&self) -> MeterKey {
        MeterKey::new(self.spec.dimension, &self.spec.key)
    }

    fn spent(&self, meter: &Meter, now: Timestamp) -> u64 {
        meter.spent(self.spec.period, now).of(self.spec.measure) as u64
    }

    fn used(&self, meter: &Meter, now: Timestamp) -> u64 {
        self.spent(meter, now).saturating_add(self.spec.reserved_micro_usd)
    }

    pub fn status(&self, meter: &Meter, now: Timestamp) -> BudgetStatus {
        let (used, limit) = (self.used(meter, now), self.spec.limit_micro_usd);
        BudgetStatus {
            budget: self.clone(),
            period_start: self.spec.period.start(now),
            spend_micro_usd: self.spent(meter, now),
            unsettled_micro_usd: meter.reserved.of(self.spec.measure) as u64,
            remaining_micro_usd: limit.saturating_sub(used),
            consumed_pct: (u128::from(used) * 100 / u128::from(limit)).try_into().unwrap_or(u64::MAX),
            over: used >= limit,
        }
    }

    /// The highest threshold, the limit itself included, that spending has just passed.
    pub fn crossed(&self, before: &Meter, after: &Meter, now: Timestamp) -> Option<Concern> {
        let share = |meter| self.used(meter, now) as f64 / self.spec.limit_micro_usd as f64;
        let thresholds = self.spec.thresholds.iter().filter_map(serde_json::Number::as_f64).chain([1.0]);
        let passed =
            thresholds.filter(|mark| share(before) < *mark && *mark <= share(after)).reduce(f64::max)?;
        let title = format!("budget {} has reached {:.0}% of its limit", self.spec.name, passed * 100.0);
        self.spec.enabled.then(|| Concern::new("finops", ("budget", &self.id), title))
    }
}

impl Catalog {
    /// The budgets that can refuse a call to this target. None refuses a notification: that is how people hear of one.
    pub fn caps_on<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = Cap> {
        let refusing = self
            .budgets
            .values()
            .filter(|budget| budget.spec.enabled && budget.spec.action != BudgetAction::Alert);
        let applies = |budget: &&Arc<Budget>| {
            target.is_metered()
                && (budget.spec.dimension == Dimension::Global || budget.meter() == target.meter())
        };
        refusing.filter(applies).map(|budget| Cap {
            name: format!("budget {}", budget.spec.name),
            meter: budget.meter(),
            measure: budget.spec.measure,
            period: budget.spec.period,
            limit: budget.spec.limit_micro_usd as i64,
            set_aside: budget.spec.reserved_micro_usd.try_into().unwrap_or(i64::MAX),
            action: budget.spec.action,
        })
    }
}
