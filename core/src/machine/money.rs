//! A run's money: what its calls reserve and settle on the meters, and raising a budget that has stopped it.

use super::state::{Call, Phase, Run};
use super::turn::Turn;
use super::{Decision, Effect, Fact, RunStatus, World};
use crate::approval::{ApprovalStatus, Asker, Purpose, Terms};
use crate::catalog::Catalog;
use crate::estate::Usage;
use crate::ledger::{GateStatus, Stamp};
use crate::plan::TargetRef;
use crate::spend::{Ceiling, Measure, MeterKey, Money, Movement, in_dollars};
use crate::{Actor, Error, Json, Result};

/// What the calls that found no room in a turn want, of the run's own budget and of those that it shares.
#[derive(Default)]
pub(super) struct Shortfall {
    pub own: Money,
    pub shared: Money,
    pub why: Option<String>,
}

/// What a call holds on the meters: money that is still to be settled, and a place.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Holding(Money, bool);

impl Call {
    pub(super) fn holding(&self) -> Holding {
        let money = self.charge.map(|(money, _)| money).unwrap_or_default();
        match self.phase {
            Phase::InFlight { .. } => Holding(money, self.has_place),
            Phase::Backoff { .. } => Holding(money, false),
            Phase::Held | Phase::Unknown | Phase::Resolved { .. } => Holding::default(),
        }
    }
}

impl Run {
    pub(super) fn reserved(&self) -> Money {
        self.calls.values().fold(Money::default(), |all, call| all + call.holding().0)
    }

    /// The meters that a decision must have read.
    pub fn guarding_meters(&self, catalog: &Catalog) -> std::collections::BTreeSet<MeterKey> {
        let targets = self.plan.targets.values().flatten();
        let paced =
            targets.clone().filter(|target| !target.pace(catalog).is_free()).map(|target| target.meter());
        targets
            .flat_map(|target| catalog.caps_on(target))
            .map(|cap| cap.meter)
            .chain(paced)
            .chain(self.standing_meter())
            .collect()
    }

    fn standing_meter(&self) -> Option<MeterKey> {
        self.origin.approval_ref.filter(|_| !self.origin.total_budget.is_open()).map(MeterKey::standing)
    }

    /// Asks for another budget, in place of any raise that is pending.
    pub fn request_budget(
        &self,
        stamp: Stamp,
        by: &Actor,
        budget: Ceiling,
        catalog: &Catalog,
    ) -> Result<Decision> {
        if self.status != RunStatus::Running || self.budget.is_open() {
            return Err(Error::conflict(
                "only a running task that has a budget of its own can have it raised",
            ));
        }
        let (mut turn, budget) =
            (Turn::new(self.clone(), stamp, super::Event::Raise), budget.or(self.budget));
        if budget == self.budget || !self.budget.is_within(budget) {
            return Err(Error::invalid(format!("the budget is {} now; ask for more", self.budget)));
        }
        turn.cause.by = Some(by.clone());
        turn.drop_raise("another was asked for");
        let reason =
            format!("raise the budget of {} from {} to {budget}", self.plan.subject.name, self.budget);
        let terms = Asker { actor: by, at: stamp.at, catalog }.raise(
            self.id(),
            self.origin.plan_hash,
            budget,
            Money::default(),
            reason,
        );
        turn.ask_raise(terms);
        Ok(turn.finish())
    }
}

impl Turn {
    pub(super) fn move_meter(&mut self, key: MeterKey, movement: Movement) {
        if let Some(meter) = self.meters.get_mut(&key) {
            let before = meter.clone();
            meter.apply(&movement);
            if *meter == before {
                return;
            }
        }
        self.moved_meters.insert(key.clone());
        self.effects.push(Effect::Meter(key, movement));
    }

    pub(super) fn move_money(&mut self, target: &TargetRef, movement: Movement) {
        let own = self.run.plan.target(target).map(|target| target.meter());
        for key in [Some(MeterKey::global()), own, self.run.standing_meter()].into_iter().flatten() {
            self.move_meter(key, movement.clone());
        }
    }

    /// Keeps the meters in step with a call, whichever entry has changed it.
    pub(super) fn account(&mut self, target: &TargetRef, before: Holding, after: Holding) {
        if before.0 != after.0 {
            self.move_money(target, Movement::Reserve(after.0 - before.0));
        }
        if let Some(target) = self.run.plan.target(target).filter(|_| before.1 != after.1) {
            self.move_meter(target.meter(), Movement::Places(if after.1 { 1 } else { -1 }));
        }
    }

    /// Changes what a call was charged, by a sum that is worked out from that charge.
    pub(super) fn recharge(&mut self, id: &str, change: impl FnOnce(Money) -> Money) {
        let Some(Call { charge: Some((charged, at)), target, .. }) = self.run.calls.get(id).cloned() else {
            return;
        };
        let change = change(charged);
        if !change.is_zero() {
            self.record(Fact::Charged { call: id.into(), change }, None);
            self.move_money(&target, Movement::Spend(at, change));
        }
    }

    /// Settles one attempt at a model: at its usage, at nothing if it did not run, and otherwise as it was reserved.
    pub(super) fn settle_attempt(&mut self, id: &str, answer: Option<&Json>, may_have_run: bool) {
        #[derive(serde::Deserialize)]
        struct Completion {
            usage: Usage,
        }
        let (plan, call) = (self.run.plan.clone(), &self.run.calls[id]);
        let Some(chat) = plan.target(&call.target).and_then(|target| target.action.as_ref()?.chat()) else {
            return;
        };
        let usage =
            answer.and_then(|answer| answer.parse::<Completion>().ok()).map(|completion| completion.usage);
        let reserved = call.charge.filter(|_| may_have_run).map_or(0, |(money, _)| money.cost_micro_usd);
        let cost_micro_usd = usage.map_or(reserved, |usage| chat.price(usage));
        self.recharge(id, |charged| Money::cost(cost_micro_usd) - charged);
        self.record(Fact::Usage { call: id.into(), usage, cost_micro_usd }, None);
    }

    /// Takes in the decision on a raise. A run whose raise is refused fails, and can be redriven.
    pub(super) fn hear_of_raise(&mut self, world: &World) {
        let Some((id, _)) = self.run.raise else { return };
        let Some(verdict) = self.verdict(id, world) else { return };
        let approval = &world.approvals[&id];
        let Purpose::Raise { budget, allowance, .. } = approval.terms.purpose else { return };
        let detail = if verdict == ApprovalStatus::Approved {
            approval.signatures()
        } else {
            format!("the raise was {verdict}")
        };
        let was_stopped = self.run.is_out_of_money();
        self.record(
            Fact::Raise { approval_ref: id, status: verdict.into(), budget, allowance, detail },
            None,
        );
        if verdict != ApprovalStatus::Approved && was_stopped {
            self.abort(
                RunStatus::Failed,
                format!("its budget ran out, and the raise was {verdict}"),
                Some(verdict.into()),
            );
        }
    }

    /// Once every call has had its turn: asks for what they lack, or stops asking if a shared budget has made room.
    pub(super) fn ask_for_money(&mut self, world: &World) {
        let Shortfall { own, shared, why } = std::mem::take(&mut self.shortfall);
        match self.run.raise {
            Some((_, allowance))
                if !allowance.is_zero() && (own + shared).is_zero() && self.held_by.is_none() =>
            {
                self.drop_raise("there is room again")
            }
            None if !(own + shared).is_zero() => {
                let (origin, spent, limit) = (self.run.origin.clone(), self.run.spent, self.run.budget);
                // Doubling keeps the number of approvals small, however far off the first guess was.
                let raised = |measure, limit: i64| match own.of(measure) {
                    wanted if wanted > 0 && (spent + own).of(measure) > limit => {
                        limit.saturating_mul(2).max((spent + own).of(measure))
                    }
                    _ => limit,
                };
                let budget = Ceiling::by(|measure| Some(raised(measure, limit.of(measure)?)));
                let allowance =
                    shared.at_least(Money::cost(spent.cost_micro_usd * i64::from(shared.cost_micro_usd > 0)));
                let past = Ceiling::by(|measure| Some(allowance.of(measure)).filter(|sum| *sum > 0));
                let has_spent = Measure::BOTH
                    .into_iter()
                    .filter(|measure| limit.of(*measure).is_some())
                    .map(|measure| in_dollars(spent.of(measure)));
                let reasons = [
                    (budget != limit).then(|| {
                        format!(
                            "raise its budget from {limit} to {budget}, having spent {}",
                            has_spent.collect::<Vec<_>>().join(" and ")
                        )
                    }),
                    why.map(|why| format!("spend {past} more, though {why}")),
                ];
                let reason = format!(
                    "let {} {}",
                    self.run.plan.subject.name,
                    reasons.into_iter().flatten().collect::<Vec<_>>().join("; and ")
                );
                let terms =
                    self.asker(&origin, world).raise(origin.id, origin.plan_hash, budget, allowance, reason);
                self.ask_raise(terms);
            }
            _ => {}
        }
    }

    fn ask_raise(&mut self, terms: Terms) {
        let Purpose::Raise { budget, allowance, .. } = terms.purpose else { return };
        let detail = terms.reason.clone().unwrap_or_default();
        let approval_ref = self.ask(terms, None);
        self.record(
            Fact::Raise { approval_ref, status: GateStatus::Pending, budget, allowance, detail },
            None,
        );
    }

    fn drop_raise(&mut self, why: &str) {
        let Some((approval_ref, allowance)) = self.run.raise else { return };
        self.withdraw(approval_ref);
        self.record(
            Fact::Raise {
                approval_ref,
                status: GateStatus::NoGate,
                budget: self.run.budget,
                allowance,
                detail: why.into(),
            },
            None,
        );
    }
}
