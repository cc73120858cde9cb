//! What people do to a run: create it, cancel it, answer it, and settle an unknown outcome.

use super::state::{Phase, StepState};
use super::turn::Turn;
use super::{Decision, Event, Fact, Move, Origin, Run, RunStatus, StepStatus, Transition};
use crate::approval::{Approval, Standing};
use crate::spend::Ceiling;

use crate::ledger::{Entry, Stamp};
use crate::plan::Plan;
use crate::{Actor, ApprovalId, Error, Json, Result, RunId, limits};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resolution {
    /// May be left out when only one outcome is unknown.
    pub step_ref: Option<String>,
    /// Whether the call took effect.
    pub happened: bool,
    /// The target's own reference, or how it was checked.
    pub evidence: String,
    /// What later steps of a task get as the call's output.
    pub output: Option<serde_json::Value>,
}

impl Decision {
    /// Attaches the caller's own data to a new execution.
    pub fn with_metadata(mut self, stamp: Stamp, metadata: Json) -> Self {
        let entry = Entry::with(Fact::Metadata, metadata);
        self.run.fold(stamp, &entry).expect("it is a task's run");
        self.entries.push(entry);
        self
    }
}

/// What lets a new run act.
#[derive(Clone, Copy)]
pub enum Warrant<'a> {
    /// An approval that `Approval::admits` has passed for this plan.
    Granted(&'a Approval),
    /// One that `Catalog::standing_for` has found for this plan.
    Standing(&'a Standing),
    /// The run is queued until this approval is decided.
    Awaited(ApprovalId),
    /// The approval of the graph's run that it is a step of.
    Inherited(&'a Run),
    NotNeeded,
}

impl Run {
    /// `earlier` is the run that a retry takes steps over from.
    pub fn create(
        stamp: Stamp,
        id: RunId,
        actor: &Actor,
        plan: Plan,
        warrant: Warrant,
        earlier: Option<&Run>,
    ) -> Decision {
        let (approval_ref, granted) = match warrant {
            Warrant::Granted(approval) => (Some(approval.id), Some(approval)),
            Warrant::Awaited(approval) => (Some(approval), None),
            Warrant::Standing(standing) => (Some(standing.id), None),
            Warrant::Inherited(parent) => (parent.origin.approval_ref, None),
            Warrant::NotNeeded => (None, None),
        };
        assert!(approval_ref.is_some() || !plan.needs_approval(), "whatever can act needs an approval");
        let origin = Arc::new(Origin {
            id,
            plan_hash: plan.plan_hash,
            approval_ref,
            actor: actor.clone(),
            total_budget: match warrant {
                Warrant::Standing(standing) => standing.bounds.total_budget,
                Warrant::Inherited(parent) => parent.origin.total_budget,
                _ => Ceiling::default(),
            },
            parent: if let Warrant::Inherited(parent) = warrant { Some(parent.id()) } else { None },
            requested_by: match warrant {
                Warrant::Inherited(parent) => parent.origin.requested_by.clone(),
                _ => {
                    granted.map(|approval| approval.terms.requested_by.clone()).filter(|asker| asker != actor)
                }
            },
            actor_approved: match warrant {
                Warrant::Inherited(parent) => parent.origin.actor_approved,
                _ => granted.is_some_and(|approval| approval.approvers().any(|approver| approver == actor)),
            },
        });
        let queued = matches!(warrant, Warrant::Awaited(_));
        let created = Entry::with(Fact::Created { origin: origin.clone(), queued }, Json::of(&plan));
        let mut turn = Turn::new(Self::new(origin, Arc::new(plan), stamp), stamp, Event::Create);
        turn.begin_with(created);
        match warrant {
            Warrant::Awaited(_) => {}
            Warrant::Standing(standing) => {
                turn.record(Fact::Started { detail: Some(standing.to_string()) }, None)
            }
            _ => turn.start(granted),
        }
        turn.wake_at(stamp.at);
        for (step, state) in earlier.iter().flat_map(|earlier| earlier.graph_steps()) {
            if turn.run.plan.is_kept(&step.r#ref) {
                let detail = earlier.map(|earlier| format!("kept from run {}", earlier.id()));
                turn.set_step(&step.r#ref, StepState { detail, ..state.clone() });
            }
        }
        turn.finish()
    }

    /// Ends the run now. A call already under way keeps its true outcome, recorded when it arrives.
    pub fn cancel(&self, stamp: Stamp, by: &Actor, reason: Option<&str>) -> Result<Decision> {
        limits::check_note("reason", reason.unwrap_or_default())?;
        if self.status.has_ended() {
            return Err(Error::conflict(format!("too late: the run already ended as {}", self.status)));
        }
        let mut turn = Turn::new(self.clone(), stamp, Event::Cancel);
        turn.cause.by = Some(by.clone());
        self.awaited_approvals().into_iter().for_each(|id| turn.withdraw(id));
        for (step, state) in self.graph_steps().filter(|(_, state)| !state.status.has_ended()) {
            let why = "the run was cancelled".to_owned();
            match self.calls.get(&step.r#ref).map(|call| call.phase) {
                None => {
                    let dispatch_ref = state.dispatch_ref.clone();
                    turn.set_step(
                        &step.r#ref,
                        StepState {
                            status: StepStatus::Skipped,
                            detail: Some(why),
                            dispatch_ref,
                            ..StepState::default()
                        },
                    );
                }
                Some(Phase::Held | Phase::Backoff { .. }) => {
                    turn.give_up(&step.r#ref, StepStatus::Skipped, why)
                }
                Some(_) => {}
            }
        }
        let gate_status = (self.status == RunStatus::Queued).then_some(crate::ledger::GateStatus::Rejected);
        let reason = reason.map(|reason| Json::of(&format!("cancelled by {by}: {reason}")));
        turn.abort_at(0, RunStatus::Cancelled, format!("cancelled by {by}"), reason, gate_status);
        Ok(turn.finish())
    }

    /// Answers the oldest wait. An input that has an idempotency key is taken once, and is kept if it is early.
    pub fn resume(&self, stamp: Stamp, input: Json, key: Option<&str>) -> Result<Decision> {
        self.take_input(stamp, input, key.map(|key| crate::Hash::of(key.as_bytes())))
    }

    pub(super) fn take_input(&self, stamp: Stamp, input: Json, key: Option<crate::Hash>) -> Result<Decision> {
        let mut turn = Turn::new(self.clone(), stamp, Event::Resume);
        let nothing_waits = || {
            Error::new(
                crate::Code::NotFound,
                "nothing in this run waits for input; send an Idempotency-Key to have early input kept",
            )
        };
        let task = self.task_state().ok_or_else(|| {
            Error::invalid("no task of this graph waits for input; a gate is decided through its approval")
        })?;
        match (key, task.oldest_wait().filter(|(.., until)| stamp.at < *until)) {
            (Some(key), _) if task.input_keys.contains(&key) => {}
            _ if self.status.has_ended() => {
                return Err(Error::new(
                    crate::Code::NotFound,
                    format!("the run already ended as {}", self.status),
                ));
            }
            (_, Some((frame, ..))) => turn.record(
                Fact::Transition(Move { key, ..turn.move_of(Transition::Resume, frame) }),
                Some(input),
            ),
            _ if task.oldest_wait().is_some_and(|(.., until)| until <= stamp.at) => {
                return Err(Error::new(crate::Code::NotFound, "too late: the wait has timed out"));
            }
            (Some(key), None) if task.early.len() < limits::EARLY_INPUTS => {
                turn.record(Fact::EarlyInput { key }, Some(input))
            }
            (Some(_), None) => {
                return Err(Error::new(
                    crate::Code::LimitReached,
                    format!("{} early inputs are already kept", limits::EARLY_INPUTS),
                ));
            }
            (None, None) => return Err(nothing_waits()),
        }
        Ok(turn.finish())
    }

    pub fn resolve(&self, stamp: Stamp, by: &Actor, resolution: &Resolution) -> Result<Decision> {
        let Resolution { step_ref, happened, evidence, output } = resolution;
        limits::check_name("evidence", evidence)?;
        let unknown: Vec<&str> = self.unknown_calls().collect();
        let id = match (step_ref.as_deref(), &unknown[..]) {
            (_, []) => return Err(Error::conflict("no outcome of this run is unknown")),
            (None, [only]) => *only,
            (Some(step), _) if unknown.contains(&step) => step,
            (Some(step), [only])
                if only.strip_prefix(step).is_some_and(|rest| rest.starts_with(['.', ':'])) =>
            {
                *only
            }
            _ => {
                return Err(Error::conflict(format!(
                    "name a step whose outcome is unknown: {}",
                    unknown.join(", ")
                )));
            }
        };
        let call = &self.calls[id];
        let mut turn = Turn::new(self.clone(), stamp, Event::Resolve);
        let (status, verdict) =
            if *happened { (call.success(), "happened") } else { (StepStatus::Failed, "did not happen") };
        if !happened {
            turn.recharge(id, |charged| -charged);
        }
        let fact = Fact::Reconciled {
            call: id.into(),
            happened: *happened,
            status: Some(status),
            by: Some(by.clone()),
            detail: format!("{by} found that it {verdict}: {evidence}"),
            dispatch_ref: happened.then(|| evidence.clone()),
        };
        turn.record(fact, output.as_ref().map(Json::of));
        turn.wake_at(stamp.at);
        Ok(turn.finish())
    }
}
