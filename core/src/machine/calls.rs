//! The start of a call, for graphs and tasks alike: the guards, and then the intent.

use super::state::{Call, Phase};
use super::turn::Turn;
use super::{Effect, Fact, StepStatus, World};
use crate::estate::Action;
use crate::finding::Concern;
use crate::plan::{Obstacle, Target, TargetRef};
use crate::spend::{MeterKey, Meters};
use crate::{Hasher, Json, limits};
use std::sync::Arc;

/// One attempt, ready to send.
#[derive(Clone, Debug)]
pub struct Dispatch {
    pub call: String,
    pub attempt: u32,
    pub reference: TargetRef,
    /// The very reading that the guards passed.
    pub target: Target,
    pub action: Arc<Action>,
    pub arguments: Json,
    pub key: String,
}

impl super::Run {
    /// Whether a call that passed the guards before its intent still passes them under a newer catalog.
    pub fn may_still_send(&self, dispatch: &Dispatch, catalog: &crate::catalog::Catalog) -> bool {
        let is_stopped =
            catalog.stop_covering(&dispatch.target.action_name).is_some() && !self.is_exempt_from_stops();
        let files = dispatch.target.pinned().filter_map(|(path, digest)| Some((path, digest?))).collect();
        !is_stopped && dispatch.reference.resolve(catalog, &files).as_ref() == Some(&dispatch.target)
    }
}

impl Turn {
    /// Starts a step's call, or its next attempt, if the time has come and every guard allows it.
    pub fn drive_call(
        &mut self,
        id: &str,
        reference: &TargetRef,
        arguments: impl FnOnce() -> Json,
        world: &World,
    ) {
        let now = self.stamp.at;
        let earlier = match self.run.calls.get(id) {
            None => None,
            Some(Call { phase: Phase::Backoff { until }, .. }) if *until > now => {
                return self.wake_at(*until);
            }
            Some(call @ Call { phase: Phase::Backoff { .. }, .. }) => Some(call.clone()),
            Some(_) => return,
        };
        let Some((target, action)) = self.admit(id, reference, earlier.is_none(), world) else { return };
        if now + action.timeout_ms > world.calls_end_by {
            return self.wake_at(now);
        }
        let (attempt, arguments, key, cost) = match earlier {
            Some(call) => (call.attempt + 1, call.arguments, call.key, 0),
            None => {
                let arguments = arguments();
                let key = Hasher::new("countersign/idempotency/1")
                    .field(self.run.root().0)
                    .field(id)
                    .field(arguments.text());
                (1, arguments, hex::encode(&key.finish().0[..16]), target.cost())
            }
        };
        if cost > 0 {
            self.effects.push(Effect::Charge {
                action: target.action_name.clone(),
                micro_usd: cost as i64,
                at: now,
            });
        }
        let deadline = now + action.timeout_ms + limits::DEADLINE_MARGIN;
        let cost_micro_usd = (cost > 0).then_some(cost);
        let intent = Fact::Intent {
            call: id.into(),
            attempt,
            target: reference.clone(),
            key: key.clone(),
            deadline,
            cost_micro_usd,
        };
        self.record(intent, (attempt == 1).then(|| arguments.clone()));
        let (call, reference) = (id.into(), reference.clone());
        self.effects.push(Effect::Send(Dispatch {
            call,
            attempt,
            reference,
            target,
            action,
            arguments,
            key,
        }));
    }

    /// The guards: the stop, then the target, then the budgets.
    fn admit(
        &mut self,
        id: &str,
        reference: &TargetRef,
        is_first: bool,
        world: &World,
    ) -> Option<(Target, Arc<Action>)> {
        let plan = self.run.plan.clone();
        let (pinned, live) = (plan.target(reference), reference.resolve(world.catalog, world.files));
        let stop = pinned.and_then(|pinned| world.catalog.stop_covering(&pinned.action_name));
        if let Some(stop) = stop.filter(|_| !self.run.is_exempt_from_stops()) {
            self.held_by = Some(stop.id.clone());
            return None;
        }
        let usable = reference.usable(live.as_ref(), world.catalog).and_then(|action| {
            let name = live.as_ref().map_or("", |live| &live.action_name);
            world.platform.check(name, action).map(|()| action.clone()).map_err(Obstacle::Unwired)
        });
        let (status, why) = match usable {
            Err(Obstacle::Inactive(why)) => (StepStatus::Failed, why),
            _ if plan.subject.kind.needs_approval() && pinned != live.as_ref() => (
                StepStatus::Blocked,
                format!("the target changed after approval: {}", reference.changes(pinned, live.as_ref())),
            ),
            Err(Obstacle::Unwired(why)) => {
                self.effects.push(Effect::Raise(Concern::new(
                    "orchestration",
                    self.concern_subject(reference),
                    why.clone(),
                )));
                (StepStatus::Blocked, why)
            }
            Ok(action) => {
                let live = live?;
                let is_guarded = is_first
                    && live.is_metered()
                    && world.catalog.budgets_guarding(&live.action_name).next().is_some();
                let overdraft = || {
                    world.catalog.overdraft(
                        &live.action_name,
                        live.cost(),
                        &self.meters(world),
                        self.stamp.at,
                    )
                };
                match is_guarded.then(overdraft).flatten() {
                    Some(overdraft) => (StepStatus::BudgetBlocked, overdraft.detail),
                    None => return Some((live, action)),
                }
            }
        };
        self.give_up(id, status, why);
        None
    }

    /// Each delivery is a run of its own, so its findings are about the receiver, and are raised once.
    pub fn concern_subject<'a>(&'a self, reference: &'a TargetRef) -> (&'a str, &'a str) {
        match reference {
            _ if self.run.plan.subject.kind.needs_approval() => self.run.plan.subject.pair(),
            TargetRef::Subscription(id) => ("subscription", id),
            TargetRef::Route(id)
            | TargetRef::Action(id)
            | TargetRef::Integration(id)
            | TargetRef::Schedule(id) => ("route", id),
        }
    }

    /// The meters as they stand with this turn's own charges.
    fn meters(&self, world: &World) -> Meters {
        let mut meters = world.meters.clone();
        for effect in &self.effects {
            if let Effect::Charge { action, micro_usd, at } = effect {
                for key in MeterKey::of_action(action) {
                    meters.entry(key).and_modify(|meter| meter.add(*at, *micro_usd));
                }
            }
        }
        meters
    }
}
