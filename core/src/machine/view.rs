//! A run as the two APIs show it. Both are views of the same entries.

use super::state::{Flow, StepState};
use super::{Run, RunStatus, StepStatus};
use crate::catalog::{Catalog, stop::Stop};
use crate::ledger::GateStatus;
use crate::plan::{Body, Files, Preview, Subject, SubjectKind, TargetRef};
use crate::spend::{Ceiling, Money};
use crate::{Actor, ActorKind, ApprovalId, Hash, Json, RunId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PausedReason {
    Restored,
    KillSwitch,
    OutcomeUnknown,
    Budget,
    AwaitingApproval,
    AwaitingInput,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Run")]
pub struct RunView {
    pub id: RunId,
    pub subject: Subject,
    pub workflow_ref: Option<String>,
    pub status: RunStatus,
    pub plan_hash: Hash,
    pub approval_ref: Option<ApprovalId>,
    /// How the plan's approval ended, if that is why the run never started.
    pub gate_status: Option<GateStatus>,
    pub paused_reason: Option<PausedReason>,
    /// Why it ended without success, or who stopped it and why.
    pub detail: Option<String>,
    pub retry_of: Option<RunId>,
    pub actor: Actor,
    pub actor_kind: ActorKind,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    /// When its payloads were erased. It then has no steps and no output.
    pub erased_at: Option<Timestamp>,
    pub steps: Vec<StepView>,
    /// Whether a call is under way, or a step is about to start.
    pub active: bool,
    /// The approvals that it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited_approvals: Vec<ApprovalId>,
    /// Absent if it has no budget, and has spent nothing.
    pub spend: Option<Spend>,
    /// Items that failed in loops which carry on.
    pub failed_items: Option<u64>,
    /// Once it has ended: a task's last value, or each reply of a graph by step. While a task waits for
    /// input: what it shows. Left out of lists.
    pub output: Option<Json>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RunStep")]
pub struct StepView {
    pub r#ref: String,
    pub kind: String,
    pub depends_on: Vec<String>,
    pub status: StepStatus,
    pub detail: Option<String>,
    pub approval_ref: Option<ApprovalId>,
    pub gate_status: Option<GateStatus>,
    pub dispatch_ref: Option<String>,
    /// When a wait ends, or a call is tried again.
    pub not_before: Option<Timestamp>,
    /// When a gate expires, or a call under way is given up.
    pub deadline: Option<Timestamp>,
    pub at: Option<Timestamp>,
    /// A loop's finished items, and all of them.
    pub progress: Option<(usize, usize)>,
    /// Of a loop's items: those under way, and those of the finished ones that failed.
    pub running: Option<usize>,
    pub failed: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spend {
    pub spent: Money,
    /// By calls that are still to be settled.
    pub reserved: Money,
    pub limit: Ceiling,
}

const EXCERPT_CHARS: usize = 500;

impl Run {
    /// Read from the catalog, not from the ledger, so that a stop shows and clears the moment it changes.
    fn holding_stop<'a>(&self, catalog: &'a Catalog) -> Option<&'a Arc<Stop>> {
        let recorded =
            self.paused_by.as_ref().and_then(|id| catalog.stops.get(id)).filter(|stop| stop.is_active());
        self.freezing_stop(catalog).or(recorded).filter(|_| !self.status.has_ended())
    }

    /// What the oldest wait for input shows.
    fn question(&self) -> Option<&Json> {
        self.task_state().filter(|_| !self.status.has_ended())?.oldest_wait().map(|(_, info, _)| info)
    }

    pub fn paused_reason(&self, catalog: &Catalog) -> Option<PausedReason> {
        let is_asking = self.task_state().is_some()
            && self.step_states().any(|state| state.status == StepStatus::WaitingApproval);
        let is_unknown = !self.status.has_ended() && self.unknown_calls().next().is_some();
        self.is_held()
            .then_some(PausedReason::Restored)
            .or(self.holding_stop(catalog).map(|_| PausedReason::KillSwitch))
            .or(is_unknown.then_some(PausedReason::OutcomeUnknown))
            .or(self.is_out_of_money().then_some(PausedReason::Budget))
            .or(is_asking.then_some(PausedReason::AwaitingApproval))
            .or(self.question().map(|_| PausedReason::AwaitingInput))
    }

    pub(super) fn spend(&self) -> Option<Spend> {
        let reserved = self.reserved();
        (!self.spent.is_zero() || !self.budget.is_open()).then_some(Spend {
            spent: self.spent - reserved,
            reserved,
            limit: self.budget,
        })
    }

    pub(super) fn failed_items(&self) -> Option<u64> {
        Some(self.task_state()?.failed_items).filter(|count| *count > 0)
    }

    pub fn preview(&self, catalog: &Catalog, files: &Files) -> Preview {
        let ahead: BTreeSet<TargetRef> = match (&self.plan.body, &self.flow) {
            _ if self.status.has_ended() => BTreeSet::new(),
            (Body::Task(program), Flow::Task(task)) => {
                let ahead = program.main().iter().skip(task.frames.get(&0).map_or(0, |main| main.step));
                ahead
                    .flat_map(|step| program.within(step))
                    .flat_map(|step| self.plan.reached_by(step))
                    .cloned()
                    .collect()
            }
            _ => self
                .graph_steps()
                .filter(|(_, state)| !state.status.has_ended())
                .filter_map(|(step, _)| step.kind.target())
                .collect(),
        };
        let changes = ahead.iter().map(|target| {
            let pinned = self.plan.target(target);
            target.changes(pinned, target.resolve_again(pinned, catalog, files).as_ref())
        });
        let voided_by =
            changes.filter(|change| !change.is_empty()).reduce(|all, change| format!("{all}; {change}"));
        Preview { voided_by, ..self.plan.preview(catalog) }
    }

    pub fn summary(&self, catalog: &Catalog) -> RunView {
        let subject = &self.plan.subject;
        RunView {
            id: self.id(),
            subject: subject.clone(),
            workflow_ref: (subject.kind == SubjectKind::Workflow).then(|| subject.id.clone()),
            status: self.status,
            plan_hash: self.origin.plan_hash,
            approval_ref: self.origin.approval_ref,
            gate_status: self.gate_status,
            paused_reason: self.paused_reason(catalog),
            detail: self.holding_stop(catalog).map(|stop| stop.describe()).or(self.reason()),
            retry_of: self.plan.retry.as_ref().map(|retry| retry.of),
            actor: self.origin.actor.clone(),
            actor_kind: self.origin.actor.kind(),
            started_at: self.created_at,
            finished_at: self.finished_at,
            erased_at: self.erased_at(),
            steps: self.step_views(),
            active: self.is_active(),
            awaited_approvals: self.awaited_approvals(),
            spend: self.spend(),
            failed_items: self.failed_items(),
            output: None,
        }
    }

    pub fn view(&self, catalog: &Catalog) -> RunView {
        let replies = || {
            let succeeded = self.graph_steps().filter(|(_, state)| state.status.has_succeeded());
            let replies = succeeded.filter_map(|(step, state)| Some((&step.r#ref, state.reply.as_ref()?)));
            Json::of(&replies.collect::<BTreeMap<_, _>>())
        };
        let output = match self.flow {
            Flow::Graph(_) => self.status.has_ended().then(replies),
            Flow::Task(_) => self
                .output
                .as_ref()
                .filter(|_| self.status == RunStatus::Completed)
                .or(self.question())
                .cloned(),
        };
        RunView { output: output.filter(|_| self.erased.is_none()), ..self.summary(catalog) }
    }

    fn step_views(&self) -> Vec<StepView> {
        if let (Some(task), Some(program)) = (self.task_state(), self.plan.program()) {
            return self.task_steps(task, program);
        }
        self.graph_steps()
            .map(|(step, state)| state.view(&step.r#ref, step.kind.name(), step.depends_on.clone()))
            .collect()
    }
}

impl StepState {
    /// Its detail, with the start of what the target said if it did not succeed.
    pub(super) fn story(&self) -> Option<String> {
        let excerpt = self.reply.as_ref().filter(|_| !self.status.has_succeeded()).map(|reply| {
            let text = reply.parse::<String>().unwrap_or_else(|_| reply.text().into());
            text.trim().chars().take(EXCERPT_CHARS).collect::<String>()
        });
        match (&self.detail, excerpt) {
            (Some(detail), Some(excerpt)) if !excerpt.is_empty() => {
                Some(format!("{detail}; it said: {excerpt}"))
            }
            (detail, _) => detail.clone(),
        }
    }

    pub(super) fn view(&self, name: &str, kind: &str, depends_on: Vec<String>) -> StepView {
        let is_calling = self.status == StepStatus::Executing && self.detail.is_none();
        let is_deadline =
            is_calling || matches!(self.status, StepStatus::WaitingApproval | StepStatus::WaitingInput);
        let detail = self.story();
        StepView {
            r#ref: name.into(),
            kind: kind.into(),
            depends_on,
            status: self.status,
            detail,
            approval_ref: self.approval_ref,
            gate_status: self.gate_status,
            dispatch_ref: self.dispatch_ref.clone(),
            not_before: self.until.filter(|_| !is_deadline),
            deadline: self.until.filter(|_| is_deadline),
            at: self.at,
            progress: None,
            running: None,
            failed: None,
        }
    }
}
