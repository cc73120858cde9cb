//! How a command ends.

use countersign_core::ledger::GateStatus;
use countersign_core::machine::{PausedReason, RunStatus, RunView, StepStatus};
use countersign_core::{Code, Error};

pub const HELP: &str = "Exit status: 0 success, 1 failed, 2 wrong call or input, 3 refused, 4 expired, \
    5 outcome unknown, 6 cancelled, 7 waiting for people, 8 store or server unavailable, 130 interrupted.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Success = 0,
    Failed = 1,
    WrongCall = 2,
    Refused = 3,
    Expired = 4,
    OutcomeUnknown = 5,
    Cancelled = 6,
    Waiting = 7,
    Unavailable = 8,
    Interrupted = 130,
}

impl Exit {
    pub fn of_error(error: &Error) -> Self {
        match error.code {
            Code::Invalid | Code::NotFound | Code::TooLarge => Self::WrongCall,
            Code::DispatchFailed => Self::Failed,
            Code::Unavailable | Code::Contended | Code::ApprovalUnreadable | Code::Corrupt => {
                Self::Unavailable
            }
            Code::Unauthenticated
            | Code::Forbidden
            | Code::Conflict
            | Code::LimitReached
            | Code::Stopped
            | Code::BudgetBlocked
            | Code::Throttled => Self::Refused,
        }
    }

    pub fn of_run(run: &RunView) -> Self {
        let has = |status| run.steps.iter().any(|step| step.status == status);
        let gate = |status| {
            run.gate_status == Some(status) || run.steps.iter().any(|step| step.gate_status == Some(status))
        };
        match run.status {
            RunStatus::Completed => Self::Success,
            RunStatus::Cancelled => Self::Cancelled,
            RunStatus::Failed if has(StepStatus::Failed) && run.gate_status.is_none() => Self::Failed,
            RunStatus::Failed if gate(GateStatus::Expired) => Self::Expired,
            RunStatus::Failed => Self::Refused,
            _ if run.paused_reason == Some(PausedReason::OutcomeUnknown) => Self::OutcomeUnknown,
            RunStatus::Queued | RunStatus::Running => Self::Waiting,
        }
    }
}
