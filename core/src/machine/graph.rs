//! The control flow of a graph. Steps are in dependency order, so one pass goes as far as it can.

use super::state::StepState;
use super::turn::Turn;
use super::{Effect, Fact, RunStatus, StepStatus, World};
use crate::approval::ApprovalStatus;
use crate::graph::{Step, StepKind};
use crate::ledger::GateStatus;
use crate::notice::Notice;
use crate::{ApprovalId, Json, Millis, limits};

impl Turn {
    pub fn advance_graph(&mut self, world: &World) {
        let plan = self.run.plan.clone();
        for (position, step) in plan.steps().iter().enumerate() {
            let status = |name: &str| self.run.step(name).map_or(StepStatus::Pending, |state| state.status);
            if status(&step.r#ref).has_ended() {
                continue;
            }
            if let Some(cause) = step.depends_on.iter().find(|name| status(name).has_failed()) {
                self.end_step(&step.r#ref, StepStatus::Skipped, format!("{cause} did not succeed"));
            } else if step.depends_on.iter().all(|name| status(name).has_succeeded()) {
                let is_starting = status(&step.r#ref) == StepStatus::Pending;
                if is_starting && self.new_streams() >= limits::NEW_STREAMS_AT_ONCE {
                    self.cut_short();
                } else {
                    self.advance_step(position, step, world);
                }
            }
        }
        if self.run.graph_steps().all(|(_, state)| state.status.has_ended()) {
            let failure = self.run.graph_steps().find(|(_, state)| state.status.has_failed());
            let failure =
                failure.map(|(step, state)| format!("step {} ended as {}", step.r#ref, state.status));
            let status = if failure.is_some() { RunStatus::Failed } else { RunStatus::Completed };
            self.record(Fact::Ended { status, detail: failure, gate_status: None }, None);
        }
    }

    fn advance_step(&mut self, position: usize, step: &Step, world: &World) {
        let (name, plan, run, stamp) = (&step.r#ref, self.run.plan.clone(), self.run.id(), self.stamp);
        let state = self.run.step(name).cloned().unwrap_or_default();
        let mut call = |arguments: &dyn Fn() -> Json| {
            if let Some(target) = step.kind.target()
                && let Err(why) = self.drive_call(name, &target, |_, _| Ok(arguments().into()), world)
            {
                self.refuse_arguments(name, &why);
            }
        };
        match &step.kind {
            StepKind::ScheduleFire { .. } => {
                call(&|| plan.input_schema_of(step).map_or_else(Json::empty_object, |_| plan.input.clone()));
            }
            StepKind::NotifyTest { route_id } => {
                let notice = Notice::test(route_id, run, name);
                call(&|| notice.envelope(stamp.id.derive("event", position), world.tenant, stamp.at));
            }
            StepKind::Deliver { event, .. } => call(&|| {
                let envelopes = plan.input.parse::<std::collections::BTreeMap<uuid::Uuid, Json>>();
                envelopes
                    .ok()
                    .and_then(|mut envelopes| envelopes.remove(event))
                    .expect("a delivery holds its events")
            }),
            StepKind::Task { .. } => self.advance_embedded(position, step, state, world),
            StepKind::EventingEmit { label } => {
                let event = stamp.id.derive("event", position);
                self.effects.push(Effect::Publish(event, Notice::signal(&plan.subject.id, run, name, label)));
                self.set_step(
                    name,
                    StepState { status: StepStatus::Emitted, dispatch_ref: Some(event.to_string()), ..state },
                );
            }
            StepKind::Wait { seconds } => match state.until {
                Some(until) if until <= stamp.at => {
                    self.set_step(name, StepState { status: StepStatus::Done, ..state })
                }
                Some(until) => self.wake_at(until),
                None => {
                    let until = stamp.at + Millis::seconds(*seconds);
                    self.set_step(
                        name,
                        StepState { status: StepStatus::Waiting, until: Some(until), ..state },
                    );
                    self.wake_at(until);
                }
            },
            StepKind::ApprovalGate { reason } => match state.approval_ref {
                Some(approval) => self.pass_gate(name, approval, world),
                None => self.open_gate(name, reason.clone(), world),
            },
        }
    }

    fn open_gate(&mut self, name: &str, reason: Option<String>, world: &World) {
        let origin = self.run.origin.clone();
        let terms = self.asker(&origin, world).gate(origin.id, origin.plan_hash, name, reason.clone());
        let (until, id) = (Some(terms.expires_at), self.ask(terms, None));
        let state = StepState {
            status: StepStatus::WaitingApproval,
            detail: reason,
            approval_ref: Some(id),
            gate_status: Some(GateStatus::Pending),
            until,
            ..StepState::default()
        };
        self.set_step(name, state);
    }

    fn pass_gate(&mut self, name: &str, id: ApprovalId, world: &World) {
        let Some(verdict) = self.verdict(id, world) else { return };
        let (status, detail) = match verdict {
            ApprovalStatus::Approved => (StepStatus::GatePassed, world.approvals[&id].signatures()),
            _ => (StepStatus::Blocked, format!("its approval was {verdict}")),
        };
        let (detail, approval_ref, gate_status) = (Some(detail), Some(id), Some(verdict.into()));
        self.set_step(name, StepState { status, detail, approval_ref, gate_status, ..StepState::default() });
    }
}
