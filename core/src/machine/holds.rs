//! What can hold back a call that is otherwise ready: its own approval, the budgets, and its target's pace.
//!
//! A call that is held is first recorded with its arguments, so that what is sent in the end is what was held.

use super::state::{Call, Flow, StepState};
use super::turn::Turn;
use super::{Fact, Reservation, StepStatus, World};
use crate::approval::{ApprovalStatus, CallPreview, Standing};
use crate::ledger::GateStatus;
use crate::plan::Target;
use crate::spend::{Cap, Measure, Money, Movement, Overdraft};
use crate::{Json, Millis, Timestamp, limits};

/// A run in a line is woken when its turn comes. It also looks this often, in case a limit was raised.
const IN_LINE: Millis = Millis::seconds(10);
/// Nobody wakes a run that found the line full, or that waits for other runs' calls to settle. It looks again
/// after this long, or up to twice as long.
const UNWATCHED: Millis = Millis::seconds(2);

impl Turn {
    /// What the call takes as it starts, or `None` if it does not start now.
    pub(super) fn clear(
        &mut self,
        id: &str,
        call: &Call,
        target: &Target,
        explanation: Option<String>,
        world: &World,
    ) -> Option<Reservation> {
        self.obtain_consent(id, call, target, explanation, world)?;
        // An action's attempts are all one call. A model bills each.
        let is_charged = call.attempt == 0 || target.is_model();
        let overdrawn = if is_charged { self.find_money(id, call, target, world)? } else { Money::default() };
        let has_place = self.find_place(id, call, target, world)?;
        Some(Reservation {
            money: if is_charged { call.wanted } else { Money::default() },
            overdrawn,
            has_place,
        })
    }

    fn hold(&mut self, id: &str, call: &Call, state: StepState) {
        if !self.run.calls.contains_key(id) {
            let Call { target, key, secrets, wanted, arguments, .. } = call.clone();
            self.record(Fact::Held { call: id.into(), target, key, secrets, wanted }, Some(arguments));
        }
        if self
            .run
            .step(id)
            .is_none_or(|known| (known.status, &known.detail) != (state.status, &state.detail))
        {
            self.set_step(id, state);
        }
    }

    fn wait_for<T>(&mut self, id: &str, call: &Call, what: &str) -> Option<T> {
        self.hold(
            id,
            call,
            StepState {
                status: StepStatus::Waiting,
                detail: Some(format!("waits for {what}")),
                ..StepState::default()
            },
        );
        None
    }

    fn soon(&self) -> Timestamp {
        self.stamp.at + UNWATCHED + Millis(self.stamp.id.0.as_u64_pair().1 % UNWATCHED.0)
    }

    fn obtain_consent(
        &mut self,
        id: &str,
        call: &Call,
        target: &Target,
        explanation: Option<String>,
        world: &World,
    ) -> Option<()> {
        let asked = self
            .run
            .step(id)
            .filter(|step| step.status == StepStatus::WaitingApproval)
            .and_then(|step| step.approval_ref);
        if let Some(approval_ref) = asked {
            let verdict = self.verdict(approval_ref, world)?;
            if verdict == ApprovalStatus::Approved {
                let detail = world.approvals[&approval_ref].signatures();
                self.record(Fact::Cleared { call: id.into(), approval_ref, detail }, None);
                return Some(());
            }
            let note = world.approvals[&approval_ref].votes.last().and_then(|vote| vote.note.as_ref());
            let (detail, reply) = (Some(format!("its approval was {verdict}")), note.map(Json::of));
            let (approval_ref, gate_status) = (Some(approval_ref), Some(verdict.into()));
            self.set_step(
                id,
                StepState {
                    status: StepStatus::Blocked,
                    detail,
                    approval_ref,
                    gate_status,
                    reply,
                    ..StepState::default()
                },
            );
            return None;
        }
        let action = target.action.as_ref()?;
        let may_repeat = self.may_repeat_effect(id, &call.target);
        if call.attempt > 0 || call.is_cleared || !may_repeat && !action.needs_approval_for(&call.arguments) {
            return Some(());
        }
        if self.run.awaited_approvals().len() >= limits::CALL_APPROVALS {
            self.is_queueing_approvals = true;
            return self.wait_for(id, call, "earlier calls to be decided");
        }
        if self.new_streams() >= limits::NEW_STREAMS_AT_ONCE {
            self.cut_short();
            return None;
        }
        let (origin, name, arguments) =
            (self.run.origin.clone(), &target.action_name, call.arguments.clone());
        let warning = may_repeat
            .then(|| "an earlier run made another such call here, which this one may repeat".to_owned());
        let terms = self.asker(&origin, world).call(origin.id, origin.plan_hash, id, name, &arguments);
        let until = Some(terms.expires_at);
        let preview =
            CallPreview { action: name.clone(), target: action.describe(), arguments, explanation, warning };
        let (approval_ref, gate_status) =
            (Some(self.ask(terms, Some(Json::of(&preview)))), Some(GateStatus::Pending));
        let detail = Some(format!("call {name}"));
        self.hold(
            id,
            call,
            StepState {
                status: StepStatus::WaitingApproval,
                detail,
                approval_ref,
                gate_status,
                until,
                ..StepState::default()
            },
        );
        None
    }

    /// The part of the call's money that only the run's allowance covers. A graph's step fails where a task's waits.
    fn find_money(&mut self, id: &str, call: &Call, target: &Target, world: &World) -> Option<Money> {
        let (wanted, now, origin) = (call.wanted, self.stamp.at, self.run.origin.clone());
        let passes = |spent: Money| {
            let passes = |measure| {
                wanted.of(measure) > 0
                    && self.run.budget.of(measure).is_some_and(|limit| (spent + wanted).of(measure) > limit)
            };
            Measure::BOTH.into_iter().any(passes)
        };
        if passes(self.run.spent) {
            if passes(self.run.spent - self.run.reserved()) {
                self.shortfall.own = self.shortfall.own + wanted;
            }
            return self.wait_for(id, call, "room in the run's budget");
        }
        let standing = origin
            .approval_ref
            .filter(|_| target.is_metered())
            .into_iter()
            .flat_map(|id| Standing::caps(id, origin.total_budget));
        let overdrafts = world
            .catalog
            .caps_on(target)
            .chain(standing)
            .filter_map(|cap| cap.overdraft(wanted, &self.meters, now));
        let overdrafts: Vec<Overdraft> = overdrafts.collect();
        let needed = |measure| {
            wanted.of(measure).max(1) * i64::from(overdrafts.iter().any(|it| it.cap.measure == measure))
        };
        let is_uncovered = |it: &&Overdraft| self.run.allowance.of(it.cap.measure) < needed(it.cap.measure);
        let Some(overdraft) =
            overdrafts.iter().filter(is_uncovered).min_by_key(|it| (it.may_clear, it.cap.action))
        else {
            return Some(Money::by(|measure| needed(measure).min(wanted.of(measure))));
        };
        let Overdraft { cap: Cap { name, period, .. }, detail, may_clear } = overdraft;
        if let Flow::Graph(_) = self.run.flow {
            self.give_up(id, StepStatus::BudgetBlocked, detail.clone());
            return None;
        }
        self.wake_at(if *may_clear { self.soon() } else { period.end(now) });
        if !may_clear {
            self.shortfall.shared = self.shortfall.shared + Money::by(needed);
            self.shortfall.why.get_or_insert(detail.clone());
        }
        self.wait_for(id, call, &format!("room in {name}"))
    }

    /// Whether it takes one of the places under `max_concurrent`.
    fn find_place(&mut self, id: &str, call: &Call, target: &Target, world: &World) -> Option<bool> {
        let (pace, run, now) = (target.pace(world.catalog), self.run.id(), self.stamp.at);
        if pace.is_free() {
            return Some(false);
        }
        let key = target.meter();
        let obstacle =
            self.meters.get(&key).map_or(Some(("its limits cannot be read".into(), self.soon())), |meter| {
                pace.obstacle(meter, run, now)
            });
        let Some((limit, room_at)) = obstacle else {
            self.move_meter(key.clone(), Movement::Leave(run));
            pace.rate.into_iter().for_each(|rate| self.move_meter(key.clone(), Movement::Start(now, rate)));
            return Some(pace.max_concurrent.is_some());
        };
        if self.lines.insert(key.clone()) {
            self.move_meter(key.clone(), Movement::Join(run, now));
            let is_in_line =
                self.meters.get(&key).is_some_and(|meter| meter.waiting(now).any(|waiting| waiting == run));
            self.wake_at(if is_in_line { room_at.min(now + IN_LINE) } else { self.soon() });
        }
        self.wait_for(id, call, &format!("its turn: {} takes {limit}", target.action_name))
    }

    /// Gives up the run's place in each line that none of its calls came to in this turn.
    pub(super) fn leave_lines(&mut self) {
        let (run, now) = (self.run.id(), self.stamp.at);
        let joined = self.meters.iter().filter(|(_, meter)| meter.waiting(now).any(|waiting| waiting == run));
        let left: Vec<_> = joined
            .map(|(key, _)| key.clone())
            .filter(|key| self.run.status.has_ended() || !self.lines.contains(key))
            .collect();
        left.into_iter().for_each(|key| self.move_meter(key, Movement::Leave(run)));
    }
}
