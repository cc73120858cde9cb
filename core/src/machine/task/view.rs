//! A task's run as Julep's API shows it, and as a list of steps.

use super::{Doing, Move, TaskState, Transition};
use crate::catalog::Catalog;
use crate::ledger::{Entry, Stamp};
use crate::machine::state::{Flow, StepState};
use crate::machine::{Fact, Run, RunStatus, StepStatus, StepView};
use crate::task::{Program, place_of};
use crate::{Json, RunId, Timestamp};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Execution {
    pub id: RunId,
    pub task_id: String,
    /// queued, starting, running, awaiting_input, succeeded, failed or cancelled.
    pub status: &'static str,
    pub input: Json,
    /// The latest transition's.
    pub output: Json,
    pub error: Option<String>,
    pub transition_count: u64,
    /// The caller's own, with `plan_hash`, and where they apply `approval_ref`, `paused_reason`, `awaited_approvals`,
    /// `waiting`, `spend`, `failed_items` and `erased_at`.
    pub metadata: Value,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Cursor {
    pub workflow: String,
    pub step: usize,
    pub scope_id: Uuid,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TransitionRow {
    pub id: Uuid,
    pub execution_id: RunId,
    pub r#type: Transition,
    pub current: Cursor,
    pub next: Option<Cursor>,
    pub output: Option<Json>,
    pub step_label: Option<String>,
    pub metadata: Value,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// Its position among the run's transitions.
    #[serde(skip)]
    pub number: u64,
}

/// An id of the run's own that ends in a transition's number, so that a row is found without a search.
fn numbered(run: RunId, number: u64) -> Uuid {
    let (high, low) = run.0.as_u64_pair();
    Uuid::from_u64_pair(high, low & !u64::from(u32::MAX) | number)
}

impl TransitionRow {
    pub fn number_in(run: RunId, id: Uuid) -> Option<u64> {
        Some(u64::from(id.as_u128() as u32)).filter(|number| numbered(run, *number) == id)
    }

    pub fn of_commit(run: &Run, stamp: Stamp, entries: &[Entry<Fact>]) -> Vec<Self> {
        let (mut rows, mut logged, program, run) = (Vec::new(), None, run.plan.program(), run.id());
        for Entry { fact, payload } in entries {
            let Fact::Transition(Move {
                r#type, n, workflow, step, scope, label, callee, block, failed, ..
            }) = fact
            else {
                logged = payload.as_ref().filter(|_| *fact == Fact::Logged);
                continue;
            };
            let cursor = |workflow: &str, step, scope| Cursor {
                workflow: workflow.into(),
                step,
                scope_id: numbered(run, scope),
            };
            let next = match (r#type, callee) {
                (Transition::Init | Transition::InitBranch | Transition::Resume, _) => {
                    Some(cursor(workflow, *step, *scope))
                }
                (Transition::Step, Some(callee)) => Some(cursor(callee, 0, n + 1)),
                (Transition::Step, None) => Some(cursor(workflow, step + 1, *scope)),
                _ => None,
            };
            let class = program
                .and_then(|program| program.blocks.get(*block)?.get(*step))
                .map(crate::task::Step::class);
            let mut metadata = json!({"step_type": class});
            if *failed {
                metadata["failed"] = true.into();
            }
            logged.take().into_iter().for_each(|value| metadata["log"] = json!(value));
            rows.push(Self {
                id: numbered(run, *n),
                execution_id: run,
                r#type: *r#type,
                current: cursor(workflow, *step, *scope),
                next,
                output: payload.clone(),
                step_label: label.clone(),
                metadata,
                created_at: stamp.at,
                updated_at: stamp.at,
                number: *n,
            });
        }
        rows
    }
}

impl Run {
    /// `None` unless it is a task's run.
    pub fn execution(&self, catalog: &Catalog) -> Option<Execution> {
        let Flow::Task(task) = &self.flow else { return None };
        let status = match (self.status, &task.latest) {
            (RunStatus::Completed, _) => "succeeded",
            (RunStatus::Failed, _) => "failed",
            (RunStatus::Cancelled, _) => "cancelled",
            (_, None) => "queued",
            (_, Some((Transition::Init, ..))) if task.calls.is_empty() && task.is_ready() => "starting",
            _ if task.oldest_wait().is_some() => "awaiting_input",
            _ => "running",
        };
        let mut metadata = task.metadata.as_ref().and_then(|given| given.parse().ok()).unwrap_or(json!({}));
        let ours = [
            ("plan_hash", json!(self.origin.plan_hash)),
            ("approval_ref", json!(self.origin.approval_ref)),
            ("paused_reason", json!(self.paused_reason(catalog))),
            (
                "awaited_approvals",
                json!(Some(self.awaited_approvals()).filter(|awaited| !awaited.is_empty())),
            ),
            (
                "waiting",
                json!(
                    task.calls
                        .values()
                        .find(|call| call.status == StepStatus::Waiting)
                        .map(|call| &call.detail)
                ),
            ),
            ("spend", json!(self.spend())),
            ("failed_items", json!(self.failed_items())),
            ("erased_at", json!(self.erased_at())),
        ];
        ours.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| metadata[key] = value);
        let asked = task.oldest_wait().filter(|_| !self.status.has_ended()).map(|(_, info, _)| info.clone());
        Some(Execution {
            id: self.id(),
            task_id: self.plan.subject.id.clone(),
            status,
            input: self.plan.input.clone(),
            output: asked.or_else(|| task.latest.as_ref()?.1.clone()).unwrap_or_else(Json::empty_object),
            error: self.reason().filter(|_| self.status == RunStatus::Failed),
            transition_count: task.transitions,
            metadata,
            created_at: self.created_at,
            updated_at: task.latest.as_ref().map_or(self.created_at, |(.., at)| *at),
        })
    }

    /// The steps of `main`. The one under way shows what the frames within it are doing.
    pub(in crate::machine) fn task_steps(&self, task: &TaskState, program: &Program) -> Vec<StepView> {
        let root = task.frames.get(&0);
        let blank = |status, until| StepState { status, until, ..StepState::default() };
        let sleeping = task.leaf_frames().filter_map(|(_, frame)| {
            if let Doing::Sleeping(until) = frame.doing { Some(until) } else { None }
        });
        // A failed call that a model is told of, or that a loop carries on from, is not the step's end.
        let telling =
            [StepStatus::Unknown, StepStatus::WaitingApproval, StepStatus::Waiting, StepStatus::Executing];
        let rank = |call: &StepState| match call.status {
            StepStatus::Failed | StepStatus::Blocked if self.status == RunStatus::Failed => Some(1),
            StepStatus::Skipped if self.status == RunStatus::Cancelled => Some(9),
            status => telling.iter().position(|told| *told == status).map(|position| position * 2),
        };
        let call = task.calls.values().filter(|call| rank(call).is_some()).min_by_key(|call| rank(call));
        let current = match (self.status, call, sleeping.min(), task.oldest_wait()) {
            (_, Some(call), ..) => call.clone(),
            (RunStatus::Failed, ..) if self.gate_status.is_none() => blank(StepStatus::Failed, None),
            (RunStatus::Failed | RunStatus::Cancelled | RunStatus::Completed, ..) => {
                blank(StepStatus::Skipped, None)
            }
            (.., Some((_, _, until))) => blank(StepStatus::WaitingInput, Some(until)),
            (_, _, Some(until), _) => blank(StepStatus::Waiting, Some(until)),
            _ => blank(if root.is_some() { StepStatus::Executing } else { StepStatus::Pending }, None),
        };
        // An item whose call succeeded is done, even if a stop or a cancel has kept its branch from closing.
        let is_answered = |frame: &super::Frame| {
            frame.depth == 1 && task.calls.get(&frame.place()).is_some_and(|call| call.status.has_succeeded())
        };
        let answered = task.leaf_frames().filter(|(_, frame)| is_answered(frame)).count();
        let view = |(position, step): (usize, &crate::task::Step)| {
            let (name, depends_on) = place_of("main", position);
            let view = |state: &StepState| state.view(&name, step.kind_name, depends_on.clone());
            match position.cmp(&root.map_or(0, |root| root.step)) {
                std::cmp::Ordering::Less => view(&blank(StepStatus::Done, None)),
                std::cmp::Ordering::Greater if self.status.has_ended() => {
                    view(&blank(StepStatus::Skipped, None))
                }
                std::cmp::Ordering::Greater => view(&StepState::default()),
                std::cmp::Ordering::Equal => match root.map(|root| &root.doing) {
                    Some(Doing::Looping(it)) => StepView {
                        progress: Some((it.started - it.running + answered, it.count)),
                        running: Some(it.running - answered).filter(|_| !self.status.has_ended()),
                        failed: it.carries_on.then_some(it.failed),
                        ..view(&current)
                    },
                    _ => view(&current),
                },
            }
        };
        program.main().iter().enumerate().map(view).collect()
    }
}
