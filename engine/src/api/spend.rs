//! Costs that are reported from outside, and how budgets stand.

use super::Context;
use crate::tx::transact;
use countersign_core::access::Tier;
use countersign_core::catalog::budget::{Budget, BudgetStatus};
use countersign_core::spend::{Dimension, Meter, MeterKey, Money, Movement};
use countersign_core::{Error, Millis, Result, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far ahead of ours a reporter's clock may be.
const CLOCK_SKEW: Millis = Millis::seconds(300);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cost {
    pub provider_ref: String,
    pub model_ref: String,
    /// The action to count it against, for a budget of the dimension `agent`.
    pub agent_ref: Option<String>,
    pub cost_micro_usd: u64,
    /// Now, by default.
    pub occurred_at: Option<Timestamp>,
    /// Accepted, and not stored.
    pub input_tokens: Option<u64>,
    /// Accepted, and not stored.
    pub output_tokens: Option<u64>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Accepted {
    pub accepted: bool,
}

impl Context {
    pub async fn report_cost(&self, cost: &Cost) -> Result<Accepted> {
        self.caller.require(Tier::Write)?;
        limits::check_range("cost_micro_usd", Some(cost.cost_micro_usd), 0..=i64::MAX as u64)?;
        let now = self.engine.now();
        if cost.occurred_at.is_some_and(|at| at > now + CLOCK_SKEW) {
            return Err(Error::invalid("`occurred_at` is in the future"));
        }
        let mut keys = vec![MeterKey::global()];
        for (field, dimension, name) in [
            ("provider_ref", Dimension::Provider, Some(&cost.provider_ref)),
            ("model_ref", Dimension::Model, Some(&cost.model_ref)),
            ("agent_ref", Dimension::Agent, cost.agent_ref.as_ref()),
        ] {
            if let Some(name) = name {
                limits::check_name(field, name)?;
                keys.push(MeterKey::new(dimension, name));
            }
        }
        let spend = Movement::Spend(
            cost.occurred_at.unwrap_or(now).min(now),
            Money::cost(cost.cost_micro_usd as i64),
        );
        let _in_line = self.tenant.spending.lock().await;
        transact!(self, |tx| tx
            .move_meters(keys.iter().map(|key| (key.clone(), spend.clone())).collect(), None)
            .await?);
        Ok(Accepted { accepted: true })
    }

    pub async fn budget_status(&self, id: &str) -> Result<BudgetStatus> {
        let budget: Budget = self.item(id)?;
        let meter = self.load::<Meter>(budget.meter()).await?.state.unwrap_or_default();
        Ok(budget.status(&meter, self.engine.now()))
    }
}
