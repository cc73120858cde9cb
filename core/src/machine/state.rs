//! What a run's entries add up to. Cloning it costs the same at any length of history.

use super::snapshot::Sources;
use super::task::{Doing, TaskState};
use super::{Origin, RunStatus, SecretSlot, StepStatus};
use crate::estate::Consent;
use crate::ledger::{GateStatus, Stamp};
use crate::plan::{Body, Plan, TargetRef};
use crate::spend::{Ceiling, Money};
use crate::{ApprovalId, Json, RunId, Timestamp};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub origin: Arc<Origin>,
    /// No snapshot holds it: it is read from the first commit.
    #[serde(skip)]
    pub plan: Arc<Plan>,
    pub status: RunStatus,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    /// The stop that the ledger last recorded as holding it.
    pub(super) paused_by: Option<String>,
    /// By a restore.
    pub(super) is_held: bool,
    #[serde(skip)]
    pub(super) erased: Option<(Timestamp, Arc<super::Remains>)>,
    pub(super) flow: Flow,
    /// Calls that may still be sent, or heard from.
    pub(super) calls: BTreeMap<String, Call>,
    /// Whether some call is not known to have failed.
    pub(super) may_have_acted: bool,
    /// With what is reserved.
    pub(super) spent: Money,
    /// The plan's, or what it has been raised to.
    pub(super) budget: Ceiling,
    /// What it may still spend past the budgets that it shares.
    pub(super) allowance: Money,
    /// The pending approval of a raise, and the allowance that it asks for.
    pub(super) raise: Option<(ApprovalId, Money)>,
    pub(super) output: Option<Json>,
    pub(super) detail: Option<String>,
    pub(super) gate_status: Option<GateStatus>,
    #[serde(skip)]
    pub(super) sources: Sources,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Flow {
    /// In the order of the plan's steps.
    Graph(Vec<StepState>),
    Task(Box<TaskState>),
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct StepState {
    pub status: StepStatus,
    pub detail: Option<String>,
    pub approval_ref: Option<ApprovalId>,
    pub gate_status: Option<GateStatus>,
    pub dispatch_ref: Option<String>,
    pub until: Option<Timestamp>,
    pub at: Option<Timestamp>,
    pub reply: Option<Json>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Call {
    pub target: TargetRef,
    pub arguments: Json,
    pub secrets: Vec<SecretSlot>,
    pub key: String,
    /// The most that it can spend.
    pub wanted: Money,
    /// Whether its own approval is granted.
    pub is_cleared: bool,
    /// 0 until it is first sent.
    pub attempt: u32,
    /// Attempts in a row that went wrong.
    pub failures: u32,
    /// What it was charged as it started, and when.
    pub charge: Option<(Money, Timestamp)>,
    pub overdrawn: Money,
    pub has_place: bool,
    /// Whether an attempt may have taken effect, and whether one before the last may have.
    pub doubted: bool,
    pub doubted_earlier: bool,
    /// Whether the target has said that it is working on it.
    pub is_under_way: bool,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Phase {
    Held,
    InFlight {
        deadline: Timestamp,
    },
    Backoff {
        until: Timestamp,
    },
    Unknown,
    /// A person settled it, and its real result may still arrive.
    Resolved {
        happened: bool,
    },
}

impl Call {
    pub fn new(
        target: TargetRef,
        arguments: Json,
        secrets: Vec<SecretSlot>,
        key: String,
        wanted: Money,
    ) -> Self {
        Self {
            target,
            arguments,
            secrets,
            key,
            wanted,
            is_cleared: false,
            attempt: 0,
            failures: 0,
            charge: None,
            overdrawn: Money::default(),
            has_place: false,
            doubted: false,
            doubted_earlier: false,
            is_under_way: false,
            phase: Phase::Held,
        }
    }

    /// Whether it is between attempts, or yet to have its first.
    pub fn is_unsent(&self) -> bool {
        matches!(self.phase, Phase::Held | Phase::Backoff { .. })
    }
}

impl Run {
    pub(crate) fn new(origin: Arc<Origin>, plan: Arc<Plan>, stamp: Stamp) -> Self {
        let flow = match &plan.body {
            Body::Graph(steps) => Flow::Graph(vec![StepState::default(); steps.len()]),
            Body::Task(_) => Flow::Task(Box::default()),
        };
        Self {
            origin,
            budget: plan.budget,
            spent: Money::default(),
            allowance: Money::default(),
            raise: None,
            plan,
            status: RunStatus::Queued,
            created_at: stamp.at,
            sources: Sources::after_first(stamp),
            finished_at: None,
            paused_by: None,
            is_held: false,
            erased: None,
            flow,
            calls: BTreeMap::new(),
            may_have_acted: false,
            output: None,
            detail: None,
            gate_status: None,
        }
    }

    pub fn id(&self) -> RunId {
        self.origin.id
    }

    /// The first run of a line of retries.
    pub fn root(&self) -> RunId {
        self.plan.retry.as_ref().map_or(self.id(), |retry| retry.root)
    }

    pub(super) fn task_state(&self) -> Option<&TaskState> {
        if let Flow::Task(task) = &self.flow { Some(task) } else { None }
    }

    /// Why it ended without success. A task's reason may quote its data, and is kept in a payload.
    pub(super) fn reason(&self) -> Option<String> {
        let told = self
            .output
            .as_ref()
            .filter(|_| self.status != RunStatus::Completed)
            .and_then(|reason| reason.parse().ok());
        told.or_else(|| self.detail.clone())
    }

    fn position(&self, step: &str) -> Option<usize> {
        self.plan.steps().iter().position(|candidate| candidate.r#ref == step)
    }

    pub(super) fn step(&self, name: &str) -> Option<&StepState> {
        match &self.flow {
            Flow::Graph(steps) => steps.get(self.position(name)?),
            Flow::Task(task) => task.calls.get(name),
        }
    }

    pub(super) fn step_mut(&mut self, name: &str) -> Option<&mut StepState> {
        let position = self.position(name);
        match &mut self.flow {
            Flow::Graph(steps) => steps.get_mut(position?),
            Flow::Task(task) => Some(task.calls.entry(name.into()).or_default()),
        }
    }

    pub(super) fn graph_steps(&self) -> impl Iterator<Item = (&crate::graph::Step, &StepState)> {
        let states = if let Flow::Graph(states) = &self.flow { &states[..] } else { &[] };
        self.plan.steps().iter().zip(states)
    }

    /// Each call whose intent has no outcome yet, with its attempt.
    pub fn calls_in_flight(&self) -> impl Iterator<Item = (&str, u32)> {
        let flying = self.calls.iter().filter(|(_, call)| matches!(call.phase, Phase::InFlight { .. }));
        flying.map(|(id, call)| (id.as_str(), call.attempt))
    }

    pub(crate) fn arguments_of(&self, call: &str) -> Option<&Json> {
        self.calls.get(call).map(|call| &call.arguments)
    }

    pub fn is_in_flight(&self, call: &str, attempt: u32) -> bool {
        self.calls
            .get(call)
            .is_some_and(|call| call.attempt == attempt && matches!(call.phase, Phase::InFlight { .. }))
    }

    /// Whether the call, or `task` step, that this entry has started had nothing left to wait for in its plan.
    pub(crate) fn was_free_to_start(&self, fact: &super::Fact) -> bool {
        let name = match (fact, fact.starts_task()) {
            (super::Fact::Intent { call, .. }, _) => call.as_str(),
            (_, Some((step, _))) => step,
            _ => return true,
        };
        let step = self.plan.steps().iter().find(|step| step.r#ref == name);
        let has_succeeded = |name: &String| self.step(name).is_some_and(|state| state.status.has_succeeded());
        let lacks_consent = |call: &Call| {
            let action = self.plan.target(&call.target).and_then(|target| target.action.as_ref());
            !call.is_cleared
                && action.is_some_and(|action| matches!(action.approval, Consent::EachCall | Consent::Deny))
        };
        let is_planned = step
            .is_none_or(|step| step.kind.target().as_ref() == self.calls.get(name).map(|call| &call.target));
        is_planned
            && step.is_none_or(|step| step.depends_on.iter().all(has_succeeded))
            && !self.calls.get(name).is_some_and(lacks_consent)
    }

    pub fn unknown_calls(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().filter(|(_, call)| call.phase == Phase::Unknown).map(|(id, _)| id.as_str())
    }

    /// The approvals that the run's progress depends on.
    pub fn awaited_approvals(&self) -> Vec<ApprovalId> {
        let own = self.origin.approval_ref.filter(|_| self.status == RunStatus::Queued);
        let asking = self.step_states().filter(|state| state.status == StepStatus::WaitingApproval);
        let raise = self.raise.map(|(id, _)| id).filter(|_| !self.status.has_ended());
        own.into_iter().chain(asking.filter_map(|state| state.approval_ref)).chain(raise).collect()
    }

    /// Those of a graph's steps, or of a task's present calls.
    pub(super) fn step_states(&self) -> impl Iterator<Item = &StepState> {
        self.graph_steps()
            .map(|(_, state)| state)
            .chain(self.task_state().into_iter().flat_map(|task| task.calls.values()))
    }

    /// Whether a call waits while a raise is pending.
    pub(super) fn is_out_of_money(&self) -> bool {
        self.raise.is_some() && self.step_states().any(|state| state.status == StepStatus::Waiting)
    }

    /// Whether a step is under way, or could start as soon as a worker looks.
    pub fn is_active(&self) -> bool {
        let has_ended = |name: &String| self.step(name).is_some_and(|state| state.status.has_ended());
        let is_ready = |(step, state): (&crate::graph::Step, &StepState)| {
            state.status == StepStatus::Pending && step.depends_on.iter().all(has_ended)
        };
        self.calls_in_flight().next().is_some()
            || self.paused_by.is_none()
                && !self.is_held
                && self.status == RunStatus::Running
                && (self.graph_steps().any(is_ready) || self.task_state().is_some_and(TaskState::is_ready))
    }

    /// Whether a wait, or a pause between attempts, is running.
    pub fn has_timer(&self) -> bool {
        self.calls.values().any(|call| matches!(call.phase, Phase::Backoff { .. }))
            || self.task_state().is_some_and(|task| {
                task.leaf_frames().any(|(_, frame)| matches!(frame.doing, Doing::Sleeping(_)))
            })
            || self.step_states().any(|state| state.status == StepStatus::Waiting)
    }
}
