//! Folds a run's entries into its state, and says which entry may come where.

use super::state::{Call, Flow, Phase, Run, StepState};
use super::{CallResult, Fact, Reservation, RunStatus, StepStatus};
use crate::ledger::{Entry, Fold, GateStatus, Index, Kind, Row, Snapshot, Stamp};
use crate::plan::SubjectKind;
use crate::spend::Money;
use crate::{Error, Json, Result};
use std::sync::Arc;

impl Fold for Run {
    const KIND: Kind = Kind::Run;
    type Fact = Fact;

    fn apply(state: &mut Option<Self>, stamp: Stamp, entry: &Entry<Fact>) -> Result<()> {
        match (&entry.fact, state.as_mut()) {
            (Fact::Created { origin, .. }, None) => {
                *state = Some(Self::new(origin.clone(), Arc::new(entry.payload()?.parse()?), stamp));
                Some(())
            }
            (Fact::Erased { remains, .. }, None) => {
                *state = Some(Self::of_remains(remains, stamp));
                Some(())
            }
            (_, Some(run)) => run.fold(stamp, entry),
            (_, None) => None,
        }
        .ok_or_else(|| Error::corrupt(format!("{} is out of place in a run", Json::of(&entry.fact).text())))
    }

    fn restore(&mut self, snapshot: &Snapshot, values: &[Json]) -> Option<()> {
        self.unpack(snapshot, values)
    }

    fn indexes(&self) -> Vec<Index> {
        let subject = &self.plan.subject;
        let mut indexes = Vec::new();
        if !self.status.has_ended() {
            indexes.push(Index::OpenRuns);
        }
        if subject.kind.needs_approval() {
            indexes.push(Index::Runs);
            if subject.kind != SubjectKind::Schedule {
                indexes.push(Index::RunsOf(subject.id.clone()));
            }
            if matches!(self.status, RunStatus::Failed | RunStatus::Cancelled) {
                indexes.push(Index::UnsuccessfulRuns);
            }
        }
        indexes
    }

    fn row(&self, stamp: Stamp, entry: &Entry<Fact>) -> Option<Row> {
        super::rows::row(self, stamp, &entry.fact)
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

impl Run {
    /// `None` if the entry is not legal here.
    pub(crate) fn fold(&mut self, stamp: Stamp, entry: &Entry<Fact>) -> Option<()> {
        let Entry { fact, payload } = entry;
        require(self.erased.is_none() && (!self.status.has_ended() || fact.may_follow_the_end()))?;
        let at = Some(stamp.at);
        self.sources.note(stamp, payload.as_ref());
        match fact {
            Fact::Created { .. } => return None,
            Fact::Started { .. } => {
                require(self.status == RunStatus::Queued)?;
                self.status = RunStatus::Running;
            }
            Fact::Step { step_ref, status, detail, approval_ref, gate_status, dispatch_ref, until } => {
                let step = self.step_mut(step_ref).filter(|step| !step.status.has_ended())?;
                *step = StepState {
                    status: *status,
                    detail: detail.clone(),
                    approval_ref: *approval_ref,
                    gate_status: *gate_status,
                    dispatch_ref: dispatch_ref.clone(),
                    until: *until,
                    at,
                    reply: payload.clone(),
                };
                match status {
                    StepStatus::Unknown => self.calls.get_mut(step_ref)?.phase = Phase::Unknown,
                    _ if status.has_ended() => drop(self.calls.remove(step_ref)),
                    _ => {}
                }
            }
            Fact::Transition(_)
            | Fact::Loop { .. }
            | Fact::Reduced { .. }
            | Fact::Set { .. }
            | Fact::Logged
            | Fact::Sleep { .. }
            | Fact::EarlyInput { .. }
            | Fact::Metadata
            | Fact::Drawn { .. }
            | Fact::Said { .. } => {
                let Flow::Task(task) = &mut self.flow else { return None };
                task.fold(fact, payload.as_ref(), self.plan.program()?, stamp.at, self.sources.latest.0)?;
            }
            Fact::Kept { call, from, dispatch_ref } => {
                let Flow::Task(task) = &mut self.flow else { return None };
                if self.plan.is_revised() {
                    task.kept.insert_mut(from.clone());
                }
                let (dispatch_ref, reply) = (dispatch_ref.clone(), payload.clone());
                task.calls.insert(
                    call.clone(),
                    StepState {
                        status: StepStatus::Dispatched,
                        dispatch_ref,
                        at,
                        reply,
                        ..StepState::default()
                    },
                );
            }
            Fact::Held { call, target, key, secrets, wanted } => {
                let held = Call::new(target.clone(), payload.clone()?, secrets.clone(), key.clone(), *wanted);
                require(self.calls.insert(call.clone(), held).is_none())?;
            }
            Fact::Cleared { call, .. } => {
                self.calls.get_mut(call).filter(|call| call.phase == Phase::Held)?.is_cleared = true;
                *self.step_mut(call)? = StepState { at, ..StepState::default() };
            }
            Fact::Charged { call, change } => {
                let overdrawn = self.calls.get(call)?.overdrawn;
                self.spent = self.spent + *change;
                self.allowance = self.allowance
                    + Money::by(|measure| (-change.of(measure)).clamp(0, overdrawn.of(measure)));
            }
            Fact::Usage { call, .. } => self.calls.get_mut(call)?.charge = None,
            Fact::Raise { approval_ref, status, budget, allowance, .. } => {
                self.raise = (*status == GateStatus::Pending).then_some((*approval_ref, *allowance));
                if *status == GateStatus::Approved {
                    (self.budget, self.allowance) = (*budget, self.allowance + *allowance);
                }
            }
            Fact::Intent { call, attempt, target, key, deadline, secrets, reservation } => {
                require(self.status == RunStatus::Running && !self.is_held)?;
                let Reservation { money, overdrawn, has_place } = *reservation;
                if let Some(arguments) = payload {
                    let fresh =
                        Call::new(target.clone(), arguments.clone(), secrets.clone(), key.clone(), money);
                    require(self.calls.insert(call.clone(), fresh).is_none())?;
                }
                let sent = self.calls.get_mut(call).filter(|call| call.is_unsent())?;
                (sent.attempt, sent.phase) = (*attempt, Phase::InFlight { deadline: *deadline });
                (sent.doubted_earlier, sent.has_place) = (sent.doubted, has_place);
                if !money.is_zero() {
                    (sent.charge, sent.overdrawn) = (Some((money, stamp.at)), overdrawn);
                    (self.spent, self.allowance) = (self.spent + money, self.allowance - overdrawn);
                }
                let step = self.step_mut(call).filter(|step| !step.status.has_ended())?;
                *step = StepState {
                    status: StepStatus::Executing,
                    until: Some(*deadline),
                    at,
                    ..StepState::default()
                };
            }
            Fact::Outcome { call: id, result, status, detail, dispatch_ref, retry_at, .. } => {
                let call =
                    self.calls.get_mut(id).filter(|call| matches!(call.phase, Phase::InFlight { .. }))?;
                call.doubted |= matches!(result, CallResult::Unknown | CallResult::UnderWay);
                self.may_have_acted |= !matches!(result, CallResult::Failed | CallResult::NotSent);
                call.is_under_way |= *result == CallResult::UnderWay;
                call.failures = match (result, status) {
                    (CallResult::UnderWay, _) => 0,
                    (_, StepStatus::Pending) => call.failures,
                    _ => call.failures + 1,
                };
                match (retry_at, status) {
                    (Some(until), _) => call.phase = Phase::Backoff { until: *until },
                    (None, StepStatus::Unknown) => call.phase = Phase::Unknown,
                    (None, _) => drop(self.calls.remove(id)),
                }
                let (detail, dispatch_ref, reply) = (detail.clone(), dispatch_ref.clone(), payload.clone());
                *self.step_mut(id)? = StepState {
                    status: *status,
                    detail,
                    dispatch_ref,
                    until: *retry_at,
                    at,
                    reply,
                    ..StepState::default()
                };
            }
            Fact::Reconciled { call, happened, status, by, detail, dispatch_ref, .. } => {
                match by {
                    Some(_) => self.calls.get_mut(call)?.phase = Phase::Resolved { happened: *happened },
                    None => drop(self.calls.remove(call)?),
                }
                if let Some(status) = *status {
                    let (detail, dispatch_ref, reply) =
                        (Some(detail.clone()), dispatch_ref.clone(), payload.clone());
                    *self.step_mut(call)? =
                        StepState { status, detail, dispatch_ref, at, reply, ..StepState::default() };
                }
            }
            Fact::Paused { stop } => self.paused_by = Some(stop.clone()),
            Fact::Resumed => self.paused_by = None,
            Fact::Restored => self.is_held = true,
            Fact::Released { .. } => self.is_held = false,
            Fact::Erased { remains, .. } => {
                self.check_erasable().ok()?;
                *self = Self::of_remains(remains, stamp);
            }
            Fact::Ended { status, detail, gate_status } => {
                (self.status, self.finished_at, self.paused_by) = (*status, at, None);
                (self.detail, self.gate_status, self.output) =
                    (detail.clone(), *gate_status, payload.clone());
            }
        }
        Some(())
    }
}
