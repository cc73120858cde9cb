//! The entries of a run. Facts are public; whatever came from a user or a target is in a payload.

use super::task::{FrameId, Move};
use crate::ledger::GateStatus;
use crate::plan::TargetRef;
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
    /// A call is about to be sent. Payload: its arguments, on the first attempt.
    Intent {
        call: String,
        attempt: u32,
        target: TargetRef,
        key: String,
        deadline: Timestamp,
        cost_micro_usd: Option<u64>,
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
    /// Payload: a task's output, or why it failed.
    Ended {
        status: RunStatus,
        detail: Option<String>,
        gate_status: Option<GateStatus>,
    },
}
