//! The entries of a run. Facts are public; whatever came from a user or a target is in a payload.

use super::SecretSlot;
use super::task::{FrameId, Move};
use crate::estate::Usage;
use crate::ledger::GateStatus;
use crate::plan::TargetRef;
use crate::spend::{Ceiling, Money};
use crate::{Actor, ApprovalId, Hash, RunId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    /// A task that waits for the approval of its plan.
    Queued,
    Running,
    Completed,
    Failed,
    Cancelled,
}

impl RunStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl std::fmt::Display for RunStatus {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Pending,
    Executing,
    Waiting,
    WaitingApproval,
    WaitingInput,
    Unknown,
    Dispatched,
    Emitted,
    Notified,
    Done,
    GatePassed,
    Blocked,
    BudgetBlocked,
    Failed,
    Skipped,
}

impl StepStatus {
    pub fn has_succeeded(self) -> bool {
        matches!(self, Self::Dispatched | Self::Emitted | Self::Notified | Self::Done | Self::GatePassed)
    }

    pub fn has_failed(self) -> bool {
        matches!(self, Self::Blocked | Self::BudgetBlocked | Self::Failed | Self::Skipped)
    }

    pub fn has_ended(self) -> bool {
        self.has_succeeded() || self.has_failed()
    }
}

impl std::fmt::Display for StepStatus {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

/// What is known of one attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallResult {
    Succeeded,
    Failed,
    NotSent,
    Unknown,
    /// The target has it in hand, and is asked again later.
    UnderWay,
}

/// Where a run came from.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    #[serde(rename = "run")]
    pub id: RunId,
    pub plan_hash: Hash,
    pub approval_ref: Option<ApprovalId>,
    /// Who started it. Its ledger rows are attributed to them.
    pub actor: Actor,
    /// Who asked for its approval, if that was someone else. They may not decide its gates.
    pub requested_by: Option<Actor>,
    /// The graph's run of which this is a `task` step.
    pub parent: Option<RunId>,
    /// Whether `actor` was one of the plan's approvers, and so may decide its gates too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub actor_approved: bool,
    /// What all the runs of its standing approval may spend together.
    #[serde(default, skip_serializing_if = "Ceiling::is_open")]
    pub total_budget: Ceiling,
}

/// What an attempt takes as it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservation {
    #[serde(skip_serializing_if = "Money::is_zero")]
    pub money: Money,
    /// The part of it that a shared budget had no room for, and that the run's allowance covers.
    #[serde(skip_serializing_if = "Money::is_zero")]
    pub overdrawn: Money,
    /// Under `max_concurrent`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_place: bool,
}

impl Reservation {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fact {
    /// Payload: the plan.
    Created {
        #[serde(flatten)]
        origin: std::sync::Arc<Origin>,
        queued: bool,
    },
    /// The approval is spent, and steps may act. `detail` says who gave it.
    Started {
        detail: Option<String>,
    },
    /// A step moves on without a call. Payload: the output that a retry takes over.
    Step {
        step_ref: String,
        status: StepStatus,
        detail: Option<String>,
        approval_ref: Option<ApprovalId>,
        gate_status: Option<GateStatus>,
        dispatch_ref: Option<String>,
        /// The end of a wait, or the deadline of a gate.
        until: Option<Timestamp>,
    },
    /// Payload: the task's value at this point.
    Transition(Move),
    /// Payload: the items of a loop.
    Loop {
        frame: FrameId,
    },
    /// Payload: what a loop's results come to so far.
    Reduced {
        frame: FrameId,
    },
    /// Payload: the values to merge into the scope's state.
    Set {
        scope: FrameId,
    },
    /// Payload: what the step that closes next has logged.
    Logged,
    Sleep {
        frame: FrameId,
        until: Timestamp,
    },
    /// Payload: an input that came before its wait. `key` is the digest of its idempotency key.
    EarlyInput {
        key: Hash,
    },
    /// Payload: what the caller attached to an execution.
    Metadata,
    /// An expression read the clock or drew at random.
    Drawn {
        place: String,
        at: Timestamp,
        seed: uuid::Uuid,
    },
    /// Payload: a prompt's next request of its model. With `is_capped`, the limit on the answer's length is ours.
    Said {
        frame: FrameId,
        model: TargetRef,
        is_capped: bool,
    },
    /// A redrive takes the result of an earlier run's call. Payload: that result.
    Kept {
        call: String,
        from: String,
        dispatch_ref: Option<String>,
    },
    /// A call has to wait. Payload: its arguments.
    Held {
        call: String,
        target: TargetRef,
        key: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        secrets: Vec<SecretSlot>,
        wanted: Money,
    },
    /// A call's own approval is granted.
    Cleared {
        call: String,
        approval_ref: ApprovalId,
        detail: String,
    },
    /// What a call was charged changes.
    Charged {
        call: String,
        change: Money,
    },
    /// What one attempt at a model came to.
    Usage {
        call: String,
        usage: Option<Usage>,
        cost_micro_usd: i64,
    },
    /// A larger budget is asked for, or decided. `allowance` may be spent past the budgets that runs share.
    Raise {
        approval_ref: ApprovalId,
        status: GateStatus,
        budget: Ceiling,
        allowance: Money,
        detail: String,
    },
    /// A call is about to be sent. Payload: its arguments, unless an earlier entry has them.
    Intent {
        call: String,
        attempt: u32,
        target: TargetRef,
        key: String,
        deadline: Timestamp,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        secrets: Vec<SecretSlot>,
        #[serde(default, skip_serializing_if = "Reservation::is_empty")]
        reservation: Reservation,
    },
    /// What came of an attempt, and what its step becomes. Payload: the reply.
    Outcome {
        call: String,
        attempt: u32,
        result: CallResult,
        status: StepStatus,
        detail: Option<String>,
        dispatch_ref: Option<String>,
        retry_at: Option<Timestamp>,
    },
    /// What became of a call that the run had stopped waiting for, from a late result or from a person.
    /// Without `status` its step stays as it is. Payload: the reply.
    Reconciled {
        call: String,
        happened: bool,
        status: Option<StepStatus>,
        by: Option<Actor>,
        detail: String,
        dispatch_ref: Option<String>,
    },
    Paused {
        stop: String,
    },
    Resumed,
    /// The store was restored from a backup, and the run does nothing until it is released.
    Restored,
    Released {
        by: Actor,
    },
    /// Its payloads are destroyed.
    Erased {
        by: Actor,
        reason: Option<String>,
        remains: std::sync::Arc<super::Remains>,
    },
    /// Payload: a task's output, or why it failed.
    Ended {
        status: RunStatus,
        detail: Option<String>,
        gate_status: Option<GateStatus>,
    },
}

impl Fact {
    /// The approval that the run asks for with this entry.
    pub fn asks(&self) -> Option<ApprovalId> {
        match self {
            Self::Step { status: StepStatus::WaitingApproval, approval_ref, .. } => *approval_ref,
            Self::Raise { status: GateStatus::Pending, approval_ref, .. } => Some(*approval_ref),
            _ => None,
        }
    }

    /// The `task` step that starts with this entry, and its run.
    pub fn starts_task(&self) -> Option<(&str, RunId)> {
        let Self::Step { status: StepStatus::Executing, step_ref, dispatch_ref: Some(run), .. } = self else {
            return None;
        };
        Some((step_ref, run.parse().ok()?))
    }

    /// Whether a guard, and not a person, has refused a step.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Step { status: StepStatus::Blocked | StepStatus::BudgetBlocked, gate_status: None, .. }
        )
    }

    pub(crate) fn may_follow_the_end(&self) -> bool {
        matches!(
            self,
            Self::Outcome { .. }
                | Self::Reconciled { .. }
                | Self::Charged { .. }
                | Self::Usage { .. }
                | Self::Erased { .. }
        )
    }

    /// The call that it may change.
    pub(super) fn call(&self) -> Option<&str> {
        match self {
            Self::Step { step_ref: call, .. }
            | Self::Intent { call, .. }
            | Self::Outcome { call, .. }
            | Self::Reconciled { call, .. }
            | Self::Usage { call, .. } => Some(call),
            _ => None,
        }
    }

    pub(super) fn is_timeout(&self) -> bool {
        matches!(self, Self::Transition(Move { r#type: super::Transition::Resume, until: Some(_), .. }))
    }
}
