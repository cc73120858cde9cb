//! A standing approval: one decision that covers many runs of one exact definition, within bounds.

use crate::catalog::Catalog;
use crate::plan::Plan;
use crate::schema::Schema;
use crate::spend::{Cap, Ceiling, Measure, Meter, MeterKey, Period};
use crate::{Actor, ApprovalId, Error, Hash, Millis, Result, Timestamp, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StandingRequest {
    /// A pending approval of a plan. The caller approves it, and votes for a standing approval of its definition.
    pub approval_ref: Option<ApprovalId>,
    /// In place of that: a task or a workflow, for which others then decide.
    pub task_id: Option<String>,
    pub workflow_id: Option<String>,
    /// The hash that the caller saw: the plan's with `approval_ref`, and otherwise the definition's.
    pub plan_hash: Option<Hash>,
    pub note: Option<String>,
    /// Of the vote for `approval_ref`. The standing approval then awaits a signed vote of its own.
    pub signature: Option<String>,
    /// Seven days by default.
    pub expires_in_seconds: Option<u64>,
    pub max_runs: Option<u64>,
    pub input_schema: Option<serde_json::Value>,
    /// For each run. With `approval_ref`, that plan's by default.
    #[serde(default)]
    pub run_budget: Ceiling,
    /// For all its runs together.
    #[serde(default)]
    pub total_budget: Ceiling,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bounds {
    pub until: Timestamp,
    pub max_runs: Option<u64>,
    pub input_schema: Option<Schema>,
    pub run_budget: Ceiling,
    pub total_budget: Ceiling,
}

impl StandingRequest {
    pub fn bounds(&self, plan: &Plan, now: Timestamp) -> Result<Bounds> {
        limits::check_range(
            "expires_in_seconds",
            self.expires_in_seconds,
            1..=limits::LONGEST_WINDOW_SECONDS,
        )?;
        limits::check_range("max_runs", self.max_runs, 1..=u64::MAX)?;
        let input_schema = self.input_schema.clone().map(Schema::new);
        if let Some(defect) = input_schema.as_ref().and_then(Schema::defect) {
            return Err(Error::invalid(format!("`input_schema` is not a usable JSON Schema: {defect}")));
        }
        Ok(Bounds {
            until: now + self.expires_in_seconds.map_or(limits::STANDING_WINDOW, Millis::seconds),
            run_budget: plan.clone().with_budget(self.run_budget.or(plan.budget))?.budget,
            max_runs: self.max_runs,
            total_budget: self.total_budget,
            input_schema,
        })
    }
}

impl std::fmt::Display for Bounds {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let inputs = self
            .input_schema
            .as_ref()
            .map_or("any input".into(), |schema| format!("input within {}", schema.source()));
        let runs = self.max_runs.map_or("any number of".into(), |most| format!("up to {most}"));
        write!(out, "{runs} runs until {}, on {inputs}", self.until)?;
        for (ceiling, of) in [(self.run_budget, "each"), (self.total_budget, "in all")] {
            if !ceiling.is_open() {
                write!(out, ", with {ceiling} {of}")?;
            }
        }
        Ok(())
    }
}

/// A granted one, as the catalog holds it until it is revoked or has expired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub id: ApprovalId,
    pub definition_hash: Hash,
    pub bounds: Bounds,
    pub approvers: Vec<Actor>,
    #[serde(default)]
    pub is_signed: bool,
}

impl std::fmt::Display for Standing {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "under standing approval {}, {}", self.id, super::signatures(self.approvers.iter()))
    }
}

impl Standing {
    /// Whether its use is counted, at the price of a write that all its runs share.
    pub fn is_counted(&self) -> bool {
        self.bounds.max_runs.is_some() || !self.bounds.total_budget.is_open()
    }

    pub fn has_room(&self, meter: &Meter, now: Timestamp) -> bool {
        let spent = meter.spent(Period::Total, now);
        let has_money = |measure| {
            self.bounds.total_budget.of(measure).is_none_or(|limit| spent.of(measure) < limit.max(1))
        };
        self.bounds.max_runs.is_none_or(|most| meter.runs(Period::Total, now) < most)
            && Measure::BOTH.into_iter().all(has_money)
    }

    pub fn caps(id: ApprovalId, total: Ceiling) -> impl Iterator<Item = Cap> {
        Measure::BOTH.into_iter().filter_map(move |measure| {
            let (limit, name, meter) =
                (total.of(measure)?, format!("standing approval {id}"), MeterKey::standing(id));
            Some(Cap {
                name,
                meter,
                measure,
                period: Period::Total,
                limit,
                set_aside: 0,
                action: Default::default(),
            })
        })
    }
}

impl Catalog {
    fn standing_of<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Standing> {
        let all = self.standing.values().rev().map(AsRef::as_ref);
        all.filter(|standing| standing.definition_hash == plan.definition_hash && plan.retry.is_none())
    }

    /// Gives a plan the budget of its definition's newest standing approval, where it has none of its own.
    pub fn budgeted(&self, plan: Plan, own: Ceiling) -> Result<Plan> {
        let usual = self.standing_of(&plan).next().map(|standing| standing.bounds.run_budget);
        plan.with_budget(own.or(usual.unwrap_or_default()))
    }

    /// Those that cover this plan for this caller, if their meters have room.
    pub fn standing_for<'a>(
        &'a self,
        plan: &'a Plan,
        actor: &'a Actor,
        now: Timestamp,
    ) -> impl Iterator<Item = &'a Standing> {
        self.standing_of(plan).filter(move |standing| self.gap(standing, plan, actor, now).is_none())
    }

    /// For a plan that has to ask for an approval of its own though its definition has a standing one: why.
    pub(super) fn why_uncovered(&self, plan: &Plan, actor: &Actor, now: Timestamp) -> Option<String> {
        let standing = self.standing_of(plan).next()?;
        let why = self.gap(standing, plan, actor, now).unwrap_or("its runs or its money are used up");
        Some(format!("standing approval {} does not cover it: {why}", standing.id))
    }

    pub(crate) fn gap(
        &self,
        standing: &Standing,
        plan: &Plan,
        actor: &Actor,
        now: Timestamp,
    ) -> Option<&'static str> {
        let Bounds { until, input_schema, run_budget, .. } = &standing.bounds;
        let is_within = |schema: &Schema| plan.input.parse().is_ok_and(|input| schema.check(&input).is_ok());
        let (people, must_sign) = self.demands_of_run(plan.subject.kind);
        let gaps = [
            (now >= *until, "it has expired"),
            (!actor.is_terminal() && standing.approvers.contains(actor), "one of its own approvers asks"),
            (!plan.budget.is_within(*run_budget), "the budget is above its own"),
            (standing.approvers.len() < people as usize, "a policy now needs more people"),
            (must_sign && !standing.is_signed, "a policy now needs signatures"),
            (!input_schema.as_ref().is_none_or(is_within), "the input is outside its schema"),
        ];
        gaps.into_iter().find_map(|(is_gap, why)| is_gap.then_some(why))
    }
}
